"""What the `summary.json` of a deck and of an atlas hold."""

from typing import NotRequired, TypedDict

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


class Diagnostics(TypedDict):
    neighbours_r_squared: dict[str, float]
    groups_r_squared: dict[str, float]
    second_axis_beyond_score: float
    dimension: dict[str, int]
    halves_spearman: float
    lipschitz: dict[str, float]
    meta_variance_kept: float
    pieces: int
    lemma_3_3: NotRequired[dict[str, float]]


class AtlasSummary(DeckSummary):
    cards: dict[str, Json]
    evidence: dict[str, object]
    bands: NotRequired[dict[str, object]]
    validation: Skill
    row_accuracy: NotRequired[dict[str, float]]
    diagnostics: Diagnostics
