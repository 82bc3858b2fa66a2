"""How far to trust each anchor.

Small p-values of features prove nothing here, since a projection is a function of the features even in an
untrained net. A verdict rests on observed outcomes, and on finding the anchor again.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import partial

import numpy as np
import pandas as pd
import scipy
from scipy.sparse.csgraph import connected_components

from anchormap.arrays import Array, Matrix, Vector, correlations
from anchormap.survival.estimates import LEVEL, holm

RESAMPLED = 0.9
# The second ensemble saw the same batches and stopped on the same rows, so it agrees more readily than
# a fresh run would. Its bar is halfway from 0.9 to 1.
SECOND = 0.95
SAME = 0.95
ONE_FINDING = 0.9
# The square of that, rounded: the share of an anchor's variance above which it only repeats the risk score.
JUST_RISK = 0.8
# Users try their groups one run after another, so even a lone group is judged as one of this many.
LEAST_TRIED = 5


class Doubt(StrEnum):
    """Why an anchor that has a signal is not supported."""

    UNCHECKED = "unchecked"
    NO_TREND = "no_trend"
    NOT_REPEATED = "not_repeated"
    SHORT = "short"
    WITHHELD = "withheld"


def _twins(names: Sequence[str], table: Matrix, sign: int) -> list[str | None]:
    """For each anchor, the first earlier one whose projections are nearly the same, or nearly opposite."""
    earlier = np.tril(sign * table >= SAME, -1)
    return [names[row.argmax()] if row.any() else None for row in earlier]


def _adjusted(p_values: pd.Series, adjust: Callable[[Vector], Vector]) -> pd.Series:
    known = p_values.dropna()
    return pd.Series(adjust(known.to_numpy(float)) if len(known) else [], known.index, float).reindex(p_values.index)


def _doubts(anchors: pd.DataFrame) -> Array:
    """The first check that each anchor fails. One that could not be resampled fails that."""
    has_trend = anchors["trend_p"] <= LEVEL
    if "own_hazard_ratio" in anchors:
        # Members whose hazard is raised early and lowered late have no one side for the trend to agree with.
        ends = anchors.reindex(columns=["own_hazard_ratio_low", "own_hazard_ratio_high"]).to_numpy(float)
        is_either = (ends[:, 0] < 1) & (ends[:, 1] > 1)
        has_trend &= is_either | ~((anchors["hazard_ratio"] - 1) * (anchors["own_hazard_ratio"] - 1) < 0)
    fails = {
        Doubt.UNCHECKED: anchors["resampled"].isna(),
        Doubt.NO_TREND: ~has_trend,
        Doubt.NOT_REPEATED: (anchors["resampled"] < RESAMPLED) | (anchors["second_ensemble"] < SECOND),
        # Resampling keeps the accidents of a random set of rows, and only its short length gives it away.
        Doubt.SHORT: _adjusted(anchors["length_p"], scipy.stats.false_discovery_control) > LEVEL,
    }
    return np.select(list(fails.values()), [doubt.value for doubt in fails], "").astype(object)


def verdict_table(anchors: pd.DataFrame, viewed: Matrix, found: Matrix) -> pd.DataFrame:
    """The anchors with their verdicts. A signal rests on the members' `own_p` where there is one, else on `trend_p`.

    Supported anchors along one axis, either way, share the number of their `finding`. So do all that only repeat the
    risk, whose opposite ends need not lie along one axis.
    """
    anchors = anchors.assign(
        trend_p=_adjusted(anchors["trend_p"], holm),
        own_p=_adjusted(anchors["own_p"], partial(holm, tried=LEAST_TRIED)),
        resampled=found[0],
        second_ensemble=found[1],
    )
    has_signal, doubts = (anchors["own_p"].fillna(anchors["trend_p"]) <= LEVEL).to_numpy(), _doubts(anchors)
    verdict = np.select([~has_signal, doubts != ""], ["no_signal", "unstable"], "supported").astype(object)
    table, supported = correlations(np.nan_to_num(viewed), np.nan_to_num(viewed)), verdict == "supported"
    # A coin flip's anchor lies along the axis of risk too, but the two say nothing of each other.
    is_idle = ~has_signal & anchors["own_p"].notna().to_numpy()
    table[is_idle] = table[:, is_idle] = 0
    is_risk = anchors["risk_share"].to_numpy(float) >= JUST_RISK
    are_one = (np.abs(table) >= ONE_FINDING) | np.outer(is_risk, is_risk)
    axes = connected_components(are_one[np.ix_(supported, supported)])[1]
    return anchors.assign(
        verdict=verdict,
        same_as=np.array(_twins(list(anchors["anchor"]), table, 1), object),
        opposite_of=np.array(_twins(list(anchors["anchor"]), table, -1), object),
        finding=pd.Series(axes + 1, np.flatnonzero(supported), "Int64"),
        doubt=np.where(verdict == "unstable", doubts, np.array(None)),
    )


def withhold(anchors: pd.DataFrame) -> pd.DataFrame:
    """The table with nothing supported, for a run whose warnings undo its findings."""
    anchors, is_supported = anchors.copy(), anchors["verdict"] == "supported"
    anchors.loc[is_supported, ["verdict", "doubt", "finding"]] = ["unstable", Doubt.WITHHELD.value, pd.NA]
    return anchors
