"""The page on which an expert rates the cards."""

from dataclasses import dataclass

import numpy as np

from anchormap.catalogue.tables import Tables
from anchormap.messages import plural
from anchormap.ratings.cards import Card
from anchormap.ratings.preparation import CARD_ROWS
from anchormap.report.pages import render
from anchormap.workflows.organizing.deck import Deck
from anchormap.workflows.result import Line

STRIKING_SHOWN, UNDIRECTED_SHOWN = 4, 12


@dataclass(frozen=True)
class Face:
    """One card: its groups, the measures with and without a direction on which it stands out, and every measure."""

    name: str
    rows: int
    is_new: bool
    groups: list[Line]
    striking: list[Line]
    undirected: list[Line]
    detail: dict[str, list[Line]]


def _face(deck: Deck, card: Card) -> Face:
    name, rows, is_new = card.name, len(card.members), 1 < card.round == deck.card_list[-1].round
    measures = {measure.name: measure for measure in deck.prepared.layout.measures}
    groups, profiles = (
        deck.tables[each].query("card == @name", local_dict={"name": name})
        for each in (Tables.CARD_GROUPS, Tables.CARD_MEASURES)
    )
    lines = [line | {"about": measures[line["measure"]]} for line in profiles.to_dict("records")]
    detail: dict[str, list[Line]] = {}
    for line in lines:
        detail.setdefault(line["about"].group, []).append(line)
    shown = [line for line in lines if not np.isnan(line["value"])]
    striking = sorted(shown, key=lambda line: -abs(line["value"] - line["median"]) / line["about"].coding.scale)
    directed = [line for line in striking if line["about"].direction and 2 * line["reporting"] >= rows]
    undirected = [line["measure"] for line in striking if not line["about"].direction][:UNDIRECTED_SHOWN]
    in_order = [line for line in shown if line["measure"] in undirected]
    return Face(name, rows, is_new, groups.to_dict("records"), directed[:STRIKING_SHOWN], in_order, detail)


def cards_page(deck: Deck) -> str:
    """The same page for every rater, so it holds nobody's name or ratings."""
    faces = [_face(deck, card) for card in deck.card_list]
    return render(
        "cards.html",
        summary=deck.summary,
        noun=deck.prepared.layout.noun,
        nouns=plural(deck.prepared.layout.noun),
        faces=faces,
        code=faces[0].name[:4],
        card_rows=CARD_ROWS,
        round=deck.card_list[-1].round,
    )
