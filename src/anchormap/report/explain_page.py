"""The explain report: which figures it shows, and how to read each."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from anchormap import plot
from anchormap.plot.features import heatmap_blocks
from anchormap.report.figures import Picture, picture, slug
from anchormap.report.pages import render
from anchormap.runtime import Runtime
from anchormap.workflows.explanation import Explanation
from anchormap.workflows.views import PLOTTED_FEATURES

MOST_SHOWN = 12
INPUTS_SHOWN = 300
BINS = "Columns run from rows least like the anchor to rows most like it; grey is an empty bin, * a thin one."


@dataclass(frozen=True)
class Section:
    """One anchor's line of the table and, if it is shown in full, its figures."""

    key: str
    line: dict[str, Any]
    pictures: list[Picture]
    features: list[dict[str, Any]]


def shown_anchors(kinds: list[str]) -> set[int]:
    """All of a few anchors; of many, the concepts and those at the extremes and quartiles (App. G)."""
    if len(kinds) <= MOST_SHOWN:
        return set(range(len(kinds)))
    named = [at for kind in ("concept", "cluster") for at, own in enumerate(kinds) if own == kind]
    return {*np.linspace(0, len(kinds) - 1, 5).round().astype(int).tolist(), *named[: MOST_SHOWN - 5]}


def feature_pictures(result: Any, anchor: str, key: str) -> list[Picture]:
    if "feature_shares" not in result.tables:
        return []
    lines = sum(len(block) + 1.3 for block in heatmap_blocks(result, anchor).values())
    height = max(2.4, 0.75 + 0.118 * lines)
    return [
        picture(
            f"{key}-feature-heatmap",
            "Who lies along it",
            f"A darker cell holds more of its column's rows. {BINS}",
            partial(plot.feature_heatmap, result, anchor),
            height=height,
        ),
        picture(
            f"{key}-ranked-features",
            "The features that go with it",
            "A longer bar is a stronger association, from 0 to 1. A hollow bar could be chance (q above 0.05).",
            partial(plot.ranked_features, result, anchor),
            height=3.3,
        ),
    ]


def _scatter_pictures(result: Explanation, anchor: str, key: str) -> list[Picture]:
    if "point_features" not in result.tables:
        return []
    leading = result.features.loc[result.features["anchor"] == anchor, "feature"].head(PLOTTED_FEATURES)
    reading = (
        f"Each point is one of {len(result.tables['point_features']):,} view rows; further right is more like "
        "the anchor. Categories are spread a little, and missing values are not drawn."
    )
    panels = [partial(plot.scatter, result, anchor, feature=feature) for feature in leading]
    return [picture(f"{key}-scatter", "The leading features, row by row", reading, panels, height=1.6, across=3)]


def _outcome_pictures(result: Explanation, anchor: str, key: str) -> list[Picture]:
    pictures = []
    if result.tables["outcomes"]["predicted"].notna().any():
        reading = f"Read a column upwards: the sooner it darkens, the worse the outlook. {BINS}"
        draw = partial(plot.survival_heatmap, result, anchor)
        pictures.append(picture(f"{key}-survival-heatmap", "What the model predicts", reading, draw, height=3.2))
    reading = (
        "Kaplan-Meier curves of the same bins: bin 1 is least like the anchor, and the last is most like it. "
        "A dotted curve has under 10 rows."
    )
    draw = partial(plot.observed_curves, result, anchor)
    height = 2.3 + 0.13 * result.summary["settings"]["bins"]
    return [*pictures, picture(f"{key}-observed-curves", "What happened", reading, draw, height=height)]


def _section(result: Explanation, number: int, line: dict[str, Any], is_shown: bool) -> Section:
    anchor = line["anchor"]
    key = f"anchor{number:02}-{slug(anchor)}".strip("-")
    makers = (_outcome_pictures, feature_pictures, _scatter_pictures) if is_shown else ()
    features = result.features[result.features["anchor"] == anchor].head(15).to_dict("records")
    return Section(key, line, [each for make in makers for each in make(result, anchor, key)], features)


def _model_pictures(result: Explanation) -> list[Picture]:
    if result.tables["cluster_tests"].empty:
        return []
    reading = (
        "Each point compares the survival of two clusters among the anchor rows. Points above the dashed line "
        "are pairs that can't be told apart. Orange is the number shown."
    )
    return [picture("cluster-violins", "How many clusters", reading, partial(plot.cluster_violins, result))]


def input_lines(inputs: pd.DataFrame) -> dict[str, Any]:
    """What a page shows of the table of columns."""
    inputs = inputs[inputs["note"] != "the embedding"]
    return {
        "inputs": inputs.head(INPUTS_SHOWN).astype({"gaps": "string"}).fillna("").to_dict("records"),
        "more_inputs": max(0, len(inputs) - INPUTS_SHOWN),
        "used": list(inputs.loc[inputs["read_as"] != "left out", "name"]),
    }


def explain_page(result: Explanation, runtime: Runtime) -> tuple[str, list[Picture]]:
    lines = result.anchors.to_dict("records")
    shown = shown_anchors([line["kind"] for line in lines])
    numbered = runtime.bar("Figures", list(enumerate(lines)))
    sections = [_section(result, at + 1, line, at in shown) for at, line in numbered]
    model_pictures = _model_pictures(result)
    page = render(
        "explain.html",
        result=result,
        summary=result.summary,
        sections=sections,
        model_pictures=model_pictures,
        **input_lines(result.tables["inputs"]),
    )
    return page, [*model_pictures, *(each for section in sections for each in section.pictures)]
