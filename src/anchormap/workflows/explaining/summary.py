"""What explain's `summary.json` holds."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError
from anchormap.models.calibration import Brier
from anchormap.models.evaluation import Concordance
from anchormap.survival.horizons import given_horizons, round_horizons
from anchormap.survival.outcome import Outcome
from anchormap.workflows.result import RunSummary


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


def is_cause_specific(summary: "ExplainSummary") -> bool:
    """Whether the predicted curves imagine other causes away, as all did before results had a `design`."""
    return summary["design"]["cause_specific"] if "design" in summary else bool(summary["rows"].get("competing_events"))


class Comparison(TypedDict):
    """`use` is the model to prefer, and `gain_kept` the formula's share of any clear gain of the net over the line."""

    best_simple: str
    use: str
    gain_kept: float | None
    formula_terms: int
    confirming_rows: int
    is_cross_fitted: bool
    withheld: bool


class ExplainSummary(RunSummary):
    table: str
    rows: RowCounts
    features: int
    feature_test: str | None
    embedding_width: int
    time_label: NotRequired[str]
    time_unit: NotRequired[str]
    horizons: NotRequired[list[float]]
    follow_up: NotRequired[float]
    fidelity: NotRequired[float]
    curves_end: NotRequired[float]
    design: NotRequired[StudyDesign]
    comparison: NotRequired[Comparison]
    parts: NotRequired[dict[str, list[int]]]
    withheld: bool
    outcome: str
    leading_inputs: list[str]
    concordance: Concordance
    mixture: str | None
    brier: NotRequired[Brier]
    methods: NotRequired[str]


def origin_of(summary: ExplainSummary) -> float:
    return (summary["design"]["origin"] or 0.0) if "design" in summary else 0.0


def risk_horizons(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame], given: object) -> tuple[float, ...]:
    """Classes and cause-specific curves have none. A result from before there were horizons gets them from its
    numbers at risk, and knows its follow-up only as far as its curves go."""
    if "time_label" not in summary or is_cause_specific(summary):
        if given_horizons(given, 0, np.inf):
            raise InputError("--horizon needs real risks, and this result has only classes or cause-specific curves.")
        return ()
    if "horizons" in summary:
        return given_horizons(given, origin_of(summary), summary["follow_up"]) or tuple(summary["horizons"])
    if Tables.OUTCOMES not in tables:
        return given_horizons(given, 0, np.inf)
    at_risk = tables[Tables.OUTCOMES].groupby("time")["n_at_risk"].sum()
    times = at_risk.index.to_numpy()
    return given_horizons(given, 0, times[-1], "the saved curves") or round_horizons(
        times, at_risk.to_numpy(), 0, summary["time_label"]
    )


class ValidationSummary(RunSummary):
    """`before` is the first cohort's table, and `concordance_before` is that of its test rows."""

    table: str
    before: str
    outcome: str
    rows: int
    events: int
    time_unit: str
    horizons: list[float]
    design: StudyDesign
    concordance: Concordance
    concordance_before: float | None
    methods: NotRequired[str]
