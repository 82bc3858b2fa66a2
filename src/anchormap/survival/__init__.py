"""Estimators and tests for censored times."""
