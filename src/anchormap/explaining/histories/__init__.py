"""Repeated measurements, made a table at landmarks."""
