"""Seeded simulators. Nothing here is a real patient or a real hospital."""

from anchormap.datasets.cohorts import simulate_cohort

__all__ = ["simulate_cohort"]
