"""Repeated measurements, and what was known of them at a landmark."""
