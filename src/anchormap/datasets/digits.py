"""Survival times for images of digits (Chen 2023, App. E)."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from anchormap.arrays import Array

MEAN_TIMES = (11.25, 2.25, 5.25, 5.0, 4.75, 8.0, 2.0, 11.0, 1.75, 10.75)
VARIANCE = 0.001


def survival_mnist(digits: ArrayLike, *, seed: int = 0) -> pd.DataFrame:
    """The Survival MNIST recipe: a simulated `time` and `event` for each `digit`, from 0 to 9.

    Each digit has its own mean time, around which times follow a narrow Gamma distribution. Censoring is
    uniform from the least time to the 90th percentile. Bring your own images, such as MNIST's.
    """
    rng, digits = np.random.default_rng(seed), np.asarray(digits, dtype=int)
    means = np.array(MEAN_TIMES)[digits]
    times = rng.gamma(means**2 / VARIANCE, VARIANCE / means)
    last_seen = rng.uniform(times.min(), np.quantile(times, 0.9), len(times))
    return pd.DataFrame(
        {"digit": digits, "time": np.minimum(times, last_seen), "event": (times <= last_seen).astype(int)}
    )


def survival_digits(*, seed: int = 0) -> tuple[pd.DataFrame, Array]:
    """The same recipe on scikit-learn's 1,797 handwritten digits: the table, and images of 8 by 8 pixels.

    The images are from the UCI optical digits data of Alpaydin and Kaynak; the times are simulated.
    """
    from sklearn.datasets import load_digits

    digits = load_digits()
    return survival_mnist(digits.target, seed=seed), digits.images
