"""The first sentence of a validation, on cohorts in which the answer is known."""

import numpy as np
import pytest

import anchormap as am

pytestmark = pytest.mark.usefixtures("undrawn")


def shuffled(table, share):
    """With the outcomes of a share of the rows dealt anew."""
    rows = table.index[: int(share * len(table))]
    table = table.copy()
    for name in ("time", "event"):
        table.loc[rows, name] = table.loc[np.random.default_rng(0).permutation(rows), name].to_numpy()
    return table


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda table: table, "The model holds here"),
        (lambda table: table.assign(time=table["time"] * 1.3), "largely holds here: it tells patients apart, but its"),
        (lambda table: table.head(90), "too few events"),
        (lambda table: table.assign(time=table["time"] * 1.9), "only in part: it beats chance, but its risks are off"),
        (lambda table: shuffled(table, 0.5), "less well than the first cohort's"),
        (lambda table: shuffled(table, 1), "does not hold here"),
    ],
)
def test_the_verdict_comes_first(trained, change, words):
    assert words in trained.validate(change(am.datasets.simulate_cohort(1_500, seed=2)), quiet=True).findings[0]
