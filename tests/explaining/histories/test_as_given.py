"""Histories and outcomes as they are exported: no reading is lost, and what can be read in two ways is asked about."""

import json

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.explaining.cohort import read_cohort
from anchormap.explaining.histories.landmarks import SUMS, Readings, track
from anchormap.explaining.histories.later import follow_up
from anchormap.explaining.histories.lines import HistoryColumns
from anchormap.explaining.histories.source import as_history
from anchormap.explaining.settings import ExplainSettings
from anchormap.files.reader import read_table
from anchormap.people import inner_range
from anchormap.runtime import Runtime
from anchormap.settings import OutcomeColumns
from anchormap.store.saved import write_model
from anchormap.tables.columns import Column
from anchormap.tables.stand_ins import made_up

OUTCOME = {"id": "id", "time": "time", "event": "event"}
AT_200 = OUTCOME | {"history_time": "when", "landmark": 200}
QUICK = {"search": "quick", "ensemble": 2, "folds": 2, "clusters": 2, "quiet": True}


def followed(seed=0, n=160):
    """Patients in days, and their urea every 100 days for as long as they are followed."""
    rng = np.random.default_rng(seed)
    level = rng.normal(size=n)
    death, end = np.ceil(rng.exponential(900 * np.exp(-0.8 * level))), rng.integers(800, 1600, n)
    table = pd.DataFrame({"id": [f"p{at}" for at in range(n)], "age": rng.normal(60, 9, n).round(2)})
    table = table.assign(time=np.minimum(death, end), event=1 * (death <= end))
    visits = table[["id", "time"]].assign(level=level).merge(pd.Series(range(0, 1600, 100), name="when"), how="cross")
    visits = visits.query("when < time").reset_index(drop=True)
    return table, visits[["id", "when"]].assign(urea=(8 + visits["level"] + rng.normal(0, 0.4, len(visits))).round(1))


TABLE, VISITS = followed()
AT_RISK = TABLE.query("time > 200")


def read(table=TABLE, **given):
    return read_cohort(ExplainSettings(table, quiet=True, **given), Runtime(quiet=True))


def features(cohort):
    return pd.DataFrame({each.name: each.values for each in cohort.features.columns}, cohort.ids).sort_index()


def said(cohort):
    return " ".join(each.message for each in cohort.notices)


@pytest.fixture(scope="module")
def plain():
    return features(read(history=VISITS, **AT_200))


@pytest.mark.parametrize("seed", range(20))
def test_a_reading_further_out_moves_no_summary_back(seed):
    rng = np.random.default_rng(seed)
    values = [rng.normal(37, 0.5, 300), rng.lognormal(0, 1, 300), 15.0 - rng.geometric(0.3, 300)][seed % 3]
    measure, side = track(Column("x", "x", values)), rng.choice([-1, 1])
    latest = side * np.sort(side * values[:5])[-1] + side * np.geomspace(0.01, 1e6, 30)
    lines = np.column_stack([np.tile(values[:5], (30, 1)), latest])
    readings = Readings.of(np.arange(30).repeat(6), np.tile(np.arange(6.0), 30), lines.ravel())
    found = dict(zip(measure.kinds, measure.summaries(readings, 30, 5, 2), strict=True))
    assert list(found["last"]) == list(found["highest" if side > 0 else "lowest"]) == list(latest)
    for kind in SUMS:
        assert (np.diff(found[kind]) * (1 if kind == "spread" else side) >= 0).all(), kind
    assert abs(found["mean"][-1] - values.mean()) < 20 * np.ptp(values)


@pytest.mark.filterwarnings("ignore")
def test_the_few_patients_in_a_coma_have_the_highest_risk():
    rng, is_low = np.random.default_rng(1), np.arange(260) < 16
    age = rng.normal(60, 9, 260)
    death = 2.5 + rng.exponential(np.where(is_low, 2.5, 45) * np.exp((60 - age) / 18))
    table = pd.DataFrame({"id": range(260), "age": age, "time": death.clip(max=40)})
    scores = rng.choice([13, 14, 15], (260, 3), p=[0.04, 0.16, 0.8])
    scores[is_low, 2] = np.resize([3, 3, 3, 4, 5, 6, 7, 8, 10], 16)
    lines = pd.DataFrame({"id": np.arange(260).repeat(3), "when": np.tile([0, 1, 2], 260), "score": scores.ravel()})
    result = am.explain(table.assign(event=death < 40), history=lines, **AT_200 | {"landmark": 2}, **QUICK)
    new = pd.DataFrame({"id": np.repeat(range(3), 3), "when": np.tile([0, 1, 2], 3), "score": 15.0})
    new.loc[[2, 5], "score"] = [3, np.nan]
    coma, missed, well = result.apply({"id": range(3), "age": [60] * 3}, history=new, horizon=10)["risk_10"]
    assert coma > 0.85
    assert [missed, well] == pytest.approx([1 - np.exp(-10 / 45)] * 2, abs=0.07)


def test_a_repeated_code_is_asked_about_and_a_declared_range_makes_gaps():
    coded = VISITS.assign(urea=VISITS["urea"].mask(VISITS.index % 40 == 0, 999))
    with pytest.raises(am.InputError, match=r"--missing urea=999.*--real urea"):
        read(history=coded, **AT_200)
    without = features(read(history=coded.query("urea < 999"), **AT_200))
    ranged = read(history=coded, dictionary={"column": ["urea"], "low": [0], "high": [60]}, **AT_200)
    pd.testing.assert_frame_equal(features(ranged), without)
    assert features(read(history=coded, real="urea", **AT_200))["last urea"].max() == 999


@pytest.mark.parametrize("year", [2021, 2150])
def test_follow_up_keeps_its_clock_times_as_in_r(r, rng, year):
    began = pd.Timestamp(year, 1, 1) + pd.to_timedelta(rng.integers(-40 * 365 * 1440, 0, len(TABLE)), "min")
    table = TABLE.assign(began=began.astype(str), time=(began + pd.to_timedelta(TABLE["time"] * 7, "min")).astype(str))
    days = r('cat(difftime(as.POSIXct(d$time, tz="UTC"), as.POSIXct(d$began, tz="UTC"), units="days"))', table)
    assert read(table, start="began", **OUTCOME).outcome.time == pytest.approx(days, abs=1e-6)
    when = VISITS["id"].map(pd.Series(began, TABLE["id"])) + pd.to_timedelta(VISITS["when"] * 7.2, "min")
    found = read(table, start="began", history=VISITS.assign(when=when), **AT_200 | {"landmark": 1})
    assert set(found.ids) == set(TABLE["id"][np.array(days) > 1])
    assert features(found)["last urea"].equals(
        VISITS.query("when == 200").set_index("id")["urea"][sorted(found.ids)].rename_axis(None)
    )


def test_a_death_on_the_day_of_admission_needs_no_hour():
    began = pd.Timestamp("2020-03-01 14:30")
    ended = began.normalize() + pd.to_timedelta(TABLE["time"] // 100, "D")
    found = read(TABLE.assign(began=began, time=ended), start="began", **OUTCOME)
    assert list(found.outcome.time) == list(TABLE["time"] // 100)


def test_nobody_is_at_risk_in_a_gap_between_their_rows(r):
    rows = VISITS.merge(TABLE).assign(stop=lambda d: np.minimum(d["when"] + 100, d["time"]))
    rows["event"] *= rows["stop"] == rows["time"]
    long = TABLE.query("time > 700")["id"]
    is_away = (rows["id"].isin(long[:15]) & (rows["when"] == 200)) | (
        rows["id"].isin(long[15:20]) & (rows["when"] == 500)
    )
    rows = rows[~is_away].drop(columns="time")
    found = read(rows, id="id", time="stop", event="event", landmark=200)
    at_risk = r("cat(summary(survfit(Surv(when, stop, event) ~ 1, d), times=200.5)$n.risk)", rows)
    assert [len(found.ids)] == list(np.ravel(at_risk)) == [len(AT_RISK) - 15]
    left = np.isin(found.ids, long[15:20])
    assert (list(found.outcome.time[left]), found.outcome.event[left].any()) == ([300] * 5, False)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("unit", "landmark"), [(30.4, 200), (30.4, 20), (7, 200), (365, 2), (1 / 24, 200), (1 / 7, 200)]
)
def test_a_history_in_another_unit_is_refused_at_any_landmark(seed, unit, landmark):
    table, visits = followed(seed)
    with pytest.raises(am.InputError, match="scale of --time"):
        read(table, history=visits.assign(when=visits["when"] / unit), **AT_200 | {"landmark": landmark})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("end", [100, 200, 500, 1600])
def test_a_history_that_was_cut_short_is_read(seed, end):
    table, visits = followed(seed)
    found = read(table, history=visits.query("when <= @end"), **AT_200)
    assert (len(found.ids), said(found)) == ((table["time"] > 200).sum(), "")


@pytest.mark.parametrize(
    ("value", "unit"), [("valuenum", "valueuom"), ("AVAL", "AVALU"), ("value_as_number", "unit_concept_id")]
)
def test_two_units_of_one_measure_are_refused(value, unit):
    lines = VISITS.rename(columns={"urea": value}).assign(test="urea", **{unit: np.resize([8840, 8753], len(VISITS))})
    with pytest.raises(am.InputError, match=unit):
        read(history=lines, long=("test", value), **AT_200)
    with pytest.raises(am.InputError, match="urea_unit"):
        read(history=VISITS.assign(urea_unit=np.resize(["mg/dL", "mmol/L"], len(VISITS))), **AT_200)


def test_symbols_keep_their_case_and_a_measure_without_values_is_named(plain):
    parts = (
        VISITS.assign(test="Ca"),
        VISITS.assign(test="CA", urea=VISITS["urea"] * 9),
        VISITS.assign(test="hiv", urea=None),
    )
    found = read(history=pd.concat(parts), long=("test", "urea"), **AT_200)
    assert list(features(found)["last Ca"]) == list(plain["last urea"])
    assert list(features(found)["last CA"]) == list(plain["last urea"] * 9)
    assert "'hiv'" in said(found)
    assert "last Ca" in features(read(history=pd.concat(parts), long=("test", "urea"), drop="CA", **AT_200))


@pytest.mark.parametrize("order", [["id", "when"], ["when", "id"]])
def test_a_line_number_is_no_measure(plain, order):
    lines = VISITS.sort_values(order).assign(sno=range(1, len(VISITS) + 1), nth=lambda d: d["when"] // 100 + 1)
    for history in (lines, lines.sample(frac=1, random_state=0)):
        found = read(history=history, **AT_200)
        pd.testing.assert_frame_equal(features(found), plain)
        assert "'sno'" in said(found)


@pytest.mark.parametrize("place", ["first", "last", "own form", "opening form"])
def test_an_outcome_on_one_row_of_a_record(plain, place):
    first, later, outcome = VISITS.query("when == 0"), VISITS.query("when > 0"), TABLE.drop(columns="age")
    is_last = ~VISITS["id"].duplicated(keep="last")
    parts = {
        "first": [first.merge(TABLE), later],
        "last": [VISITS[~is_last].merge(TABLE[["id", "age"]]), VISITS[is_last].merge(TABLE)],
        "own form": [first.merge(TABLE[["id", "age"]]), later, outcome.assign(cause=TABLE["event"])],
        "opening form": [TABLE, VISITS],
    }[place]
    rows = pd.concat(parts).assign(redcap_event_name=lambda d: "day_" + d["when"].astype(str))
    found = read(rows.sort_values("id", kind="stable"), horizon=TABLE["time"].max() - 200, **AT_200)
    pd.testing.assert_frame_equal(features(found), plain)
    assert dict(zip(found.ids, found.outcome.time + 200, strict=True)) == dict(AT_RISK[["id", "time"]].to_numpy())
    assert found.outcome.events == AT_RISK["event"].sum()


def test_lines_of_others_and_of_nobody_are_left_out_with_a_note(plain):
    others = pd.concat([VISITS.assign(id="other " + VISITS["id"], urea=50), VISITS.head(7).assign(id=None)])
    found = read(history=pd.concat([others, VISITS]), **AT_200)
    pd.testing.assert_frame_equal(features(found), plain)
    assert f"{len(VISITS):,} lines of 160 ids" in said(found)
    assert "7 lines without an id" in said(found)
    assert "other p" not in said(found)


def endpoints(column, first, second, *, are_nested):
    other = np.ceil(np.random.default_rng(2).exponential(600, len(TABLE)))
    end = TABLE["time"] if are_nested else 1200
    sooner = TABLE.assign(time=np.minimum(end, other), event=(other < end) | (TABLE["event"] == 1) & are_nested)
    return pd.concat([TABLE.assign(**{column: first}), sooner.assign(**{column: second})]).astype({"event": int})


@pytest.mark.parametrize(
    ("column", "first", "second", "are_nested"),
    [("PARAMCD", "OS", "PFS", True), ("etype", 2, 1, True), ("what", "death", "rash", False), ("k", 1, 0, True)],
)
def test_two_endpoints_are_refused_until_one_is_chosen(column, first, second, are_nested):
    both = endpoints(column, first, second, are_nested=are_nested)
    forms = (both, OUTCOME), (both, OUTCOME | {"id": None}), (both, AT_200 | {"history": VISITS})
    for table, given in (*forms, (VISITS.merge(both), AT_200)):
        with pytest.raises(am.InputError, match=f"--where '{column} == "):
            read(table, **given)
    assert list(read(both, where=f"{column} == {first}", **OUTCOME).outcome.time) == list(TABLE["time"])
    assert read(both, real=column, **OUTCOME).outcome.people == len(TABLE)


@pytest.mark.parametrize(("column", "first", "second"), [("eye", 1, 2), ("which", "OD", "OS"), ("treated", 0, 1)])
def test_two_eyes_are_one_patient_and_no_two_endpoints(column, first, second):
    eyes = endpoints(column, first, second, are_nested=False)
    outcome = read(eyes, **OUTCOME).outcome
    assert (len(outcome), outcome.people, outcome.events) == (320, 160, eyes.groupby("id")["event"].max().sum())
    assert list(outcome.n_at_risk(np.array([0, 500]))) == [160, eyes.query("time >= 500")["id"].nunique()]


@pytest.mark.parametrize("seed", range(10))
def test_copies_of_a_patient_widen_no_range_and_show_in_no_stand_in(seed):
    rng = np.random.default_rng(seed)
    values = np.r_[rng.normal(60, 8, 99), 104.37]
    rows = np.arange(100).repeat(np.r_[rng.integers(1, 7, 99), 30])
    assert inner_range(values[rows], rows) == (np.sort(values)[4], np.sort(values)[-5])
    assert made_up(values[rows], "age", 0 * rows, are_levels=False, rows=rows).max() < 95


@pytest.mark.filterwarnings("ignore")
def test_more_landmarks_count_no_more_people_and_reveal_nobody(tmp_path):
    table, visits = followed(n=220)
    oldest = table["id"][table["time"].idxmax()]
    table = table.assign(age=table["age"].mask(table["id"] == oldest, 103.37))
    table["ward"] = np.where(table["id"] == oldest, "Zelda", np.resize(["a", "b"], 220))
    visits["mood"] = np.where(visits["id"] == oldest, "Yorick", np.resize(["a", "b", "b"], len(visits)))
    result = am.explain(table, history=visits, **AT_200 | {"landmark": [200, 250, 300, 350, 400, 450]}, **QUICK)
    own, size = table.query("time > 200"), result.summary["sample_size"]
    assert (size["rows"], size["events"]) == (len(own), own["event"].sum())
    assert (result.summary["rows"]["total"], result.summary["rows"]["events"]) == (len(own), own["event"].sum())
    assert result.summary["concordance"]["rows"] == len(own)
    write_model(result, tmp_path)
    shared = (tmp_path / "model/model.json").read_text() + json.dumps(result.summary, default=str)
    assert [each for each in ("103.37", "Zelda", "Yorick") if each in shared] == []
    assert not np.isclose(result.fitted.reference.stand_ins.values, 103.37, atol=3).any()


def test_a_start_stop_row_that_is_still_open_has_not_ended():
    rows = {"id": [1, 1, 2, 2], "when": [0, 100] * 2, "time": [100, None, 100, 150], "event": [0, None, 0, 1]}
    columns = OutcomeColumns(time="time", event="event")
    found = follow_up(as_history(read_table(rows), HistoryColumns("id", "when"), columns), columns)
    np.testing.assert_array_equal(found, [np.nan, 150])
