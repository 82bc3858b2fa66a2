from itertools import combinations
from math import factorial

import numpy as np
import pytest

from anchormap.attribution.shapley import representatives, shapley_values, unlike_any


def tangled(x):
    """Pairs, triples and a maximum. The last feature is ignored."""
    return x[:, 0] + np.tanh(x[:, 1] * x[:, 2]) + (x[:, 0] > 0) * (x[:, 1] > 0) * x[:, -2] + x[:, 1:-1].max(axis=1)


def by_definition(row, background):
    size = len(row)
    sets = [own for count in range(size + 1) for own in combinations(range(size), count)]
    worth = {own: tangled(np.where([at in own for at in range(size)], row, background)).mean() for own in sets}
    return [
        sum(
            factorial(len(own))
            * factorial(size - len(own) - 1)
            / factorial(size)
            * (worth[tuple(sorted((*own, at)))] - worth[own])
            for own in sets
            if at not in own
        )
        for at in range(size)
    ]


@pytest.mark.parametrize(("features", "error"), [(5, 1e-9), (10, 0.02)])
def test_values_are_near_exact_add_up_and_ignore_what_the_function_does(features, error, rng):
    pool = rng.normal(size=(256 + 8, features))
    base, found = shapley_values(lambda whose: tangled(pool[whose, np.arange(features)])[:, None], features, 256, 8)
    assert base + found.sum(axis=(1, 2)) == pytest.approx(tangled(pool[256:]), abs=1e-10)
    assert not found[:, -1].any()
    for row, ours in zip(pool[256:], found[:, :, 0], strict=True):
        exact = by_definition(row, pool[:256])
        assert np.abs(ours - exact).max() <= error * np.abs(exact).max()


def test_representatives_keep_the_mean_far_better_than_chance(rng):
    points = rng.exponential(size=(4_000, 20))
    assert np.abs(points[representatives(points, 256)].mean(axis=0) - points.mean(axis=0)).max() < 0.015


def test_a_pregnant_man_is_unlike_any_row(rng):
    male = rng.random(1_000) < 0.5
    known = np.column_stack([male, ~male & (rng.random(1_000) < 0.3), rng.normal(size=1_000)])
    assert list(unlike_any(np.array([[1, 1, 0.0], [0, 1, 0.0]]), known, np.array([False, True, False]))) == [
        True,
        False,
    ]
