"""The organize report: which figures and lists it shows."""

from functools import partial

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, sample
from anchormap.catalogue.tables import Tables
from anchormap.messages import plural
from anchormap.organizing import figures
from anchormap.organizing.asking.raters import numbered, rater_label
from anchormap.organizing.atlas import Atlas
from anchormap.organizing.figures import LABELLED_MEASURES, MAP_ROWS
from anchormap.organizing.publishing.audit import audited_rows
from anchormap.organizing.scoring.bands import RowFlag
from anchormap.organizing.scoring.measures import group_label
from anchormap.pages.drawing import Picture, picture
from anchormap.pages.rendering import counts, front_coded, input_lines, numbers, packed, render, rounded, texts
from anchormap.results import Line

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
        "gaps": atlas.fitted.gap_treatment,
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
                partial(figures.diagnostic, atlas, panel) for panel in panels if is_rated or panel != "first_rating_map"
            ]
            pictures.append(picture(name, title, reading, drawn, height=2.0 if len(drawn) > 2 else 2.7))
    return pictures


def _main_pictures(atlas: Atlas) -> dict[str, list[Picture]]:
    reading = "The weight of each group of measures in the score." + " A bar is a 90% interval." * (
        atlas.summary["evidence"]["kind"] != "weights"
    )
    weights = picture("group-weights", "What counts", reading, partial(figures.group_weights, atlas), height=2.6)
    reading = "Similar rows and similar measures are side by side. Blue is better (or higher), red worse, grey missing."
    height = max(2.8, 0.7 + 0.115 * min(len(atlas.deck.prepared.layout.measures), LABELLED_MEASURES))
    draw = partial(figures.reordered_table, atlas)
    table = picture("reordered-table", "The table and its two trees", reading, draw, height=height, is_wide=True)
    checked = []
    if len(atlas.tables[Tables.VALIDATION]):
        reading = (
            "Each point was predicted by a fit that never saw it, nor any row in it. Points should follow the line."
        )
        draw = partial(figures.diagnostic, atlas, "validation")
        checked.append(picture("validation", "Whether it predicts what it has not seen", reading, draw, height=2.6))
    return {"weights": [weights], "validation": checked, "table": [table]}


def _map_pictures(atlas: Atlas) -> dict[str, list[Picture]]:
    noun, pictures = atlas.deck.prepared.layout.noun, {}
    reading = f"Each point is a {noun}. Two that lie above each other have one score, and come to it in different ways."
    pictures["map"] = [picture("map", "The regions", reading, partial(figures.score_map, atlas), height=3.6)]
    if Tables.REGION_PROFILES in atlas.tables:
        reading = (
            f"How far a region's {plural(noun)} lie from others of the same score, in standard deviations. Blue is "
            "better (or higher), red worse, and grey reported by under half."
        )
        pictures["map"].append(
            picture("region-profiles", "Their profiles", reading, partial(figures.region_profiles, atlas), height=3.6)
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
    pictures = _main_pictures(atlas) | (_map_pictures(atlas) if atlas.map else {})
    ends, noun = _ends(atlas), atlas.deck.prepared.layout.noun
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
