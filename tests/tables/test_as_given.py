"""A value is what the file says, only the user makes it a gap, and no row's reading depends on another row."""

import re
import shlex
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from anchormap import InputError
from anchormap.files.reader import read_table
from anchormap.settings import Reading
from anchormap.tables.columns import number_column
from anchormap.tables.conditions import chosen_rows
from anchormap.tables.dictionary import read_dictionary
from anchormap.tables.encoding import encode, joined_notes, learn_coding, remarks
from anchormap.tables.features import reading_notices, select_features
from anchormap.tables.joining import Join, join_tables
from anchormap.tables.measures import select_measures
from anchormap.tables.rereading import judge_units, reread_column
from anchormap.tables.standards import unit_column

SEEDS = range(20)


def columns(source, dictionary=None, **reading):
    table = read_table(source, Reading(**reading))
    entries = read_dictionary(dictionary, table)
    return select_features(table.declaring(entries.codes), entries, roles={}).columns


def coding(values, **options):
    (column,) = columns({"age": values}, **options)
    return learn_coding(column, np.arange(len(values)))


def later(fitted, cells):
    return reread_column(read_table({"age": cells}), fitted)


def row_notes(codings, read, **options):
    return joined_notes(remarks(codings, read, **options), len(read[0].values))


def ages(seed, size=200):
    return np.random.default_rng(seed).integers(25, 90, size).astype(float)


def ways_on(source):
    """The flags that a refusal offers."""
    with pytest.raises(InputError) as refusal:
        columns(source)
    words = shlex.split(str(refusal.value).partition("give")[2].replace(";", " ").rstrip("."))
    return {
        flag: [words[at + 1] for at, word in enumerate(words) if word == f"--{flag}"] for flag in ("missing", "real")
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_extreme_values_are_kept_however_they_cluster(seed):
    rng = np.random.default_rng(seed)
    sick = np.arange(300) < rng.integers(2, 40)
    frame = {
        "coma": np.where(sick, rng.integers(3, 8, 300), rng.integers(13, 16, 300)),
        "fio2": np.where(sick, 100, rng.integers(21, 45, 300)),
        "mortality": rng.lognormal(0, 0.25, 300) * np.where(sick, 10, 1),
        "saturation": np.where(sick, 60, rng.integers(92, 101, 300)),
        "pulse": np.where(sick, 0, rng.integers(60, 100, 300)),
    }
    for column in columns(frame):
        np.testing.assert_array_equal(column.values, frame[column.name])


@pytest.mark.parametrize("seed", SEEDS)
def test_both_ways_on_from_a_repeated_code_work(seed):
    rng, values = np.random.default_rng(seed), ages(seed)
    coded = rng.choice(200, rng.integers(2, 40), replace=False)
    kinds = [[999], [-9], [-1], [8888], [998, 999], [999.9], [-99, 9999], [300], [300.2, 301.7, 309.5]]
    values[coded] = np.resize(kinds[seed % len(kinds)], len(coded))
    ways = ways_on({"age": values})
    np.testing.assert_array_equal(
        np.flatnonzero(~columns({"age": values}, missing=ways["missing"])[0].known), np.sort(coded)
    )
    np.testing.assert_array_equal(columns({"age": values}, real=ways["real"])[0].values, values)


def test_a_typing_error_beyond_a_code_does_not_hide_it():
    assert ways_on({"age": [*ages(0), *[999] * 8, 6500]})["missing"] == ["age=999"]


def test_a_later_code_is_asked_about_alone_unless_the_first_table_answered():
    with pytest.raises(InputError, match="--missing age=999"):
        later(coding(ages(0)), [999])
    coded = [*ages(0), 999, 999]
    assert not later(coding(coded, missing=999), [999]).known[0]
    assert later(coding(coded, real="age"), [9999]).values[0] == 9999
    assert list(later(coding(ages(0)), [99, 250, 8]).values) == [99, 250, 8]


def test_a_declared_range_makes_gaps_in_every_table():
    dictionary = {"column": ["age"], "low": [0], "high": [110]}
    (column,) = columns({"age": [-1, 0, 110, 111, 999, 999, *ages(0)]}, dictionary)
    assert list(column.known[:6]) == [False, True, True, False, False, False]
    assert "4 values" in reading_notices([column])[0].message
    assert list(later(learn_coding(column, np.arange(206)), [110, 110.5, 999]).known) == [True, False, False]
    for lines in ({"low": [5], "high": [1]}, {"high": ["old"]}):
        with pytest.raises(InputError, match="high for 'age'"):
            columns({"age": ages(0)}, {"column": ["age"]} | lines)


@pytest.mark.parametrize("seed", SEEDS[:5])
def test_a_row_is_read_and_noted_alone_as_in_any_file(seed):
    fitted, rng = coding(ages(seed), missing="age=outside 0 to 900"), np.random.default_rng(seed)
    cells = rng.choice(["50", "85", ">85", "799", "250", "3", "", "n/a", "950", "61.5 H"], 30)
    whole = later(fitted, cells)
    alone = [later(fitted, [cell]) for cell in cells]
    np.testing.assert_array_equal(whole.values, [each.values[0] for each in alone])
    assert list(row_notes([fitted], [whole])) == [row_notes([fitted], [each])[0] for each in alone]


def test_notes_say_what_was_done_to_each_row():
    frame = {"age": ages(0), "stage": ["I", "II"] * 100}
    fitted = [learn_coding(each, np.arange(200)) for each in columns(frame, missing="age=outside 0 to 500")]
    table = read_table({"age": ["50", "", ">85", "5", "250", "600"], "stage": ["I", "IV", "I", "I", None, "I"]})
    assert list(row_notes(fitted, [reread_column(table, each) for each in fitted], held={"age": (0, 150)})) == [
        "",
        "age was filled in; stage is an unseen category",
        "age was read at its limit",
        "age is below the fitted range",
        "age is above the fitted range, and was held at 150; stage was filled in",
        "age is outside its declared range, and was filled in",
    ]


@pytest.mark.parametrize("seed", SEEDS[:5])
def test_further_out_is_never_milder(seed):
    fitted = coding(ages(seed), real="age")
    values = np.sort(np.random.default_rng(seed).standard_cauchy(300) * 200 + 60)
    assert (np.diff(encode([fitted], [later(fitted, values)])[:, 0]) >= 0).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_is_never_in_other_units_than_itself(seed):
    rng = np.random.default_rng(seed)
    frame = {f"x{at}": rng.lognormal(0, 1 + at, 80) * (rng.random(80) < rng.random()) for at in range(4)}
    assert judge_units(read_table(frame), [learn_coding(each, np.arange(80)) for each in columns(frame)]) == []


@pytest.mark.parametrize("word", ["undetectable", "ND", "None", "18 months"])
def test_a_word_among_numbers_is_asked_about(word):
    cells = [word, *map(str, ages(0))]
    assert not columns({"age": cells}, missing=ways_on({"age": cells})["missing"])[0].known[0]
    with pytest.raises(InputError, match=word):
        later(coding(ages(0)), [word, "50"])


@pytest.mark.parametrize("cell", ["1.64 H", "1.64H", "1.64 L", "1.64 (LL)", "1.64*", "1.64 High"])
def test_a_flagged_result_is_its_number(cell):
    assert list(number_column(read_table({"x": [cell, "0.9", "2.5 H"]}), "x").values) == [1.64, 0.9, 2.5]


def test_litres_and_lines_of_therapy_are_no_flags():
    assert not number_column(read_table({"x": ["1.5 L", "500 mL", "300"]}), "x").known[0]
    assert columns({"line": ["1L", "2L", "3L"] * 9})[0].levels == ("1L", "2L", "3L")


def test_a_first_patient_with_words_is_no_row_of_units(tmp_path):
    (path := tmp_path / "t.csv").write_text("id,age,load\nA,refused,ND?\nB,61,2\nC,48,3\nD,70,4\nE,55,9\n")
    assert list(read_table(path).text("id")) == list("ABCDE")


def test_a_workbook_shows_its_errors_and_refuses_idle_formulas(tmp_path):
    book = openpyxl.Workbook()
    for row in [(), (None, "a", "b"), (None, 1, 2), (None, 3, "=B4/A1"), (None, 5, 6)]:
        book.active.append(row)
    book.save(idle := tmp_path / "idle.xlsx")

    def with_result(result, kind="n"):
        cell = f'<c r="C4" t="{kind}"><f>B4/A1</f><v>{result}</v></c>'.encode()
        with zipfile.ZipFile(idle) as old, zipfile.ZipFile(path := tmp_path / "done.xlsx", "w") as new:
            for name in old.namelist():
                new.writestr(name, re.sub(rb'<c r="C4".*?</c>', cell, old.read(name)))
        return path

    assert list(read_table(with_result("#DIV/0!", "e")).text("b")) == ["2", "#DIV/0!", "6"]
    assert list(read_table(with_result(7)).text("b")) == ["2", "7", "6"]
    for path in (idle, with_result(0)):
        with pytest.raises(InputError, match="never calculated, in C4"):
            read_table(path)


def test_a_header_may_leave_its_first_column_unnamed(tmp_path):
    pd.Series([-0.1, 0.2, 0.3], ["C1", "C2", "C3"], name="worth").to_csv(tmp_path / "t.csv")
    assert list(read_table(tmp_path / "t.csv").text("worth")) == ["-0.1", "0.2", "0.3"]


def test_directions_may_be_signed():
    table, lines = read_table({"a": [1], "b": [2], "c": [3]}), {"column": list("abc")}
    entries = read_dictionary(lines | {"higher_is_better": [-1, 1, None]}, table)
    assert [entries[name].direction for name in "abc"] == [-1, 1, 0]
    with pytest.raises(InputError, match="both 0 and -1"):
        read_dictionary(lines | {"higher_is_better": [-1, 1, 0]}, table)


@pytest.mark.parametrize("unit", ["valueuom", "AVALU", "LBSTRESU", "unit_concept_id", "Units"])
def test_a_long_table_pools_neither_units_nor_symbols(unit):
    lines = pd.DataFrame(
        {"id": list("aabb"), "test": ["Ca", "CA"] * 2, "value": [2, 30, 9, 35], unit: ["mg/dL", "U/mL"] * 2}
    )
    join = Join(("id",), (("test", "value"),))
    wide = join_tables([read_table(lines)], join)[1]
    assert (list(wide.text("Ca")), wide.units["CA"]) == (["2", "9"], "U/mL")
    lines.loc[0, unit] = "mmol/L"
    with pytest.raises(InputError, match="one unit"):
        join_tables([read_table(lines)], join)


def test_each_result_of_a_standard_has_its_own_units():
    table = read_table({name: ["1"] for name in ("LBORRES", "LBORRESU", "LBSTRESN", "LBSTRESU")})
    assert [unit_column(table, value) for value in ("LBORRES", "LBSTRESN")] == ["LBORRESU", "LBSTRESU"]


def test_a_file_is_joined_by_its_ids_under_another_name():
    first, second = {"id": ["p", "q", "r"], "x": [1, 2, 3]}, {"y": [6, 5, 4], "code": ["r", "q", "p"]}
    assert list(join_tables([read_table(first), read_table(second)], Join(("id",)))[1].text("y")) == ["4", "5", "6"]


def test_a_standard_names_codes_and_a_word_in_a_name_does_not():
    rng = np.random.default_rng(0)
    frame = {name: rng.integers(1, 5, 40) for name in ("SITEID", "race_concept_id", "Phone lines", "Postal speed")}
    assert [each.levels is None for each in columns(frame)] == [False, False, True, True]
    table = read_table(frame)
    assert select_measures(table, read_dictionary(None, table), drop=()).describing == ("SITEID", "race_concept_id")


def test_a_condition_does_not_take_a_code_for_a_high_value():
    frame = {"age": [999, 999, *ages(0)]}
    with pytest.raises(InputError, match="--missing age=999"):
        chosen_rows(read_table(frame), "age > 80")
    assert len(chosen_rows(read_table(frame, Reading(missing=999)), "age > 80")) == (ages(0) > 80).sum()
    assert len(chosen_rows(read_table(frame), "age != 999")) == 200
