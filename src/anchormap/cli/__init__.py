"""The `anchormap` command."""
