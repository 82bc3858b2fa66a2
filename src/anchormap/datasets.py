"""Seeded simulators. Nothing here is a real patient, a real hospital or a real expert."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from anchormap.arrays import Array
from anchormap.messages import InputError

__all__ = [
    "simulate_cohort",
    "simulate_histories",
    "simulate_hospitals",
    "simulate_ratings",
    "simulate_slides",
    "survival_digits",
    "survival_mnist",
]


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


_TISSUES = ("low-grade tumour", "high-grade tumour", "stroma", "necrosis")
# For each site: its chances of stages I to III, and the opening of its reports.
_SITES = {
    "north": ((0.6, 0.3, 0.1), "Specimen received in formalin."),
    "east": ((0.4, 0.4, 0.2), "Container labelled with two identifiers."),
    "south": ((0.3, 0.4, 0.3), "Sections were reviewed at conference."),
    "west": ((0.2, 0.3, 0.5), "Outside material sent for consultation."),
    "central": ((0.1, 0.3, 0.6), "Frozen section preceded the resection."),
}
_REMARKS = (
    "The margins are inked.",
    "The cut surface is tan and firm.",
    "Photographs were taken.",
    "Some tissue is kept for further studies.",
    "The surgeon was told by telephone.",
)


def _slide_patients(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    site, has_necrosis = rng.choice(list(_SITES), rows), rng.random(rows) < 0.3
    stage, age = np.array([rng.choice(3, p=_SITES[own][0]) for own in site]), rng.normal(63, 11, rows).round()
    hazard = 4.0**has_necrosis * 1.8**stage * 1.4 ** ((age - 63) / 10) / 140
    death, last_seen = rng.exponential(1 / hazard), rng.uniform(24, 96, rows)
    is_told = has_necrosis & (rng.random(rows) < 0.8)
    seen = np.where(is_told, "Carcinoma with areas of necrosis.", "Carcinoma.")
    remarks = [" ".join(rng.permutation(_REMARKS)[:number]) for number in rng.integers(1, len(_REMARKS) + 1, rows)]
    return pd.DataFrame(
        {
            "id": [f"sim{number:05}" for number in range(1, rows + 1)],
            "site": site,
            "age": age,
            "sex": rng.choice(["female", "male"], rows),
            "stage": np.array(["I", "II", "III"])[stage],
            "grade": rng.choice(["low", "high"], rows),
            "report": [f"{_SITES[own][1]} {what} {rest}" for own, what, rest in zip(site, seen, remarks, strict=True)],
            "months": np.minimum(death, last_seen).round(1),
            "event": 1 * (death <= last_seen),
            "has_necrosis": has_necrosis,
        }
    )


def simulate_slides(folder: str | Path, rows: int = 400, *, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulated slides of `rows` patients, a fifth of whom have two. Each is written to a new or empty `folder` as an
    `.h5` file, with the `features` (192 wide) and `coords` of 40 to 80 tiles.

    Three patients in ten have tiles of necrosis, and four times the hazard. No clinical column tells who, though most
    of their reports do. `stage` sets the share of tumour, and the risk; `grade` shows in the tiles, and carries no
    risk; `age` carries risk, and doesn't show; `sex` does neither. Each `site` has its own stain, mix of stages and
    opening of its reports.

    Returns:
        A table with a row for each `slide`, which also has `id`, `report`, `months` and `event`; and the true `tissue`
        of each tile, by its `slide` and `index`.
    """
    import h5py

    rng, folder, width = np.random.default_rng(seed), Path(folder), 192
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InputError(f"'{folder}' is not empty. Give a new folder, so that simulated slides never mix with others.")
    table = _slide_patients(rows, rng)
    table = table.loc[table.index.repeat(1 + (rng.random(rows) < 0.2))].reset_index(drop=True)
    table.insert(1, "slide", table["id"] + "-" + (table.groupby("id").cumcount() + 1).astype(str))
    looks, stains = rng.normal(size=(len(_TISSUES), width)), {site: rng.normal(0, 0.12, width) for site in _SITES}
    tiles = []
    for line in table.to_dict("records"):
        tumour, necrosis = {"I": 0.4, "II": 0.5, "III": 0.6}[line["stage"]], 0.35 * line["has_necrosis"]
        high = tumour * (0.65 if line["grade"] == "high" else 0.35)
        shares = np.r_[(1 - necrosis) * np.array([tumour - high, high, 1 - tumour]), necrosis]
        index = np.arange(rng.integers(40, 81))
        tissue = rng.choice(len(_TISSUES), len(index), p=shares)
        features = looks[tissue] + stains[line["site"]] + rng.normal(0, 0.7, (len(index), width))
        with h5py.File(folder / f"{line['slide']}.h5", "w") as file:
            file["features"], file["coords"] = features.astype(np.float32), 256 * np.c_[index % 8, index // 8]
        tiles.append(pd.DataFrame({"slide": line["slide"], "index": index, "tissue": np.array(_TISSUES)[tissue]}))
    return table.drop(columns="has_necrosis"), pd.concat(tiles, ignore_index=True)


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
