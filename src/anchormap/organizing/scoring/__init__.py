"""From evidence to scores, ranks and bands."""
