"""Asking the expert: cards, the interview, and raters' files."""
