"""The pages on which an expert rates the cards, or is interviewed."""

from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Matrix, Vector, known_mean
from anchormap.catalogue.tables import Tables
from anchormap.messages import plural, shorten
from anchormap.organizing import tuning
from anchormap.organizing.asking.cards import Card, group_scores, percentiles
from anchormap.organizing.asking.profiles import Interview
from anchormap.organizing.deck import Deck
from anchormap.organizing.scoring.measures import CARD_ROWS, group_columns, group_label, standardise
from anchormap.organizing.scoring.population import Population, make_population
from anchormap.organizing.tuning import SCALES, SLIP, TIE_REACH, USUAL_NOISE
from anchormap.pages.rendering import numbers, packed, render
from anchormap.results import Line
from anchormap.tables.printing import in_units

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
    striking = sorted(shown, key=lambda line: -abs(line["value"] - line["median"]) / line["about"].deviation)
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


SPREAD_AXES = 40
"""The page judges a question by what it teaches about so many of the ways in which rows differ."""


def _lists(matrix: Matrix) -> list[list[float | None]]:
    return [numbers(line, 4) for line in matrix]


def _places(values: Vector, among: Vector) -> list[int]:
    return [round(place) for place in np.nan_to_num(percentiles(values, among), nan=50)]


def _measures(population: Population, interview: Interview) -> list[dict[str, object]]:
    """For each rung: its z-score, its text, and its percentile from worse to better."""
    steps, field = standardise(interview.ladder, population.measures), population.z[population.rows]
    return [
        {
            "label": shorten(measure.label, 160),
            "group": group_label(measure.group),
            "direction": measure.direction,
            "z": numbers(steps[:, at], 4),
            "texts": [in_units(value, measure.form, 8) for value in interview.ladder[:, at]],
            "places": _places(steps[:, at], field[:, at]),
        }
        for at, measure in enumerate(population.measures)
    ]


def _groups(population: Population, z: Matrix) -> list[dict[str, object]]:
    """Each with every profile's percentile."""
    measures = population.measures
    own, field = group_scores(z, measures), group_scores(population.z[population.rows], measures)
    return [
        {
            "label": group_label(name),
            "columns": columns.tolist(),
            "places": _places(own[name], field[name]),
        }
        for name, columns in group_columns(measures).items()
    ]


def _rules(population: Population, interview: Interview, z: Matrix) -> list[dict[str, object]]:
    """The vetoes that the page looks for, each with its share of the prior and the profiles that it stops."""
    rules = []
    for at, columns in enumerate(group_columns(population.measures).values()):
        suspects = np.unique(interview.probes[interview.probes[:, 2] == at, 0])
        own, field = z[suspects][:, columns], known_mean(population.z[population.rows][:, columns], axis=1)
        kinds = [
            (0.45, own.mean(axis=1)[:, None] < np.quantile(field[~np.isnan(field)], tuning.VETOED_SHARES)),
            (0.45, own.min(axis=1)[:, None] < tuning.VETOED_Z),
            (0.1, own < tuning.VETOED_Z[1]),
        ]
        rules += [
            {"group": at, "prior": share / stops.shape[1], "stops": suspects[each].tolist()}
            for share, stops in kinds
            for each in stops.T
            if each.any()
        ]
    return rules


def _model(population: Population, weakest: Matrix) -> dict[str, object]:
    """The fit's own terms and prior, but for the weakest group as a card's members have it."""
    account = population.design.free
    basis, sums = account.basis[:-1, :-1], account.basis.shape[1] - account.basis.shape[0]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(population.terms[:, :-1].T)))
    return {
        "sums": _lists(basis[:-1, :sums].T),
        "weakest": numbers(weakest, 4),
        "spread": _lists((axes * np.sqrt(np.abs(variances))).T[::-1][:SPREAD_AXES] @ basis),
        "isSigned": account.terms.is_signed[:-1].tolist(),
        "family": account.terms.family[:-1].tolist(),
        "prior": account.terms.prior.tolist(),
        "scales": SCALES.tolist(),
        "noise": USUAL_NOISE,
        "slip": SLIP,
        "tieReach": TIE_REACH,
    }


def interview_data(population: Population, interview: Interview) -> dict[str, object]:
    items = population.profiles(interview.values)
    return {
        "code": interview.code,
        "rungs": [(line + ord("A")).tobytes().decode() for line in interview.rungs],
        "pairs": interview.pairs.tolist(),
        "probes": interview.probes.tolist(),
        "measures": _measures(population, interview),
        "groups": _groups(population, items.shown),
        "rules": _rules(population, interview, items.shown),
        "alarming": max(tuning.VETOED_Z),
        "model": _model(population, items.terms[:, -2]),
    }


def interview_page(deck: Deck) -> str:
    """The same page for every rater, so it holds nobody's name or answers."""
    data, noun = interview_data(make_population(deck.prepared, 0), deck.interview), deck.prepared.layout.noun
    return render(
        "interview.html",
        summary=deck.summary,
        code=deck.interview.code,
        noun=noun,
        nouns=plural(noun),
        data=packed(data),
    )
