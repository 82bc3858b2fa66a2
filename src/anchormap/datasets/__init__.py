"""Seeded simulators. Nothing here is a real patient, a real hospital or a real expert."""

from anchormap.datasets.cohorts import simulate_cohort
from anchormap.datasets.digits import survival_digits, survival_mnist
from anchormap.datasets.histories import simulate_histories
from anchormap.datasets.hospitals import simulate_hospitals, simulate_ratings

__all__ = [
    "simulate_cohort",
    "simulate_histories",
    "simulate_hospitals",
    "simulate_ratings",
    "survival_digits",
    "survival_mnist",
]
