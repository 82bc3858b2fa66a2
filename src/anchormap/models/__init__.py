"""What the analysis may ask of a model."""
