"""A row's result depends on that row and the saved model alone, and an extreme value stays extreme."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.files.reader import read_table
from anchormap.tables.encoding import Coding
from anchormap.tables.printing import as_used, changed_table, in_units, printed_form
from tests.support import codes, effort

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("undrawn")]
MODELS = pytest.mark.parametrize("model", [{"formula": True}, {"net": True}], ids=["formula", "net"])


def ward(seed, size=500):
    """A low saturation and a high creatinine are worse. Urea rises with creatinine and protects, so that its fill
    pulls the other way."""
    rng = np.random.default_rng(seed)
    low, kidney, own = rng.normal(size=(3, size))
    ends, lost = rng.exponential(30 * np.exp(-0.6 * low - 0.7 * kidney + 0.5 * own)), rng.uniform(10, 60, size)
    return pd.DataFrame(
        {
            "id": [f"P{at}" for at in range(size)],
            "age": rng.normal(65, 10, size).round(),
            "saturation": (94 - 2 * low).round(1),
            "creatinine": (100 + 20 * kidney).round(1),
            "urea": np.where(rng.random(size) < 0.1, np.nan, 8 + kidney + own).round(2),
            "unit": rng.choice(["east", "west", "north"], size),
            "time": np.minimum(ends, lost),
            "event": 1 * (ends <= lost),
        }
    )


def repeated(table, times):
    """Each patient on several rows, as for two eyes."""
    rng = np.random.default_rng(0)
    shares = rng.uniform(0.5, 1.5, (times - 1, len(table)))
    more = (
        table.assign(time=table["time"] * each, event=table["event"] * (rng.random(len(table)) < 0.6))
        for each in shares
    )
    return pd.concat([table, *more])


@pytest.fixture(scope="module")
def result():
    table = ward(0)
    table.loc[0, "creatinine"] = 81_234
    with effort("quick"):
        return am.explain(table, id="id", time="time", event="event", search="quick", folds=2, clusters=2, quiet=True)


@pytest.fixture
def odd():
    table = ward(1, 40)
    table.loc[:6, "creatinine"] = 799
    table.loc[7:8, "age"] = 250
    table.loc[9, ["saturation", "unit"]] = 60, "south"
    return table


@MODELS
def test_a_row_gets_the_same_result_and_notes_alone_as_in_any_file(result, odd, model, rng):
    whole = result.apply(odd, **model)
    for rows in ([0], [7], [9], [20], [7, 8], rng.permutation(40), *rng.integers(40, size=(3, 15))):
        part = result.apply(odd.iloc[rows], same_units=True, **model)
        pd.testing.assert_frame_equal(part, whole.iloc[rows].reset_index(drop=True), atol=1e-5, check_dtype=False)
    notes = whole["notes"]
    assert notes[:7].str.contains("creatinine .*held at 1[345]").all()
    assert notes[7:9].str.contains("age is above").all()
    assert "saturation is below" in notes[9]
    assert "unit is an unseen" in notes[9]
    assert list(notes.str.contains("urea was filled in")) == list(odd["urea"].isna())


@MODELS
@pytest.mark.parametrize(
    ("name", "values"), [("creatinine", [100, 150, 170, 200, 799, 1e5]), ("saturation", [94, 89, 87, 84, 60, 1])]
)
def test_a_value_further_out_never_scores_as_milder(result, model, name, values):
    table = ward(2, 60).assign(urea=lambda own: own["urea"].mask(own.index % 2 == 0))
    moved = pd.concat([table.assign(**{name: value}) for value in values])
    risks = result.apply(moved, same_units=True, **model)["log_risk"].to_numpy().reshape(len(values), -1)
    assert (np.diff(risks, axis=0) > -1e-5).all()
    assert risks[-1] == pytest.approx(risks[-3], abs=1e-5)
    assert (risks[-1] - risks[0]).mean() > 0.5


@MODELS
def test_one_wild_training_value_leaves_its_feature_its_effect(result, model):
    table = ward(3, 100)
    high, low = (result.apply(table.assign(creatinine=each), **model)["log_risk"].mean() for each in (120, 80))
    assert high - low > 1.4


def test_a_sheet_has_the_patients_own_values_and_their_notes(result, odd):
    sheets = result.why(odd, row="P9", set={"creatinine": "799.0"})
    assert sheets.attributions.set_index("feature")["value"]["saturation"] == "60"
    assert sheets.tables["rows"]["notes"][0] == result.apply(odd)["notes"][9]
    assert "held at 1" in sheets.tables["what_if"]["notes"][0]
    assert sheets.summary["changes"] == {"creatinine": "799"}


@pytest.mark.parametrize(
    ("unit", "given", "value", "said"),
    [("%", "0.9", 0.9, "0.9%"), ("%", "1.1 %", 1.1, "1.1%"), ("", "0.9", 0.9, "0.9"), ("min", "−3 min", -3, "−3 min")],
)
def test_a_what_if_is_in_the_columns_own_unit(unit, given, value, said):
    codings = [Coding("x", None, False, unit=unit)]
    assert changed_table(read_table(pd.DataFrame({"x": [5.0]})), {"x": given}, codings).columns["x"].to_pylist() == [
        value
    ]
    assert as_used({"x": given}, codings) == {"x": said}
    with pytest.raises(am.InputError, match="as the table has it"):
        as_used({"x": "3 kg"}, codings)


def test_only_a_declared_percentage_is_printed_as_one():
    assert [in_units(0.25, printed_form(unit)) for unit in ("", "rate", "%")] == ["0.25", "0.25 rate", "0.25%"]


def test_repeated_rows_change_no_count_of_people(result):
    table = ward(4, 150)
    once, thrice = (result.validate(each, update=True, quiet=True) for each in (table, repeated(table, 3)))
    for found in (once, thrice):
        assert (found.summary["rows"], found.summary["events"]) == (150, table["event"].sum())
        assert found.tables["update_risks"]["events"][0] == table["event"].sum()
    assert list(once.anchors["top_rows"]) == list(thrice.anchors["top_rows"])
    with pytest.raises(am.InputError, match="An update needs"):
        result.validate(repeated(table.head(20), 5), update=True)


def test_known_patients_are_left_out_by_id_or_by_row(result):
    old, new = ward(0).tail(100), ward(5, 300)
    assert "not_new" not in codes(result.validate(new))
    new = new.assign(id="N" + new["id"])
    renamed, remeasured = old.assign(id="R" + old["id"], time=old["time"] + 1), old.assign(age=old["age"] + 1)
    for known in (renamed, remeasured, repeated(renamed, 2).assign(age=np.r_[old["age"], old["age"] + 1])):
        found = result.validate(pd.concat([new, known]))
        assert "not_new" in codes(found)
        assert found.summary["rows"] == 300


def test_our_risks_come_true_with_times_in_whole_years():
    first, second = (ward(seed, size).eval("time = (time // 10) + 1") for seed, size in ((7, 900), (8, 2_000)))
    found = am.explain(first, time="time", event="event", search="quick", folds=1, clusters=2, drop="id", quiet=True)
    for model in ({"formula": True}, {"net": True}):
        figures = found.validate(second, horizon=3, **model).performance.set_index("measure")["value"]
        assert figures["observed_expected"] == pytest.approx(1, abs=0.05)


def test_the_verdict_does_not_depend_on_the_order_of_the_horizons(result):
    table = ward(6, 1_500)
    table["time"] = table["time"].mask((table["event"] == 1) & (table["time"] < 9), table["time"] * 0.8)
    first, second = (result.validate(table, horizon=each, quiet=True).findings[0] for each in ([5, 30], [30, 5]))
    assert first == second
    assert "largely" in first
