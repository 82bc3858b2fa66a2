"""Whether a validation cohort is one that can judge the model: of other patients, on the same scale of time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Indices, Mask, Matrix
from anchormap.catalogue.tables import Tables
from anchormap.explaining.explained import Explained
from anchormap.explaining.reuse.reference import KnownCohort
from anchormap.explaining.settings import NewRows
from anchormap.files.numbers import is_time_unit, unit_key
from anchormap.files.table import Table
from anchormap.messages import InputError
from anchormap.people import count_people
from anchormap.survival.curves import event_free
from anchormap.survival.outcome import Outcome
from anchormap.survival.reading import OutcomeReading
from anchormap.tables.encoding import Coding
from anchormap.tables.filling import feature_values
from anchormap.tables.rereading import reread_column
from anchormap.tables.stand_ins import MOST_DESCRIBED, FeatureRows

# Weeks and months, the closest units, are 4.3 apart. A cohort may well be that much sicker, or followed that much
# longer, but hardly both.
BOTH_APART = 3.3
# If more new rows than this would equal an old one by chance, their features alone don't tell patients apart.
BY_CHANCE = 0.02


def known_cohorts(result: Explained, given: NewRows) -> tuple[KnownCohort, ...]:
    """The first, and then each update's. Without training rows set apart, every fitted row taught the model, unless
    that was trained elsewhere."""
    fitted, summary = result.fitted, result.summary
    first = KnownCohort(summary["rows"]["total"], result.tables.get(Tables.COHORT_CURVE))
    if fitted.cohorts or Tables.ROWS not in result.tables:
        return fitted.cohorts or (first,)
    all_taught = not fitted.is_brought(given) and not summary["rows"]["train"]
    first = replace(
        first,
        features=fitted.features if fitted.input.is_tabular else None,
        projections=result.rows[list(fitted.anchors)].to_numpy(float),
        times=fitted.times,
        taught=result.rows["split"].isin(["train", "validation"]).to_numpy() | all_taught,
        ids=result.rows["id"].to_numpy(object),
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
    if result.fitted.input.is_tabular:
        (own, values), columns = _shared(result, like, table), like.columns(slice(0))
        features = FeatureRows.of(
            [replace(columns[at], values=each) for at, each in zip(own, values.T, strict=True)], len(table)
        )
    return KnownCohort(len(table), curve, features, projections, outcome.time, outcome.known, result.fitted.ids(table))


def _kinds(before: Matrix, now: Matrix) -> tuple[Indices, Indices]:
    """A number for each known row and each new one. Equal rows share it, whatever a file did to their last digits."""
    mantissas, powers = np.frexp(np.nan_to_num(np.vstack([before, now]), nan=-1e300))
    kinds = np.unique(np.ldexp(mantissas.round(5), powers), axis=0, return_inverse=True)[1]
    return kinds[: len(before)], kinds[len(before) :]


def _coincidence(kinds: Indices) -> float:
    """The chance that two of these rows are equal."""
    sizes = np.bincount(kinds).astype(float)
    return float(sizes @ (sizes - 1)) / max(len(kinds) * (len(kinds) - 1), 1)


def _by_chance(rows: Matrix) -> float:
    """The chance that a stranger equals one of these people: as often as they equal each other, or as independent
    columns would."""
    by_column = np.prod([_coincidence(pd.factorize(each, use_na_sentinel=False)[0]) for each in rows.T])
    return min(1.0, len(rows) * max(float(by_column), _coincidence(_kinds(rows, rows[:0])[0])))


def _shares_ids(before: Matrix, now: Matrix, old: Array, ids: Array) -> bool:
    """Whether ids mean the same people in both, and are not just two hospitals' row numbers: under most of those that
    both have, a row is equal, beyond the share that chance would give."""
    known, new = (pd.MultiIndex.from_arrays(pair) for pair in zip((old, ids), _kinds(before, now), strict=True))
    if not (shared := new[pd.Index(ids).isin(old)]).size:
        return False
    agreeing = pd.Series(shared.isin(known)).groupby(shared.get_level_values(0)).any().mean()
    return bool(agreeing > (1 + _coincidence(known.get_level_values(1).to_numpy())) / 2)


def _is_whole(cohort: KnownCohort, outcome: Outcome) -> bool:
    """A model that was sent alone holds no row and no id. It knows only a whole cohort again, by the observed curve."""
    sizes = len(outcome), count_people(np.ones(len(outcome), bool), outcome.person)
    if (curve := cohort.curve) is None or cohort.size not in sizes:
        return False
    return bool(np.allclose(1 - event_free(outcome.take(outcome.known)).at(curve["time"].to_numpy()), curve["risk"]))


def recognise(
    result: Explained, cohort: KnownCohort, table: Table, outcome: Outcome, projections: Matrix
) -> tuple[Mask, Mask]:
    """The rows of the people whom a known cohort had, and of those who taught the model: by their ids, and by rows
    with equal features or else equal projections. Follow-up is compared only where those are too coarse, since the
    same patients may come back with more of it."""
    whole, ids = np.full(len(table), _is_whole(cohort, outcome)), result.fitted.ids(table)
    if cohort.taught is None:
        return whole, whole
    before, now = np.asarray(cohort.projections).round(4), projections.round(4)
    if cohort.features is not None and (shared := _shared(result, cohort.features, table))[0]:
        before, now = cohort.features.values[:, shared[0]], shared[1]
    old = np.arange(len(before)) if cohort.ids is None else cohort.ids
    pairs = [(before, now)] + ([] if cohort.times is None else [(cohort.times[:, None], outcome.time[:, None])])
    by_id = result.fitted.id_column is not None and any(_shares_ids(*pair, old, ids) for pair in pairs)
    firsts = ~pd.Index(old).duplicated()
    if _by_chance(before[firsts]) > BY_CHANCE:
        before, now = map(np.hstack, zip(*pairs, strict=True))
    (known, new), expected = _kinds(before, now), _by_chance(before[firsts]) * len(set(ids))
    # Ten standard deviations past chance, which strangers reach less than once in a hundred times (Chebyshev).
    by_row = whole.any() or len(set(ids[np.isin(new, known)])) > expected + 10 * np.sqrt(expected)

    def among(rows: Mask | slice) -> Mask:
        return pd.Index(ids).isin([*ids[np.isin(new, known[rows]) & by_row], *(old[rows] if by_id else ())])

    return among(slice(None)), among(cohort.taught)


def _slower(first: pd.DataFrame, outcome: Outcome) -> float:
    """How many times as long the new cohort takes to reach a risk that both do."""
    curve = event_free(outcome)
    risk = min(first["risk"].iloc[-1], 1 - curve.values.min(initial=1)) / 2
    before, now = first["time"][first["risk"] >= risk].iloc[0], curve.times[np.argmax(1 - curve.values >= risk)]
    return float(now / before) if before > 0 and now > 0 else 1.0


def require_time_unit(result: Explained, read: OutcomeReading, *, same_units: bool) -> None:
    """Declared units decide. Without them, follow-up that is stretched as a whole is asked about."""
    if is_time_unit(unit := result.summary["time_unit"]) and is_time_unit(read.unit):
        if unit_key(unit) != unit_key(read.unit):
            raise InputError(f"The follow-up here is in {read.unit}, and the model's is in {unit}. Convert it.")
        return
    if same_units or (first := result.tables.get(Tables.COHORT_CURVE)) is None:
        return
    outcome, before = read.outcome.take(read.outcome.known), result.summary["follow_up"]
    stretches = outcome.time.max() / before, _slower(first, outcome)
    if min(stretches) > BOTH_APART or max(stretches) < 1 / BOTH_APART:
        raise InputError(
            f"Follow-up here runs to {outcome.time.max():,.4g} and the model's to {before:,.4g}, and events take "
            f"{stretches[1]:.2g} times as long to come. If the unit of time differs, convert these times to the "
            "model's. If it is the same, give --same-units."
        )
