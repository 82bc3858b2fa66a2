"""What the organize report's script is given: every row's standing, and the detail of as many rows as a page bears."""

import base64
import json
import zlib

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.plot.maps import MAP_ROWS
from anchormap.ratings.flags import RowFlag
from anchormap.ratings.preparation import group_label
from anchormap.workflows.organizing.atlas import Atlas

MAP_CELLS = 700_000
DESCRIBING_SHOWN = 8
FLAG_WORDS = {
    RowFlag.NO_MEASURES: "reports no measure",
    RowFlag.FEW_MEASURES: "reports few measures",
    RowFlag.UNUSUAL: "unlike the rows on the cards",
    RowFlag.MISSING_GROUP: "lacks a whole group",
}
_COUNTS = ("rank", "rank_low", "rank_high", "peer_rank", "peer_rows", "observed")


def _numbers(values: Vector, digits: int = 6) -> list[float | None]:
    return [None if value != value else float(f"{value:.{digits}g}") for value in values.tolist()]


def _counts(values: pd.Series) -> list[int | None]:
    return list(values.astype("Int64").to_numpy(object, na_value=None))


def _texts(values: Array | pd.Series) -> list[str]:
    return pd.Series(values, dtype=object).fillna("").astype(str).str[:120].tolist()


def name_column(atlas: Atlas) -> str | None:
    """The describing column that serves as a row's title."""
    return next((name for name in atlas.deck.prepared.layout.describing if "name" in name.lower()), None)


def detailed_rows(atlas: Atlas, listed: Indices) -> Indices:
    """All rows or, of very many, a sample and those that the page lists."""
    most = min(MAP_ROWS, MAP_CELLS // len(atlas.deck.prepared.layout.measures))
    return np.union1d(sample(np.arange(len(atlas.scores)), most, seed=0), listed)


def _everyone(atlas: Atlas) -> dict[str, object]:
    scores, prepared, title = atlas.scores, atlas.deck.prepared, name_column(atlas)
    others = sorted((c for c in prepared.layout.describing if c != title), key=lambda c: c != prepared.layout.peers)
    columns: dict[str, object] = {name: _counts(scores[name]) for name in _COUNTS if name in scores}
    columns["score"] = _numbers(scores["score"].to_numpy(float))
    columns["band"] = _counts(scores["band"].where(scores["band_probability"].notna()).astype(float))
    columns["chance"] = _counts((100 * scores["band_probability"]).round())
    return {
        "ids": scores["id"].astype(str).tolist(),
        "names": _texts(prepared.rows.describing[title]) if title else None,
        "describing": [[name, _texts(prepared.rows.describing[name])] for name in others[: DESCRIBING_SHOWN - 1]],
        "columns": columns,
        "flags": _texts(scores["flag"].map(FLAG_WORDS)),
        "scored": int(scores["score"].count()),
        "bands": atlas.rules.bands,
    }


def _places(atlas: Atlas, rows: Indices) -> dict[str, object]:
    scores, first = atlas.scores.iloc[rows], atlas.tables[Tables.CORE].set_index("id")["first_rating"]
    return {
        "axes": [_numbers(scores[f"map_{axis}"].to_numpy(float), 8) for axis in (1, 2, 3)],
        "firstRating": _numbers(scores["id"].map(first).to_numpy(float)),
        "regions": _texts(scores["region"]),
    }


def _detail(atlas: Atlas, rows: Indices) -> dict[str, object]:
    """Each list has a value for each of `rows`. `base` is what the groups' contributions are added to."""
    scores, prepared, parts = atlas.scores.iloc[rows], atlas.deck.prepared, atlas.contributions.iloc[rows, 1:]
    return {
        "rows": rows.tolist(),
        "base": float((scores["score"] - parts.sum(axis=1)).median()),
        "contributions": [
            {"group": group, "label": group_label(group), "values": _numbers(column.to_numpy(float), 4)}
            for group, (_, column) in zip(atlas.fitted.parts, parts.items(), strict=True)
        ],
        "measures": [
            {
                "name": m.name,
                "label": m.label,
                "group": m.group,
                "direction": m.direction,
                "unit": m.unit,
                "median": m.coding.median,
                "values": _numbers(prepared.rows.values[rows, at]),
            }
            for at, m in enumerate(prepared.layout.measures)
        ],
    }


def packed_data(atlas: Atlas, detailed: Indices) -> str:
    """JSON, deflated and in base 64, so that the page can hold a line for each of a million rows."""
    detail = _detail(atlas, detailed) | (_places(atlas, detailed) if atlas.map else {})
    text = json.dumps(_everyone(atlas) | {"detail": detail}, separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode(), 2)).decode()
