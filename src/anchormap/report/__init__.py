"""Results to pages, workbooks and output folders."""
