"""A cohort whose true risks are known, seen through a study's design."""

from collections.abc import Collection

import numpy as np
import pandas as pd

HORIZON = 5.0


def simulate_design(rows: int, designs: Collection[str] = (), *, seed: int = 0) -> pd.DataFrame:
    """Any of "entry", "weights", "strata" and "competing". `truth` is the risk of event 1 by the HORIZON.

    Rows that die before they would enter are never seen, and only a fifth of those without the event are sampled.
    """
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    site = rng.integers(0, 3, rows) * ("strata" in designs)
    hazard = (
        0.06
        * np.exp(0.7 * x[:, 0] + 0.5 * np.abs(x[:, 1]) + 0.4 * x[:, 2] * (x[:, 3] > 0))
        * np.array([1, 3, 0.3])[site]
    )
    other = 0.15 * np.exp(0.5 * x[:, 0] - 0.6 * x[:, 4]) * ("competing" in designs)
    ends, entry = rng.exponential(1 / (hazard + other)), rng.uniform(0, 6, rows) * ("entry" in designs)
    lost = entry + rng.uniform(2, 10, rows)
    event = (ends <= lost) * np.where(rng.random(rows) * (hazard + other) < hazard, 1, 2)
    weight = np.where((event != 1) & ("weights" in designs), 5.0, 1.0)
    table = pd.DataFrame(x).add_prefix("x").assign(time=np.minimum(ends, lost), event=event)
    table["truth"] = hazard / (hazard + other) * -np.expm1(-HORIZON * (hazard + other))
    extras = {"entry": entry, "weights": weight, "strata": site}
    table = table.assign(**{name: values for name, values in extras.items() if name in designs})
    return table[(ends > entry) & (rng.random(rows) < 1 / weight)].reset_index(drop=True)


TRUTHS = {
    "linear": lambda x, arm: 0 * arm,
    "additive": lambda x, arm: 0.5 * np.abs(x[:, 0]) - 0.4 * np.tanh(2 * x[:, 1]) + 0.15 * np.minimum(x[:, 2] ** 2, 9),
    "bend": lambda x, arm: 0.7 * np.maximum(-x[:, 2], 0),
    "interaction": lambda x, arm: -0.25 * x[:, 0] * x[:, 3],
    "fading": lambda x, arm: 0 * arm,
    "modifier": lambda x, arm: 0.45 * arm * x[:, 4],
}


def simulate_terms(rows: int, truth: str, *, is_awkward: bool = False, seed: int = 0) -> pd.DataFrame:
    """A trial with eight features, in which one of the TRUTHS is added to a linear log hazard.

    In "fading", x5 adds 0.6 of it a unit until about a third of the rows have died, and nothing later. Awkward
    features all correlate 0.5, and x1 and x6 are log-normal.
    """
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 8))
    if is_awkward:
        x = (x + rng.normal(size=(rows, 1))) / np.sqrt(2)
        x[:, [1, 6]] = np.exp(0.8 * x[:, [1, 6]]) - 1.4
    x[:, 7], arm = x[:, 7] > 0.3, rng.integers(0, 2, rows)
    hazard = np.exp(x @ [0.4, 0.3, 0, -0.2, 0, 0, 0.15, 0.3] - 0.3 * arm + TRUTHS[truth](x, arm)) / 10
    early, load = hazard * np.exp(0.6 * x[:, 5] * (truth == "fading")), rng.exponential(size=rows)
    death, lost = np.where(load < 4 * early, load / early, 4 + (load - 4 * early) / hazard), rng.uniform(5, 30, rows)
    return pd.DataFrame(x).add_prefix("x").assign(arm=arm, time=np.minimum(death, lost), event=(death <= lost) * 1)
