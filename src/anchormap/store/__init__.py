"""The saved format, and the output folder."""
