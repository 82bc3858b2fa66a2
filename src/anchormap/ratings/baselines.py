"""What the ratings were worth: against equal and stated weights, and for the order of rows."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from anchormap.arrays import Vector, known_mean
from anchormap.catalogue.tables import Tables
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.fitting import Fit, held_out_by_fit
from anchormap.ratings.method import score_rows
from anchormap.ratings.population import Population
from anchormap.ratings.preparation import group_columns
from anchormap.ratings.scorer import Scorer
from anchormap.ratings.skill import spearman
from anchormap.runtime import Runtime

ACCURACY_ROWS, ACCURACY_DRAWS = 2_500, 100


def baseline_table(population: Population, evidence: Evidence, fit: Fit, learned: Vector) -> pd.DataFrame:
    """Mean absolute errors on the same held-out cards, and how much less the `learned` predictions err, with 90%
    intervals."""
    groups, ratings, known = len(group_columns(population.measures)), evidence.values[:, 0], ~np.isnan(learned)
    rivals = {"equal": np.ones(groups) / groups if groups else None}
    weights, own, lines = evidence.weights[known], np.abs(learned - ratings)[known], []
    for name, stated in (rivals | {"stated": evidence.stated}).items():
        if stated is not None:
            predicted = held_out_by_fit(population, evidence, fit, only=population.design.exactly(stated))
            errors = np.abs(predicted - ratings)[known]
            gain, freedom = np.average(errors - own, weights=weights), max(weights.sum() - 1, 1)
            reach = stdtrit(freedom, 0.95) * np.sqrt(np.average((errors - own - gain) ** 2, weights=weights) / freedom)
            lines.append((name, np.average(errors, weights=weights), gain, gain - reach, gain + reach))
    lines.append(("learned", np.average(own, weights=weights), np.nan, np.nan, np.nan))
    return pd.DataFrame(lines, columns=Tables.BASELINES.columns)


def row_accuracy(population: Population, scorer: Scorer) -> dict[str, float]:
    """The rank correlation to expect between rows' scores and the expert's own view of them, with a 90% interval.

    Each draw of the weights stands for one expert that this one might be. The expert sees only what a row
    reports, so that a gap counts as the rest of its group, or as average if the whole group is missing.
    """
    some, judgement = population.rows[:: 1 + len(population.rows) // ACCURACY_ROWS], scorer.judgement
    score = score_rows(scorer, population.table.rows.take(some), Runtime()).score
    z, rest, rng = population.z[some], np.zeros((len(some), len(scorer.measures))), np.random.default_rng(0)
    for own in group_columns(population.measures).values():
        rest[:, own] = np.nan_to_num(known_mean(z[:, own], axis=1))[:, None]
    seen = np.where(np.isnan(z), rest, z)
    drawn = judgement.mean_score(seen)[:, None] + judgement.deviations(seen, judgement.least(seen))
    views = drawn[:, np.linspace(0, drawn.shape[1] - 1, ACCURACY_DRAWS).astype(int)]
    views += judgement.misfit * rng.standard_normal(views.shape)
    for veto in judgement.vetoes:
        views -= (veto.chance(veto.standing(z))[:, None] > rng.random(ACCURACY_DRAWS)) * veto.loss(views)
    each = [spearman(score, view) for view in views.T]
    low, high = np.quantile(each, [0.05, 0.95])
    return {"spearman": float(np.mean(each)), "low": float(low), "high": float(high)}
