"""Follow-up in place of an expert, under any study design."""

from dataclasses import dataclass, replace

import numpy as np

from anchormap.arrays import Mask, Matrix, Vector
from anchormap.messages import InputError
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.labels import LEAST_LABELS, row_evidence
from anchormap.ratings.population import Population
from anchormap.ratings.preparation import has_measures
from anchormap.survival.cox import Likelihood, breslow, fit_linear_cox
from anchormap.survival.curves import horizon, restricted_means
from anchormap.survival.observed import Observed
from anchormap.survival.outcome import Outcome

LEAST_IN_STRATUM, STEPS, NUDGE = 50, 200, 0.01


@dataclass(frozen=True)
class CoxLabels:
    """Each row's restricted mean under cause-specific Cox models, plus its martingale residuals on that scale.

    The residuals have mean zero whatever the entry times and strata. Without them the labels would seem free
    of noise, and the score's intervals far too narrow.
    """

    filled: Matrix
    outcome: Outcome
    origin: float
    end: float

    def _means(self, log_risks: Matrix, hazards: Matrix) -> Vector:
        """`hazards` is (causes, steps), with the event first."""
        alive, (risk, area) = np.ones(log_risks.shape[1]), np.zeros((2, log_risks.shape[1]))
        risks = np.exp(log_risks)
        for step in hazards.T:
            ended = alive * -np.expm1(-(total := step @ risks))
            own = ended * step[0] * risks[0] / np.maximum(total, 1e-300)
            area, risk, alive = area + 1 - risk - own / 2, risk + own, alive - ended
        return area * (self.end - self.origin) / STEPS

    def __call__(self, used: Mask) -> Vector:
        """The labels of all rows, by coefficients that only the `used` rows have taught."""
        outcome, x = self.outcome, self.filled - self.filled.mean(axis=0)
        causes = [outcome, outcome.other_causes] if outcome.competing.any() else [outcome]
        log_risks = np.array([x @ fit_linear_cox(x[used], each.take(used), ridge=x.shape[1]) for each in causes])
        times = np.r_[-np.inf, np.linspace(self.origin, self.end, STEPS + 1)[1:]]
        hazards = np.diff([breslow(own, each).at(times) for own, each in zip(log_risks, causes, strict=True)])
        labels = means = self._means(log_risks, hazards)
        for own, each, nudge in zip(log_risks, causes, NUDGE * np.eye(len(causes)), strict=True):
            slope = outcome.weights @ (self._means(log_risks + nudge[:, None], hazards) - means) / NUDGE
            labels = labels + slope * Likelihood(own, each).residuals / outcome.weights / (outcome.weights @ each.event)
        return labels


def _strata(outcome: Outcome) -> list[Mask]:
    stratum = np.zeros(len(outcome), int) if outcome.stratum is None else outcome.stratum
    return [stratum == each for each in np.unique(stratum)]


def _shared_horizon(outcome: Outcome) -> float | None:
    """The horizon that every stratum reaches; None if pseudo-values aren't valid, or it is under half the cohort's."""
    sizes = np.array([]) if outcome.stratum is None else np.unique(outcome.stratum, return_counts=True)[1]
    if outcome.entry is not None or (sizes < LEAST_IN_STRATUM).any():
        return None
    end = min(horizon(outcome.take(rows)) for rows in _strata(outcome))
    return end if end >= horizon(outcome) / 2 else None


def _pseudo_values(outcome: Outcome, end: float) -> Vector:
    values = np.zeros(len(outcome))
    for rows in _strata(outcome):
        values[rows] = restricted_means(outcome.take(rows).pooled, end)
    return values


def survival_labels(outcome: Outcome, population: Population) -> Evidence:
    """Labels whose weighted mean over rows with like measures estimates their restricted mean survival."""
    rows = np.flatnonzero(outcome.known & has_measures(population.z))
    known = outcome.take(rows)
    if (events := int(known.event.sum())) < LEAST_LABELS:
        raise InputError(f"The rows with measures have {events} events, and {LEAST_LABELS} are needed.")
    shared = _shared_horizon(known)
    origin, end = max(outcome.origin, 0.0), shared or horizon(known)
    if end <= origin or not Observed(known).is_estimable:
        raise InputError(
            f"Too few rows with measures are at risk soon after {origin:g} to estimate survival from then. "
            "Remove the earliest rows, or measure time from entry."
        )
    values = _pseudo_values(known, end) if shared else known.time
    evidence = row_evidence("survival", rows, values[:, None], population)
    rows = np.concatenate([card.members for card in evidence.cards])
    about: dict[str, str | float] = {"horizon": end, "events": events}
    if origin:
        about["origin"] = origin
    evidence = replace(evidence, about=about, outcome=outcome.take(rows))
    if shared:
        return replace(evidence, values=evidence.within_strata(evidence.values))
    labels = CoxLabels(population.table.filled(rows), outcome.take(rows), origin, end)
    return replace(evidence, values=labels(np.ones(len(rows), bool))[:, None], relabel=labels)
