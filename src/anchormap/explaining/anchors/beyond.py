"""Whether the hazard changes along an anchor among rows whose features are alike."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from anchormap.arrays import Indices, Matrix, Vector, thinned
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
# Enough to place a step closely, in under a second.
TREES, FOREST_ROWS, FOREST_INPUTS = 20, 1_500, 20
# Where the features give this share of an anchor's variance, the rest may be only the forest's own errors.
JUST_FEATURES = 0.8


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


def _by_forest(x: Matrix, z: Matrix) -> Matrix:
    """What the features say of each column of z, by a forest that learned from the other half of the rows."""
    from sklearn.ensemble import RandomForestRegressor

    said, half = np.empty_like(z), np.arange(len(z)) % 2
    for own in (0, 1):
        taught = thinned(np.flatnonzero(half != own), FOREST_ROWS)
        tried = min(x.shape[1], FOREST_INPUTS)
        forest = RandomForestRegressor(TREES, min_samples_leaf=3, max_features=tried, random_state=0)
        forest.fit(x[taught], z[taught] if z.shape[1] > 1 else z[taught, 0])
        said[half == own] = forest.predict(x[half == own]).reshape(-1, z.shape[1])
    return said


def trends_given(x: Matrix, z: Matrix, outcome: Outcome, inflation: float = 1.0) -> Vector:
    """For each column of z, the p-value of Cox's score test given x, with its variance times `inflation`."""
    x, z = x - x.mean(axis=0), z - z.mean(axis=0)
    fit = fit_cox(x, outcome, ridge=RIDGE)
    given = Likelihood(x @ fit.beta, outcome)
    left = z - x @ fit.inverse @ given.cross_information(x, z, np.ones(len(given.hazard)))
    variance = (given.scores(left) ** 2).sum(axis=0) if outcome.is_robust else given.information(left).diagonal()
    # The fit of x uses up some events, and the score then varies more than its information says.
    variance = inflation * variance / max(1 - x.shape[1] / outcome.events, 0.25)
    return np.where(variance > 1e-9, chdtrc(1, (given.residuals @ left) ** 2 / np.maximum(variance, 1e-9)), 1.0)


def beyond_features(
    projections: Matrix, columns: Sequence[Column], rows: Indices, outcome: Outcome, inflation: float = 1.0
) -> Vector:
    """For each of the `rows`' projections, the p-value of its trend given the features; NaN if they are too many for
    the events. `outcome` is those rows'.

    An embedding may hold a step of a feature, or a product of two, which splines miss. So a forest's prediction of
    the projections is allowed for too, and one that the forest all but gives tells nothing.
    """
    if not projections.size or (x := _inputs(columns, rows, outcome.events)) is None:
        return np.full(projections.shape[1], np.nan)
    z = np.nan_to_num(projections)
    said = _by_forest(x, z := z / np.maximum(z.std(axis=0), 1e-12))
    is_repeat = (z - said).var(axis=0) <= 1 - JUST_FEATURES
    return np.where(is_repeat, 1.0, trends_given(np.hstack([x, said]), z, outcome, inflation))
