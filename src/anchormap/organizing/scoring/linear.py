"""The default method: the linear fit to one rater, or to a panel whose members may disagree, is the score.

Beside it stand its checks, and the other choices that it might have made.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from threadpoolctl import threadpool_limits

from anchormap.arrays import Array, Mask, Matrix, Vector, known_mean
from anchormap.catalogue.tables import Tables
from anchormap.organizing import tuning
from anchormap.organizing.asking.cards import Card
from anchormap.organizing.asking.raters import LEAST_RATED
from anchormap.organizing.scoring.bands import ranked
from anchormap.organizing.scoring.evidence import Evidence, on_cards
from anchormap.organizing.scoring.fitting import (
    Fit,
    as_scorer,
    descriptor_scorer,
    exact_judgement,
    fit_judgement,
    held_out_by_fit,
    treating_gaps,
)
from anchormap.organizing.scoring.judgement import DRAWS, Judgement, stated_table, veto_table, weight_tables
from anchormap.organizing.scoring.measures import group_columns, group_members
from anchormap.organizing.scoring.method import Choice, Learned, Tried
from anchormap.organizing.scoring.population import Population
from anchormap.organizing.scoring.scorer import Scored, Scorer
from anchormap.organizing.scoring.skill import spearman
from anchormap.organizing.scoring.table import in_blocks
from anchormap.runtime import Runtime

LEAST_CARDS, MOST_RATERS = 12, 20


@dataclass(frozen=True)
class Panel:
    """The panel's scorer, the fit to all answers `pooled`, and each rater's own scorer if there are several."""

    scorer: Scorer
    pooled: Fit | None
    raters: dict[str, Scorer]
    is_divided: bool

    def tables(self, population: Population, stated: Vector | None) -> dict[str, pd.DataFrame]:
        judgement, measures = self.scorer.judgement, population.measures
        tables = weight_tables(judgement, measures, population.filled) | rater_tables(population, self.raters)
        return tables if stated is None else tables | {Tables.STATED_WEIGHTS: stated_table(measures, stated, judgement)}

    @property
    def raters_disagree(self) -> bool | None:
        return self.is_divided if self.raters else None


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
        own = scorer.group_weights(population.filled)
        weights.append(pd.DataFrame({"rater": name} | dict(own.items())))
        score = scorer.published(scorer.reported(rows), rows.noise)
        rank = pd.Series(ranked(score), dtype="Int64")
        ranks.append(pd.DataFrame({"rater": name, "id": rows.ids, "score": score, "rank": rank}))
    tables = {Tables.RATER_WEIGHTS: weights, Tables.RATER_RANKS: ranks}
    return {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items() if parts}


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
    score = scorer.score(population.table.rows.take(some), Runtime()).score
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


MOST_GROUPS = 12
"""Of more groups than this, only the heaviest are moved and left out."""


def _reweighted(scorer: Scorer, scored: Scored) -> Iterator[Tried]:
    """One group at a time counts for more, less or nothing. The fills stay as published."""
    names, members = group_members(scorer.measures)
    weights, parts = np.abs(scorer.judgement.weights.mean(axis=0)) @ members, scored.assessment.contributions
    counted = scorer.gaps.counted(~np.isnan(scored.z), members)
    # A group's veto, and its turn as the weakest, go with it. What it got from missing groups is taken back first.
    weight = counted @ weights
    parts = parts * (weight / weights.sum())[:, None]
    total = parts.sum(axis=1)
    for at in np.argsort(-weights, kind="stable")[: min(MOST_GROUPS, np.count_nonzero(weights))]:
        for times in (1.25, 0.75, 0.0) if np.count_nonzero(weights) > 1 else ():
            left = weight + (times - 1) * weights[at] * counted[:, at]
            mean = (total + (times - 1) * parts[:, at]) / np.where(left > 1e-12, left, np.nan)
            score = scorer.bounded(scorer.base + mean * weights.sum())
            yield Choice.QUARTER if times else Choice.LEFT_OUT, names[at], times, score


def _alternatives(
    population: Population, scorer: Scorer, scored: Scored, rated: Mask, runtime: Runtime
) -> Iterator[Tried]:
    """Each group's weight moved, then equal weights, then the other treatment of gaps."""
    yield from _reweighted(scorer, scored)
    z, noise = scorer.reported(population.table.rows), population.table.rows.noise

    def scores(other: Scorer) -> Vector:
        return in_blocks(lambda *own: [other.published(*own)], [z] if noise is None else [z, noise], runtime)[0]

    if groups := len(group_columns(scorer.measures)):
        equal, endless = exact_judgement(population, np.ones(groups) / groups), (-np.inf, np.inf, 1.0)
        gaps = treating_gaps(population, equal, scorer.gap_treatment)
        score = scores(replace(scorer, judgement=equal, scale=endless, gaps=gaps))
        if scorer.scale != endless:
            score = (score - np.nanmean(score[rated])) / np.nanstd(score[rated])
            score = score * scored.score[rated].std() + scored.score[rated].mean()
        yield Choice.EQUAL, "", np.nan, score
    other = "fill" if scorer.gap_treatment == "reweight" else "reweight"
    yield Choice.GAPS, "", np.nan, scores(replace(scorer, gaps=treating_gaps(population, scorer.judgement, other)))


def learn_linear(
    population: Population, evidence: Evidence, cards: Sequence[Card], gaps: str, runtime: Runtime
) -> Learned:
    size = len(population.z)
    first = (on_cards(evidence, cards, size) if evidence.classes else evidence).of_rows(size)[population.table.core]
    with runtime.stage("judgement"), threadpool_limits(1):
        panel, predicted = fit_panel(population, evidence, gaps), np.empty(0)
        scorer, fit, tables = panel.scorer, panel.pooled, panel.tables(population, evidence.stated)
        if fit and evidence.cards:
            predicted = held_out_by_fit(population, evidence, fit)
            # Labels that came from a model would flatter whichever score is most like that model.
            if np.isfinite(predicted).sum() >= LEAST_RATED and not evidence.relabel:
                tables[Tables.BASELINES] = baseline_table(population, evidence, fit, predicted)
        if vetoes := scorer.judgement.vetoes:
            tables[Tables.VETOES] = veto_table(vetoes, population.measures, population.z, scorer.base)
        accuracy = row_accuracy(population, scorer) if fit else None
        columns = enumerate(evidence.descriptors, 1 + len(evidence.classes))
        descriptors = {name: descriptor_scorer(population, evidence, at) for at, name in columns}
    tried = partial(_alternatives, population, scorer)
    return Learned(
        scorer, evidence, predicted, first[:, 0], tables, panel.raters_disagree, accuracy, descriptors, tried
    )
