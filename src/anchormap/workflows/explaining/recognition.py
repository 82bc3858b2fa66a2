"""Whether a validation cohort is one that can judge the model: of other patients, on the same scale of time."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import scipy

from anchormap.arrays import Array, Mask, Matrix
from anchormap.catalogue.tables import Tables
from anchormap.files.table import Table
from anchormap.files.units import unit_key
from anchormap.messages import InputError
from anchormap.regression.pieces import feature_values
from anchormap.survival.curves import event_free
from anchormap.survival.outcome import Outcome
from anchormap.survival.reading import OutcomeReading
from anchormap.tables.encoding import Coding
from anchormap.tables.feature_rows import MOST_DESCRIBED, FeatureRows
from anchormap.tables.rereading import reread_column
from anchormap.workflows.explaining.explained import Explained
from anchormap.workflows.explaining.known_cohorts import KnownCohort
from anchormap.workflows.explaining.settings import NewRows

DAYS = {"hours": 1 / 24, "days": 1, "weeks": 7, "months": 30.4375, "years": 365.25}
# Weeks and months, the closest units, are 4.3 apart. A cohort may well be that much sicker, or followed that much
# longer, but hardly both by chance in the way that another unit would give.
BOTH_APART, EVENTS_APART, FOLLOW_UP_APART = 3.3, 15, 1.5
MOSTLY_DISTINCT = 0.02


def _keys(values: Matrix) -> Array:
    """One for each row, whatever a file has done to the last digits."""
    mantissas, powers = np.frexp(np.nan_to_num(values, nan=-1e300))
    return pd.util.hash_pandas_object(pd.DataFrame(np.ldexp(mantissas.round(5), powers)), index=False).to_numpy()


def known_cohorts(result: Explained, given: NewRows) -> tuple[KnownCohort, ...]:
    """The first, and then each update's. Without training rows set apart, every fitted row taught the model, unless
    that was trained elsewhere."""
    fitted, summary = result.fitted, result.summary
    first = KnownCohort(summary["rows"]["total"], result.tables.get(Tables.COHORT_CURVE))
    if fitted.cohorts or Tables.ROWS not in result.tables:
        return fitted.cohorts or (first,)
    all_taught = (fitted.chosen(given) != "net" or not summary["settings"]["model"]) and not summary["rows"]["train"]
    first = replace(
        first,
        features=fitted.features if fitted.mean_image is None else None,
        projections=result.rows[list(fitted.anchors)].to_numpy(float),
        times=fitted.times,
        taught=result.rows["split"].isin(["train", "validation"]).to_numpy() | all_taught,
    )
    return (first,)


def _shared(result: Explained, features: FeatureRows, table: Table) -> tuple[list[int], Matrix]:
    """Which of some features a table has, and its values of them."""
    known = {coding.name: coding.missing for coding in result.fitted.reader.codings}
    columns = features.columns(slice(0))[:MOST_DESCRIBED]
    codings = [Coding(each.name, each.levels, False, missing=known.get(each.name, ())) for each in columns]
    read = [reread_column(table, coding) for coding in codings]
    if not (own := [at for at, column in enumerate(read) if column.known.any()]):
        return own, np.empty((len(table), 0))
    return own, feature_values([codings[at] for at in own], [read[at] for at in own])


def remembered(
    result: Explained, table: Table, outcome: Outcome, projections: Matrix, curve: pd.DataFrame
) -> KnownCohort:
    """A cohort whose rows with an outcome taught an update."""
    assert result.fitted.reference is not None
    like, features = result.fitted.reference.stand_ins, None
    if result.fitted.mean_image is None:
        (own, values), columns = _shared(result, like, table), like.columns(slice(0))
        features = FeatureRows.of(
            [replace(columns[at], values=each) for at, each in zip(own, values.T, strict=True)], len(table)
        )
    return KnownCohort(len(table), curve, features, projections, outcome.time, outcome.known)


def _both(
    result: Explained, cohort: KnownCohort, table: Table, outcome: Outcome, projections: Matrix
) -> tuple[Matrix, Matrix]:
    """The known rows and the new ones, by their features or else their projections. Where those don't tell rows
    apart, by their follow-up too; but only there, since the same patients may come back with more of it."""
    before, now = np.asarray(cohort.projections).round(4), projections.round(4)
    if cohort.features is not None:
        own, values = _shared(result, cohort.features, table)
        before, now = (cohort.features.values[:, own], values) if own else (before, now)
    if cohort.times is None or pd.Series(_keys(before)).duplicated().mean() < MOSTLY_DISTINCT:
        return before, now
    return np.column_stack([before, cohort.times]), np.column_stack([now, outcome.time])


def _is_whole(cohort: KnownCohort, outcome: Outcome) -> bool:
    """A model that was sent alone can know only a whole cohort again, by the observed curve."""
    if (curve := cohort.curve) is None or len(outcome) != cohort.size:
        return False
    return bool(np.allclose(1 - event_free(outcome.take(outcome.known)).at(curve["time"].to_numpy()), curve["risk"]))


def recognise(
    result: Explained, cohort: KnownCohort, table: Table, outcome: Outcome, projections: Matrix
) -> tuple[Mask, Mask]:
    """Which rows a known cohort had, and which of them taught the model. Ids don't count: they may have been
    replaced, or be another hospital's row numbers.

    Where the features are few and coarse, new patients equal old ones by chance, about as often as the old ones
    equal each other (Good 1953). So rows are recognised only if far more match than that.
    """
    whole = np.full(len(table), _is_whole(cohort, outcome))
    if cohort.taught is None:
        return whole, whole
    before, now = map(_keys, _both(result, cohort, table, outcome, projections))
    sizes = pd.Series(before).value_counts()
    lone = int(np.isin(now, sizes.index[sizes == 1]).sum())
    chance = min(1, (4 * (sizes == 2).sum() + 1e-3) / len(before))
    if scipy.stats.binom.sf(lone - 1, len(now), chance) > 0.01 and not whole.any():
        return whole, whole
    return np.isin(now, before), np.isin(now, before[cohort.taught])


def _slower(first: pd.DataFrame, outcome: Outcome) -> float:
    """How many times as long the new cohort takes to reach a risk that both do."""
    curve = event_free(outcome)
    risk = min(first["risk"].iloc[-1], 1 - curve.values.min(initial=1)) / 2
    before, now = first["time"][first["risk"] >= risk].iloc[0], curve.times[np.argmax(1 - curve.values >= risk)]
    return float(now / before) if before > 0 and now > 0 else 1.0


def require_time_unit(result: Explained, read: OutcomeReading, *, same_units: bool) -> None:
    """Refuse follow-up that says that it is in another unit, or that is stretched as a whole."""
    unit = unit_key(result.summary["time_unit"])
    if unit in DAYS and unit_key(read.unit) in set(DAYS) - {unit}:
        raise InputError(f"The follow-up here is in {read.unit}, and the model's is in {unit}. Convert it.")
    if same_units or (first := result.tables.get(Tables.COHORT_CURVE)) is None:
        return
    outcome, before = read.outcome.take(read.outcome.known), result.summary["follow_up"]
    longer, slower = outcome.time.max() / before, _slower(first, outcome)
    stretch, pace = (longer, slower) if slower > 1 else (1 / longer, 1 / slower)
    if min(stretch, pace) < BOTH_APART and (pace < EVENTS_APART or stretch < FOLLOW_UP_APART):
        return
    pairs = [(ours, theirs) for ours, theirs in permutations(DAYS, 2) if unit not in DAYS or ours == unit]
    seen = np.sqrt(longer * slower) if stretch > pace / 2 else slower
    ours, theirs = min(pairs, key=lambda pair: abs(np.log(DAYS[pair[0]] / DAYS[pair[1]] / seen)))
    factor = DAYS[ours] / DAYS[theirs]
    raise InputError(
        f"The unit of time seems to have changed: follow-up here runs to {outcome.time.max():,.4g} and the model's to "
        f"{before:,.4g}, and events come {pace:.0f} times as {'slowly' if slower > 1 else 'fast'}. If this is in "
        f"{theirs} and the model in {ours}, {'divide' if factor > 1 else 'multiply'} the times by "
        f"{max(factor, 1 / factor):.5g}. If the unit is the same, give --same-units."
    )
