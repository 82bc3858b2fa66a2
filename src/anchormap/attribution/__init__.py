"""What each feature adds to any function of a row."""
