"""Cox's partial likelihood and Breslow's baseline, with tied times sharing one risk set."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtrc, ndtri

from anchormap.arrays import Indices, Mask, Matrix, Vector
from anchormap.survival.curves import Steps, sums_from


def breslow(log_risk: Vector, time: Vector, event: Mask) -> Steps:
    """The cumulative baseline hazard, which is 0 before the first event."""
    times, index = np.unique(time, return_inverse=True)
    events = np.bincount(index, event, minlength=len(times))
    hazard = np.cumsum(events / sums_from(index, len(times), np.exp(log_risk)))
    return Steps(times[events > 0], hazard[events > 0], start=0.0)


def _likelihood(log_risk: Vector, index: Indices, event: Mask) -> tuple[float, Vector]:
    """The log partial likelihood and its slope by each log risk. `index` numbers the distinct times."""
    log_risk = np.maximum(log_risk - log_risk.max(), -500)
    events, risk = np.bincount(index, event), np.exp(log_risk)
    at_risk = sums_from(index, len(events), risk)
    return float(log_risk[event].sum() - events @ np.log(at_risk)), event - risk * np.cumsum(events / at_risk)[index]


def fit_linear_cox(inputs: Matrix, time: Vector, event: Mask, *, ridge: float) -> Vector:
    """The coefficients that maximise the log partial likelihood less ridge / 2 times their squares."""
    index = np.unique(time, return_inverse=True)[1]
    scale = 1 / np.sqrt(event.sum() + ridge)

    def loss(scaled: Vector) -> tuple[float, Vector]:
        beta = scale * scaled
        value, slope = _likelihood((inputs @ beta.astype(inputs.dtype)).astype(float), index, event)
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


def hazard_ratio(x: Vector, time: Vector, event: Mask) -> HazardRatio:
    """The hazard ratio for one standard deviation of x, by Newton's method."""
    if not event.any() or not x.std() > 1e-12:
        return HazardRatio(np.nan, np.nan, np.nan, 1.0)
    x, index = (x - x.mean()) / x.std(), np.unique(time, return_inverse=True)[1]
    events = np.bincount(index, event)

    def slope_and_information(beta: float) -> tuple[float, float]:
        risk = np.exp(np.clip(beta * x, -300, 300))
        total, first, second = (sums_from(index, len(events), risk * x**power) for power in range(3))
        mean, variance = first / total, second / total - (first / total) ** 2
        return x[event].sum() - events @ mean, max(float(events @ variance), 1e-12)

    beta, (slope, information) = 0.0, slope_and_information(0)
    p_value = float(chdtrc(1, slope**2 / information))
    for _ in range(30):
        beta += (step := float(np.clip(slope / information, -0.7, 0.7)))
        slope, information = slope_and_information(beta)
        if abs(step) < 1e-7:
            break
    margin = min(ndtri(0.975) / np.sqrt(information), 50)
    ratio, low, high = np.exp([beta, beta - margin, beta + margin]).tolist()
    return HazardRatio(ratio, low, high, p_value)
