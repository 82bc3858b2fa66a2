"""The net's rivals, fitted to the same rows: a line, shrunken curves, and the formula."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector, chunks, unit_rows
from anchormap.regression.formula import Formula, fit_formula, with_baselines
from anchormap.regression.pieces import Term
from anchormap.regression.shrinkage import short_list, shrinkage
from anchormap.regression.terms import Catalogue, Suggestion
from anchormap.survival.cox import Likelihood
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding

MOST_FEATURES, SURE = 60, 0.002


def screened(columns: Sequence[Column], rows: Indices, outcome: Outcome, log_risk: Vector | None) -> list[Column]:
    """The features that go most with the rows' outcomes, by their rank or its distance from the middle; or, for
    rows that must stay unseen, with a model's log risk. The strongest come first."""
    aim = Likelihood(np.zeros(len(rows)), outcome.take(rows)).residuals if log_risk is None else log_risk[rows]
    aim, strengths = (aim - aim.mean()) / (np.linalg.norm(aim - aim.mean()) or 1), []
    for part in chunks(len(columns), width=4 * len(rows)):
        ranks = pd.DataFrame(np.array([column.values[rows] for column in columns[part]]).T).rank(pct=True).to_numpy()
        filled = np.nan_to_num(ranks - 0.5)
        shapes = (filled, np.abs(filled), np.isnan(ranks) * 1.0)
        strengths += list(np.sum([(unit_rows((each - each.mean(axis=0)).T) @ aim) ** 2 for each in shapes], axis=0))
    for at, column in enumerate(columns):
        codes, distinct = pd.factorize(column.values[rows], use_na_sentinel=False)
        if column.levels is not None or (~np.isnan(distinct)).sum() <= 2:
            strengths[at] = (np.bincount(codes, aim) ** 2 / np.bincount(codes)).sum() - len(distinct) / len(rows)
    # Only features that order the rows alike tie, and nothing but their names tells those apart.
    order = sorted(range(len(columns)), key=lambda at: (-round(strengths[at], 12), columns[at].name))
    return [columns[at] for at in order[:MOST_FEATURES]]


def simple_models(
    codings: Sequence[Coding],
    catalogue: Catalogue,
    suggestions: Sequence[Suggestion],
    values: Matrix,
    outcome: Outcome,
    strata: int,
) -> dict[str, Formula]:
    """The formula takes the interactions that these rows leave little doubt of, whatever other rows will say."""
    lines = [feature.linear() for feature in catalogue.features if feature.whole or feature.gap]
    width = sum(term.loadings.shape[1] for term in lines)
    joint = [each.term for each in suggestions if each.term.kind == "interaction" and each.p_value <= SURE]
    additive = shrinkage(catalogue.additive, values, outcome)
    full = shrinkage([*catalogue.additive, *joint], values, outcome) if joint else additive
    short = short_list(catalogue, full)
    plans = {
        "linear": (lines, np.full(width, 1 + width**2 / outcome.event.sum())),
        "additive": (catalogue.additive, additive.ridge(catalogue.additive)),
        "formula": (short, full.ridge(short)),
    }

    def fit(terms: Sequence[Term], ridge: Vector, own: Outcome) -> Formula:
        return with_baselines(fit_formula(codings, terms, ridge, values, own), values, own, strata)

    others = None
    if outcome.competing.any():
        others = fit(
            catalogue.additive,
            shrinkage(catalogue.additive, values, outcome.other_causes).ridge(catalogue.additive),
            outcome.other_causes,
        )
    return {name: replace(fit(*plan, outcome), competing=others) for name, plan in plans.items()}
