"""What a model knows, what it leans on, and whether it adds anything."""
