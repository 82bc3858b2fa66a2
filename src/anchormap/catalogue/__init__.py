"""The names that results offer to programs: every table, and every warning's code."""
