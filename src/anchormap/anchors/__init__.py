"""Directions in an embedding, and who lies along them."""
