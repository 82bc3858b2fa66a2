"""The result of `make_cards`."""

from dataclasses import dataclass, field, replace
from typing import Any, NotRequired

import numpy as np
import pandas as pd

from anchormap.arrays import PRIVATE_FIELD
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError
from anchormap.options import Json
from anchormap.organizing.asking.answers import Answers
from anchormap.organizing.asking.cards import Card, centroids, group_profiles, measure_profiles
from anchormap.organizing.asking.profiles import Interview
from anchormap.organizing.scoring.skill import Skill
from anchormap.organizing.scoring.table import PreparedTable
from anchormap.results import Result, RunSummary, beside


class DeckSummary(RunSummary):
    """Only a further round has the shares of the scores' variance that are in doubt, before and after it."""

    table: str
    rows: dict[str, int]
    measures: int
    missing: float
    doubt: NotRequired[float]
    expected_doubt: NotRequired[float]


class AtlasSummary(DeckSummary):
    cards: dict[str, Json]
    evidence: dict[str, object]
    bands: NotRequired[dict[str, object]]
    validation: Skill
    row_accuracy: NotRequired[dict[str, float]]
    diagnostics: NotRequired[dict[str, Any]]


def profile_table(prepared: PreparedTable, interview: Interview) -> dict[str, pd.DataFrame]:
    values = dict(zip((measure.name for measure in prepared.layout.measures), interview.values.T, strict=True))
    return {Tables.PROFILES: beside({"profile": interview.names}, values)}


def card_tables(prepared: PreparedTable, cards: tuple[Card, ...]) -> dict[str, pd.DataFrame]:
    measures, rows, values = prepared.layout.measures, prepared.rows, prepared.judged_values()
    names, sizes = [card.name for card in cards], [len(card.members) for card in cards]
    means = dict(zip((measure.name for measure in measures), centroids(values, cards).T, strict=True))
    members = np.concatenate([card.members for card in cards])
    return {
        Tables.CARDS: beside({"card": names, "round": [card.round for card in cards], "rows": sizes}, means),
        Tables.CARD_MEMBERS: pd.DataFrame({"card": np.repeat(np.array(names, object), sizes), "id": rows.ids[members]}),
        Tables.CARD_GROUPS: group_profiles(prepared.z, measures, cards),
        Tables.CARD_MEASURES: measure_profiles(values, measures, cards),
    }


@dataclass(frozen=True, repr=False, eq=False)
class Deck(Result):
    """A table, and the cards and the interview by which an expert judges it.

    Attributes:
        findings: What the cards cover, in plain sentences.
        warnings: Each has a `code` and a `message`.
        summary: What `summary.json` holds.
        tables: Every table of the `tables/` folder, by name.
        answers: Every rating handed in so far, which later commands add to.
        choices: Every answer to the interview, likewise.
        former_raters: Those whose stored ratings were withdrawn, or have since been given a name.
        was_answered: Whether answers were stored. They are missing if it was loaded without `private-raters/`.
    """

    summary: DeckSummary
    prepared: PreparedTable
    card_list: tuple[Card, ...]
    interview: Interview
    answers: pd.DataFrame | None = field(default=None, metadata=PRIVATE_FIELD)
    former_raters: tuple[str, ...] = field(default=(), metadata=PRIVATE_FIELD)
    choices: pd.DataFrame | None = field(default=None, metadata=PRIVATE_FIELD)
    was_answered: bool = False

    def require_answers(self) -> None:
        """Going on without the stored answers would quietly give the scores of a smaller panel."""
        if self.was_answered and self.answers is None and self.choices is None:
            raise InputError(
                "This deck's stored answers are missing. Put its private-raters/ back beside model/, or make the "
                "same cards in another folder and give all the raters' files again."
            )

    @property
    def raters(self) -> list[str]:
        """Those whose ratings or choices are stored."""
        return sorted({name for own in (self.answers, self.choices) if own is not None for name in own["rater"]})

    def storing(self, answers: pd.DataFrame | None, choices: pd.DataFrame | None = None) -> "Deck":
        """The deck with these in place of its own, if there are any."""
        if answers is None and choices is None:
            return self
        former = {*self.former_raters, *Answers(answers, choices).lacking(Answers(self.answers, self.choices))}
        return replace(self, answers=answers, choices=choices, former_raters=tuple(sorted(former)), was_answered=True)

    @property
    def cards(self) -> pd.DataFrame:
        """A line for each card: its name, round and rows, and its mean of each measure."""
        return self.tables[Tables.CARDS]

    @property
    def card_members(self) -> pd.DataFrame:
        """The ids behind each card."""
        return self.tables[Tables.CARD_MEMBERS]
