"""A further round of cards, chosen from the ratings so far."""

from dataclasses import replace

import numpy as np

from anchormap import limits
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import Notice, count
from anchormap.options import takes
from anchormap.ratings.cards import add_round, round_code
from anchormap.ratings.choosing import choose_cards
from anchormap.runtime import Runtime
from anchormap.workflows.organizing.deck import Deck, card_tables
from anchormap.workflows.organizing.learning import fit_scorer, make_population
from anchormap.workflows.organizing.run import as_deck, deck_ratings
from anchormap.workflows.organizing.settings import MoreCardsSettings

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
    study, evidence = deck.prepared, deck_ratings(deck, settings.ratings, settings)
    with runtime.stage("choose"):
        setting = make_population(study, seed=seed)
        judgement = fit_scorer(study, setting, evidence, seed=seed).judgement
        uses = np.sum([np.isin(study.core, card.members) * (card.round > 1) for card in deck.card_list], axis=0)
        pool = study.gaussian.fill(study.z[study.core])[0]
        choice = choose_cards(judgement, pool, setting.population, uses, evidence.scale, cards, seed=seed)
    members = [study.core[own] for own in choice.members]
    every = add_round(deck.card_list, members, round_code(study.rows.ids, study.rows.values, members))
    findings = (
        f"Added {count(cards, 'card')} to rate, {every[-cards].name} to {every[-1].name}.",
        f"The ratings so far leave {choice.doubt:.1%} of the scores' variance in doubt; these should "
        f"bring it to {choice.doubt_after:.1%}.",
    )
    notices = [*evidence.notices, *deck.prepared.notices]
    if choice.doubt - choice.doubt_after < LEAST_GAIN:
        notices.insert(0, Notice(Code.ENOUGH_CARDS, "More cards would hardly change the scores. You can stop here."))
    summary = deck.summary | {"seconds": runtime.seconds, "doubt": choice.doubt, "expected_doubt": choice.doubt_after}
    tables = card_tables(study, every) | evidence.tables | {"inputs": deck.tables[Tables.INPUTS]}
    return replace(deck, findings=findings, warnings=tuple(notices), summary=summary, tables=tables, card_list=every)
