"""The curves of an accelerated failure time model: log T = location + scale Z."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtr

from anchormap.arrays import Indices, Matrix, Vector

# So many scales from its location, every distribution here has under 0.3% left in its tail.
REACH, STEPS = 6, 2_000


@dataclass(frozen=True)
class AcceleratedCurves:
    """Exact at any time. The `errors` Z are "normal", "logistic" or "extreme", which makes T a Weibull."""

    location: Vector
    errors: str
    scale: float

    @cached_property
    def times(self) -> Vector:
        reach = REACH * max(self.scale, 1)
        return np.exp(np.linspace(self.location.min() - reach, self.location.max() + reach, STEPS))

    def survival(self, rows: Indices, times: Vector) -> Matrix:
        z = (np.log(np.maximum(times, 1e-300)) - self.location[rows, None]) / self.scale
        if self.errors == "extreme":
            return np.exp(-np.exp(np.minimum(z, 500)))
        return {"normal": ndtr, "logistic": expit}[self.errors](-z)
