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
from anchormap.organizing.figures import LABELLED_MEASURES, MAP_ROWS, NAMED_ROWS
from anchormap.organizing.findings import FLAG_WORDS, NAMED
from anchormap.organizing.publishing.audit import audited_rows
from anchormap.organizing.regions import axes_sentence, standings
from anchormap.organizing.scoring.measures import group_label
from anchormap.pages.drawing import Picture, picture
from anchormap.pages.rendering import counts, front_coded, input_lines, numbers, packed, render, rounded, texts
from anchormap.results import Line

MAP_CELLS = 400_000
DESCRIBING_SHOWN = 8
FULL_ROWS = 100_000
"""Of a larger table the page leaves out the describing columns, and rounds rank intervals outward."""
_COUNTS = ("rank_low", "rank_high", "peer_rank", "peer_rows", "peer_band", "observed")


def score_decimals(scores: pd.DataFrame) -> int:
    return int(np.clip(2 - np.floor(np.log10(np.ptp(scores["score"].dropna()) or 1) - 0.3), 0, 12))


def detailed_rows(atlas: Atlas, listed: Indices) -> Indices:
    """All rows or, of very many, a sample and those that the page lists."""
    most = min(MAP_ROWS, MAP_CELLS // len(atlas.deck.prepared.layout.measures))
    return np.union1d(sample(np.arange(len(atlas.scores)), most, seed=0), listed)


def _everyone(atlas: Atlas, order: Indices) -> dict[str, object]:
    scores, layout, is_full = atlas.scores.iloc[order], atlas.deck.prepared.layout, len(order) <= FULL_ROWS
    describing, scored = atlas.deck.prepared.rows.describing, int(scores["rank"].count())
    title, decimals = atlas.deck.prepared.title, score_decimals(scores)
    others = sorted((name for name in layout.describing if name != title), key=lambda name: name != layout.peers)
    if not is_full:
        step = 10 ** int(np.log10(max(scored, 100)) - 2)
        low, high = scores["rank_low"] // step * step, -(-scores["rank_high"] // step) * step
        scores = scores.assign(rank_low=low.clip(lower=1), rank_high=high.clip(upper=scored))
    columns: dict[str, object] = {name: counts(scores[name]) for name in _COUNTS if name in scores}
    columns["rank"] = counts(scores["rank"] - np.arange(len(order)))
    columns["score"] = rounded(scores["score"], decimals)
    columns["band"] = counts(scores["band"].where(scores["band_probability"].notna()).astype(float))
    columns["chance"] = counts((100 * scores["band_probability"]).round())
    columns["surely"] = counts(scores["surely"].map({"top": 1, "": 0, "bottom": -1}))
    if is_full and Tables.SENSITIVITY in atlas.tables:
        other = atlas.tables[Tables.SENSITIVITY]
        columns |= {name: counts(other[name]) for name in ("band_low", "band_high")}
        columns |= {f"other_{end}": counts(other[f"rank_{end}"]) for end in ("low", "high")}
    notes = scores["flag"].map(FLAG_WORDS).fillna("") + "|" + scores["not_rated_because"]
    places, kinds = notes.factorize()
    return {
        "order": order.tolist(),
        "ids": front_coded(atlas.scores["id"].astype(str).tolist()),
        "names": front_coded(texts(describing[title])) if title else None,
        "describing": [[name, texts(describing[name])] for name in others[: (DESCRIBING_SHOWN - 1) * is_full]],
        "columns": columns | {"note": places.tolist()},
        "notes": [kind.split("|") for kind in kinds],
        "scored": scored,
        "bands": atlas.rules.bands,
        "decimals": decimals,
        "noun": layout.noun,
        "nouns": plural(layout.noun),
    }


def _places(atlas: Atlas, rows: Indices, place: Indices) -> dict[str, object]:
    """Look-alikes are given by their `place` on the page, or -1."""
    scores, first = atlas.scores.iloc[rows], atlas.tables[Tables.CORE].set_index("id")["first_rating"]
    regions = atlas.tables[Tables.REGIONS].dropna()
    ids = pd.Index(atlas.scores["id"])
    nearest = atlas.tables[Tables.NEAREST].set_index("id").reindex(scores["id"])
    return {
        "axes": [numbers(scores[f"map_{axis}"].to_numpy(float), 8) for axis in (1, 2)],
        "nearest": [np.r_[place, -1][ids.get_indexer(column)].tolist() for _, column in nearest.items()],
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
    place = np.argsort(order)
    detail = _detail(atlas, detailed) | (_places(atlas, detailed, place) if atlas.map else {})
    return packed(_everyone(atlas, order) | {"detail": detail | {"rows": place[detailed].tolist()}})


LISTED, FIRST_FINDINGS = 10, 6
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
    if Tables.SENSITIVITY in atlas.tables:
        other = atlas.tables[Tables.SENSITIVITY]
        rated = rated.assign(other_low=other["rank_low"], other_high=other["rank_high"])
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
    checked = []
    if len(atlas.tables[Tables.VALIDATION]):
        reading = (
            "Each point was predicted by a fit that never saw it, nor any row in it. Points should follow the line."
        )
        draw = partial(figures.diagnostic, atlas, "validation")
        checked.append(picture("validation", "Whether it predicts what it has not seen", reading, draw, height=2.6))
    return {"weights": [weights], "validation": checked}


def _map_pictures(atlas: Atlas) -> list[Picture]:
    noun, is_named = atlas.deck.prepared.layout.noun, bool(atlas.scores["score"].count() <= NAMED_ROWS)
    reading = f"Each point is a {noun}{', named where there is room' * is_named}, and the numbers mark the regions."
    draw = partial(figures.score_map, atlas)
    pictures = [picture("map", "The map", reading, draw, height=4.8 if is_named else 3.6, is_wide=is_named)]
    if Tables.REGION_PROFILES in atlas.tables:
        reading = (
            f"The mean z-score of a region's {plural(noun)}, where 0 is the mean of all. Blue is better (or higher), "
            "red worse, and grey reported by under half."
        )
        draw, aspects = partial(figures.region_profiles, atlas), atlas.tables[Tables.REGION_PROFILES]["aspect"]
        height = 0.9 + 0.3 * min(aspects.nunique(), 9)
        pictures.append(picture("region-profiles", "The regions' profiles", reading, draw, height=height))
    return pictures


def _region_lines(atlas: Atlas) -> list[Line]:
    """Each region, with the ends of its rated rows' scores and the well-reported rows nearest to its middle."""
    prepared, lines = atlas.deck.prepared, atlas.tables[Tables.REGIONS].dropna().to_dict("records")
    scores = atlas.scores.assign(title=prepared.titles, is_sparse=~prepared.is_well_reported).dropna(subset="score")
    for line in lines:
        own = scores[scores["region"] == line["region"]]
        own = own.assign(away=np.hypot(own["map_1"] - line["map_1"], own["map_2"] - line["map_2"]))
        middle = own.sort_values(["is_sparse", "away"])[:NAMED][["id", "title"]].to_dict("records")
        rated = own["score"][own["rank"].notna()]
        ends = rated if len(rated) else own["score"]
        line |= {"low": ends.min(), "high": ends.max(), "are_rated": len(ends) < len(own), "middle": middle}
        line["standings"] = standings(atlas.tables.get(Tables.REGION_PROFILES, pd.DataFrame()), line["region"])
    return lines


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
    pictures = _main_pictures(atlas) | {"map": _map_pictures(atlas) if atlas.map else []}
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
        regions=_region_lines(atlas) if atlas.map else [],
        axis_labels=figures.axis_labels(atlas) if atlas.map else [],
        axes=axes_sentence(atlas.tables[Tables.MAP_AXES]) if Tables.MAP_AXES in atlas.tables else "",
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
    )
    return page, [each for group in pictures.values() for each in group]


def analyst_page(atlas: Atlas) -> tuple[str, list[Picture]]:
    """What the analyst checks before publishing: the notes on the data, how it was read, and the map's checks."""
    reading = "Similar rows and similar measures are side by side. Blue is better (or higher), red worse, grey missing."
    height = max(2.8, 0.7 + 0.115 * min(len(atlas.deck.prepared.layout.measures), LABELLED_MEASURES))
    draw = partial(figures.reordered_table, atlas)
    table = picture("reordered-table", "The table and its two trees", reading, draw, height=height, is_wide=True)
    checks = _check_pictures(atlas) if Tables.LAYER_WEIGHTS in atlas.tables else []
    page = render(
        "analyst.html",
        result=atlas,
        summary=atlas.summary,
        tables=atlas.tables,
        pictures={"table": [table], "checks": checks},
        group_label=group_label,
        **input_lines(atlas.tables[Tables.INPUTS]),
    )
    return page, [table, *checks]
