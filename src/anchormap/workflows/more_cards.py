"""A further round of cards, chosen from the ratings so far."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anchormap import limits
from anchormap.messages import Notice, count, require_whole
from anchormap.ratings.cards import add_round, round_code
from anchormap.ratings.choosing import choose_cards
from anchormap.runtime import Runtime
from anchormap.tables.reader import Source
from anchormap.workflows.deck import Deck, card_tables
from anchormap.workflows.explain_settings import MAX_SEED
from anchormap.workflows.learning import fit_scorer, make_setting
from anchormap.workflows.organize import as_deck, deck_ratings
from anchormap.workflows.results import by_urgency

LEAST_GAIN = 0.005
"""A round is worth the expert's time if it is expected to settle this share of the scores' variance."""


def more_cards(
    deck: Deck, ratings: Source | Sequence[Source], *, cards: int = 16, seed: int = 0, sheet: str | None = None
) -> Deck:
    """The deck with further cards: those whose ratings would teach the most.

    Each is the average of 11 real rows. If more ratings would hardly change the scores, the result has the
    warning `enough_cards`.

    Args:
        deck: From `make_cards`, `more_cards` or `load`.
        ratings: All ratings so far, in any form that `organize` takes.
        cards: How many cards to add.
        seed: The same seed gives the same cards.
        sheet: The sheet to read from a workbook.
    """
    deck, runtime = as_deck(deck), Runtime()
    require_whole("--cards", cards, 1, limits.CARDS)
    require_whole("--seed", seed, 0, MAX_SEED)
    limits.enforce("The deck", len(deck._cards) + cards, limits.CARDS, "cards")
    study, evidence = deck._study, deck_ratings(deck, ratings, sheet)
    with runtime.stage("choose"):
        setting = make_setting(study, seed=seed)
        judgement = fit_scorer(study, setting, evidence, seed=seed).judgement
        uses = np.sum([np.isin(study.core, card.members) * (card.round > 1) for card in deck._cards], axis=0)
        pool = study.gaussian.fill(study.z[study.core])[0]
        choice = choose_cards(judgement, pool, setting.population, uses, evidence.scale, cards, seed=seed)
    members = [study.core[own] for own in choice.members]
    every = add_round(deck._cards, members, round_code(study.rows.ids, study.rows.values, members))
    findings = (
        f"Added {count(cards, 'card')} to rate, {every[-cards].name} to {every[-1].name}.",
        f"The ratings so far leave {choice.doubt:.1%} of the scores' variance in doubt; these should "
        f"bring it to {choice.doubt_after:.1%}.",
    )
    notices = [*evidence.notices, *deck._study.notices]
    if choice.doubt - choice.doubt_after < LEAST_GAIN:
        notices.insert(0, Notice("enough_cards", "More cards would hardly change the scores. You can stop here."))
    summary = deck.summary | {"seconds": runtime.seconds, "doubt": choice.doubt, "expected_doubt": choice.doubt_after}
    tables = card_tables(study, every) | evidence.tables | {"inputs": deck.tables["inputs"]}
    return replace(deck, findings=findings, warnings=by_urgency(notices), summary=summary, tables=tables, _cards=every)
