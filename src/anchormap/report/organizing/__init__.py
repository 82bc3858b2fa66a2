"""The pages and workbooks of organize."""
