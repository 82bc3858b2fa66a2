"""A simulated table of hospitals by quality measures, and a simulated rater."""

from typing import Any

import numpy as np
import pandas as pd

# For each group: its weight in the true quality, whether higher is better, a typical value and its spread.
_GROUPS = {
    "mortality": (0.4, False, 13.0, 1.6),
    "readmission": (0.25, False, 17.0, 1.3),
    "experience": (0.25, True, 72.0, 6.0),
    "waiting": (0.1, False, 140.0, 25.0),
}
_TOPICS = {
    "mortality": [
        f"Deaths after {what} (%)" for what in ("heart attack", "heart failure", "pneumonia", "stroke", "surgery")
    ],
    "readmission": [
        f"Readmitted after {what} (%)" for what in ("heart attack", "heart failure", "pneumonia", "stroke", "surgery")
    ],
    "experience": [
        f"Patients content with {what} (%)" for what in ("nurses", "doctors", "pain relief", "quiet", "discharge")
    ],
    "waiting": [f"Minutes to {what}" for what in ("triage", "a doctor", "a scan", "a bed", "discharge")],
}


def simulate_hospitals(
    rows: int = 1_500, *, gaps: bool = True, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """Simulated hospitals: the table, its dictionary, and each id's true quality.

    There are four groups of five measures, and small hospitals report fewer. The true quality is a weighted
    mean of the complete measures: mortality 0.4, readmission 0.25, experience 0.25 and waiting 0.1.
    With `gaps=False`, the same hospitals report everything.
    """
    rng = np.random.default_rng(seed)
    size, shared = rng.choice(["large", "small"], rows, p=[0.65, 0.35]), rng.normal(size=rows)
    ids = [f"H{number:05}" for number in range(1, rows + 1)]
    table: dict[str, object] = {
        "id": ids,
        "name": [f"Simulated hospital {name[1:].lstrip('0')}" for name in ids],
        "size": size,
    }
    quality, lines = np.zeros(rows), []
    for group, (weight, higher_is_better, typical, spread) in _GROUPS.items():
        standing = 0.45 * shared + 0.89 * rng.normal(size=rows)
        for number, name in enumerate(_TOPICS[group], 1):
            z = 0.75 * standing + 0.66 * rng.normal(size=rows)
            quality += weight * z / 5
            values = (typical + spread * (z if higher_is_better else -z)).round(1)
            table[f"{group}_{number}"] = np.where(
                rng.random(rows) < gaps * np.where(size == "small", 0.5, 0.06), np.nan, values
            )
            lines.append((f"{group}_{number}", name, group, int(higher_is_better)))
    dictionary = pd.DataFrame(lines, columns=["column", "name", "group", "higher_is_better"])
    return pd.DataFrame(table), dictionary, pd.Series(quality, pd.Index(ids, name="id"), name="quality")


def simulate_ratings(deck: Any, quality: pd.Series, *, noise: float = 0.0, seed: int = 0) -> pd.DataFrame:
    """A simulated rater's `card` and `rating` for every card of a deck.

    A rating is the mean `quality` (by id) of the card's members, mapped so that the first round spans 1 to
    10, plus normal `noise`, rounded and clipped. A card keeps its rating when later rounds are added.
    """
    members, cards = deck.card_members, deck.cards.set_index("card")
    means = members["id"].map(quality).groupby(members["card"]).mean().reindex(cards.index)
    first = means[cards["round"] == 1]
    exact = 1 + 9 * (means - first.min()) / (first.max() - first.min())
    noisy = exact + noise * np.random.default_rng(seed).standard_normal(len(exact))
    return noisy.round().clip(1, 10).rename("rating").reset_index()
