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
