"""An outcome is said back, and refused or doubted where a plain reading would mislead."""

import datetime

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.files.reader import read_table
from anchormap.settings import OutcomeColumns, Reading
from anchormap.survival.reading import read_outcome
from tests.support import codes, explain_ready

ROW = np.arange(120)
CLEAN = pd.DataFrame({"time": 10.0 + ROW * 7 % 400, "event": (ROW % 3 > 0) * 1})
SEEN = pd.Series(pd.date_range("2012-01-01", periods=120))
ENDED = SEEN + pd.to_timedelta(CLEAN["time"], unit="D")


def read(frame, missing=(), **options):
    table = read_table(frame, Reading(missing=missing))
    return read_outcome(table, OutcomeColumns(**{"time": "time", "event": "event"} | options))


def test_the_sentence():
    assert read({"time": [1, 2, 3, 4000, None], "event": [1, 1, 2, 0, 0]}, event_value=1).sentence == (
        "Outcome: 2 events (event = 1), 1 competing event (event = 2) and 1 censored row (event = 0). "
        "Follow-up runs from 1 to 4,000. 1 row left out for a gap."
    )


def test_commands_say_the_outcome_and_its_doubt_first_even_if_they_then_stop(command, tmp_path):
    CLEAN.rename(columns={"event": "CNSR"}).to_csv(path := tmp_path / "t.csv", index=False)
    flags = (path, "--time", "time", "--event", "CNSR")
    stopped = command("explain", *flags, "--quiet", "--out", tmp_path / "out", code=2)
    assert len(stopped.stderr.splitlines()) == 1
    for printed in (stopped, command("check", *flags)):
        first, second = printed.stdout.splitlines()[:2]
        assert first.startswith("Outcome: 80 events (CNSR = 1) and 40 censored rows")
        assert "--event-value 0" in second


@pytest.mark.parametrize("name", ["CNSR", "OS_CNSR", "cens", "isCensored", "censor.flag", "alive"])
def test_a_name_that_says_censored_is_doubted_until_the_user_says(name):
    frame = CLEAN.rename(columns={"event": name})
    assert [notice.code for notice in read(frame, event=name).notices] == ["event_value"]
    for options, events in (({"event_value": 1}, 80), ({"event_value": 0}, 40), ({"censored_value": 1}, 40)):
        said = read(frame, event=name, **options)
        assert (said.notices, said.outcome.event.sum()) == ((), events)


@pytest.mark.parametrize("name", ["census", "uncensored", "not_censored", "status"])
def test_other_names_are_not(name):
    assert read(CLEAN.rename(columns={"event": name}), event=name).notices == ()


def test_the_doubt_leads_the_result(embedded):
    assert (
        codes(explain_ready(embedded.rename(columns={"event": "cens"}), event="cens", clusters=2))[0] == "event_value"
    )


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
    with pytest.raises(am.InputError, match=f"Ids repeat.*'{embedded['id'][0]}'"):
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
def test_a_far_value_is_quoted_until_it_is_declared(frame, options, code):
    (notice,) = read(frame, **options).notices
    assert f": {code} in" in notice.message
    declared = read(frame, missing=code, **options)
    assert (declared.notices, declared.outcome.competing.any()) == ((), False)
    np.testing.assert_array_equal(declared.outcome.time, CLEAN["time"].mask(ROW < 6))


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
