"""A simulated cohort with repeated measurements."""

import numpy as np
import pandas as pd


def simulate_histories(rows: int = 1_000, *, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """Patients who are seen about every two months. How fast their `marker` rises sets their risk; its level doesn't.

    Returns:
        A table with `id`, `age`, `sex`, `months` and `event`; a history with `id`, `month`, `marker`, `pulse`, `weight`
        and `mood`, of which about one reading in 300 is impossible; and each id's true slope.
    """
    rng, visits = np.random.default_rng(seed), 18
    ids, slope = np.char.add("sim", np.char.zfill(np.arange(1, rows + 1).astype(str), 5)), rng.normal(0, 0.5, rows)
    death, lost = rng.exponential(45 * np.exp(-1.8 * slope)), rng.uniform(30, 72, rows)
    table = pd.DataFrame(
        {"id": ids, "age": rng.normal(62, 10, rows).round(), "sex": rng.choice(["female", "male"], rows)}
    )
    table = table.assign(months=np.minimum(death, lost).round(1), event=1 * (death <= lost))
    month = (2 * np.arange(visits) + rng.uniform(-0.7, 0.7, (rows, visits)) * (np.arange(visits) > 0)).round(1)

    def around(level: float, between: float, within: float) -> np.ndarray:
        return rng.normal(level, between, (rows, 1)) + rng.normal(0, within, month.shape)

    measures = {
        "marker": around(60, 10, 1.5) + slope[:, None] * month,
        "pulse": around(75, 8, 6),
        "weight": around(78, 12, 1),
    }
    cells = {
        name: np.where(rng.random(month.shape) < 1 / 300, 10 * own, own).round(1).ravel()
        for name, own in measures.items()
    }
    mood = np.array(["low", "fair", "good"])[np.digitize(around(0, 0.7, 0.7), [-0.7, 0.3])]
    history = pd.DataFrame({"id": ids.repeat(visits), "month": month.ravel(), **cells, "mood": mood.ravel()})
    is_kept = (month <= table[["months"]].to_numpy()) & ((rng.random(month.shape) < 0.85) | (month == 0))
    return (
        table,
        history[is_kept.ravel()].reset_index(drop=True),
        pd.Series(slope, pd.Index(ids, name="id"), name="slope"),
    )
