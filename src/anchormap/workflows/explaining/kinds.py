"""Same risk, different reasons: what an embedding shows that a risk score can't."""

import numpy as np
import pandas as pd

from anchormap.anchors.beyond_risk import two_kinds
from anchormap.anchors.bins import feature_levels
from anchormap.anchors.description import name_from, word
from anchormap.anchors.survival_view import SurvivalView
from anchormap.arrays import Indices, Mask, Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.resampling import Fit
from anchormap.models.mean_curves import mean_curve
from anchormap.models.predictions import log_risk_of
from anchormap.people import one_row_each
from anchormap.regression.pieces import feature_values
from anchormap.regression.selection import Regression
from anchormap.survival.observed import Observed
from anchormap.workflows.explaining.cohort import Cohort

BANDS = ("lowest third", "middle third", "highest third")
MOST_ROWS, LEAST_ROWS, AGREEMENT, LEAST_REASON = 3_000, 20, 0.6, 0.15


def _reasons(regression: Regression, rows: Indices, members: Mask, excess: Vector) -> str:
    """The one or two features that most raise the members' log risk, in words that fit them beyond chance."""
    least = max(LEAST_REASON, excess.max() / 2)
    levels = feature_levels([regression.columns[at] for at in np.argsort(-excess)[:2] if excess[at] >= least], rows)
    words = (
        word(levels, at, np.flatnonzero(members), "chi2", features=len(regression.columns))
        for at in range(len(levels.columns))
    )
    return ", ".join(each.text for each in name_from([found for found in words if found], rows[members]))


def _band(
    fit: Fit, regression: Regression, rows: Indices, log_risk: Vector, is_unseen: Mask
) -> list[tuple[Mask, str, float]]:
    """Nets also agree on splits by an input that has nothing to do with risk. So each kind must have a reason: a
    feature that raises its risk, by the formula, above the other's."""
    assert fit.outputs.second is not None
    side, again = (
        two_kinds(each, log_risk) for each in (fit.outputs.embedding[rows].astype(float), fit.outputs.second(rows))
    )
    if (
        min(side[is_unseen].sum(), (~side[is_unseen]).sum()) < LEAST_ROWS
        or (agreement := float(abs(2 * (side == again).mean() - 1)) ** 2) < AGREEMENT
    ):
        return []
    parts = regression.models["additive"].parts(
        feature_values(regression.codings, [each.take(rows) for each in regression.columns])
    )
    excess = parts[side].mean(axis=0) - parts[~side].mean(axis=0)
    kinds = [
        (own, _reasons(regression, rows, own, more), agreement) for own, more in ((side, excess), (~side, -excess))
    ]
    return kinds if all(words for _, words, _ in kinds) else []


def kinds_table(cohort: Cohort, fit: Fit, regression: Regression, view: SurvivalView, *, seed: int) -> pd.DataFrame:
    """In each third of the predicted risk, two kinds of row, if the next best nets find the same two.

    Rows that the nets learned from may help to find the kinds, which takes no outcome. Only the others are counted.
    """
    tested = one_row_each(cohort.tested, cohort.person)
    is_seen = np.isin(tested, np.r_[fit.part.training, fit.part.validating])
    unseen, lines, at = sample(tested[~is_seen], MOST_ROWS, seed=seed), [], np.array(view.horizons[:1])
    rows = np.r_[unseen, sample(tested[is_seen], MOST_ROWS - len(unseen), seed=seed)]
    log_risk = np.asarray(log_risk_of(fit.outputs, rows))
    for name, own in reversed(list(zip(BANDS, np.array_split(np.argsort(log_risk, kind="stable"), 3), strict=True))):
        is_unseen = own < len(unseen)
        if is_unseen.sum() < 2 * LEAST_ROWS:
            continue
        for members, words, agreement in _band(fit, regression, rows[own], log_risk[own], is_unseen):
            kind = rows[own][members & is_unseen]
            predicted = np.nan if view.curves is None else 1 - mean_curve(view.curves, kind, at, view.outcome)[0]
            lines.append(
                (name, words, len(kind), predicted, *Observed(view.outcome.take_known(kind)).risk(at[0]), agreement)
            )
    return pd.DataFrame(lines, columns=Tables.KINDS.columns)
