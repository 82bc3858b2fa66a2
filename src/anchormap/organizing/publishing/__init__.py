"""What goes with a published ranking: the audit workbook, appeals and changes."""
