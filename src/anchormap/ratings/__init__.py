"""Cards, and what their ratings imply."""
