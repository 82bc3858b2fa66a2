"""Resampling a recipe, and judging what it predicts."""
