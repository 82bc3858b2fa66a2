"""What the `summary.json` of a deck and of an atlas hold."""

from typing import Any, NotRequired

from anchormap.options import Json
from anchormap.ratings.skill import Skill
from anchormap.workflows.result import RunSummary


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
