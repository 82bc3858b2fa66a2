import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.files.reader import read_table, read_tables
from anchormap.settings import OutcomeColumns
from anchormap.survival.reading import read_outcome
from anchormap.tables.joining import Join, join_tables
from tests.support import codes, explain_ready, message, save_undrawn


def outcome(columns, **options):
    return read_outcome(read_table(columns), OutcomeColumns(time="time", event="event", **options)).outcome


START, END = pd.to_datetime(["2020-01-02", "2020-03-04"]), pd.to_datetime(["2020-02-13", "2021-03-04"])


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m-%d 09:30",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%d%b%Y",
        "%B %d, %Y",
        "%Y%m%d",
        None,
    ],
)
def test_follow_up_from_two_dates(form):
    start, end = (dates.strftime(form) if form else dates for dates in (START, END))
    assert list(outcome({"in": start, "time": end, "event": [1, 0]}, start="in").time) == [42, 365]


def test_day_and_month_are_asked_for_and_never_guessed():
    columns = {"in": ["01/02/2020"], "time": ["01/03/2020"], "event": [1]}
    with pytest.raises(am.InputError, match="day first or month first"):
        outcome(columns, start="in")
    assert [outcome(columns, start="in", date_order=order).time[0] for order in ("dmy", "mdy")] == [29, 1]
    with pytest.raises(am.InputError, match="swap places"):
        outcome(columns | {"in": ["13/01/2020"], "time": ["01/13/2021"]}, start="in")
    with pytest.raises(am.InputError, match="--start"):
        outcome(columns)


@pytest.mark.parametrize(
    ("given", "options"),
    [
        (["Yes", "no", "NA"], {}),
        ([True, False, None], {}),
        ([2.0, 1.0, np.nan], {"event_value": 2}),
        (["1:DECEASED", "0:LIVING", None], {"event_value": "1:deceased"}),
    ],
)
def test_event_codes(given, options):
    read = outcome({"time": [0, 2, 3], "event": given}, **options)
    assert (list(read.event), list(read.known), read.competing.any()) == (
        [True, False, False],
        [True, True, False],
        False,
    )


def test_three_codes_are_competing_risks():
    columns = {"time": [1, 2, 3], "event": ["relapse", "death", "well"]}
    for options, said in (({}, "--event-value"), ({"event_value": "relapse"}, "--censored-value")):
        with pytest.raises(am.InputError, match=said):
            outcome(columns, **options)
    assert list(outcome(columns, event_value="relapse", censored_value="well").competing) == [False, True, False]
    assert list(outcome(columns, event_value="relapse,death").event) == [True, True, False]


def test_lost_follow_up_is_no_competing_cause():
    columns = {"time": [1, 2, 3, 4], "event": ["Dead", "Alive", "Lost to follow-up", "Transplant"]}
    assert list(outcome(columns, event_value="Dead").competing) == [False, False, False, True]


def test_competing_risks_show_incidence_and_no_observed_medians(embedded, tmp_path):
    result = explain_ready(
        embedded.assign(event=embedded["event"] * (1 + embedded.index % 2)), event_value=1, clusters=2, group="cancer"
    )
    assert "competing_risks" in codes(result)
    assert result.anchors["observed_median_survival"].isna().all()
    last = result.tables["outcomes"].query("anchor == 'cluster 1' and bin == 7")["cumulative_incidence"].max()
    assert last == pytest.approx(0.5, abs=0.15), "nearly all die, half of them of this cause"
    drawn = np.concatenate([line.get_ydata() for line in am.plot.group_curves(result).lines])
    assert np.nanmax(drawn) == result.tables["group_curves"]["cumulative_incidence"].max()
    assert "Aalen-Johansen risks" in save_undrawn(result, tmp_path).read_text(encoding="utf-8")


def test_a_structured_outcome(embedded):
    embedded = embedded.head(200)
    y = np.rec.fromarrays([embedded["event"] == 1, embedded["time"]], names=["status", "months"])
    result = explain_ready(embedded.drop(columns=["time", "event"]), time=None, event=None, y=y, clusters=2)
    pd.testing.assert_frame_equal(result.anchors, explain_ready(embedded, clusters=2).anchors)


LONG = pd.DataFrame(
    {
        "Provider": ["01", "01", "02", "02"],
        "Name": list("AABB"),
        "Measure": ["x", "y", "X", "y"],
        "Score": [1, 2, 3, None],
        "Note": list("pqrs"),
    }
)
JOIN = Join(("Provider", "Number"), (("Measure", "Score"),))


def test_long_and_wide_files_join_on_the_id():
    ids, table = join_tables(read_tables([LONG, {"Number": ["03", "01"], "z": [5, 6], "Name": ["C", "a"]}]), JOIN)
    assert list(ids) == ["01", "02", "03"]
    expected = {"Name": ["A", "B", "C"], "x": ["1", "3", None], "y": ["2", None, None], "z": ["6", None, "5"]}
    assert {name: list(table.text(name)) for name in table.columns} == expected


@pytest.mark.parametrize(
    ("tables", "said"),
    [
        ([pd.concat([LONG, LONG.head(1).assign(Score=9)])], "gives 'x' twice for id '01'"),
        ([LONG, {"Number": [1, 2], "z": [5, 6]}], "dropped leading zeros"),
        ([LONG, {"Number": ["p", "q"], "z": [5, 6]}], "No id of"),
    ],
)
def test_joins_that_would_mislead_are_refused(tables, said):
    with pytest.raises(am.InputError, match=said):
        join_tables(read_tables(tables), JOIN)


def test_check_names_what_is_no_measure_and_drafts_a_dictionary_that_cards_takes(hospitals, command, tmp_path, rng):
    table = hospitals[0].assign(zip_code=rng.integers(10_000, 99_999, 700), n_patients=rng.integers(5, 900, 700))
    table.assign(again=table["waiting_1"] / 60).to_csv(tmp_path / "t.csv", index=False, na_rep="Too Few to Report")
    printed = command("check", tmp_path / "t.csv", "--out", tmp_path / "draft.csv").stdout
    assert all(
        words in printed for words in ("ZIP", "a count of cases", "the same as 'waiting_1'", "'Too Few to Report'")
    )
    assert (
        am.make_cards(tmp_path / "t.csv", id="id", dictionary=tmp_path / "draft.csv", quiet=True).summary["measures"]
        == 20
    )
    assert "may hold your edits" in command("check", tmp_path / "t.csv", "--out", tmp_path / "draft.csv", code=2).stderr


def test_a_renamed_measure_is_refused_and_a_withdrawn_one_is_listed(atlas, hospitals):
    with pytest.raises(am.InputError, match=r"lacks the fitted 'waiting_1'.*'waiting_1_minutes' for"):
        atlas.apply(hospitals[0].rename(columns={"waiting_1": "waiting_1_minutes"}))
    said = atlas.compare(hospitals[0].rename(columns={"waiting_1": "cost", "waiting_2": "WAITING 2"}))
    assert "'waiting_1'" in message(said, "withdrawn")
    assert message(said, "missing_columns").split("'")[1::2] == ["waiting_1"]
    assert message(said, "new_columns").split("'")[1::2] == ["cost"]


@pytest.mark.parametrize("entered", [["2020-01-12", "2020-03-04"], [43_842, 43_894], [10, 0]])
def test_an_entry_beside_dates_may_be_a_date_a_serial_number_or_days(entered):
    read = outcome({"in": START, "time": END, "event": [1, 0], "came": entered}, start="in", entry="came")
    assert list(read.entry) == [10, -1]
