"""A saved result on other rows: apply, validate, update and why."""
