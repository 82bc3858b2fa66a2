"""The pages of explain."""
