"""What the organize report's script is given: every row's standing, and the detail of as many rows as a page bears."""

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, sample
from anchormap.catalogue.tables import Tables
from anchormap.messages import plural
from anchormap.plot.maps import MAP_ROWS
from anchormap.ratings.flags import RowFlag
from anchormap.ratings.preparation import group_label
from anchormap.report.organizing.packing import counts, front_coded, numbers, packed, rounded, texts
from anchormap.workflows.organizing.atlas import Atlas

MAP_CELLS = 400_000
DESCRIBING_SHOWN = 8
FULL_ROWS = 100_000
"""Of a larger table the page leaves out the describing columns, and rounds rank intervals outward."""
FLAG_WORDS = {
    RowFlag.NO_MEASURES: "reports no measure",
    RowFlag.FEW_MEASURES: "reports few measures",
    RowFlag.UNUSUAL: "unlike those on the cards",
    RowFlag.MISSING_GROUP: "lacks a whole group",
}
_COUNTS = ("rank_low", "rank_high", "peer_rank", "peer_rows", "peer_band", "observed")


def score_decimals(scores: pd.DataFrame) -> int:
    return int(np.clip(2 - np.floor(np.log10(np.ptp(scores["score"].dropna()) or 1) - 0.3), 0, 12))


def detailed_rows(atlas: Atlas, listed: Indices) -> Indices:
    """All rows or, of very many, a sample and those that the page lists."""
    most = min(MAP_ROWS, MAP_CELLS // len(atlas.deck.prepared.layout.measures))
    return np.union1d(sample(np.arange(len(atlas.scores)), most, seed=0), listed)


def _everyone(atlas: Atlas, order: Indices) -> dict[str, object]:
    scores, layout, is_full = atlas.scores.iloc[order], atlas.deck.prepared.layout, len(order) <= FULL_ROWS
    describing, scored = atlas.deck.prepared.rows.describing, int(scores["score"].count())
    others = sorted((name for name in layout.describing if name != layout.title), key=lambda name: name != layout.peers)
    decimals = score_decimals(scores)
    if not is_full:
        step = 10 ** int(np.log10(scored) - 2)
        low, high = scores["rank_low"] // step * step, -(-scores["rank_high"] // step) * step
        scores = scores.assign(rank_low=low.clip(lower=1), rank_high=high.clip(upper=scored))
    columns: dict[str, object] = {name: counts(scores[name]) for name in _COUNTS if name in scores}
    columns["rank"] = counts(scores["rank"] - np.arange(len(order)))
    columns["score"] = rounded(scores["score"], decimals)
    columns["band"] = counts(scores["band"].where(scores["band_probability"].notna()).astype(float))
    columns["chance"] = counts((100 * scores["band_probability"]).round())
    columns["surely"] = counts(scores["surely"].map({"top": 1, "": 0, "bottom": -1}))
    if is_full and Tables.SENSITIVITY in atlas.tables:
        columns |= {name: counts(atlas.tables[Tables.SENSITIVITY][name]) for name in ("band_low", "band_high")}
    notes = scores["flag"].map(FLAG_WORDS).fillna("") + "|" + scores["not_rated_because"]
    places, kinds = notes.factorize()
    return {
        "order": order.tolist(),
        "ids": front_coded(atlas.scores["id"].astype(str).tolist()),
        "names": front_coded(texts(describing[layout.title])) if layout.title else None,
        "describing": [[name, texts(describing[name])] for name in others[: (DESCRIBING_SHOWN - 1) * is_full]],
        "columns": columns | {"note": places.tolist()},
        "notes": [kind.split("|") for kind in kinds],
        "scored": scored,
        "bands": atlas.rules.bands,
        "decimals": decimals,
        "noun": layout.noun,
        "nouns": plural(layout.noun),
    }


def _places(atlas: Atlas, rows: Indices) -> dict[str, object]:
    scores, first = atlas.scores.iloc[rows], atlas.tables[Tables.CORE].set_index("id")["first_rating"]
    regions = atlas.tables[Tables.REGIONS].dropna()
    return {
        "axes": [numbers(scores[f"map_{axis}"].to_numpy(float), 8) for axis in (1, 2, 3)],
        "isScoreAcross": Tables.LAYER_WEIGHTS not in atlas.tables,
        "isWellReported": atlas.deck.prepared.is_well_reported[rows].astype(int).tolist(),
        "firstRating": numbers(scores["id"].map(first).to_numpy(float), 3),
        "regions": texts(scores["region"]),
        "regionWords": dict(zip(regions["region"], regions["description"], strict=True)),
        "regionPlaces": [[line.region.split()[-1], line.map_1, line.map_2] for line in regions.itertuples()],
    }


def _detail(atlas: Atlas, rows: Indices) -> dict[str, object]:
    """Each list has a value for each of `rows`. `base` is what the groups' contributions are added to."""
    scores, prepared, parts = atlas.scores.iloc[rows], atlas.deck.prepared, atlas.contributions.iloc[rows, 1:]
    return {
        "base": float((scores["score"] - parts.sum(axis=1)).median()),
        "gaps": atlas.fitted.linear.gaps.name,
        "contributions": [
            {"group": group, "label": group_label(group), "values": numbers(column.to_numpy(float), 4)}
            for group, (_, column) in zip(atlas.fitted.parts, parts.items(), strict=True)
        ],
        "measures": [
            {"name": m.name, "label": m.label, "group": m.group, "direction": m.direction, "form": m.form}
            | {"median": m.coding.median, "values": numbers(prepared.rows.values[rows, at], 5)}
            for at, m in enumerate(prepared.layout.measures)
        ],
    }


def packed_data(atlas: Atlas, detailed: Indices) -> str:
    """A large table's figures go in the order of their ranks, and its ids and names in their own: both then pack
    smaller. A rank is given as its distance from the row's place."""
    order = np.arange(len(atlas.scores))
    if len(order) > FULL_ROWS:
        order = np.argsort(-atlas.scores["score"].to_numpy(), kind="stable")
    detail = _detail(atlas, detailed) | (_places(atlas, detailed) if atlas.map else {})
    return packed(_everyone(atlas, order) | {"detail": detail | {"rows": np.argsort(order)[detailed].tolist()}})
