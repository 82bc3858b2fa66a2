"""What the ratings were worth: against equal and stated weights, and for the order of rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from anchormap.arrays import Vector, known_mean, sample
from anchormap.catalogue.tables import Tables
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.fitting import held_out_by_fit
from anchormap.ratings.judgement import Judgement, with_interval
from anchormap.ratings.observations import Observations, of_weights
from anchormap.ratings.population import Population
from anchormap.ratings.preparation import Measure, group_columns, has_measures
from anchormap.ratings.scorer import Scorer
from anchormap.ratings.skill import spearman

ACCURACY_ROWS, ACCURACY_DRAWS = 2_000, 100


def baseline_table(population: Population, evidence: Evidence, learned: Vector) -> pd.DataFrame:
    """Mean absolute errors on the same held-out cards, and how much less the `learned` predictions err, with 90%
    intervals."""
    groups, ratings, known = len(group_columns(population.measures)), evidence.values[:, 0], ~np.isnan(learned)
    rivals = {"equal": of_weights(population.measures, np.ones(groups) / groups) if groups else None}
    weights, own, lines = evidence.weights[known], np.abs(learned - ratings)[known], []
    for name, stated in (rivals | {"stated": evidence.stated}).items():
        if stated is not None:
            predicted = held_out_by_fit(population, evidence, only=population.design.exactly(stated))
            errors = np.abs(predicted - ratings)[known]
            gain, freedom = np.average(errors - own, weights=weights), max(weights.sum() - 1, 1)
            reach = scipy.stats.t.ppf(0.95, freedom) * np.sqrt(
                np.average((errors - own - gain) ** 2, weights=weights) / freedom
            )
            lines.append((name, np.average(errors, weights=weights), gain, gain - reach, gain + reach))
    lines.append(("learned", np.average(own, weights=weights), np.nan, np.nan, np.nan))
    return pd.DataFrame(lines, columns=Tables.BASELINES.columns)


def stated_table(measures: Sequence[Measure], stated: Observations, judgement: Judgement) -> pd.DataFrame:
    """Each group's stated share beside the one that the score gives it, for the same rise in all its z-scores."""
    rises, given = judgement.weights @ (stated.contrasts @ stated.z).T, stated.values
    found = with_interval(rises / np.maximum(rises.sum(axis=1, keepdims=True), 1e-12), "learned")
    learned, low, high = found.values()
    # A stated 0 lies outside every interval, so a departure must also be large enough to matter.
    departs = ((given < low) | (given > high)) & (np.abs(learned - given) > 0.05)
    return pd.DataFrame({"group": list(group_columns(measures)), "stated": given, **found, "departs": departs})


def row_accuracy(population: Population, scorer: Scorer) -> dict[str, float]:
    """The rank correlation to expect between rows' scores and the expert's own view of them, with a 90% interval.

    Each draw of the weights stands for one expert that this one might be. The expert sees only what a row
    reports, so that a gap counts as the rest of its group, or as average if the whole group is missing.
    """
    z, judgement = population.z[has_measures(population.z)], scorer.judgement
    score = scorer.assess(z).score
    some = sample(np.argsort(score, kind="stable"), ACCURACY_ROWS, seed=population.seed)
    z, rest, rng = z[some], np.zeros(z[some].shape), np.random.default_rng(population.seed)
    for own in group_columns(population.measures).values():
        rest[:, own] = np.nan_to_num(known_mean(z[:, own], axis=1))[:, None]
    drawn = judgement.draws(np.where(np.isnan(z), rest, z))
    views = drawn[:, np.linspace(0, drawn.shape[1] - 1, ACCURACY_DRAWS).astype(int)]
    for veto in judgement.vetoes:
        views -= (veto.chance(veto.standing(z))[:, None] > rng.random(ACCURACY_DRAWS)) * veto.loss(views)
    each = [spearman(score[some], view) for view in views.T]
    low, high = np.quantile(each, [0.05, 0.95])
    return {"spearman": float(np.mean(each)), "low": float(low), "high": float(high)}
