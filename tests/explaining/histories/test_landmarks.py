"""A history as rows at landmarks, with no model."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.explaining.cohort import read_cohort
from anchormap.explaining.settings import ExplainSettings
from anchormap.runtime import Runtime
from anchormap.tables.stand_ins import as_frame

TABLE, VISITS, _ = am.datasets.simulate_histories(200)
VISITS.loc[[0, 30], "pulse"] = 750
# A visit at the very end of follow-up would start no interval.
VISITS = VISITS[VISITS["month"] < VISITS["id"].map(TABLE.set_index("id")["months"])].reset_index(drop=True)
GIVEN = {"id": "id", "time": "months", "event": "event", "history_time": "month", "landmark": [6, 12]}
START = pd.Timestamp("2020-01-01") + pd.to_timedelta(TABLE.index, "D")


def read(table=TABLE, history=VISITS, **more):
    return read_cohort(ExplainSettings(table, history=history, **GIVEN | more), Runtime(quiet=True))


def frame(cohort):
    known = as_frame(cohort.features.columns).assign(
        id=cohort.ids, time=cohort.outcome.time, event=cohort.outcome.event
    )
    return known.assign(at=cohort.input.places.landmark).sort_values(["id", "at"], ignore_index=True).sort_index(axis=1)


def start_stop(visits=VISITS):
    rows = visits.merge(TABLE).query("month < months")
    stop = rows.groupby("id")["month"].shift(-1)
    return rows.assign(months=stop.fillna(rows["months"]), event=rows["event"] * stop.isna())


def long(visits=VISITS):
    return visits.melt(["id", "month"], var_name="what").astype({"value": str})


@pytest.fixture(scope="module")
def plain():
    return read()


def test_those_at_risk_count_from_each_landmark_and_stay_in_one_fold(plain):
    rows = frame(plain)
    for at in (6, 12):
        own, expected = rows[rows["at"] == at], TABLE[TABLE["months"] > at]
        assert list(own["id"]) == list(expected["id"])
        assert list(own["time"]) == pytest.approx(list((expected["months"] - at).clip(upper=max(plain.horizons))))
        assert list(own["last mood"]) == list(VISITS[VISITS["month"] <= at].groupby("id")["mood"].last()[own["id"]])
    assert pd.Series(plain.folds.fold).groupby(plain.ids).nunique().max() == 1
    assert list(plain.outcome.stratum) == list(plain.input.places.landmark == 12)
    assert plain.outcome.is_robust
    assert rows["highest pulse"].max() == 750
    assert rows["mean pulse"].max() < 130


def test_a_landmark_needs_events_and_follow_up_within_the_horizon():
    late = TABLE.assign(event=TABLE["event"] * ~TABLE["months"].between(12, 15))
    with pytest.raises(am.InputError, match="landmark 12 has the event within 3"):
        read(late, horizon=3)
    said = [each.message for each in read(horizon=TABLE["months"].max() - 8).notices]
    assert any("after the landmark 12. Risks by a later time" in each for each in said)


def test_a_column_that_tells_of_events_past_the_horizon_is_a_leak():
    assert "leak" in {each.code for each in read(TABLE.assign(flag=TABLE["event"]), horizon=6).notices}


@pytest.mark.parametrize("form", ["long", "shuffled", "start-stop", "start-stop beside", "visits", "file"])
def test_every_form_gives_the_same_rows(plain, form, tmp_path):
    if form == "file":
        VISITS.to_csv(tmp_path / "visits.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    beside = start_stop().drop(columns=["age", "sex"]).rename(columns={"months": "stop", "event": "died"})
    found = {
        "long": lambda: read(history=long().sample(frac=1, random_state=0), long=("what", "value")),
        "shuffled": lambda: read(TABLE[::-1], pd.concat([VISITS, VISITS.head(300)]).sample(frac=1, random_state=0)),
        "start-stop": lambda: read(start_stop().sample(frac=1, random_state=0), None, history_time=None),
        "start-stop beside": lambda: read(history=beside),
        "visits": lambda: read(VISITS.merge(TABLE), None),
        "file": lambda: read(history=tmp_path / "visits.csv"),
    }[form]()
    pd.testing.assert_frame_equal(frame(found), frame(plain), rtol=1e-6)


def test_dates_with_clock_times_give_the_same_rows_as_days():
    table, visits = (
        TABLE.assign(months=np.ceil(TABLE["months"])),
        VISITS.assign(month=(VISITS["month"] * 4).round() / 4),
    )
    dated = table.assign(began=START, months=START + pd.to_timedelta(table["months"], "D"))
    when = visits["id"].map(dated.set_index("id")["began"]) + pd.to_timedelta(visits["month"], "D")
    expected, serials = (
        frame(read(table, visits, horizon=30)),
        (when - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1),
    )
    for cells in (when, when.dt.strftime("%d.%m.%Y %H:%M"), serials):
        pd.testing.assert_frame_equal(
            frame(read(dated, visits.assign(month=cells), start="began", horizon=30)), expected
        )
    with pytest.raises(am.InputError, match=r"holds dates.*--start"):
        read(table, visits.assign(month=when))


def test_a_long_file_may_spell_a_measure_and_its_unit_in_several_ways(plain):
    lines = long().assign(unit=lambda d: np.resize(["µmol/L", "umol/l"], len(d)))
    lines["what"] = lines["what"].mask(lines.index % 7 == 0, lines["what"].str.title() + ".")
    pd.testing.assert_frame_equal(frame(read(history=lines, long=("what", "value"))), frame(plain), rtol=1e-6)


def test_a_long_files_unit_is_its_measures_and_a_gap_is_no_unit():
    lines = long().assign(unit=lambda d: np.where((d["what"] == "weight") & (d.index % 5 > 0), "kg", "NA"))
    measures = read(history=lines, long=("what", "value")).input.history.measures
    assert {each.coding.name: each.coding.unit for each in measures if each.coding.unit} == {"weight": "kg"}


def test_a_constant_remark_on_every_line_changes_no_feature(plain):
    pd.testing.assert_frame_equal(frame(read(history=VISITS.assign(Remarks="checked"))), frame(plain))


@pytest.mark.parametrize("seed", range(3))
def test_nothing_after_the_landmark_changes_a_row(plain, seed):
    rng, later = np.random.default_rng(seed), VISITS["month"] > 12
    changed = VISITS.assign(
        marker=VISITS["marker"].mask(later, rng.normal(0, 1e4, len(later))), mood=VISITS["mood"].mask(later, "new")
    )
    changed = changed.assign(
        pulse=changed["pulse"].astype(object).mask(later, "high"), extra=np.where(later, 1, np.nan)
    )
    pd.testing.assert_frame_equal(
        frame(read(history=changed[~later | (rng.random(len(later)) < seed / 2)])), frame(plain)
    )


def test_test_rows_teach_nothing_about_the_measures():
    table = TABLE.assign(part=np.repeat(["train", "test"], 100))
    changed = VISITS.assign(pulse=VISITS["pulse"].mask(VISITS["id"].isin(table["id"][100:]), 3 * VISITS["pulse"]))
    first, second = (read(table, each, split="part").input.history.measures for each in (VISITS, changed))
    assert first == second


def test_options_and_the_dictionary_name_a_measure_for_all_its_summaries():
    dictionary = {"column": ["marker", "mood"], "name": ["urea", ""], "type": ["", "ignore"]}
    columns = read(drop=["pulse", "number of *", "sex"], dictionary=dictionary).features.columns
    assert {column.measure for column in columns} == {"", "marker", "weight"}
    assert {"age", "last urea", "rise in urea"} <= {column.label for column in columns}
    assert not [column.name for column in columns if column.name == "sex" or "readings" in column.name]


def test_those_who_enter_later_and_their_weights_and_strata():
    table = TABLE.assign(came=np.where(TABLE.index % 3, 0, np.minimum(8, TABLE["months"] / 2)), w=1 + TABLE.index % 2)
    cohort = read(table, entry="came", weights="w", strata="sex")
    rows, places = table.iloc[cohort.input.places.patient], cohort.input.places
    assert (rows["came"] <= places.landmark).all()
    assert (rows["came"] == 8).any()
    assert cohort.outcome.entry is None
    assert list(cohort.outcome.weight) == pytest.approx(list(rows["w"] / 1.5))
    assert cohort.strata.levels == ("female at 6", "female at 12", "male at 6", "male at 12")


@pytest.mark.parametrize(
    ("said", "given"),
    [
        ("no line of 200 of the 200 ids.*'xsim00001'", {"history": VISITS.assign(id="x" + VISITS["id"])}),
        ("changed the letters' case", {"history": VISITS.assign(id=VISITS["id"].str.upper())}),
        ("come after it", {"history": VISITS.assign(month=30 * VISITS["month"])}),
        ("long before the landmark", {"history": VISITS.assign(month=VISITS["month"] / 12), "landmark": 24}),
        ("seems to be in days", {"history": VISITS.rename(columns={"month": "day"}), "history_time": "day"}),
        ("should hold times", {"history": VISITS.assign(month=["screening", *VISITS["month"][1:]])}),
        ("'value' of the history is empty", {"history": long().assign(value=None), "long": ("what", "value")}),
        ("Nobody at risk at the landmark 99", {"landmark": [6, 99]}),
        ("needs a --landmark", {"landmark": ()}),
        ("Give a time from 0 up", {"landmark": "soon"}),
        ("one row for each patient", {"table": pd.concat([TABLE, TABLE.head(1)])}),
        ("needs a --history", {"history": None, "history_time": None}),
        (
            "in 'kg' and 'lb'",
            {"history": long().assign(unit=lambda d: np.resize(["kg", "lb"], len(d))), "long": ("what", "value")},
        ),
        (
            "rows after it",
            {"table": start_stop().assign(event=lambda d: d["event"] | (d["month"] == 2)), "history": None},
        ),
    ],
)
def test_bad_input_gets_one_clear_error(said, given):
    with pytest.raises(am.InputError, match=said):
        read(**given)


def test_check_shows_a_history(command, tmp_path):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    long().to_parquet(tmp_path / "visits.parquet")
    given = ["--id", "id", "--history", tmp_path / "visits.parquet", "--history-time", "month"]
    given += ["--long", "what", "value"]
    lines = command("check", tmp_path / "table.csv", *given, "--out", tmp_path / "d.csv").stdout.splitlines()
    assert f"; {(VISITS['pulse'] > 300).sum()} far from the rest" in next(
        each for each in lines if each.startswith("pulse")
    )
    assert next(each for each in lines if each.startswith("mood")).split()[1] == "category"
    assert {"age", "pulse"} <= set(pd.read_csv(tmp_path / "d.csv")["column"])
