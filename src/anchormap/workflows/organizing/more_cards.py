"""A further round of cards, chosen from the ratings so far."""

from dataclasses import replace

from anchormap import limits
from anchormap.catalogue.tables import Tables
from anchormap.options import several, takes
from anchormap.ratings.cards import add_round
from anchormap.ratings.choosing import next_round
from anchormap.ratings.population import make_population
from anchormap.runtime import Runtime
from anchormap.workflows.organizing.deck import Deck, card_tables
from anchormap.workflows.organizing.expert import as_deck, deck_ratings, with_stated
from anchormap.workflows.organizing.settings import MoreCardsSettings
from anchormap.workflows.organizing.wording.cautions import ENOUGH_CARDS
from anchormap.workflows.organizing.wording.findings import round_findings

LEAST_GAIN = 0.005
"""A round is worth the expert's time if it is expected to settle this share of the scores' variance."""


@takes(MoreCardsSettings)
def more_cards(settings: MoreCardsSettings) -> Deck:
    """The deck with further cards: those whose ratings would teach the most.

    Each is the average of 11 real rows, or fewer in a small table. If more ratings would hardly change the
    scores, the result has the warning `enough_cards`.
    """
    deck, runtime, cards = as_deck(settings.deck), Runtime(), settings.cards
    limits.enforce("The deck", len(deck.card_list) + cards, limits.CARDS, "cards")
    prepared, population = deck.prepared, make_population(deck.prepared, settings.seed)
    evidence = deck_ratings(deck, settings.ratings, settings, several(settings.withdraw), population)
    evidence = with_stated(evidence, deck, settings)
    with runtime.stage("choose"):
        choice = next_round(population, deck.card_list, evidence, cards)
    every = add_round(deck.card_list, choice.members, prepared.rows)
    notices = [*evidence.notices, *deck.prepared.notices]
    if choice.doubt - choice.doubt_after < LEAST_GAIN:
        notices.insert(0, ENOUGH_CARDS)
    summary = deck.summary | {"seconds": runtime.seconds, "doubt": choice.doubt, "expected_doubt": choice.doubt_after}
    findings = round_findings(summary, every[-cards:])
    tables = (
        card_tables(prepared, every)
        | evidence.tables
        | {name: deck.tables[name] for name in (Tables.PROFILES, Tables.INPUTS)}
    )
    deck = deck.storing(evidence.answers, evidence.chosen)
    return replace(deck, findings=findings, warnings=tuple(notices), summary=summary, tables=tables, card_list=every)
