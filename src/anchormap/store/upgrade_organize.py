"""Decks and atlases that lack what today's have."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from anchormap.arrays import sample
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.ratings.answers import FRAME, SOLE_RATER, as_ratings
from anchormap.ratings.field import FIELD_RANKS, fit_field
from anchormap.ratings.gaps import UNFITTED, fit_fill
from anchormap.ratings.method import score_rows
from anchormap.ratings.preparation import are_directed, standardise
from anchormap.ratings.profiles import NO_INTERVIEW, make_interview
from anchormap.runtime import Runtime
from anchormap.workflows.organizing.atlas import Atlas
from anchormap.workflows.organizing.cards import GAUSSIAN_ROWS
from anchormap.workflows.organizing.deck import Deck, profile_table
from anchormap.workflows.result import Result, beside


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
    if deck.interview is not NO_INTERVIEW:
        return deck
    interview = make_interview(deck.prepared)
    return replace(deck, interview=interview, tables=deck.tables | profile_table(deck.prepared, interview))


def _with_bands(atlas: Atlas) -> Atlas:
    if "surely" in atlas.scores:
        return atlas
    prepared, score = atlas.deck.prepared, np.nan_to_num(atlas.scores["score"].to_numpy())
    scored = score_rows(atlas.fitted.linear, prepared.rows, Runtime(quiet=True))._replace(score=score)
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
