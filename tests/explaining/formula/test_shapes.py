"""A formula's short forms, and the forward selection of a history's summaries."""

import numpy as np
import pandas as pd
import pytest

from anchormap.explaining.formula.evidence import Suggestion, adjusted, confirm
from anchormap.explaining.formula.plan import Plan
from anchormap.explaining.formula.selection import RIDGE, forward
from anchormap.survival.cox import Likelihood
from anchormap.survival.outcome import Outcome
from tests.explaining.formula.test_recipe import fitted, shaped


def followed(x, log_risk, rng):
    return pd.DataFrame(x).add_prefix("x").assign(time=rng.exponential(np.exp(-log_risk)), event=1)


def pieces_of(regression, name):
    formula = regression.models["formula"]
    own = zip(formula.pieces, formula.coefficients, strict=True)
    return {piece[0]: beta for piece, beta in own if formula.codings[piece[0].feature].name == name}


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_logarithm_is_one_coefficient_that_equals_rs_in_any_unit(unit, rng, r):
    z = rng.normal(size=(1_500, 2)).clip(-2, 2)
    table = followed(np.column_stack([unit * np.exp(z[:, 0]), z[:, 1]]), z @ [0.7, 0.4], rng)
    ((factor, beta),) = pieces_of(fitted(table), "x0").items()
    assert factor.is_log
    assert beta == pytest.approx(r("cat(coef(coxph(Surv(time, event) ~ log(x0) + x1, d)))", table)[0], rel=0.02)


def test_a_bend_has_at_most_three_pieces_and_leaves_the_other_features_straight(rng):
    x = rng.normal(size=(2_000, 4))
    found = fitted(followed(x, 0.7 * np.abs(x[:, 0]) + 0.4 * x[:, 1:].sum(axis=1), rng))
    slopes = list(pieces_of(found, "x0").values())
    assert len(slopes) in (2, 3)
    assert [slopes[0], slopes[-1]] == pytest.approx([-0.7, 0.7], abs=0.2)
    assert len(found.models["formula"].pieces) == len(slopes) + 3 == sum(term.width for term in found.terms)


def test_a_planned_bends_knots_dont_follow_the_outcome(rng):
    x, plan = rng.normal(size=(600, 2)), Plan((("curve", frozenset({"x0"})),), discovers=False)
    first, second = (fitted(followed(x, np.abs(x[:, 0] - at), rng), plan) for at in (-1, 1))
    assert list(pieces_of(first, "x0")) == list(pieces_of(second, "x0"))
    assert len(pieces_of(first, "x0")) == 3


def test_the_formulas_bends_are_those_that_are_confirmed_and_slight_ones_are_confirmed_together(rng):
    x = rng.normal(size=(2_000, 8))
    table = followed(x, 0.12 * np.abs(x).sum(axis=1), rng)
    found = fitted(table)
    bent = {found.codings[term.features[0]].name for term in found.terms if term.kind == "curve"}
    assert {("curve", frozenset({name})) for name in bent} == shaped(found)
    alone = confirm(
        [Suggestion(each.term) for each in found.suggestions],
        found.catalogue,
        found.sample.values,
        found.sample.outcome,
    )
    assert len(bent) > (adjusted(found.suggestions, alone, found.catalogue.candidates) <= 0.05).sum()


@pytest.mark.parametrize("is_designed", [False, True])
def test_forward_selection_picks_as_it_would_from_the_whole_information(is_designed, rng):
    x = rng.normal(size=(500, 40)) + rng.normal(size=(500, 8)).repeat(5, axis=1)
    time = rng.exponential(np.exp(-0.3 * x[:, ::6].sum(axis=1)))
    design = {"entry": time * rng.random(500) / 2, "stratum": rng.integers(2, size=500)} if is_designed else {}
    outcome, none = Outcome(time, rng.random(500) < 0.8, np.zeros(500, bool), **design), np.zeros(40, bool)
    null = Likelihood(np.zeros(500), outcome)
    score, information = null.residuals @ x, null.information(x) + RIDGE * np.eye(40)

    def statistic(own):
        return score[own] @ np.linalg.solve(information[np.ix_(own, own)], score[own])

    expected = [39]
    while True:
        best = max(([*expected, at] for at in range(40) if at not in expected), key=statistic)
        if statistic(best) - statistic(expected) <= 2 * np.log(40):
            break
        expected = best
    assert len(expected) > 4
    assert forward(x, outcome, none, np.arange(40) == 39) == expected
