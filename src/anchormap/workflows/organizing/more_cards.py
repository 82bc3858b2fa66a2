"""A further round of cards, chosen from the ratings so far."""

from dataclasses import replace

import numpy as np

from anchormap import limits
from anchormap.catalogue.tables import Tables
from anchormap.options import takes
from anchormap.ratings.cards import add_round, round_code
from anchormap.ratings.choosing import choose_cards
from anchormap.ratings.scorer import fit_scorer
from anchormap.runtime import Runtime
from anchormap.workflows.organizing.deck import Deck, card_tables
from anchormap.workflows.organizing.expert import as_deck, deck_ratings
from anchormap.workflows.organizing.settings import MoreCardsSettings
from anchormap.workflows.organizing.wording import ENOUGH_CARDS, round_findings

LEAST_GAIN = 0.005
"""A round is worth the expert's time if it is expected to settle this share of the scores' variance."""


@takes(MoreCardsSettings)
def more_cards(settings: MoreCardsSettings) -> Deck:
    """The deck with further cards: those whose ratings would teach the most.

    Each is the average of 11 real rows. If more ratings would hardly change the scores, the result has the
    warning `enough_cards`.
    """
    deck, runtime, cards, seed = as_deck(settings.deck), Runtime(), settings.cards, settings.seed
    limits.enforce("The deck", len(deck.card_list) + cards, limits.CARDS, "cards")
    prepared, evidence = deck.prepared, deck_ratings(deck, settings.ratings, settings)
    with runtime.stage("choose"):
        population = prepared.population(seed=seed)
        judgement = fit_scorer(population, evidence, seed=seed).judgement
        uses = np.sum([np.isin(prepared.core, card.members) * (card.round > 1) for card in deck.card_list], axis=0)
        pool = prepared.gaussian.fill(prepared.z[prepared.core])[0]
        choice = choose_cards(judgement, pool, population.filled, uses, evidence.scale, cards, seed=seed)
    members = [prepared.core[own] for own in choice.members]
    every = add_round(deck.card_list, members, round_code(prepared.rows.ids, prepared.rows.values, members))
    notices = [*evidence.notices, *deck.prepared.notices]
    if choice.doubt - choice.doubt_after < LEAST_GAIN:
        notices.insert(0, ENOUGH_CARDS)
    summary = deck.summary | {"seconds": runtime.seconds, "doubt": choice.doubt, "expected_doubt": choice.doubt_after}
    findings = round_findings(summary, every[-cards:])
    tables = card_tables(prepared, every) | evidence.tables | {Tables.INPUTS: deck.tables[Tables.INPUTS]}
    return replace(deck, findings=findings, warnings=tuple(notices), summary=summary, tables=tables, card_list=every)
