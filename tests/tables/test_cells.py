"""One reading of a cell, codes for a gap, and the units of later tables."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.files.reader import read_table
from anchormap.settings import Reading
from anchormap.store.saved import write_model
from anchormap.tables.columns import category_column, number_column, typed_column
from anchormap.tables.conditions import rows_meeting
from anchormap.tables.encoding import learn_coding
from anchormap.tables.features import why_unusable
from anchormap.tables.printing import changed_table
from anchormap.tables.questions import far_values
from anchormap.tables.rereading import judge_units, reread_column
from tests.support import codes, explain_ready


def column(cells, **reading):
    return typed_column(read_table({"x": cells}, Reading(**reading)), "x")


def test_units_that_touch_their_numbers():
    assert list(column(["70kg", "80 KG", "65.5kgs", "72"]).values) == [70, 80, 65.5, 72]
    assert column(["1a", "2a", "3a"]).levels == ("1a", "2a", "3a")
    assert column(["1L", "2L", "3L"]).levels == ("1L", "2L", "3L")
    assert why_unusable(column([f"{n} {'kg' if n % 2 else 'lb'}" for n in range(60, 120)])) == "in mixed units"


def test_a_dash_is_a_level_only_beside_a_plus():
    signs = column(["+", "-", "–", "++"])
    assert (signs.levels, signs.known.all()) == (("+", "++", "-"), True)
    assert column(["a", "-", "65+"]).levels == ("65+", "a")
    assert reread_column(read_table({"x": ["-"]}), learn_coding(signs, np.arange(4))).levels == ("-",)


@pytest.mark.parametrize("text", ['x,y\n5,1.5\n"5,000",2\n5000,3\n5.0,4\n', "x;y\n5;1,5\n5.000;2\n5000;3\n5,0;4\n"])
def test_levels_are_read_as_numbers_are(text, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    read = category_column(read_table(tmp_path / "t.csv"), "x")
    assert (read.levels, list(read.values)) == (("5", "5000"), [0, 1, 1, 0])


def test_a_condition_reads_numbers_as_cells():
    for literal in ("1,000", "$1,000.00", "1 000", "1e3"):
        assert list(rows_meeting(f"x > {literal}", lambda _: column(["$5", "$1,500"]))) == [False, True]
    with pytest.raises(am.InputError, match="two ways"):
        rows_meeting("x > 1.250", lambda _: column(["1,5", "2,5"]))
    with pytest.raises(am.InputError, match="not marked 'lb'"):
        rows_meeting("x > 150 lb", lambda _: column(["70kg", "80kg"]))


AGES = list(range(18, 90))


@pytest.mark.parametrize(
    ("real", "far"),
    [
        (AGES, [999]),
        (AGES, [-9, 998, 999]),
        (AGES, [-1]),
        (AGES + [500] * 3, []),
        ([0, 1], [9]),
        ([1, 2, 3, 4, 5], [-8, 99]),
        (list(range(0, 100_000, 500)), [-99]),
        ([*AGES, 99, 99], []),
        ([-1, -1, 0, 1], []),
        (list(range(-9, 10)) * 2, []),
        ([0, 0, 1, 2, 100, 100], []),
        ([*AGES, 999], []),
        (AGES + [0] * 3, []),
        ([0, 1, 2, 4, 8] * 9, []),
        ([88, 88, *range(95, 101)], []),
        ([0] * 30 + list(range(50, 71)), []),
        ([0] * 50 + [1] * 30 + [2] * 9 + [3, 3, 4, 7, 7], []),
    ],
)
def test_far_values(real, far):
    assert far_values(np.array(real + far * 3, float)) == dict.fromkeys(far, 3)


def test_skewed_and_two_peaked_columns_have_no_far_values(rng):
    for size in (60, 300, 2000) * 30:
        costs = rng.lognormal(8, 2, size).round(-2)
        peaks = np.where(rng.random(size) < 0.3, rng.normal(100, 3, size), rng.normal(10, 1, size))
        raised = np.where(rng.random(size) < 0.1, rng.lognormal(2, 1, size), rng.lognormal(-4, 0.5, size))
        for values in (costs, costs * (rng.random(size) < 0.3), peaks, raised):
            assert far_values(values) == {}


@pytest.mark.parametrize(
    "cells", [[1, 2, -999], ["1", "2", "-999.0"], ["1,0", "2,0", "-999,0"], ["a", "b", "-999"], ["1", "2", "Refused"]]
)
def test_a_declared_code_is_a_gap_however_it_is_stored(cells):
    assert list(column(cells, missing=[-999, "refused"]).known) == [True, True, False]
    assert not column(cells, missing={"X": [-999, "refused"]}).known.all()
    assert column(cells[:2], missing="other=1").known.all()


def test_explain_asks_about_a_code_until_it_is_declared(embedded):
    embedded = embedded.head(200)
    is_coded = embedded.index % 10 == 0
    coded = embedded.assign(age=embedded["age"].mask(is_coded, 999))
    with pytest.raises(am.InputError, match=r"--missing age=999.*--real age"):
        explain_ready(coded, clusters=2)
    expected = explain_ready(embedded.assign(age=embedded["age"].mask(is_coded)), clusters=2)
    for options in ({"missing": 999}, {"dictionary": {"column": ["age"], "missing": ["-9; 999"]}}):
        result = explain_ready(coded, clusters=2, **options)
        assert "far_values" not in codes(result)
        pd.testing.assert_frame_equal(result.features, expected.features)


def test_a_saved_deck_remembers_its_codes(hospitals, deck, tmp_path):
    coded = hospitals[0].fillna({"mortality_2": -999})
    options = {"id": "id", "dictionary": hospitals[1], "quiet": True}
    with pytest.raises(am.InputError, match="--missing mortality_2=-999"):
        am.make_cards(coded, **options)
    am.save(am.make_cards(coded, missing=-999, **options), tmp_path, quiet=True)
    saved = am.load(tmp_path)
    pd.testing.assert_frame_equal(saved.cards, deck.cards)
    (coding,) = (each.coding for each in saved.prepared.layout.measures if each.name == "mortality_2")
    np.testing.assert_array_equal(reread_column(read_table(coded), coding).values, hospitals[0]["mortality_2"])


def test_fitted_rows_are_never_refused_and_other_units_are(rng):
    values = np.sort(rng.lognormal(0, 1.2, 1000))
    codings = [learn_coding(column(values), np.arange(0, 990, 2))]
    for own in (values[-5:], values[:12]):
        assert judge_units(read_table({"x": own}), codings) == []
    for factor in (1000, 0.001):
        with pytest.raises(am.InputError, match="--same-units"):
            judge_units(read_table({"x": values * factor}), codings)
        assert judge_units(read_table({"x": values * factor}), codings, same_units=True)
    rare = [learn_coding(column(["a"] * 5 + ["b"] * 5), np.arange(5))]
    assert judge_units(read_table({"x": ["b"] * 5}), rare) == []


def test_apply_judges_all_blocks_together(trained, cohort, command, tmp_path):
    write_model(trained, tmp_path)
    cohort.to_csv(usual := tmp_path / "usual.csv", index=False)
    cohort.head(9).assign(creatinine=500).to_csv(high := tmp_path / "high.csv", index=False)
    assert "drift" not in command("apply", tmp_path, high, usual, "--out", tmp_path / "a.csv").stderr
    alone = ("apply", tmp_path, high, "--out", tmp_path / "b.csv")
    assert "'creatinine' ran from" in command(*alone, code=2).stderr
    assert not (tmp_path / "b.csv").exists()
    assert "drift" in command(*alone, "--same-units").stderr


def test_a_what_if_tells_apart_columns_that_differ_only_in_case():
    table = read_table({"T": [1, 2], "t": [3, 4]})
    codings = [learn_coding(typed_column(table, name), np.arange(2)) for name in table.columns]
    changed = changed_table(table, {"T": "9"}, codings)
    assert [list(changed.text(name)) for name in "Tt"] == [["9", "9"], ["3", "4"]]


def test_a_what_if_takes_yes_for_a_column_of_ones_and_noughts():
    table = read_table({"treated": [0, 1] * 20, "dose": [0, 5] * 20})
    codings = [learn_coding(number_column(table, name), np.arange(40)) for name in table.columns]
    assert set(number_column(changed_table(table, {"treated": "Yes"}, codings), "treated").values) == {1}
    with pytest.raises(am.InputError, match="holds numbers"):
        changed_table(table, {"dose": "yes"}, codings)
