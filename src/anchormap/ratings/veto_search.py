"""Which veto, if any, the answers show."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from anchormap.arrays import Mask, Matrix, Vector
from anchormap.ratings.observations import Observations
from anchormap.ratings.population import Population
from anchormap.ratings.posterior import Posterior
from anchormap.ratings.preparation import group_columns
from anchormap.ratings.vetoes import Veto

LEAST_ANSWERS, LEAST_STOPPED, REFITS, THRESHOLDS = 16, 3, 3, 24
MOST_VETOED = 0.3
"""A rule that stops more than this share of the rows is no veto, but a weight."""
CAP_KEEPS = 0.1
"""Even a cap keeps a little of the slope, so that vetoed rows stay in order."""
CAPS, PENALTIES = np.linspace(0.4, 0, 9), np.linspace(0.25, 0.65, 5)
"""As shares of the scale. A milder penalty is told from a weight only by chance."""
VETO_LOG_ODDS, SINGLE_LOG_ODDS, PENALTY_LOG_ODDS = 6.0, 2.5, 1.0
"""How much better a veto must predict the answers, as the best of hundreds; and how much more is asked of one on a
single measure, of which there are many, and of a penalty, which a bend in the rater's scale can mimic."""
NEAR_LOG_ODDS = 1.5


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
            mildest = rows[int(MOST_VETOED * np.isfinite(rows).sum())]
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
        caps = [(low + span * cap - CAP_KEEPS * (low + span / 2), CAP_KEEPS) for cap in CAPS[every // 2 :: every]]
        return [*caps, *((-span * penalty, 1.0) for penalty in PENALTIES[every // 2 :: every])]

    def _fits(self, veto: Veto, stops: Matrix) -> Vector:
        contrasts, loss = self.observed.contrasts, veto.loss(self.scores)
        capped = abs(contrasts) @ (stops * (loss > 0)[:, None]) / abs(contrasts).sum(axis=1)[:, None]
        chances = self.fit.log_chances(-(contrasts @ (stops * loss[:, None])).T, 1 - capped.T * (1 - veto.keep**2))
        return chances.sum(axis=1) - PENALTY_LOG_ODDS * (veto.keep == 1)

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
            near, (level, keep) = np.flatnonzero(own[form] > own.max() - NEAR_LOG_ODDS), forms[form]
            low, high = trigger.steps[near[0]], trigger.steps[near[-1] + 1]
            veto = replace(trigger.veto, low=float(low), high=float(high), level=float(level), keep=keep)
            price = SINGLE_LOG_ODDS * (len(veto.columns) == 1 and not veto.is_mean)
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
    if observed.contrasts.shape[0] < LEAST_ANSWERS or not observed.items.means.size:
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
    clear = (each for each in suspects if each.fit > VETO_LOG_ODDS)
    return next((each for each in clear if observed.touching(each.stops).sum() >= LEAST_STOPPED), None)
