"""Whether the hazard changes along an anchor among rows whose features are alike."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.survival.cox import Likelihood, fit_cox
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.encoding import encode, input_codings

# With fewer events for each input the features can't be allowed for, and with fewer than the second, nor their curves.
EVENTS_PER_INPUT, EVENTS_PER_PIECE = 3, 5
# A fit of more inputs would take longer than all the anchors' tables.
MOST_INPUTS = 400
KNOTS = (0.1, 0.5, 0.9)
# A coefficient of about 1 for each standardised input is expected: this only keeps a rare level's finite.
RIDGE = 1.0


def _inputs(columns: Sequence[Column], rows: Indices, events: int) -> Matrix | None:
    """The features, with a linear spline of each number if the events can bear it."""
    by_name, codings = {column.name: column for column in columns}, input_codings(columns, rows)
    if not 0 < sum(coding.width for coding in codings) <= min(events / EVENTS_PER_INPUT, MOST_INPUTS):
        return None
    x = encode(codings, [by_name[coding.name].take(rows) for coding in codings]).astype(float)
    numbers = [each for each in x.T if len(np.unique(each)) > 2]
    bends = [np.maximum(each, knot) for each in numbers for knot in np.unique(np.quantile(each, KNOTS))]
    is_bent = x.shape[1] + len(bends) <= min(events / EVENTS_PER_PIECE, MOST_INPUTS)
    return np.column_stack([x, *bends]) if is_bent else x


def beyond_features(
    projections: Matrix, columns: Sequence[Column], rows: Indices, outcome: Outcome, inflation: float = 1.0
) -> Vector:
    """For each of the `rows`' projections, the p-value of Cox's score test given the features; NaN if they are too
    many for the events. `outcome` is those rows', and the variance is multiplied by `inflation`."""
    if not projections.size or (x := _inputs(columns, rows, outcome.events)) is None:
        return np.full(projections.shape[1], np.nan)
    x, z = x - x.mean(axis=0), np.nan_to_num(projections)
    fit, z = fit_cox(x, outcome, ridge=RIDGE), z - z.mean(axis=0)
    given = Likelihood(x @ fit.beta, outcome)
    left = z - x @ fit.inverse @ given.cross_information(x, z, np.ones(len(given.hazard)))
    variance = (given.scores(left) ** 2).sum(axis=0) if outcome.is_robust else given.information(left).diagonal()
    # The features' fit uses up some events, and the score then varies more than its information says.
    variance = inflation * variance / (1 - x.shape[1] / outcome.events)
    return np.where(variance > 1e-9, chdtrc(1, (given.residuals @ left) ** 2 / np.maximum(variance, 1e-9)), 1.0)
