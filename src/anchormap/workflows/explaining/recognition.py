"""Whether a validation cohort is one that can judge the model: of other patients, on the same scale of time."""

from itertools import permutations

import numpy as np
import pandas as pd
import scipy

from anchormap.arrays import Array, Matrix
from anchormap.catalogue.tables import Tables
from anchormap.files.table import Table
from anchormap.files.units import unit_key
from anchormap.messages import InputError
from anchormap.regression.pieces import feature_values
from anchormap.survival.curves import event_free
from anchormap.survival.outcome import Outcome
from anchormap.survival.reading import OutcomeReading
from anchormap.tables.encoding import Coding
from anchormap.tables.feature_rows import MOST_DESCRIBED
from anchormap.tables.rereading import reread_column
from anchormap.workflows.explaining.explained import Explained

DAYS = {"hours": 1 / 24, "days": 1, "weeks": 7, "months": 30.4375, "years": 365.25}
# Weeks and months, the closest units, are 4.3 apart. A cohort may well be that much sicker, or followed that much
# longer, but hardly both by chance in the way that another unit would give.
BOTH_APART, EVENTS_APART, FOLLOW_UP_APART = 3.3, 15, 1.5
MOSTLY_DISTINCT = 0.02


def _keys(values: Matrix) -> Array:
    """One for each row, whatever a file has done to the last digits."""
    mantissas, powers = np.frexp(np.nan_to_num(values, nan=-1e300))
    return pd.util.hash_pandas_object(pd.DataFrame(np.ldexp(mantissas.round(5), powers)), index=False).to_numpy()


def _both(result: Explained, table: Table, outcome: Outcome, projections: Matrix) -> tuple[Matrix, Matrix]:
    """The fitted rows and the new ones, by their features or else their projections. Where those don't tell rows
    apart, by their follow-up too; but only there, since the same patients may come back with more of it."""
    fitted = result.fitted
    before, now = result.rows[list(fitted.anchors)].to_numpy(float).round(4), projections.round(4)
    if fitted.features is not None and fitted.features.names and fitted.mean_image is None:
        columns = fitted.features.columns()[:MOST_DESCRIBED]
        known = {coding.name: coding.missing for coding in fitted.reader.codings}
        codings = [Coding(each.name, each.levels, False, missing=known.get(each.name, ())) for each in columns]
        own = [at for at, coding in enumerate(codings) if reread_column(table, coding).known.any()]
        if own:
            before = fitted.features.values[:, own]
            now = feature_values([codings[at] for at in own], [reread_column(table, codings[at]) for at in own])
    if fitted.times is None or pd.Series(_keys(before)).duplicated().mean() < MOSTLY_DISTINCT:
        return before, now
    return np.column_stack([before, fitted.times]), np.column_stack([now, outcome.time])


def _is_whole_cohort(result: Explained, outcome: Outcome) -> bool:
    """A model that was sent alone can know only its whole cohort again, by the observed curve."""
    if (curve := result.tables.get(Tables.COHORT_CURVE)) is None or len(outcome) != result.summary["rows"]["total"]:
        return False
    return bool(np.allclose(1 - event_free(outcome.take(outcome.known)).at(curve["time"].to_numpy()), curve["risk"]))


def fitted_places(result: Explained, table: Table, outcome: Outcome, projections: Matrix) -> Array:
    """For each row, the split in which the first run had it, or None if it is new. Ids don't count: they may have
    been replaced, or be another hospital's row numbers.

    Where the features are few and coarse, new patients equal old ones by chance, about as often as the old ones
    equal each other (Good 1953). So rows are recognised only if far more match than that.
    """
    if Tables.ROWS not in result.tables:
        return np.full(len(table), "train" if _is_whole_cohort(result, outcome) else None, object)
    before, now = map(_keys, _both(result, table, outcome, projections))
    sizes = pd.Series(before).value_counts()
    lone = int(np.isin(now, sizes.index[sizes == 1]).sum())
    chance = min(1, (4 * (sizes == 2).sum() + 1e-3) / len(before))
    if scipy.stats.binom.sf(lone - 1, len(now), chance) > 0.01 and not _is_whole_cohort(result, outcome):
        return np.full(len(table), None, object)
    splits = pd.Series(result.rows["split"].to_numpy(object), before).sort_values(key=lambda split: split != "train")
    return splits[~splits.index.duplicated()].reindex(now).replace({np.nan: None}).to_numpy(object)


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
