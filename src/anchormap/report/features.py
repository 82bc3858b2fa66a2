"""What both reports show of the features."""

from functools import partial

import pandas as pd

from anchormap import plot
from anchormap.catalogue.tables import Tables
from anchormap.plot.features import heatmap_blocks, heatmap_lines, ranked_labels
from anchormap.plot.style import line_count
from anchormap.report.figures import Picture, picture
from anchormap.tables.features import ReadAs
from anchormap.workflows.result import Result

INPUTS_SHOWN = 300

BINS = "Columns run from rows least like the anchor to rows most like it; grey is an empty bin, * a thin one."


def feature_pictures(result: Result, anchor: str, key: str) -> list[Picture]:
    if Tables.FEATURE_SHARES not in result.tables:
        return []
    lines, names = (
        heatmap_lines(result, anchor, heatmap_blocks(result, anchor)),
        sum(max(1.8, line_count(label)) for label in ranked_labels(result, anchor)),
    )
    shares = f"A darker cell holds more of its column's rows. {BINS}"
    bars = "A longer bar is a stronger association, from 0 to 1. A hollow bar could be chance."
    heatmap, ranked = (partial(draw, result, anchor) for draw in (plot.feature_heatmap, plot.ranked_features))
    return [
        picture(f"{key}-feature-heatmap", "Who lies along it", shares, heatmap, height=max(2.4, 0.9 + 0.13 * lines)),
        picture(
            f"{key}-ranked-features", "The features that go with it", bars, ranked, height=max(2.0, 0.7 + 0.125 * names)
        ),
    ]


def input_lines(inputs: pd.DataFrame) -> dict[str, object]:
    """What a page shows of the table of columns."""
    return {
        "inputs": inputs.head(INPUTS_SHOWN).astype({"gaps": "string"}).fillna("").to_dict("records"),
        "more_inputs": max(0, len(inputs) - INPUTS_SHOWN),
        "used": list(inputs.loc[inputs["read_as"] != ReadAs.LEFT_OUT, "name"]),
    }
