"""An outcome is said back, and refused or doubted where a plain reading would mislead."""

import datetime
import re

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.files.reader import read_table
from anchormap.settings import OutcomeColumns, Reading
from anchormap.survival.design import looks_like_entry
from anchormap.survival.reading import read_outcome
from anchormap.tables.columns import Column
from tests.support import explain_ready

ROW = np.arange(120)
CLEAN = pd.DataFrame({"time": 10.0 + ROW * 7 % 400, "event": (ROW % 3 > 0) * 1})
SEEN = pd.Series(pd.date_range("2012-01-01", periods=120))
ENDED = SEEN + pd.to_timedelta(CLEAN["time"], unit="D")


def read(frame, missing=(), **options):
    table = read_table(frame, Reading(missing=missing))
    return read_outcome(table, OutcomeColumns(**{"time": "time", "event": "event"} | options))


def facts(sentence):
    """Each number with the word that it counts or follows, and each named value."""
    return re.findall(
        r"\d+ (?:events|competing|censored|rows?)|event = \w+|(?:median of|about) \d+(?:\.\d+)?", sentence
    )


def test_the_sentence():
    said = facts(read({"time": [1, 2, 3, 4000, None], "event": [1, 1, 2, 0, 0]}, event_value=1).sentence)
    assert said[:6] == ["2 events", "event = 1", "1 competing", "event = 2", "1 censored", "event = 0"]
    assert said[6:] == ["median of 2.5", "about 3", "1 row"]


def test_the_sentence_gives_nothing_that_one_row_sets():
    frame = pd.DataFrame({"time": [*np.linspace(0.2628337, 71.234, 99), 87.35934], "event": ["dead", "alive"] * 50})
    frame.loc[3, "event"] = "shot in Leeds"
    said = facts(sentence := read(frame, event_value="dead").sentence)
    assert said[:5] == ["50 events", "event = dead", "1 competing", "49 censored", "event = alive"]
    assert said[5:] == ["median of 36", "about 69", "0 rows"]
    assert not re.search(r"Leeds|87|0\.26", sentence)


def test_commands_say_the_outcome_first_even_if_they_then_stop(command, tmp_path):
    CLEAN.to_csv(path := tmp_path / "t.csv", index=False)
    flags = (path, "--time", "time", "--event", "event")
    stopped = command("explain", *flags, "--quiet", "--out", tmp_path / "out", code=2)
    assert len(stopped.stderr.splitlines()) == 1
    for printed in (stopped, command("check", *flags)):
        assert printed.stdout.startswith("Outcome: 80 events (event = 1) and 40 censored rows")


@pytest.mark.parametrize(
    "name", ["cens", "CNSR", "OS_CNSR", "isCensored", "censor.flag", "alive", "survived", "relapse_free", "no_event"]
)
def test_a_name_that_says_censored_is_refused_until_the_user_says(name):
    frame = CLEAN.rename(columns={"event": name})
    with pytest.raises(am.InputError, match="--event-value 0, or --event-value 1"):
        read(frame, event=name)
    for options, events in (({"event_value": 1}, 80), ({"event_value": 0}, 40), ({"censored_value": 1}, 40)):
        said = read(frame, event=name, **options)
        assert (said.notices, said.outcome.event.sum()) == ((), events)


@pytest.mark.parametrize("name", ["census", "uncensored", "not_censored", "status", "not_alive", "survival_status"])
def test_other_names_are_not(name):
    assert read(CLEAN.rename(columns={"event": name}), event=name).notices == ()


@pytest.mark.parametrize(
    ("frame", "options", "said"),
    [
        (CLEAN.assign(seen=SEEN, time=ENDED.where(ROW % 3 > 0)), {"start": "seen"}, "40 of 40 censored rows and 0 of"),
        (CLEAN.assign(time=CLEAN["time"].mask(ROW % 3 == 1)), {}, "0 of 40 censored rows and 40 of 80"),
        (CLEAN.assign(event=CLEAN["event"].replace(0, np.nan)), {}, "empty in 40 rows and marks none as censored"),
    ],
)
def test_gaps_that_go_with_the_outcome(frame, options, said):
    with pytest.raises(am.InputError, match=said):
        read(frame, **options)
    assert read(frame, allow_missing_outcomes=True, **options).outcome.known.sum() == 80


def test_gaps_at_random_pass():
    assert read(CLEAN.assign(time=CLEAN["time"].mask(ROW % 4 == 0))).outcome.known.sum() == 90


def test_a_row_for_each_visit(embedded):
    visits = pd.concat([embedded.assign(event=np.nan), embedded])
    with pytest.raises(am.InputError, match=r"each visit.*an outcome on some of their rows"):
        explain_ready(visits)


@pytest.mark.parametrize(
    ("frame", "options", "code"),
    [
        (CLEAN.assign(time=CLEAN["time"].mask(ROW < 6, 9999)), {}, "9999"),
        (CLEAN.assign(event=CLEAN["event"].mask(ROW < 6, -99)), {"event_value": 1}, "-99"),
        (CLEAN.assign(event=CLEAN["event"].mask(ROW < 6, 9)), {"event_value": 1}, "9"),
        (CLEAN.assign(seen=SEEN, time=ENDED.astype(str).mask(ROW < 6, "9999-12-31")), {"start": "seen"}, "9999-12-31"),
        (CLEAN.assign(seen=SEEN.mask(ROW < 6, pd.Timestamp(1900, 1, 1)), time=ENDED), {"start": "seen"}, "1900-01-01"),
    ],
)
def test_a_far_value_is_refused_until_it_is_declared(frame, options, code):
    with pytest.raises(am.InputError, match=f"holds '{code}' in 6 rows, far from all"):
        read(frame, **options)
    declared = read(frame, missing=code, **options)
    assert (declared.notices, declared.outcome.competing.any()) == ((), False)
    np.testing.assert_array_equal(declared.outcome.time, CLEAN["time"].mask(ROW < 6))


def test_early_deaths_and_the_close_of_a_study_are_not_far():
    closed = CLEAN.assign(time=CLEAN["time"].mask(CLEAN["event"] == 0, 3650))
    early = pd.DataFrame({"time": np.where(ROW < 10, ROW + 1, 350 + ROW % 30), "event": ROW < 10})
    for frame in (closed, early):
        assert list(read(frame).outcome.time) == list(frame["time"])


@pytest.mark.parametrize("cell", [">60", "60+", "<1"])
def test_a_limit_is_no_time(cell):
    with pytest.raises(am.InputError, match=r"a limit is no time.*censored"):
        read(CLEAN.assign(time=CLEAN["time"].astype(str).mask(ROW < 6, cell)))


VISITS = CLEAN.assign(patient=ROW * 37 % 120).loc[np.repeat(ROW, 1 + ROW % 4)]
VISIT = VISITS.groupby("patient").cumcount()
IS_LAST = ~VISITS["patient"].duplicated(keep="last")


@pytest.mark.parametrize(
    ("frame", "said"),
    [
        (VISITS, "the same time and event"),
        (VISITS.assign(time=VISITS["time"] - VISIT), "on all their rows or on none"),
        (VISITS.assign(time=VISITS["time"] + VISIT, event=VISITS["event"] * IS_LAST), "only ever on the last"),
    ],
)
def test_visits_that_each_have_an_outcome(frame, said):
    with pytest.raises(am.InputError, match=f"a row for each visit.*{said}"):
        read_outcome(read_table(frame), OutcomeColumns(time="time", event="event"), frame["patient"].to_numpy())
    with pytest.raises(am.InputError, match=f"'patient_id' have .*{said}"):
        read(frame.rename(columns={"patient": "patient_id"}))


def test_visits_are_known_without_an_id_and_two_eyes_or_a_second_time_are_none(rng):
    with pytest.raises(am.InputError, match="repeat in 'patient'"):
        read(VISITS)
    blind, last = rng.exponential(50, 400), np.repeat(rng.uniform(20, 60, 200), 2)
    eyes = pd.DataFrame({"id": np.arange(400) // 2, "time": np.minimum(blind, last), "event": blind < last})
    days = np.minimum(np.ceil(blind), 60)
    for frame in (eyes, pd.DataFrame({"time": days, "event": blind < 59, "weeks": days / 7})):
        assert read(frame).outcome.event.sum() == frame["event"].sum()


def test_a_stay_that_death_ends_is_no_entry(rng):
    outcome = read(CLEAN).outcome
    stay, entry = np.minimum(rng.integers(1, 150, 120), outcome.time), outcome.time * rng.uniform(0, 0.9, 120)
    assert [looks_like_entry(Column("x", "x", values), outcome) for values in (stay, entry)] == [False, True]


@pytest.mark.parametrize(
    ("cells", "times"),
    [
        (["1 month", "2 months", "3 Months", "4mo"], [1, 2, 3, 4]),
        (["13 days 16:48:00", "1 day, 12:00:00", "6:00:00", "2 days"], [13.7, 1.5, 0.25, 2]),
        (["[Not Available]", "(unknown)", "3", "4"], [np.nan, np.nan, 3, 4]),
    ],
)
def test_times_as_they_are_typed(cells, times):
    np.testing.assert_array_equal(read({"time": cells, "event": [1, 0, 1, 0]}).outcome.time, times)


@pytest.mark.parametrize(("marked", "other"), [(ROW % 3 > 0, ""), (ROW % 3 == 0, ""), (ROW % 2 == 0, " days")])
def test_mixed_units(marked, other):
    cells = np.where(marked, (CLEAN["time"] / 30).round(2).astype(str) + " months", CLEAN["time"].astype(str) + other)
    with pytest.raises(am.InputError, match=r"mix(es)? units"):
        read(CLEAN.assign(time=cells))


def test_dates_that_a_spreadsheet_half_swapped(tmp_path):
    def guessed(day):
        return datetime.date(day.year, day.day, day.month) if day.day <= 12 else day.strftime("%d/%m/%Y")

    CLEAN.assign(seen=SEEN.map(guessed), time=ENDED).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(am.InputError, match="swapped their day and month"):
        read(tmp_path / "t.xlsx", start="seen")
    two_styles = SEEN.dt.strftime("%d/%m/%Y").where(ROW % 2 == 0, SEEN.astype(str))
    assert list(read(CLEAN.assign(seen=two_styles, time=ENDED), start="seen").outcome.time) == list(CLEAN["time"])


def test_signs_and_lists_as_event_values():
    signs = read(CLEAN.assign(event=np.where(CLEAN["event"], "+", "−")), event_value="+").outcome
    assert (signs.known.sum(), signs.event.sum()) == (120, 80)
    assert read(CLEAN.assign(event=ROW % 3), event_value=1, censored_value="2,0").outcome.competing.sum() == 0


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
def test_round_off_is_tied_as_in_r(r, rng, scale):
    entry = rng.uniform(40, 80, 120) * scale
    frame = CLEAN.assign(time=entry + ROW % 17 / 10 * scale + ROW % 2 * 1e-7 * scale - entry)
    expected = r("cat(aeqSurv(Surv(d$time, d$event))[, 1])", frame)
    times = read(frame).outcome.time
    assert len(set(times)) == len(set(expected)) < frame["time"].nunique()
    np.testing.assert_allclose(times, expected, rtol=1e-13)
