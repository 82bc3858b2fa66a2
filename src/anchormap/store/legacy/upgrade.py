"""Older formats, rewritten one version at a time before they are decoded."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from anchormap.arrays import sample
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.images import SavedImages
from anchormap.explaining.summary import ExplainSummary
from anchormap.files.reader import read_table
from anchormap.models.brought import Brought
from anchormap.models.weights import ConvNet
from anchormap.nets.model import ImageNets
from anchormap.options import Json
from anchormap.organizing.asking.answers import FRAME, SOLE_RATER, as_ratings
from anchormap.organizing.asking.dealing import GAUSSIAN_ROWS
from anchormap.organizing.asking.profiles import Interview, make_interview
from anchormap.organizing.atlas import Atlas
from anchormap.organizing.deck import Deck, profile_table
from anchormap.organizing.scoring.bands import NOT_RATED, Unrated
from anchormap.organizing.scoring.field import FIELD_RANKS, fit_field
from anchormap.organizing.scoring.measures import are_directed, standardise
from anchormap.organizing.scoring.table import UNFITTED, fit_fill
from anchormap.results import Result, Sheets, beside
from anchormap.runtime import Runtime
from anchormap.survival.horizons import round_horizons
from anchormap.tables.columns import typed_column
from anchormap.tables.stand_ins import FeatureRows


def atlas_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """One record used to hold both the score and the map."""
    rest, old = dict(fields), dict(fields["fitted"]["Mapper"])
    method, paper, classes, outputs = (old.pop(name) for name in ("scorer", "paper", "classes", "others"))
    if paper:
        method = {"PaperMethod": paper["PaperMethod"] | {"linear": method, "nets": old["meta_features"]}}
    old |= {"regions": rest.pop("regions"), "descriptors": outputs[len(classes) :]}
    return rest | {"fitted": method, "classes": classes, "map": {"Mapper": old}}


def _with_answers(deck: Deck, rated: Result) -> Deck:
    """Ratings used to be stored only as a table, which has each class by its place. A warning names the places."""
    if deck.answers is not None or Tables.RATINGS not in rated.tables:
        return deck
    ratings, cards = rated.tables[Tables.RATINGS], deck.card_list
    said = "".join(notice.message for notice in rated.warnings if notice.code == Code.CLASSES)
    classes = re.findall(r"\d+ is '(.*?)'(?=, \d+ is '|\), and each)", said)
    numbers = ratings["card"].map({card.name: at for at, card in enumerate(cards)}).to_numpy(int)
    given = ratings["rating"].to_numpy(float)
    is_unnamed = ratings["rater"].str.fullmatch(rf"{SOLE_RATER}|(.*\.\w+|{FRAME})( \(\d+\))?")
    answers = pd.DataFrame(
        {"card": numbers, "rater": ratings["rater"].to_numpy(), "is_named": ~is_unnamed.to_numpy(bool)}
        | {"rating": [classes[int(place) - 1] for place in given] if classes else as_ratings(given)}
        | {"rater_number": np.nan, "answered": np.nan, "file": ""}
    )
    return deck.storing(answers)


def _with_fill(deck: Deck) -> Deck:
    if (prepared := deck.prepared).fill is not UNFITTED:
        return deck
    measures, rows = (
        prepared.layout.measures,
        prepared.rows.take(sample(prepared.rows.ids.argsort(), GAUSSIAN_ROWS, seed=0)),
    )
    fill = fit_fill(standardise(rows.values, measures), rows.noise, prepared.gaussian, are_directed(measures))
    return replace(deck, prepared=replace(prepared, fill=fill))


def _with_interview(deck: Deck) -> Deck:
    if isinstance(deck.interview, Interview):
        return deck
    interview = make_interview(deck.prepared)
    return replace(deck, interview=interview, tables=deck.tables | profile_table(deck.prepared, interview))


def _with_bands(atlas: Atlas) -> Atlas:
    if "surely" in atlas.scores:
        return atlas
    prepared, score = atlas.deck.prepared, np.nan_to_num(atlas.scores["score"].to_numpy())
    scored = atlas.fitted.compared_by.score(prepared.rows, Runtime(quiet=True))._replace(score=score)
    field, standing = fit_field(prepared, atlas.fitted, atlas.rules, scored)
    columns = field.columns(prepared.rows, scored, standing)
    added = {name: own for name, own in columns.items() if name not in (*FIELD_RANKS, *atlas.scores)}
    return replace(atlas, tables=atlas.tables | {Tables.SCORES: beside({}, dict(atlas.scores), added)})


def completed_organize(result: Any) -> Any:
    """A decoded deck or atlas, with its stored answers, fill, interview and bands. Other results stay as they are."""
    if isinstance(result, Atlas):
        deck = _with_answers(_with_answers(result.deck, result), result.deck)
        return _with_bands(replace(result, deck=_with_interview(_with_fill(deck))))
    return _with_interview(_with_fill(_with_answers(result, result))) if isinstance(result, Deck) else result


Fields = dict[str, Json]


def _renamed(**names: str) -> Callable[[Fields], Fields]:
    return lambda fields: {names.get(name, name): value for name, value in fields.items()}


def _with_paper_method(fields: Fields) -> Fields:
    rest = _renamed(reader="meta_features")(fields)
    paper = {name: rest.pop(name) for name in ("tree", "slopes")}
    return rest | {"paper": None if paper["tree"] is None else {"PaperMethod": paper}}


def _with_models(fields: Any) -> Fields:
    """Each fold's nets, or what is known of the user's model, become one record."""
    fields = dict(fields)
    embedded, column, shape = (fields.pop(name) for name in ("embedding_columns", "image_column", "image_shape"))
    own = dict((fields.pop("brought", None) or {}).get("Brought", {}))
    is_imitated, fidelity = bool(own), own.pop("fidelity", None)
    own.pop("is_baseline_ours", None)
    own = _renamed(inputs="rows")(own) | {"embedding_columns": embedded}

    def anchored(lens: Any) -> Json:
        nets = {name: lens.pop(name) for name in ("codings", "ensemble")}
        if nets["ensemble"] is None:
            model: Any = {"Brought": own}
        elif is_imitated:
            model = {"Imitated": {"brought": {"Brought": own}, "nets": {"Nets": nets}, "fidelity": fidelity}}
        else:
            model = {"ImageNets": nets | {"shape": shape, "column": column}} if shape else {"Nets": nets}
        return {"Lens": lens | {"model": model}}

    return fields | {"models": [anchored(each["Lens"]) for each in fields["models"]]}


def _with_input(fields: Any) -> Fields:
    """What was kept of a history or of images becomes one record. Format 1 had no mean image."""
    rest = dict(fields)
    history, readings, mean = (rest.pop(name, None) for name in ("history", "readings", "mean_image"))
    if history:
        return rest | {"input": {"SavedHistory": {"history": history, "readings": readings}}}
    columns = [nets.pop("column") for each in rest["models"] if (nets := each["Lens"]["model"].get("ImageNets"))]
    if columns or mean:
        return rest | {"input": {"SavedImages": {"mean": mean, "column": columns[0]} if columns else {}}}
    return rest | {"input": {"SavedInput": {}}}


def _with_codes(fields: Any) -> Fields:
    """A single value that the first table's reader took for a code stays one, so that its rows read as they did."""
    codes = [f"{low:.15g}" for low, high in fields.get("far", ()) if low == high]
    return {**fields, "missing": [*fields.get("missing", ()), *codes]}


def _by_name(fields: Any) -> Fields:
    """Each fold's anchors used to hold its model, and the formula stood apart."""
    fields, spaces = dict(fields), [dict(each["Lens"]) for each in fields["models"]]
    models: Any = [["net", [each.pop("model") for each in spaces]]]
    if formula := fields.pop("formula", None):
        models.append(["formula", [formula]])
    return fields | {"models": {"map": models}, "spaces": [{"Lens": each} for each in spaces]}


UPGRADES: dict[int, Mapping[str, Callable[[Fields], Fields]]] = {
    1: {
        "Atlas": _renamed(mapper="fitted"),
        "Deck": _renamed(study="prepared", cards="card_list"),
        "Explanation": _renamed(placer="fitted"),
        "Mapper": _with_paper_method,
        "Placer": _renamed(lenses="models"),
    },
    2: {"Atlas": atlas_fields, "Placer": _with_models},
    3: {
        "Coding": _with_codes,
        "Placer": lambda fields: _by_name(_with_input(fields)),
        "Deck": lambda fields: {"interview": None} | fields,
    },
}
"""For each older version: the records that the next one changed, each with the way to rewrite its fields."""

FORMAT_VERSION = 1 + len(UPGRADES)


# What else changed after format 3, under the names that it saved. A field that no table names is never dropped in
# silence: its folder doesn't open.
RETIRED_FIELDS: dict[str, set[str]] = {
    "Coding": {"far", "rare", "tiny"},
}
RENAMED_FIELDS: dict[str, dict[str, str]] = {}
RENAMED_RECORDS: dict[str, str | None] = {
    "LinearScorer": "ClippingScorer",
}
"""A record that was retired has no new name, and is read as None."""


def _rewritten(node: Json, rewrite: Callable[[str, Fields], Json]) -> Json:
    """The tree with each record rewritten, the inner ones first. Only a record's name has a capital."""
    if isinstance(node, list):
        return [_rewritten(each, rewrite) for each in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind.islower() or not isinstance(content, dict):
        return {kind: _rewritten(content, rewrite)}
    return rewrite(kind, {name: _rewritten(each, rewrite) for name, each in content.items()})


def _step(version: int, kind: str, fields: Fields) -> Json:
    return {kind: UPGRADES[version].get(kind, dict)(fields)}


def _by_tables(kind: str, fields: Fields) -> Json:
    kept = {name: value for name, value in fields.items() if name not in RETIRED_FIELDS.get(kind, ())}
    today = RENAMED_RECORDS.get(kind, kind)
    return None if today is None else {today: _renamed(**RENAMED_FIELDS.get(kind, {}))(kept)}


def upgrade(content: Json, version: int) -> Json:
    """A tree that was saved in this version, as today's would hold it."""
    for older in range(version, FORMAT_VERSION):
        content = _rewritten(content, partial(_step, older))
    return _rewritten(content, _by_tables) if version <= 3 else content


def _first_summary(result: Explanation) -> dict[str, Any]:
    """The first format had no design, and its curves imagined other causes away. Its horizons come from its numbers
    at risk, and its follow-up is known only as far as its curves go."""
    summary: dict[str, Any] = {"outcome": "", "withheld": False, "leading_inputs": []}
    if "time_label" not in result.summary:
        return summary
    competing, horizons, end = (
        bool(result.summary["rows"].get("competing_events")),
        tuple[float, ...](),
        np.finfo(float).max,
    )
    if (outcomes := result.tables.get(Tables.OUTCOMES)) is not None:
        at_risk = outcomes.groupby("time")["n_at_risk"].sum()
        horizons, end = (
            round_horizons(at_risk.index.to_numpy(), at_risk.to_numpy(), 0, result.summary["time_label"]),
            at_risk.index[-1],
        )
    design = {
        "origin": None,
        "weighted": False,
        "strata": 1,
        "repeated_ids": False,
        "competing": competing,
        "cause_specific": competing,
    }
    return summary | {
        "time_unit": "",
        "horizons": list(horizons),
        "follow_up": float(end),
        "curves_end": float(end),
        "design": design,
    }


def _from_first_format(result: Explanation) -> Explanation:
    """It kept only a sample of the view rows, which must stand for the cohort, and of images only their mean shade."""
    points, model = result.tables.get(Tables.POINT_FEATURES, pd.DataFrame(index=range(1))), result.fitted.reader
    features = FeatureRows.of([typed_column(read_table(points[[name]]), name) for name in points], len(points))
    sampled = replace(result.fitted, features=features, background=np.arange(len(points)))
    reference = sampled.with_reference(result.tables, result.summary).reference
    assert reference is not None
    fitted = replace(
        result.fitted, reference=replace(reference, described=reference.described.assign(group="development sample"))
    )
    if isinstance(model, ImageNets) and isinstance(net := model.ensemble.nets[0], ConvNet):
        fitted = replace(fitted, input=replace(cast(SavedImages, fitted.input), mean=np.full(model.shape, net.mean)))
    rows = {"without_outcome": 0} | dict(result.summary["rows"])
    summary = _first_summary(result) | dict(result.summary) | {"rows": rows}
    return replace(result, fitted=fitted, summary=cast(ExplainSummary, summary))


def _completed_appeal(result: Sheets) -> Sheets:
    """The first sheets had no notes, one reason for no band, and one way to treat gaps."""
    units = result.tables[Tables.PEER_VALUES].set_index("feature")["unit"]
    field = {"table": result.summary["table"], "needs": "more groups of measures", "noun": "row", "gaps": "fill"}
    later = {"weights": {}, "forms": {name: ["", 1, f" {unit}"] for name, unit in units.items()}}
    tables = dict(result.tables)
    for name in tables.keys() & {Tables.SCORES, Tables.WHAT_IF}:
        reason = np.where(tables[name]["band"] == NOT_RATED, Unrated.FEW_GROUPS.value, "")
        added = {"not_rated_because": reason, "notes": ""}
        tables[name] = tables[name].assign(**{key: own for key, own in added.items() if key not in tables[name]})
    summary: Any = result.summary | {"field": field | later | dict(result.summary["field"])}
    return replace(result, summary=summary, tables=tables)


def completed(result: Any, version: int) -> Any:
    """A decoded result, with what today's would have worked out before it was saved."""
    if isinstance(result, Sheets) and "field" in result.summary:
        return _completed_appeal(result)
    if not isinstance(result, Explanation):
        return completed_organize(result)
    if version >= 3:
        return result
    if isinstance(brought := result.fitted.reader, Brought):
        models = result.fitted.models | {"net": (replace(brought, width=len(result.fitted.spaces[0].center)),)}
        result = replace(result, fitted=replace(result.fitted, models=models))
    if result.fitted.features is None:
        return _from_first_format(result)
    return replace(result, fitted=result.fitted.with_reference(result.tables, result.summary))
