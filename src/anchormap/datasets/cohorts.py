"""A simulated survival cohort with planted subgroups."""

import numpy as np
import pandas as pd


def simulate_cohort(rows: int = 3_000, *, seed: int = 0) -> pd.DataFrame:
    """Simulated patients, with `id`, ten features, `time` in months and `event`.

    Three subgroups are planted, and may overlap. The hazard is five times higher with metastatic `cancer`;
    four times higher where `age` is over 70 and `albumin` under 3.5; and three times higher where
    `creatinine` is over 1.6. The other six features carry no risk. Some albumin values are missing.
    """
    rng = np.random.default_rng(seed)
    cohort = pd.DataFrame(
        {
            "id": [f"sim{number:05}" for number in range(1, rows + 1)],
            "age": rng.normal(66, 12, rows).clip(18, 99).round(),
            "sex": rng.choice(["female", "male"], rows),
            "cancer": rng.choice(["none", "local", "metastatic"], rows, p=[0.6, 0.2, 0.2]),
            "albumin": rng.normal(3.6, 0.55, rows).round(1),
            "creatinine": rng.lognormal(0.1, 0.45, rows).round(2),
            "heart_rate": rng.normal(82, 14, rows).round(),
            "sodium": rng.normal(139, 4, rows).round(),
            "bmi": rng.normal(27, 4.5, rows).round(1),
            "smoker": rng.choice(["no", "yes"], rows, p=[0.75, 0.25]),
            "ward": rng.choice(["north", "south", "east"], rows),
        }
    )
    frail = (cohort["age"] > 70) & (cohort["albumin"] < 3.5)
    hazard = 5.0 ** (cohort["cancer"] == "metastatic") * 4.0**frail * 3.0 ** (cohort["creatinine"] > 1.6) / 70
    death, last_seen = rng.exponential(1 / hazard), rng.uniform(12, 84, rows)
    cohort.loc[rng.random(rows) < 0.04, "albumin"] = np.nan
    return cohort.assign(time=np.minimum(death, last_seen).round(1), event=(death <= last_seen).astype(int))
