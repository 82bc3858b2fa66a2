"""What explain's `summary.json` holds."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

from anchormap.evaluation.calibration import Brier
from anchormap.evaluation.judge import Concordance
from anchormap.evaluation.performance import SampleSize
from anchormap.explaining.choice import Choice
from anchormap.results import RunSummary
from anchormap.survival.outcome import Outcome


class RowCounts(TypedDict):
    """Only a survival outcome has events."""

    total: int
    train: int
    validation: int
    anchor: int
    view: int
    without_outcome: int
    events: NotRequired[int]
    competing_events: NotRequired[int]


class StudyDesign(TypedDict):
    """`origin` is the time from which curves start under late entry."""

    origin: float | None
    weighted: bool
    strata: int
    repeated_ids: bool
    competing: bool
    cause_specific: bool


def design_summary(outcome: Outcome, *, is_ours: bool) -> StudyDesign:
    """A model that the user brought predicts one cause, as far as we know."""
    competing = bool(outcome.competing.any())
    return {
        "origin": None if outcome.entry is None else max(outcome.origin, 0.0),
        "weighted": outcome.weight is not None,
        "strata": outcome.strata,
        "repeated_ids": outcome.person is not None,
        "competing": competing,
        "cause_specific": competing and not is_ours,
    }


class Added(TypedDict):
    """Whether the model's risk `adds` to the `features`, `within` the nuisances; or that is `unclear`, `reversed` or
    `untested`. The `events` are those that had somebody to be compared with."""

    verdict: str
    features: list[str]
    within: list[str]
    events: int
    is_resampled: bool


class Comparison(TypedDict):
    """`use` is the delivered model, `gain_kept` the formula's share of any clear gain of the net over the line, and
    `periods` the times at which the formula's effects change."""

    best_simple: str
    use: str
    gain_kept: float | None
    formula_terms: int
    formula_coefficients: NotRequired[int]
    is_linear: NotRequired[bool]
    periods: NotRequired[list[float]]
    confirming_rows: int
    is_cross_fitted: bool
    folds: NotRequired[int]
    withheld: bool


class HistorySummary(TypedDict):
    """`at_risk` counts the `patients` at each landmark. `gains` are the delivered model's concordance over that of
    smaller formulas, with intervals."""

    landmarks: list[float]
    at_risk: list[int]
    patients: int
    measures: int
    summaries: int
    recent: float
    window: NotRequired[float]
    gains: dict[str, list[float]]


class HeadSummary(TypedDict):
    """Each fold's penalty, and the nuisance whose levels were `held_out`, if they were."""

    penalties: list[float]
    held_out: str | None


class Entries(TypedDict, total=False):
    """What the stages add to the summary."""

    table: str
    noun: str
    rows: RowCounts
    features: int
    feature_test: str | None
    embedding_width: int
    time_label: str
    time_unit: str
    horizons: list[float]
    follow_up: float
    fidelity: float
    curves_end: float
    design: StudyDesign
    comparison: Comparison
    choice: Choice
    modifiers_tried: int
    judged: str
    folds: int
    is_stacked: bool
    sample_size: SampleSize
    history: HistorySummary
    head: HeadSummary
    markers: list[str]
    added: Added
    texts: int
    audited: int
    parts: dict[str, list[int]]
    withheld: bool
    outcome: str
    leading_inputs: list[str]
    concordance: Concordance
    net_concordance: Concordance
    mixture: str | None
    erased: int
    brier: Brier
    methods: str


class ExplainSummary(RunSummary, Entries):
    """It is put together after the last stage. Sentences and pages read it, and no statistic does."""


class ValidationSummary(RunSummary):
    """`before` is the first cohort's table, and `concordance_before` is that of its test rows."""

    table: str
    before: str
    noun: NotRequired[str]
    model: NotRequired[str]
    landmarks: NotRequired[list[float]]
    window: NotRequired[float]
    outcome: str
    rows: int
    events: int
    time_unit: str
    horizons: list[float]
    design: StudyDesign
    concordance: Concordance
    concordance_before: float | None
    methods: NotRequired[str]


def noun_of(summary: Mapping[str, object]) -> str:
    """What the counts are of."""
    return str(summary.get("noun", "row"))


def with_outcome(summary: ExplainSummary) -> int:
    return summary["rows"]["total"] - summary["rows"]["without_outcome"]


def risk_name(horizon: float) -> str:
    return f"risk_{horizon:.15g}"
