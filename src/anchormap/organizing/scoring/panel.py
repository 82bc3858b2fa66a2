"""Each rater's own judgement, and that of a panel whose members disagree.

A band's probability and a rank's interval are both read off these draws, against the published scores and cuts, so
they can't disagree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from anchormap.arrays import Array, Indices, Matrix, Vector, chunks
from anchormap.catalogue.tables import Tables
from anchormap.organizing import tuning
from anchormap.organizing.scoring.evidence import Evidence
from anchormap.organizing.scoring.fitting import Fit, as_scorer, exact_judgement, fit_judgement
from anchormap.organizing.scoring.measures import Measure, group_columns, group_members
from anchormap.organizing.scoring.population import Population
from anchormap.organizing.scoring.scorer import DRAWS, Assessment, Judgement, Scorer

WEAKEST = "(whichever is weakest)"


def _with_interval(draws: Matrix, name: str, least: Vector | float = 0.0) -> dict[str, Vector]:
    mean, (low, high) = draws.mean(axis=0), np.quantile(draws, [0.05, 0.95], axis=0)
    return {name: mean, f"{name}_low": np.clip(low, least, mean), f"{name}_high": np.maximum(high, mean)}


def _shares(parts: Matrix, published: Vector, name: str) -> dict[str, Vector]:
    """The published score's own shares, within those of the draws."""
    low, high = np.quantile(parts / np.maximum(np.abs(parts).sum(axis=1, keepdims=True), 1e-300), [0.05, 0.95], axis=0)
    share = published / max(published.sum(), 1e-300)
    return {name: share, f"{name}_low": np.clip(low, 0, share), f"{name}_high": np.maximum(high, share)}


def group_weights(judgement: Judgement, measures: Sequence[Measure], filled: Matrix) -> pd.DataFrame:
    """A group's weight is its share of the score's rise when every z-score improves by the same step. Its influence
    is its share of the spread that the groups add to the scores of the `filled` rows. Intervals hold 90%."""
    names, members = group_members(measures)
    weights = np.vstack([judgement.weights.mean(axis=0), judgement.weights])
    rises, covariance = weights * np.sign(weights[0]) @ members, np.atleast_2d(np.cov(filled.T))
    parts = (weights * own for own in members.T)
    spreads = np.column_stack([np.sqrt(np.abs((part @ covariance * part).sum(axis=1))) for part in parts])
    if judgement.weakest.any():
        weakest, names = np.r_[judgement.weakest.mean(), judgement.weakest], [*names, WEAKEST]
        rises = np.column_stack([rises, weakest * judgement.groups.sum(axis=0).mean()])
        spreads = np.column_stack([spreads, weakest * judgement.least(filled).std()])
    columns = _shares(rises[1:], rises[0], "weight") | _shares(spreads[1:], spreads[0], "influence")
    return pd.DataFrame({"group": names} | columns).sort_values(
        "weight", key=lambda own: -own.round(12), kind="stable", ignore_index=True
    )


def weight_tables(judgement: Judgement, measures: Sequence[Measure], filled: Matrix) -> dict[str, pd.DataFrame]:
    """A measure's weight is the score's rise for one standard deviation."""
    each = {
        "measure": [m.name for m in measures],
        "name": [m.label for m in measures],
        "group": [m.group for m in measures],
        "direction": [("lower", "undeclared", "higher")[m.direction + 1] for m in measures],
        **_with_interval(judgement.weights, "weight", np.array([0 if m.direction else -np.inf for m in measures])),
        "mean": [m.coding.mean for m in measures],
        "standard_deviation": [m.coding.scale for m in measures],
        "weight_in_weakest": judgement.weakest.mean() * judgement.groups.sum(axis=1),
    }
    return {
        Tables.GROUP_WEIGHTS: group_weights(judgement, measures, filled),
        Tables.MEASURE_WEIGHTS: pd.DataFrame(each),
    }


def stated_table(measures: Sequence[Measure], stated: Vector, judgement: Judgement) -> pd.DataFrame:
    """Each group's stated share beside the one that the score gives it."""
    columns = group_columns(measures)
    rises = np.column_stack([judgement.weights[:, own].sum(axis=1) for own in columns.values()])
    found = _shares(rises, rises.mean(axis=0), "learned")
    learned, low, high = found.values()
    # A stated 0 lies outside every interval, so a departure must also be large enough to matter.
    departs = ((stated < low) | (stated > high)) & (np.abs(learned - stated) > 0.05)
    return pd.DataFrame({"group": list(columns), "stated": stated, **found, "departs": departs})


_NOISE = np.random.default_rng(0).permutation(ndtri((np.arange(DRAWS) + 0.5) / DRAWS))
_TURNS = _NOISE[(np.arange(DRAWS)[:, None] + np.arange(DRAWS)) % DRAWS]


def score_draws(score: Vector, assessment: Assessment, judgement: Judgement) -> Matrix:
    """Unbounded scores as (rows, draws), each row's in rising order. A row takes the noise in an order of its own."""
    turn = (np.abs(score) * 1e6).round().astype(np.int64) % DRAWS
    own = np.sqrt(assessment.gap_variance + judgement.misfit**2)[:, None] * _TURNS[turn]
    spaced = np.linspace(0, len(judgement.intercept) - 1, DRAWS).astype(int)
    return np.sort(score[:, None] + judgement.deviations(assessment.filled, assessment.least)[:, spaced] + own)


def inner_bounds(drawn: Matrix) -> Matrix:
    """Each row's 90% interval, as (rows, 2). It lies within any range that holds 95% of the draws."""
    return drawn[:, [DRAWS // 20, -1 - DRAWS // 20]]


def ranks_against(field: Vector, score: Vector, bounds: Matrix, *, is_among: bool) -> Matrix:
    """The rank of each score, and the best and worst within its `bounds`, as (3, rows).

    `field` is rounded and in rising order. A row that `is_among` it doesn't count as its own rival.
    """
    own, best, worst = (
        1 + len(field) - np.searchsorted(field, each.round(9), "right") for each in (score, bounds[:, 1], bounds[:, 0])
    )
    return np.array([own, np.minimum(own, best), np.maximum(own, worst - is_among)], float)


def class_chances(score: Vector, assessment: Assessment, judgement: Judgement, classes: int) -> Matrix:
    """The chance that a rating of each row is nearest to each class's place, 1 and up, as (rows, classes).

    The row's gaps and the rater's own scatter are normal about each draw of the weights.
    """
    below = np.empty((len(score), classes - 1))
    for part in chunks(len(score), width=len(judgement.intercept)):
        drawn = judgement.draws(assessment.filled[part], assessment.least[part])
        drawn += score[part, None] - drawn.mean(axis=1, keepdims=True)
        spread = np.sqrt(assessment.gap_variance[part] + judgement.misfit**2 + judgement.noise**2)[:, None]
        below[part] = np.column_stack(
            [ndtr((place + 0.5 - drawn) / spread).mean(axis=1) for place in range(1, classes)]
        )
    return np.diff(below, axis=1, prepend=0, append=1)


def ranked(score: pd.Series, groups: Indices | None = None) -> pd.Series:
    """Each row's rank, perhaps within its group. Equal scores share the better one."""
    among = score.round(9) if groups is None else score.round(9).groupby(groups)
    return among.rank(method="min", ascending=False).astype("Int64")


LEAST_CARDS, MOST_RATERS = 12, 20


@dataclass(frozen=True)
class Panel:
    """The panel's scorer, the fit to all answers `pooled`, and each rater's own scorer if there are several."""

    scorer: Scorer
    pooled: Fit | None
    raters: dict[str, Scorer]
    is_divided: bool


def _each_rater(evidence: Evidence) -> Iterator[tuple[str, Evidence, int]]:
    """The evidence of each who answered enough, with the number of their answers."""
    cards, choices = {card.name: card for card in evidence.cards}, evidence.choices
    ratings = evidence.tables.get(Tables.RATINGS, pd.DataFrame(columns=Tables.RATINGS.columns))
    for name in sorted({*ratings["rater"], *(choices.raters if choices else ())}):
        own, chosen = ratings[ratings["rater"] == name], choices and choices.take(choices.raters == name)
        own = own if len(own) >= LEAST_CARDS and own["rating"].nunique() > 1 else own[:0]
        if (size := len(own) + (len(chosen.signs) if chosen else 0)) >= LEAST_CARDS:
            rated, values = tuple(cards[card] for card in own["card"]), own[["rating"]].to_numpy(float)
            yield (
                name,
                replace(
                    evidence, kind=evidence.kind if rated else "choices", cards=rated, values=values, choices=chosen
                ),
                size,
            )


def rater_scorers(population: Population, evidence: Evidence, gaps: str) -> dict[str, Scorer]:
    """One for each of several raters, with the busiest first if there are too many."""
    able = sorted(_each_rater(evidence), key=lambda each: -each[2])
    return {
        name: as_scorer(population, alone, fit_judgement(population, alone).judgement, gaps)
        for name, alone, _ in able[: MOST_RATERS if len(able) > 1 else 0]
    }


def disagree(judgements: Sequence[Judgement], filled: Matrix) -> bool:
    """Whether two raters differ on a veto, or their standardised scores by more than the doubt in each explains."""
    drawn = [each.draws(filled[:: 1 + len(filled) // 1_000]) for each in judgements]
    drawn = [(own - own.mean(axis=0)) / np.maximum(own.std(axis=0), 1e-12) for own in drawn]
    return len({tuple(veto.group for veto in each.vetoes) for each in judgements}) > 1 or any(
        np.mean((one.mean(axis=1) - other.mean(axis=1)) ** 2)
        > tuning.APART * (one.var(axis=1) + other.var(axis=1)).mean()
        for one, other in combinations(drawn, 2)
    )


def panel_judgement(judgements: Sequence[Judgement], filled: Matrix) -> Judgement:
    """Each draw is a blend of the raters, most often near one of them, with harsh and kind raters levelled.

    Its mean is theirs, and its doubt spans them. Without the blends between, no draw would be near the published score.
    """
    levels, size = np.array([each.mean_score(filled).mean() for each in judgements]), len(judgements)
    moved = list(zip(judgements, levels.mean() - levels, strict=True))
    blends = np.random.default_rng(0).dirichlet(np.full(size, 1 / size), DRAWS)

    def blended(draws: Sequence[Array]) -> Array:
        mixed = np.einsum("dr,rd...->d...", blends, np.array(draws))
        return mixed + np.mean(draws, axis=(0, 1)) - mixed.mean(axis=0)

    return Judgement(
        blended([each.intercept + shift for each, shift in moved]),
        blended([each.weights for each in judgements]),
        blended([each.weakest for each in judgements]),
        judgements[0].groups,
        float(np.sqrt(np.mean([each.noise**2 for each in judgements]))),
        tuple(
            replace(veto, level=veto.level + (1 - veto.keep) * shift, share=1 / size)
            for each, shift in moved
            for veto in each.vetoes
        ),
        float(np.mean([each.misfit for each in judgements])),
    ).levelled(filled)


def fit_panel(population: Population, evidence: Evidence, gaps: str, pooled: Fit | None = None) -> Panel:
    """Stated weights are exact if there is no other evidence. Raters who agree are one rater with less noise."""
    if evidence.is_exact and evidence.stated is not None:
        return Panel(
            as_scorer(population, evidence, exact_judgement(population, evidence.stated), gaps), None, {}, False
        )
    pooled, raters = pooled or fit_judgement(population, evidence), rater_scorers(population, evidence, gaps)
    judgements = [each.judgement for each in raters.values()]
    is_divided = disagree(judgements, population.filled)
    judgement = panel_judgement(judgements, population.filled) if is_divided else pooled.judgement
    return Panel(as_scorer(population, evidence, judgement, gaps), pooled, raters, is_divided)


def rater_tables(population: Population, raters: dict[str, Scorer]) -> dict[str, pd.DataFrame]:
    weights, ranks, rows = [], [], population.table.rows
    for name, scorer in raters.items():
        own = group_weights(scorer.judgement, population.measures, population.filled)
        weights.append(pd.DataFrame({"rater": name} | dict(own.items())))
        z = scorer.reported(rows)
        score = pd.Series(scorer.bounded(scorer.assess(z, rows.noise).score)).where(scorer.is_scored(z))
        ranks.append(pd.DataFrame({"rater": name, "id": rows.ids, "score": score, "rank": ranked(score)}))
    tables = {Tables.RATER_WEIGHTS: weights, Tables.RATER_RANKS: ranks}
    return {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items() if parts}
