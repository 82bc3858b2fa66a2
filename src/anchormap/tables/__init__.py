"""Cells to typed columns, features, encodings and splits."""
