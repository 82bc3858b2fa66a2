"""From evidence about some of a table's rows to a linear scorer of any row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from anchormap.arrays import Mask, Matrix, Vector
from anchormap.organizing import tuning
from anchormap.organizing.scoring.evidence import Evidence, Observations, averaging, holdouts, of_values
from anchormap.organizing.scoring.judgement import DRAWS, Judgement, Veto
from anchormap.organizing.scoring.measures import are_directed, group_columns, group_means, group_members
from anchormap.organizing.scoring.population import Account, Population, weighed_fits
from anchormap.organizing.scoring.posterior import Posterior
from anchormap.organizing.scoring.scorer import Scorer
from anchormap.organizing.scoring.table import Fill, Reweight

REFITS, THRESHOLDS = 3, 24
"""The search for a veto refits only so many suspects, and tries so many thresholds of each."""


@dataclass(frozen=True)
class Suspect:
    """A possible veto, the items that it `stops`, and the log chance of all left-out answers under it."""

    veto: Veto
    stops: Mask
    fit: float


@dataclass(frozen=True)
class _Trigger:
    """What a veto may look at, with the items' standing on it and the `steps` between which its threshold may lie."""

    veto: Veto
    standing: Vector
    steps: Vector


def _triggers(population: Population, observed: Observations) -> Iterator[_Trigger]:
    """A group's mean, its worst measure, and each measure."""
    z, items = population.z[population.rows], observed.items
    for at, (group, columns) in enumerate(group_columns(population.measures).items()):
        kinds = [columns, *columns[:, None]] if len(columns) > 1 else []
        for veto in (Veto(group, columns, is_mean=True), *(Veto(group, own, is_mean=False) for own in kinds)):
            standing = np.nan_to_num(items.means[:, at], nan=np.inf) if veto.is_mean else veto.standing(items.shown)
            rows, steps = np.sort(veto.standing(z)), np.unique(standing[np.isfinite(standing)])
            mildest = rows[int(tuning.MOST_VETOED * np.isfinite(rows).sum())]
            if len(steps := steps[: 1 + min(np.searchsorted(steps, mildest), THRESHOLDS)]) > 1:
                yield _Trigger(veto, standing, steps)


@dataclass(frozen=True)
class _Trial:
    """A fit of the weights, under which vetoes are tried. `scores` are the items', and `scale` is on their units."""

    observed: Observations
    fit: Posterior
    scores: Vector
    scale: tuple[float, float]

    def forms(self, every: int) -> list[tuple[float, float]]:
        """Levels, each with what it keeps, the mildest of each kind first."""
        low, span = self.scale[0], self.scale[1] - self.scale[0]
        caps = [
            (low + span * cap - tuning.CAP_KEEPS * (low + span / 2), tuning.CAP_KEEPS)
            for cap in tuning.CAPS[every // 2 :: every]
        ]
        return [*caps, *((-span * penalty, 1.0) for penalty in tuning.PENALTIES[every // 2 :: every])]

    def _fits(self, veto: Veto, stops: Matrix) -> Vector:
        contrasts, loss = self.observed.contrasts, veto.loss(self.scores)
        capped = abs(contrasts) @ (stops * (loss > 0)[:, None]) / abs(contrasts).sum(axis=1)[:, None]
        chances = self.fit.log_chances(-(contrasts @ (stops * loss[:, None])).T, 1 - capped.T * (1 - veto.keep**2))
        return chances.sum(axis=1) - tuning.PENALTY_LOG_ODDS * (veto.keep == 1)

    def suspects(self, triggers: list[_Trigger], every: int) -> list[Suspect]:
        """Each trigger at its best threshold and level, likeliest first."""
        stops, forms = [each.standing[:, None] <= each.steps[:-1] for each in triggers], self.forms(every)
        vetoes = (replace(triggers[0].veto, level=level, keep=keep) for level, keep in forms)
        fits, found = np.array([self._fits(veto, np.hstack(stops)) for veto in vetoes]), []
        parts = np.split(fits, np.cumsum([own.shape[1] for own in stops])[:-1], axis=1)
        for trigger, stopped, own in zip(triggers, stops, parts, strict=True):
            step = own.max(axis=0).argmax()
            # A choice, or a rating at the scale's foot, fits every level below some point. The mildest is all it shows.
            form = np.argmax(own[:, step] >= own.max() - 0.3)
            near, (level, keep) = np.flatnonzero(own[form] > own.max() - tuning.NEAR_LOG_ODDS), forms[form]
            low, high = trigger.steps[near[0]], trigger.steps[near[-1] + 1]
            veto = replace(trigger.veto, low=float(low), high=float(high), level=float(level), keep=keep)
            price = tuning.SINGLE_LOG_ODDS * (len(veto.columns) == 1 and not veto.is_mean)
            found.append(Suspect(veto, stopped[:, step], own.max() - price))
        return sorted(found, key=lambda each: -each.fit)


def _trial(population: Population, observed: Observations, scale: tuple[float, float] | None, used: Mask) -> _Trial:
    """Choices alone have no scale, so theirs is two standard deviations of the rows' scores each way."""
    account = population.design.free
    fit = account.fit(observed, used)
    mean = account.on_terms(fit.mean)
    if scale is None:
        rows = population.terms @ mean[:-1] + mean[-1]
        scale = rows.mean() - 2 * rows.std(), rows.mean() + 2 * rows.std()
    return _Trial(observed, fit, observed.items.terms @ mean[:-1] + mean[-1], scale)


def suspected_vetoes(
    population: Population, observed: Observations, scale: tuple[float, float] | None
) -> list[Suspect]:
    """The likeliest vetoes, each with how much better it predicts the answers than none. All is in the responses'
    units.

    Stopped items distort the weights, so the best few are tried again under a fit that leaves those out.
    """
    if observed.contrasts.shape[0] < tuning.LEAST_ANSWERS or not observed.items.means.size:
        return []
    if not (triggers := list(_triggers(population, observed))):
        return []
    plain, found = _trial(population, observed, scale, used=True), []
    distinct = {each.stops.tobytes(): each for each in reversed(plain.suspects(triggers, every=4)[: 2 * REFITS])}
    for suspect in sorted(distinct.values(), key=lambda each: -each.fit)[:REFITS]:
        trial = _trial(population, observed, scale, ~observed.touching(suspect.stops))
        found.append(trial.suspects([each for each in triggers if each.veto.group == suspect.veto.group], every=1)[0])
    without = plain.fit.log_chances().sum()
    return sorted((replace(each, fit=each.fit - without) for each in found), key=lambda each: -each.fit)


def clear_veto(suspects: list[Suspect], observed: Observations) -> Suspect | None:
    clear = (each for each in suspects if each.fit > tuning.VETO_LOG_ODDS)
    return next((each for each in clear if observed.touching(each.stops).sum() >= tuning.LEAST_STOPPED), None)


CARD_FOLDS, LABEL_FOLDS = 16, 8
CHOSEN_MIDDLE, CHOSEN_SPREAD = 5.5, 1.5
"""Choices have no scale of their own, so their scores get this mean and standard deviation."""


class Fit(NamedTuple):
    """A judgement, what it was fitted to, the vetoes that were suspected, and the items that its own veto stops."""

    judgement: Judgement
    observed: Observations
    suspects: list[Suspect]
    stopped: Mask


def exact_judgement(population: Population, shares: Vector) -> Judgement:
    weights = np.tile(group_means(population.measures) @ shares, (2, 1))
    return Judgement(np.zeros(2), weights, np.zeros(2), population.design.groups, 0.0)


def _accounts(population: Population, evidence: Evidence) -> list[Account]:
    return population.design.accounts(evidence.stated, has_choices=evidence.choices is not None)


def _draws(
    population: Population, evidence: Evidence, observed: Observations, used: Mask, open_mind: float
) -> tuple[Matrix, float]:
    """Draws of the coefficients, and the noise, in the responses' units."""
    fits = weighed_fits(_accounts(population, evidence), observed, used, open_mind)
    pairs = np.diff(np.round(np.cumsum([0, *(share for *_, share in fits)]) * DRAWS / 2).astype(int))
    draws = np.vstack([own.on_terms(fit.draws(n)) for (own, fit, _), n in zip(fits, pairs, strict=True) if n])
    # An account near stated weights may take a group below nothing, and no measure may count against a row.
    draws[:, :-3] -= np.minimum(draws[:, :-3].mean(axis=0), 0) * are_directed(population.measures)
    return draws, sum(share * float(np.median(fit.noise / fit.responses.spread)) for _, fit, share in fits)


def _with_misfit(judgement: Judgement, filled: Matrix, least_z: float) -> Judgement:
    linear, least = filled @ judgement.weights.mean(axis=0), judgement.least(filled)
    by_weakest = judgement.weakest.mean() * least.std()
    if by_weakest <= max(tuning.LEAST_WEAKEST * linear.std(), least_z * judgement.weakest.std() * least.std()):
        intercept = judgement.intercept + judgement.weakest * least.mean()
        judgement, by_weakest = replace(judgement, intercept=intercept, weakest=np.zeros(len(intercept))), 0.0
    # Measures without a direction have no group to depart from.
    sums = np.column_stack([filled @ judgement.groups, filled[:, ~judgement.groups.any(axis=1)], np.ones(len(filled))])
    by_measures = (linear - sums @ np.linalg.lstsq(sums, linear, rcond=None)[0]).std()
    return replace(
        judgement, misfit=float(np.hypot(tuning.MEASURE_MISFIT * by_measures, tuning.WEAKEST_MISFIT * by_weakest))
    )


def fit_judgement(population: Population, evidence: Evidence, *, open_mind: float = tuning.OPEN_MIND) -> Fit:
    observed, groups = population.observed(evidence), population.design.groups
    low, high = ((end - observed.level) / observed.unit for end in evidence.scale)
    suspects = suspected_vetoes(population, observed, (low, high) if evidence.cards else None)
    found = clear_veto(suspects, observed)
    stopped = found.stops if found else np.zeros(len(observed.items.terms), bool)
    draws, noise = _draws(population, evidence, observed, ~observed.touching(stopped), open_mind)
    weakest, vetoes = draws[:, -3:-1].sum(axis=1), (found.veto,) if found else ()
    judgement = Judgement(draws[:, -1], draws[:, :-3], weakest, groups, noise, vetoes)
    judgement = _with_misfit(judgement, population.filled, tuning.CHOSEN_WEAKEST_Z if evidence.choices else 0.0)
    scores = judgement.mean_score(population.filled)
    judgement = replace(judgement, narrowing=tuning.CARD_NARROWING if evidence.is_rated or evidence.choices else 1.0)
    if evidence.cards:
        judgement = judgement.rescaled(observed.level, observed.unit)
    else:
        unit = CHOSEN_SPREAD / max(scores.std(), 1e-12)
        judgement = judgement.rescaled(CHOSEN_MIDDLE - unit * scores.mean(), unit)
    return Fit(judgement.levelled(population.filled), observed, suspects, stopped)


def treating_gaps(population: Population, judgement: Judgement, way: str) -> Fill | Reweight:
    """A measure without weight has no say either way."""
    weights = judgement.weights.mean(axis=0)
    if way == "reweight":
        return Reweight(weights[:, None] * group_members(population.measures)[1])
    return population.table.fill.only_from(weights != 0)


def as_scorer(population: Population, evidence: Evidence, judgement: Judgement, gaps: str = "fill") -> Scorer:
    low, high = (-np.inf, np.inf) if evidence.is_exact else evidence.scale
    margin = min(0.1 * (high - low), 0.25 * float(evidence.values[:, 0].std()) if evidence.cards else 1.0)
    way = treating_gaps(population, judgement, gaps)
    return Scorer(population.measures, population.table.gaussian, judgement, (low, high, margin), way)


def descriptor_scorer(population: Population, evidence: Evidence, column: int) -> Scorer:
    """A further column of the ratings need not be a merit, so any measure may count against it."""
    known, free = ~np.isnan(evidence.values[:, column]), population.design.free
    cards = tuple(card for card, is_known in zip(evidence.cards, known, strict=True) if is_known)
    own = Evidence(evidence.kind, cards, evidence.values[known][:, [column]])
    observed = population.observed(own)
    unsigned = replace(free, terms=replace(free.terms, is_signed=np.zeros_like(free.terms.is_signed)))
    mean = np.tile(free.on_terms(unsigned.fit(observed).mean), (2, 1))
    judgement = Judgement(mean[:, -1], mean[:, :-3], mean[:, -3:-1].sum(axis=1), population.design.groups, 0.0)
    return as_scorer(population, own, judgement.rescaled(observed.level, observed.unit))


def held_out_by_fit(population: Population, evidence: Evidence, fit: Fit, *, only: Account | None = None) -> Vector:
    """Each card's rating as predicted without it, and without any card that shares a row with it.

    The `fit`'s veto is taken as given. With `only`, no other account is tried, and no veto.
    """
    size, observed = len(evidence.cards), fit.observed
    folds = min(size, CARD_FOLDS if evidence.is_rated else LABEL_FOLDS)
    fold, may_learn = holdouts(averaging(evidence.cards, len(population.z)), folds, seed=population.seed)
    accounts, predicted = [only] if only else _accounts(population, evidence), np.full(size, np.nan)
    passed = ~observed.touching(fit.stopped & (only is None))
    for at, others in enumerate(may_learn):
        if (used := passed & np.r_[others, np.ones(len(passed) - size, bool)]).sum() < 2:
            continue
        if evidence.relabel:
            observed = of_values(observed.items, evidence.relabel(others), evidence.weights, None)
        fits = weighed_fits(accounts, observed, used, tuning.OPEN_MIND)
        values = sum(share * own.design[:size][fold == at] @ own.mean for _, own, share in fits)
        predicted[fold == at] = observed.level + observed.unit * values
    for veto in fit.judgement.vetoes:
        predicted -= ~passed[:size] * veto.loss(predicted)
    return predicted.clip(*evidence.scale)
