"""The organize report: which figures it shows, and what its map is given."""

from functools import partial

import numpy as np
import pandas as pd
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from anchormap import plot
from anchormap.arrays import Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.plot.maps import LABELLED_MEASURES, MAP_ROWS
from anchormap.ratings.bands import missing_groups
from anchormap.report.features import feature_pictures, input_lines
from anchormap.report.figures import Picture, picture
from anchormap.report.pages import render
from anchormap.runtime import Runtime
from anchormap.workflows.organizing.atlas import Atlas
from anchormap.workflows.result import Line

MAP_CELLS = 700_000
DESCRIBING_SHOWN = 8
LISTED = 10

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


def _numbers(values: Vector, digits: int = 5) -> list[float | None]:
    return [None if np.isnan(value) else float(f"{value:.{digits}g}") for value in values.tolist()]


def _texts(values: Vector) -> list[str]:
    return ["" if pd.isna(value) else str(value)[:120] for value in values]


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


def _shown_rows(atlas: Atlas) -> Vector:
    """All rows or, of very many, a sample that includes the best and the worst."""
    scores = atlas.scores["score"]
    most = min(MAP_ROWS, MAP_CELLS // len(atlas.deck.prepared.layout.measures))
    ends = np.concatenate([part.index for part in _ends(atlas.scores).values()])
    return np.union1d(sample(np.arange(len(scores)), most, seed=0), ends)


def _map_data(atlas: Atlas) -> dict[str, object]:
    """What the page's script needs, column by column."""
    prepared, rows = atlas.deck.prepared, _shown_rows(atlas)
    scores, everyone = atlas.scores.iloc[rows], prepared.rows.values
    numeric = [
        "score",
        "rank",
        "rank_low",
        "rank_high",
        "peer_rank",
        "peer_rows",
        "band_probability",
        "observed",
        "map_1",
        "map_2",
        "map_3",
    ]
    first = atlas.tables[Tables.CORE].set_index("id")["first_rating"]
    return {
        "ids": _texts(scores["id"]),
        "describing": [[name, _texts(prepared.rows.describing[name][rows])] for name in describing_columns(atlas)],
        "columns": {
            name: _numbers(scores[name].to_numpy(float, na_value=np.nan), 8) for name in numeric if name in scores
        },
        "firstRating": _numbers(scores["id"].map(first).to_numpy(float)),
        "regions": _texts(scores["region"]),
        "bands": _texts(scores["band"]) if "band_probability" in scores else [],
        "missingGroups": _texts(missing_groups(everyone[rows], prepared.layout.measures)),
        "flags": _texts(scores["flag"]),
        "scored": int(atlas.scores["score"].count()),
        "contributions": [
            [name, _numbers(column.to_numpy()[rows], 3)] for name, column in atlas.contributions.iloc[:, 1:].items()
        ],
        "measures": [
            {
                "label": m.label,
                "group": m.group,
                "direction": m.direction,
                "unit": m.unit,
                "median": m.coding.median,
                "values": _numbers(everyone[rows, at]),
            }
            for at, m in enumerate(prepared.layout.measures)
        ],
    }


def describing_columns(atlas: Atlas) -> list[str]:
    """The columns that the page shows of a row. One that is called a name comes first, to serve as its title."""
    layout = atlas.deck.prepared.layout
    ordered = sorted(layout.describing, key=lambda name: ("name" not in name.lower(), name != layout.peers))
    return ordered[:DESCRIBING_SHOWN]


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
    measures = len(atlas.deck.prepared.layout.measures)
    weights = "How much of the differences in score each group makes. The bar is a 90% interval."
    validation = (
        "Each point was predicted by a fit that never saw it, nor any row in it. Points should follow the line."
    )
    table = "Similar rows and similar measures are side by side. Blue is better (or higher), red worse, grey missing."
    implied = [picture("group-weights", "What counts", weights, partial(plot.group_weights, atlas), height=2.6)]
    if len(atlas.tables[Tables.VALIDATION]):
        held_out = partial(plot.diagnostic, atlas, "validation")
        implied.append(picture("validation", "Whether it generalises", validation, held_out, height=2.6))
    return {
        "implied": implied,
        "map": [
            picture(
                "map",
                "The regions",
                "Each point is a row, and near rows are alike in the ways that count.",
                partial(plot.score_map, atlas),
            )
        ],
        "table": [
            picture(
                "reordered-table",
                "The table and its two trees",
                table,
                [partial(plot.reordered_table, atlas)],
                height=max(2.8, 0.7 + 0.1 * min(measures, LABELLED_MEASURES)),
                across=2,
            )
        ],
    }


def _band_lines(atlas: Atlas) -> list[Line]:
    """The best band first. A result from before bands has none."""
    if "band_probability" not in atlas.scores:
        return []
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
    pictures = _main_pictures(atlas) | {"checks": _check_pictures(atlas)}
    regions = atlas.tables[Tables.REGIONS].dropna().to_dict("records")
    for line in runtime.bar("Figures", regions):
        pictures[line["region"]] = feature_pictures(atlas, line["region"], line["region"].replace(" ", "-"))
    data, names = _map_data(atlas), describing_columns(atlas)
    titles = (
        atlas.deck.prepared.rows.describing[names[0]]
        if names and "name" in names[0].lower()
        else atlas.scores["id"].to_numpy()
    )
    page = render(
        "atlas.html",
        result=atlas,
        summary=atlas.summary,
        tables=atlas.tables,
        pictures=pictures,
        regions=regions,
        ends={
            end: [line | {"title": titles[at] or line["id"]} for at, line in part.to_dict("index").items()]
            for end, part in _ends(atlas.scores).items()
        },
        bands=_band_lines(atlas),
        data=data,
        plotly=Markup(get_plotlyjs()),
        **input_lines(atlas.tables[Tables.INPUTS]),
    )
    return page, [each for group in pictures.values() for each in group]
