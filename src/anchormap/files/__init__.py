"""Bytes to cells: text files, workbooks, Arrow, statistical formats, arrays and images."""
