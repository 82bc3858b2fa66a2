"""Anchor directions (Chen 2023)."""
