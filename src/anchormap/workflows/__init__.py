"""The two workflows: they compose the stages and own the result objects."""
