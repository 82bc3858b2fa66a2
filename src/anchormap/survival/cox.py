"""Cox's partial likelihood and Breslow's baseline, with tied times sharing one risk set."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtrc, ndtri

from anchormap.arrays import Matrix, Vector
from anchormap.survival.curves import Steps
from anchormap.survival.outcome import Outcome


def breslow(log_risk: Vector, outcome: Outcome) -> Steps:
    """The cumulative baseline hazard, which is 0 before the first event."""
    sets = outcome.risk_sets
    events = sets.ending(outcome.event)
    hazard = np.cumsum(events / sets.at_risk(np.exp(log_risk)))
    return Steps(sets.times[events > 0], hazard[events > 0], start=0.0)


def _likelihood(log_risk: Vector, outcome: Outcome) -> tuple[float, Vector]:
    """The log partial likelihood and its slope by each log risk."""
    log_risk, sets, event = np.maximum(log_risk - log_risk.max(), -500), outcome.risk_sets, outcome.event
    events, risk = sets.ending(event), np.exp(log_risk)
    at_risk = sets.at_risk(risk)
    return float(log_risk[event].sum() - events @ np.log(at_risk)), event - risk * sets.exposure(events / at_risk)


def fit_linear_cox(inputs: Matrix, outcome: Outcome, *, ridge: float) -> Vector:
    """The coefficients that maximise the log partial likelihood less ridge / 2 times their squares."""
    scale = 1 / np.sqrt(outcome.event.sum() + ridge)

    def loss(scaled: Vector) -> tuple[float, Vector]:
        beta = scale * scaled
        value, slope = _likelihood((inputs @ beta.astype(inputs.dtype)).astype(float), outcome)
        return ridge / 2 * beta @ beta - value, scale * (ridge * beta - slope.astype(inputs.dtype) @ inputs)

    options = {"maxiter": 100, "ftol": 1e-12 if inputs.dtype == float else 1e-8}
    return scale * minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B", options=options).x


@dataclass(frozen=True)
class HazardRatio:
    """With its 95% Wald interval, and the p-value of the score test, which holds even if the ratio runs off."""

    ratio: float
    low: float
    high: float
    p_value: float


def hazard_ratio(x: Vector, outcome: Outcome, *, per: float | None = None) -> HazardRatio:
    """The hazard ratio for a step of `per` in x, by default one standard deviation, by Newton's method."""
    if not outcome.event.any() or not x.std() > 1e-12:
        return HazardRatio(np.nan, np.nan, np.nan, 1.0)
    step_size = 1 if per is None else per / x.std()
    x, sets, event = (x - x.mean()) / x.std(), outcome.risk_sets, outcome.event
    events = sets.ending(event)

    def slope_and_information(beta: float) -> tuple[float, float]:
        risk = np.exp(np.clip(beta * x, -300, 300))
        total, first, second = (sets.at_risk(risk * x**power) for power in range(3))
        mean, variance = first / total, second / total - (first / total) ** 2
        return x[event].sum() - events @ mean, max(float(events @ variance), 1e-12)

    beta, (slope, information) = 0.0, slope_and_information(0)
    p_value = float(chdtrc(1, slope**2 / information))
    for _ in range(30):
        beta += (step := float(np.clip(slope / information, -0.7, 0.7)))
        slope, information = slope_and_information(beta)
        if abs(step) < 1e-7 and information > 1e-6:
            break
    else:
        return HazardRatio(np.inf if beta > 0 else 0.0, np.nan, np.nan, p_value)
    margin = min(ndtri(0.975) / np.sqrt(information), 50)
    ratio, low, high = np.exp(np.clip(step_size * np.array([beta, beta - margin, beta + margin]), -50, 50)).tolist()
    return HazardRatio(ratio, low, high, p_value)
