"""What the ratings were worth: against equal and stated weights, and for the order of rows."""

import numpy as np
import pandas as pd
import scipy

from anchormap.arrays import Vector, sample
from anchormap.ratings.accounts import Account
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.judgement import Judgement, least_group
from anchormap.ratings.sampler import Terms
from anchormap.ratings.scorer import Population, Scorer, held_out_by_fit
from anchormap.ratings.skill import spearman
from anchormap.ratings.stated import group_means

ACCURACY_ROWS, ACCURACY_DRAWS = 2_000, 100


def _fixed(population: Population, shares: Vector) -> Account:
    """Only the slope and the level are learned."""
    account = population.design.near(group_means(population.measures)[1], shares)
    return Account(account.basis[:, :1], Terms(np.ones(1, bool), account.terms.family[:1], account.terms.prior))


def baseline_table(population: Population, evidence: Evidence, learned: Vector, *, seed: int) -> pd.DataFrame:
    """Mean absolute errors on the same held-out cards, and how much less the `learned` predictions err, with 90%
    intervals."""
    groups, ratings, known = len(group_means(population.measures)[0]), evidence.values[:, 0], ~np.isnan(learned)
    rivals = {"equal": np.ones(groups) / groups if groups else None, "stated": evidence.stated}
    weights, own, lines = evidence.weights[known], np.abs(learned - ratings)[known], []
    for name, shares in rivals.items():
        if shares is not None:
            predicted = held_out_by_fit(population, evidence, seed=seed, only=_fixed(population, shares))
            errors = np.abs(predicted - ratings)[known]
            gain, freedom = np.average(errors - own, weights=weights), max(weights.sum() - 1, 1)
            reach = scipy.stats.t.ppf(0.95, freedom) * np.sqrt(
                np.average((errors - own - gain) ** 2, weights=weights) / freedom
            )
            lines.append((name, np.average(errors, weights=weights), gain, gain - reach, gain + reach))
    lines.append(("learned", np.average(own, weights=weights), np.nan, np.nan, np.nan))
    return pd.DataFrame(lines, columns=["score", "error", "learned_gain", "learned_gain_low", "learned_gain_high"])


def stated_table(population: Population, stated: Vector, judgement: Judgement) -> pd.DataFrame:
    """Each group's stated share beside the one that the score gives it, for the same rise in all its z-scores."""
    names, means = group_means(population.measures)
    sums = judgement.weights @ (means > 0)
    shares = sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-12)
    (low, high), learned = np.quantile(shares, [0.05, 0.95], axis=0), shares.mean(axis=0)
    # A stated 0 lies outside every interval, so a departure must also be large enough to matter.
    departs = ((stated < low) | (stated > high)) & (np.abs(learned - stated) > 0.05)
    columns = {"group": names, "stated": stated, "learned": learned, "learned_low": low, "learned_high": high}
    return pd.DataFrame(columns | {"departs": departs})


def row_accuracy(population: Population, scorer: Scorer, *, seed: int) -> dict[str, float]:
    """The rank correlation to expect between rows' scores and the expert's own view of them, with a 90% interval.

    Each draw of the weights stands for one expert that this one might be. The expert sees only what a row
    reports, so that a gap counts as the rest of its group, or as average if the whole group is missing.
    """
    z, judgement = population.z[~np.isnan(population.z).all(axis=1)], scorer.judgement
    score = scorer.assess(z).score
    some = sample(np.argsort(score, kind="stable"), ACCURACY_ROWS, seed=seed)
    z, means, rng = z[some], group_means(population.measures)[1], np.random.default_rng(seed)
    reported = (np.nan_to_num(z) @ means) / np.maximum(~np.isnan(z) @ means, 1e-12)
    seen = np.where(np.isnan(z), reported @ (means > 0).T, z)
    drawn = judgement.draws(seen, least_group(seen, judgement.groups))
    views = drawn[:, np.linspace(0, drawn.shape[1] - 1, ACCURACY_DRAWS).astype(int)]
    for veto in judgement.vetoes:
        views -= (veto.chance(veto.standing(z))[:, None] > rng.random(ACCURACY_DRAWS)) * veto.loss(views)
    each = [spearman(score[some], view) for view in views.T]
    low, high = np.quantile(each, [0.05, 0.95])
    return {"spearman": float(np.mean(each)), "low": float(low), "high": float(high)}
