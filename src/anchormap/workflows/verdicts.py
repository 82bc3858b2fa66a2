"""How far to trust each anchor.

Small p-values of features prove nothing here, since a projection is a function of the features even in an
untrained net. A verdict rests on observed outcomes, and on finding the anchor again.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from anchormap.anchors.clusters import quick_labels
from anchormap.anchors.repeats import RESAMPLES, Labeller, Trial, resampled_recurrence
from anchormap.arrays import Indices, Mask, Matrix, Vector, correlations, sample
from anchormap.runtime import Runtime
from anchormap.workflows.directions import Compass
from anchormap.workflows.fitting import Fit

LEVEL = 0.05
RESAMPLED = 0.9
# The second ensemble saw the same batches and stopped on the same rows, so it agrees more readily than
# a fresh run would. Its bar is halfway from 0.9 to 1.
SECOND = 0.95
SAME = 0.95
TRIAL_ROWS = 2_000


def trials(fit: Fit, *, seed: int) -> tuple[Indices, Trial, Trial | None]:
    """The anchor rows used, with their trial in the explained embedding and in the second ensemble's."""
    rows, compared = (sample(each, TRIAL_ROWS, seed=seed) for each in (fit.part.anchor_rows, fit.part.view_rows))
    embedding = fit.outputs.embedding
    first = Trial(embedding[rows].astype(float), embedding[compared].astype(float))
    return rows, first, Trial(fit.second(rows), fit.second(compared)) if fit.second else None


def labeller(clusterer: object, mixture: str, k: int, seed: int) -> Labeller:
    return partial(quick_labels, clusterer=clusterer, mixture=mixture, k=k, seed=seed)


def resampled(
    trial: Trial, projections: Matrix, is_cluster: Mask, concepts: Mask, label: Labeller, runtime: Runtime, *, seed: int
) -> Vector:
    """Each anchor's median correlation with itself over bootstrap samples of the anchor rows."""
    tasks = [(trial, projections, is_cluster, concepts, label, [seed, number]) for number in range(RESAMPLES)]
    return np.median(runtime.map("Resampling", resampled_recurrence, tasks), axis=0)


def recurrences(fit: Fit, compass: Compass, clusterer: object, mixture: str, runtime: Runtime, *, seed: int) -> Matrix:
    """(2, anchors): correlations under resampling and in the second ensemble; NaN where that can't be tried."""
    rows, first, second = trials(fit, seed=seed)
    is_cluster = np.array([anchor.kind == "cluster" for anchor in compass.anchors], bool)
    named = [anchor for anchor in compass.anchors if anchor.kind != "cluster"]
    concepts = np.array([np.isin(rows, anchor.members) for anchor in named], bool).reshape(-1, len(rows))
    projections, label = compass.project(first.compared), labeller(clusterer, mixture, int(is_cluster.sum()), seed)
    found = np.full((2, len(is_cluster)), np.nan)
    if len(is_cluster):
        found[0] = resampled(first, projections, is_cluster, concepts, label, runtime, seed=seed)
    if len(is_cluster) and second is not None:
        found[1] = second.recurrence(projections, is_cluster, concepts, label)
    # Outside examples aren't anchor rows, so they can't be resampled with them.
    found[:, [anchor.examples > 0 for anchor in compass.anchors]] = np.nan
    return found


def holm(p_values: Vector) -> Vector:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def _twins(names: Sequence[str], table: Matrix, sign: int) -> list[str | None]:
    """For each anchor, the first earlier one whose projections are nearly the same, or nearly opposite."""
    return [
        next((names[other] for other in range(at) if sign * table[at, other] >= SAME), None) for at in range(len(names))
    ]


def verdict_table(anchors: pd.DataFrame, viewed: Matrix, trends: pd.DataFrame, found: Matrix) -> pd.DataFrame:
    """The anchors with their verdicts. `trends` has each anchor's p-value for a change in the outcome."""
    adjusted = holm(trends["trend_p"].to_numpy(float))
    # Resampling keeps the accidents of a random set of rows, and only its short length gives it away.
    is_unstable, length_p = (found[0] < RESAMPLED) | (found[1] < SECOND), anchors["length_p"].to_numpy(float)
    if (is_named := ~np.isnan(length_p)).any():
        is_unstable[is_named] |= stats.false_discovery_control(length_p[is_named]) > LEVEL
    verdict = np.select([adjusted > LEVEL, is_unstable], ["no_signal", "unstable"], "supported").astype(object)
    table = correlations(np.nan_to_num(viewed), np.nan_to_num(viewed))
    columns = {"trend_p": adjusted, "resampled": found[0], "second_ensemble": found[1]}
    twins = {
        name: np.array(_twins(list(anchors["anchor"]), table, sign), object)
        for name, sign in (("same_as", 1), ("opposite_of", -1))
    }
    return anchors.assign(verdict=verdict).join(trends.assign(**columns, **twins))
