"""The explorer's page. Numbers travel as bytes, which are many times quicker to write and to read than JSON."""

import base64

from anchormap.arrays import Array
from anchormap.explaining.explorer.gathering import Explored
from anchormap.explaining.summary import ExplainSummary, noun_of
from anchormap.messages import Notice
from anchormap.pages.rendering import render_text

EXPLORER = "explorer.html"
KINDS = {"axes": "<i4", "is_unseen": "u1", "image": "<i4", "status": "u1"} | dict.fromkeys(
    ("time", "entry", "weight"), "<f8"
)


def _bytes(values: Array, kind: str) -> str:
    return base64.b64encode(values.astype(kind, copy=False).tobytes()).decode()


def explorer_page(explored: Explored, summary: ExplainSummary, withholding: list[Notice]) -> str:
    rows, images, tiles = explored.rows, explored.images, explored.tiles
    arrays = {name: _bytes(rows[name].to_numpy(), kind) for name, kind in KINDS.items() if name in rows}
    arrays |= {"components": _bytes(explored.components, "<i2"), "values": _bytes(explored.values, "<f4")}
    if images is not None:
        arrays["images"] = _bytes(images, "u1")
    data = explored.about | {
        "ids": rows["id"].tolist(),
        "texts": rows["text"].fillna("").tolist() if "text" in rows else None,
        "columns": explored.columns,
        "variances": explored.variances[:, : explored.components.shape[1]].tolist(),
        "image_shape": None if images is None else images.shape[1:],
        "tiles": None if tiles is None else tiles.astype(object).where(tiles.notna(), None).to_dict("list"),
        "horizons": sorted(summary.get("horizons", [])),
        "unit": summary.get("time_unit", ""),
        "noun": noun_of(summary),
    }
    return render_text(
        EXPLORER, data=data, arrays=arrays, summary=summary, withholding=withholding, all_unseen=rows["is_unseen"].all()
    )
