"""How well held-out answers were predicted, and whether a rater follows any judgement at all.

Each choice is foreseen from the earlier ones alone. The odds of those forecasts against a coin are then a fair bet,
however the questions were chosen: a rater who answers at random reaches odds of N to 1 at most once in N times.
"""

from dataclasses import replace
from enum import StrEnum
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd
from scipy.special import betainc, betaln

from anchormap.arrays import Vector
from anchormap.catalogue.tables import Tables
from anchormap.organizing import tuning
from anchormap.organizing.asking.answers import UNDONE, as_choices
from anchormap.organizing.asking.profiles import Interview
from anchormap.organizing.scoring.evidence import Choices, Evidence, Observations
from anchormap.organizing.scoring.fitting import suspected_vetoes
from anchormap.organizing.scoring.method import Learned
from anchormap.organizing.scoring.population import Population
from anchormap.survival.concordance import concordance_statistic
from anchormap.survival.cox import score_test
from anchormap.survival.outcome import Outcome

FORECASTS = 60
"""A longer interview is refitted only so many times."""


class Verdict(StrEnum):
    CONSISTENT = "consistent"
    TOO_FEW = "too few"
    ONE_SIDED = "one-sided"
    RANDOM = "like chance"


def _forecasts(population: Population, observed: Observations, used: Vector) -> Vector:
    """For each choice, the chance of the first profile against the second."""
    order, chances = np.arange(len(used)), np.full(len(used), 0.5)
    first = replace(observed.responses, low=np.zeros(len(used)), high=np.full(len(used), np.inf))
    for start in order[:: 1 + len(order) // FORECASTS]:
        fit = population.design.free.fit(observed, used & (order < start), steps=12)
        chances[start:] = first.chance(fit.without[0], fit.without[1] + fit.noise**2)[start:]
    return chances.clip(tuning.FORGIVEN, 1 - tuning.FORGIVEN)


def _repeats(choices: Choices) -> tuple[int, int]:
    """How many questions came again, and how many of those got the opposite answer."""
    signs = pd.Series(choices.signs * np.sign(choices.pairs[:, 1] - choices.pairs[:, 0]))
    products = (signs * signs.groupby(list(np.sort(choices.pairs).T)).shift()).dropna()
    return len(products), int((products < 0).sum())


def _bet(first: Vector, signs: Vector) -> float:
    """The log odds of these forecasts against a coin. A tie is no bet, since raters also use it to pass."""
    chances = np.select([signs > 0, signs < 0], [first, 1 - first], 1.0)
    sides = np.array([(signs == sign).sum() for sign in (1, -1)])
    # The coin may be bent, or whoever always answers A would seem to follow any forecast that leans that way.
    return float(np.log(chances).sum() - max(sides.sum() * np.log(0.5), betaln(*(sides + 0.5)) - betaln(0.5, 0.5)))


def _verdict(log_odds: float, signs: Vector) -> Verdict:
    if log_odds > tuning.SOUND_LOG_ODDS:
        return Verdict.CONSISTENT
    if len(signs) < tuning.LEAST_CHOICES:
        return Verdict.TOO_FEW
    commonest = np.unique(signs, return_counts=True)[1].max() / len(signs)
    return Verdict.ONE_SIDED if commonest > tuning.ONE_SIDED else Verdict.RANDOM


def _checked(population: Population, choices: Choices) -> tuple[int, int, int, float, float, str]:
    """The better of two bets counts: on weights alone, and on weights with the likeliest veto."""
    observed, signs = population.observed(Evidence("choices", choices=choices)), choices.signs
    bets = [(_forecasts(population, observed, np.ones(len(signs), bool)), 0.0)]
    for suspect in suspected_vetoes(population, observed, None)[:1]:
        first, side = (
            _forecasts(population, observed, ~observed.touching(suspect.stops)),
            observed.contrasts @ suspect.stops,
        )
        bets.append((np.select([side > 0, side < 0], [tuning.FORGIVEN, 1 - tuning.FORGIVEN], first), tuning.VETO_PRICE))
    odds, first = max(((_bet(first, signs) - price, first) for first, price in bets), key=lambda each: each[0])
    hits = (np.sign(first - 0.5) == signs)[signs != 0]
    verdict = _verdict(odds, signs)
    foreseen = float(hits.mean()) if len(hits) else np.nan
    return len(choices.signs), *_repeats(choices), foreseen, float(odds), verdict.value


def rater_checks(population: Population, choices: Choices) -> pd.DataFrame:
    own = {name: choices.take(choices.raters == name) for name in np.unique(choices.raters)}
    lines = [(name, *_checked(population, each)) for name, each in own.items() if each]
    return pd.DataFrame(lines, columns=Tables.RATER_CHECKS.columns)


def with_choices(
    evidence: Evidence, stored: pd.DataFrame, interview: Interview, population: Population, *, has_weights: bool
) -> Evidence:
    """The evidence of any rated cards, and of these choices. Those that can't be told from a coin's are left out,
    unless there is nothing else: no cards, no stated weights and no other rater."""
    lines = stored[stored["choice"] != UNDONE].reset_index(drop=True)
    choices = as_choices(lines, interview)
    checks = rater_checks(population, choices)
    kept = choices.take(np.isin(choices.raters, checks["rater"][checks["verdict"] == Verdict.CONSISTENT]))
    kept = kept or (None if evidence.cards or has_weights else choices)
    when = pd.to_datetime(lines["answered"], unit="s").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    tables = {Tables.RATER_CHOICES.value: lines.assign(answered=when), Tables.RATER_CHECKS.value: checks}
    raters = {*checks["rater"], *evidence.tables.get(Tables.RATINGS, checks)["rater"]}
    return replace(
        evidence,
        kind=evidence.kind if evidence.cards or kept else "weights",
        choices=kept,
        chosen=stored,
        tables=evidence.tables | tables,
        about=evidence.about | {"raters": len(raters), "choices": len(lines)},
    )


class Skill(TypedDict):
    held_out: int
    spearman: float | None
    r_squared: float | None
    error: float | None
    concordance: NotRequired[float]


def spearman(first: Vector, second: Vector) -> float:
    """The rank correlation, or 0 if either side is constant."""
    return _correlation(_ranks(first, ones := np.ones(len(first))), _ranks(second, ones), ones)


def r_squared(values: Vector, predicted: Vector, weights: Vector | None = None) -> float:
    total = np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
    return float(1 - np.average((values - predicted) ** 2, weights=weights) / total) if total else 0.0


def _correlation(first: Vector, second: Vector, weights: Vector) -> float:
    (one, both), (_, other) = np.cov(first, second, aweights=weights)
    return float(both / np.sqrt(one * other)) if np.ptp(first) and np.ptp(second) else 0.0


def _ranks(values: Vector, weights: Vector) -> Vector:
    places = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(places, weights)
    return (sizes.cumsum() - sizes / 2)[places]


def skill(rating: Vector, predicted: Vector, weights: Vector) -> tuple[Skill, bool]:
    """The figures, and whether the predictions are clearly better than the ratings' mean.

    `weights` sum to the effective sample size.
    """
    if weights.sum() < 4:
        return Skill(held_out=len(rating), spearman=0.0, r_squared=0.0, error=None), False
    explained = r_squared(rating, predicted, weights)
    error = float(np.average(np.abs(rating - predicted), weights=weights))
    shape = weights.sum() / 2 - 1
    is_clear = explained > 0 and betainc(shape, shape, max(1 - _correlation(rating, predicted, weights), 0) / 2) < 0.01
    ranked = _correlation(_ranks(rating, weights), _ranks(predicted, weights), weights)
    return Skill(held_out=len(rating), spearman=ranked, r_squared=explained, error=error), is_clear


def survival_skill(outcome: Outcome, predicted: Vector) -> tuple[Skill, bool]:
    """The same by observed follow-up alone, for labels that came from a model and would flatter the predictions."""
    concordance = float(concordance_statistic(-predicted, outcome).value)
    figures = Skill(held_out=len(outcome), spearman=None, r_squared=None, error=None, concordance=concordance)
    return figures, concordance > 0.5 and score_test(predicted, outcome) < 0.02


def judged_skill(learned: Learned) -> tuple[Skill, bool]:
    """Choices that passed their own check vouch for a score whose cards are too few to be checked."""
    judged, known = learned.judged, ~np.isnan(learned.predicted)
    if judged.relabel and judged.outcome is not None:
        figures, is_clear = survival_skill(judged.outcome, learned.predicted)
    else:
        figures, is_clear = skill(judged.values[known, 0], learned.predicted[known], judged.weights[known])
    verdicts = set(judged.tables.get(Tables.RATER_CHECKS, {"verdict": ()})["verdict"])
    return figures, is_clear or (figures["held_out"] < tuning.LEAST_CHECKED and Verdict.CONSISTENT in verdicts)
