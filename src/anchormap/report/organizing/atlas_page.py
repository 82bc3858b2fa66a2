"""The organize report: which figures and lists it shows."""

from functools import partial

import numpy as np

from anchormap import plot
from anchormap.catalogue.tables import Tables
from anchormap.messages import plural
from anchormap.plot.maps import LABELLED_MEASURES
from anchormap.ratings.authors import rater_label
from anchormap.ratings.preparation import group_label
from anchormap.ratings.raters import numbered
from anchormap.report.features import input_lines
from anchormap.report.figures import Picture, picture
from anchormap.report.organizing.atlas_data import FLAG_WORDS, detailed_rows, packed_data, score_decimals
from anchormap.report.organizing.audit import audited_rows
from anchormap.report.pages import render
from anchormap.workflows.organizing.atlas import Atlas
from anchormap.workflows.result import Line

LISTED, FIRST_FINDINGS = 10, 5
_OF_RATERS = (Tables.RATERS, Tables.RATER_WEIGHTS, Tables.RATER_CHECKS)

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


def _ends(atlas: Atlas) -> dict[str, list[Line]]:
    """Each list starts at its extreme. Rows that aren't surely there only fill what room the others leave."""
    rated = atlas.scores.assign(title=atlas.deck.prepared.titles).dropna(subset="band_probability")
    above, ends = rated["score"] >= rated["score"].median(), {}
    for end, part in (
        ("top", rated[above].sort_values("rank", kind="stable")),
        ("bottom", rated[~above].sort_values("score", kind="stable")),
    ):
        listed = part.sort_values("surely", key=lambda surely: surely == "", kind="stable")[:LISTED]
        ends[end] = [line | {"place": at} for at, line in listed.to_dict("index").items()]
    return ends


def _check_pictures(atlas: Atlas) -> list[Picture]:
    pictures, is_rated = [], atlas.tables[Tables.CORE]["first_rating"].notna().any()
    for name, title, reading, panels in _CHECKS:
        if name != "affinities" or Tables.AFFINITY_TAILS in atlas.tables:
            drawn = [
                partial(plot.diagnostic, atlas, panel) for panel in panels if is_rated or panel != "first_rating_map"
            ]
            pictures.append(picture(name, title, reading, drawn, height=2.0 if len(drawn) > 2 else 2.7))
    return pictures


def _main_pictures(atlas: Atlas) -> dict[str, list[Picture]]:
    reading = "The weight of each group of measures in the score." + " A bar is a 90% interval." * (
        atlas.summary["evidence"]["kind"] != "weights"
    )
    weights = picture("group-weights", "What counts", reading, partial(plot.group_weights, atlas), height=2.6)
    reading = "Similar rows and similar measures are side by side. Blue is better (or higher), red worse, grey missing."
    height = max(2.8, 0.7 + 0.115 * min(len(atlas.deck.prepared.layout.measures), LABELLED_MEASURES))
    draw = partial(plot.reordered_table, atlas)
    table = picture("reordered-table", "The table and its two trees", reading, draw, height=height, is_wide=True)
    checked = []
    if len(atlas.tables[Tables.VALIDATION]):
        reading = (
            "Each point was predicted by a fit that never saw it, nor any row in it. Points should follow the line."
        )
        draw = partial(plot.diagnostic, atlas, "validation")
        checked.append(picture("validation", "Whether it predicts what it has not seen", reading, draw, height=2.6))
    return {"weights": [weights], "validation": checked, "table": [table]}


def _map_pictures(atlas: Atlas) -> dict[str, list[Picture]]:
    noun, pictures = atlas.deck.prepared.layout.noun, {}
    reading = f"Each point is a {noun}. Two that lie above each other have one score, and come to it in different ways."
    pictures["map"] = [picture("map", "The regions", reading, partial(plot.score_map, atlas), height=3.6)]
    if Tables.REGION_PROFILES in atlas.tables:
        reading = (
            f"How far a region's {plural(noun)} lie from others of the same score, in standard deviations. Blue is "
            "better (or higher), red worse, and grey reported by under half."
        )
        pictures["map"].append(
            picture("region-profiles", "Their profiles", reading, partial(plot.region_profiles, atlas), height=3.6)
        )
    return pictures | {"checks": _check_pictures(atlas) if Tables.LAYER_WEIGHTS in atlas.tables else []}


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


def atlas_page(atlas: Atlas) -> tuple[str, list[Picture]]:
    pictures, ends, noun = (
        _main_pictures(atlas) | (_map_pictures(atlas) if atlas.map else {}),
        _ends(atlas),
        atlas.deck.prepared.layout.noun,
    )
    detailed = detailed_rows(atlas, np.array([line["place"] for part in ends.values() for line in part], int))
    page = render(
        "atlas.html",
        result=atlas,
        summary=atlas.summary,
        tables=atlas.tables,
        noun=noun,
        nouns=plural(noun),
        first_findings=FIRST_FINDINGS,
        pictures=pictures,
        regions=atlas.tables[Tables.REGIONS].dropna().to_dict("records") if atlas.map else [],
        ends=ends,
        decimals=score_decimals(atlas.scores),
        sure=atlas.scores["surely"].value_counts().to_dict(),
        bands=_band_lines(atlas),
        audited=audited_rows(atlas),
        data=packed_data(atlas, detailed),
        detailed=len(detailed),
        raters={name: numbered(atlas.tables, name) for name in _OF_RATERS if name in atlas.tables},
        rater_label=rater_label,
        flag_words=FLAG_WORDS,
        group_label=group_label,
        **input_lines(atlas.tables[Tables.INPUTS]),
    )
    return page, [each for group in pictures.values() for each in group]
