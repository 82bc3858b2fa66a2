"""The organize report: which figures and lists it shows."""

from functools import partial

import numpy as np
import pandas as pd
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from anchormap import plot
from anchormap.catalogue.tables import Tables
from anchormap.plot.maps import LABELLED_MEASURES
from anchormap.ratings.authors import rater_label
from anchormap.ratings.preparation import group_label
from anchormap.ratings.raters import numbered
from anchormap.report.features import feature_pictures, input_lines
from anchormap.report.figures import Picture, picture
from anchormap.report.organizing.atlas_data import FLAG_WORDS, detailed_rows, name_column, packed_data
from anchormap.report.pages import render
from anchormap.runtime import Runtime
from anchormap.workflows.organizing.atlas import Atlas
from anchormap.workflows.result import Line

LISTED = 10
_OF_RATERS = (Tables.RATERS, Tables.RATER_WEIGHTS)

# For each figure: its name, title, how to read it, and its panels.
_CHECKS = (
    (
        "maps",
        "What the ratings did to the map",
        "Each point is a core row. Colours should sort themselves from left to right once the ratings are used.",
        ("tree_map", "autoencoder_map", "core_map", "first_rating_map"),
    ),
    (
        "neighbours",
        "Whether neighbours score alike",
        "A row's score against the mean of its ten nearest. The closer to the line, the smoother the map.",
        ("map_neighbours", "euclidean_neighbours", "autoencoder_neighbours"),
    ),
    (
        "affinities",
        "Whether rows that were rated differently stay apart",
        "The share of pairs above each affinity, for equal and unequal first ratings. A lower ratio is better.",
        ("equal_affinities", "unequal_affinities", "affinity_ratio"),
    ),
    (
        "concentration",
        "How tight the neighbourhoods are",
        "The share of rows that holds half of a row's transition probability, and the eigenvalues that count as "
        "dimensions (those above the grey line). Lower is tighter.",
        ("concentration", "concentration_spread", "spectrum"),
    ),
    (
        "layer-weights",
        "What the first layer weighs",
        "The measures with the largest share of the first layers' squared weights.",
        ("layer_weights",),
    ),
    (
        "halves",
        "Whether another set of nets agrees",
        "Each core row's output from two independent halves of the nets. Points should lie on the line.",
        ("halves",),
    ),
)


def _ends(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each list starts at its extreme. Flagged rows only fill what room the others leave."""
    scored = scores.dropna(subset="score")
    is_flagged = scored["flag"] != ""
    above = scored["score"] >= scored["score"].median()
    ends = {
        "Highest": scored[above].sort_values("rank", kind="stable"),
        "Lowest": scored[~above].sort_values("score", kind="stable"),
    }
    return {
        end: part.iloc[np.argsort(is_flagged[part.index].to_numpy(), kind="stable")[:LISTED]]
        for end, part in ends.items()
    }


def _check_pictures(atlas: Atlas) -> list[Picture]:
    pictures, is_rated = [], atlas.tables[Tables.CORE]["first_rating"].notna().any()
    for name, title, reading, panels in _CHECKS:
        if name != "affinities" or Tables.AFFINITY_TAILS in atlas.tables:
            drawn = [
                partial(plot.diagnostic, atlas, panel) for panel in panels if is_rated or panel != "first_rating_map"
            ]
            across = 2 if len(drawn) == 4 else len(drawn)
            pictures.append(picture(name, title, reading, drawn, height=2.1 if across == 3 else 2.7, across=across))
    return pictures


def _main_pictures(atlas: Atlas) -> dict[str, list[Picture]]:
    reading = "Each group of measures' share of the differences in score. A bar is a 90% interval."
    weights = picture("group-weights", "What counts", reading, partial(plot.group_weights, atlas), height=2.6)
    reading = "Similar rows and similar measures are side by side. Blue is better (or higher), red worse, grey missing."
    height = max(2.8, 0.7 + 0.1 * min(len(atlas.deck.prepared.layout.measures), LABELLED_MEASURES))
    draw = partial(plot.reordered_table, atlas)
    table = picture("reordered-table", "The table and its two trees", reading, draw, height=height, across=2)
    checked = []
    if len(atlas.tables[Tables.VALIDATION]):
        reading = (
            "Each point was predicted by a fit that never saw it, nor any row in it. Points should follow the line."
        )
        draw = partial(plot.diagnostic, atlas, "validation")
        checked.append(picture("validation", "Whether it predicts what it has not seen", reading, draw, height=2.6))
    return {"weights": [weights], "validation": checked, "table": [table]}


def _map_pictures(atlas: Atlas, regions: list[Line], runtime: Runtime) -> dict[str, list[Picture]]:
    reading = "Each point is a row, and near rows are alike in the ways that count."
    pictures = {"map": [picture("map", "The regions", reading, partial(plot.score_map, atlas))]}
    for line in runtime.bar("Figures", regions):
        pictures[line["region"]] = feature_pictures(atlas, line["region"], line["region"].replace(" ", "-"))
    return pictures | {"checks": _check_pictures(atlas)}


def _band_lines(atlas: Atlas) -> list[Line]:
    """The best band first."""
    rated = atlas.scores.dropna(subset="band_probability").assign(flagged=lambda scores: scores["flag"] != "")
    lines = rated.groupby(rated["band"].astype(int)).agg(
        rows=("score", "size"),
        low=("score", "min"),
        high=("score", "max"),
        chance=("band_probability", "median"),
        flagged=("flagged", "sum"),
    )
    return lines[::-1].reset_index().to_dict("records")


def atlas_page(atlas: Atlas, runtime: Runtime) -> tuple[str, list[Picture]]:
    regions = atlas.tables[Tables.REGIONS].dropna().to_dict("records") if atlas.map else []
    pictures = _main_pictures(atlas) | (_map_pictures(atlas, regions, runtime) if atlas.map else {})
    ends, title = _ends(atlas.scores), name_column(atlas)
    detailed = detailed_rows(atlas, np.concatenate([part.index for part in ends.values()]))
    titles = atlas.deck.prepared.rows.describing[title] if title else atlas.scores["id"].to_numpy()
    page = render(
        "atlas.html",
        result=atlas,
        summary=atlas.summary,
        tables=atlas.tables,
        pictures=pictures,
        regions=regions,
        ends={
            end: [line | {"title": titles[at] or line["id"]} for at, line in part.to_dict("index").items()]
            for end, part in ends.items()
        },
        bands=_band_lines(atlas),
        data=packed_data(atlas, detailed),
        detailed=len(detailed),
        raters={name: numbered(atlas.tables, name) for name in _OF_RATERS if name in atlas.tables},
        rater_label=rater_label,
        flag_words=FLAG_WORDS,
        group_label=group_label,
        plotly=Markup(get_plotlyjs()) if atlas.map else "",
        **input_lines(atlas.tables[Tables.INPUTS]),
    )
    return page, [each for group in pictures.values() for each in group]
