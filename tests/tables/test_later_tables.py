"""Limits, far values and rare text in a first table, and how a later one is held to it."""

from contextlib import nullcontext
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap import InputError
from anchormap.files.reader import PLAINLY, read_table, stack
from anchormap.settings import Rereading
from anchormap.tables.columns import Column, number_column, typed_column
from anchormap.tables.conditions import chosen_rows
from anchormap.tables.dictionary import Dictionary, read_dictionary
from anchormap.tables.encoding import learn_coding
from anchormap.tables.features import reading_notices, select_features
from anchormap.tables.measures import Precision
from anchormap.tables.rereading import judge_units, reread_column, reread_columns

AGES = [str(age) for age in range(30, 86)]


def features(source, reading=PLAINLY, **options):
    return select_features(read_table(source, reading), Dictionary(), roles={}, **options)


def codings(source, **options):
    return [learn_coding(each, np.arange(len(each.values))) for each in features(source, **options).columns]


@pytest.fixture
def first(rng):
    return pd.DataFrame({"age": rng.normal(60, 9, 200).round(3), "stage": np.resize(["I", "II", "III"], 200)})


@pytest.mark.parametrize(
    ("cell", "bound"),
    [
        *((cell, 89) for cell in (">89", "≥ 89", ">=89", "89+", "89 plus", "89 or older", "over 89", "89+ years")),
        *((cell, 5) for cell in ("<5", "<=5", "≤5", "Less than 5", "5 and under")),
        (">1,000 mg", 1000),
        ("<0.5", 0.5),
    ],
)
def test_a_limit_is_read_at_its_bound(cell, bound, first):
    (column,) = features({"age": [cell] * 5 + AGES[::-1]}).columns
    assert list(column.values[:6]) == [bound] * 5 + [85]
    assert f"Read at the bound: '{cell}' (5)" in reading_notices([column])[0].message
    assert reread_column(read_table({"age": [cell]}), codings(first)[0]).values[0] == bound


@pytest.mark.parametrize(
    "cells",
    [["0", "1+", "2+", "3+"], ["<50", "50-64", "65+"], ["<65", "≥65"], ["0", "1", "2", "3+"], [*"0123456", "4+"]],
)
def test_grades_and_bands_stay_categories(cells):
    assert sorted(typed_column(read_table({"x": cells * 5}), "x").levels) == sorted(cells)


def test_a_limit_in_another_unit_and_later_bands_are_not_taken_as_numbers(first):
    assert not number_column(read_table({"x": ["<36 months", *AGES]}), "x").known[0]
    with pytest.raises(InputError, match="where a number belongs"):
        judge_units(read_table(first.assign(age=["<65", "65+"] * 100)), codings(first))


def test_a_suppressed_count_is_few_cases():
    table = read_table({"n": ["<11", "≤10", "1-10", "*", "Too few", "200", None, ">500"], "rate": [5] * 8})
    variances = Precision("n", 1.0, 100.0, 0.02).variances(table, number_column(table, "rate"), np.arange(8))
    few = np.mean(1 / np.arange(1, 11))
    assert variances == pytest.approx([few] * 5 + [1 / 200, 0.02, 1 / 500])


def test_a_fitted_column_is_due_unless_the_user_does_without(first):
    fitted, renamed = codings(first), first.rename(columns={"age": "age_years"})
    with pytest.raises(InputError, match=r"lacks the fitted 'age'\. It may have 'age_years'.*--without 'age'"):
        reread_columns(read_table(renamed), fitted, list(first))
    with pytest.raises(InputError, match="no value in the fitted 'age'"):
        judge_units(read_table(first.assign(age=None)), fitted, same_units=True)
    assert judge_units(read_table(first.head(3).assign(age=None)), fitted) == []
    for later in (renamed, first, first.assign(age=None)):
        table = read_table(later, Rereading(without="Age"))
        (age, _), notices = reread_columns(table, fitted, list(first))
        assert (age.known.any(), notices[0].code, judge_units(table, fitted)) == (False, "missing_columns", [])
    with pytest.raises(InputError, match="--without names 'aeg'"):
        reread_columns(read_table(first, Rereading(without="aeg")), fitted, list(first))


def test_one_level_under_another_name_is_refused(first):
    with pytest.raises(InputError, match=r"held 'III'.*now holds '3'"):
        judge_units(read_table(first.replace("III", "3")), codings(first))


def test_another_declared_unit_is_refused(tmp_path):
    for name, unit in enumerate(["µmol/L", "umol/l", "mg/dL"]):
        (tmp_path / f"{name}.csv").write_text(f"sex,level\n,{unit}\n" + "".join(f"F,{age}.5\n" for age in AGES))
    same, other = (read_table(tmp_path / f"{name}.csv") for name in (1, 2))
    assert judge_units(same, codings(tmp_path / "0.csv")) == []
    with pytest.raises(InputError, match="is now in mg/dL"):
        judge_units(other, codings(tmp_path / "0.csv"))
    with pytest.raises(InputError, match="is in mg/dL"):
        stack([same, other])


def test_rare_levels_are_pooled_and_so_are_new_ones(first):
    frame = first.assign(
        dx=[*"abcdef", *["flu", "cold"] * 97], site=["Mars", *["A", "B"] * 99, "A"], flag=[1, 1] + [0] * 198
    )
    found = features(frame, pools_rare=True)
    dx, site = found.columns[2:]
    assert (dx.sizes, site.levels, site.known[0]) == ({"cold": 97, "flu": 97, "(other)": 6}, ("A", "B"), False)
    assert list(found.left_out) == ["flag"]
    coding = learn_coding(dx, np.arange(200))
    assert list(coding.codes(reread_column(read_table({"dx": ["a", "flu", "new", None]}), coding))) == [2, 1, 2, -1]
    assert judge_units(read_table(frame), [coding]) == []
    with pytest.raises(InputError, match="--same-units"):
        judge_units(read_table(frame.assign(dx=frame["dx"] + "x")), [coding])


def test_what_one_patient_has_is_quoted_on_the_terminal_only(first, tmp_path):
    frame = first.astype(object)
    frame.loc[:3, "age"] = ["n/a", "?", 103.217, ">104.5"]
    frame.loc[:1, "stage"] = ["kuru", "iIi."]
    (path := tmp_path / "t.csv").write_text(f"For Ann Lee\n\n{frame.to_csv(index=False)}Bo Ek has record 4471\n")
    found = features(path, pools_rare=True)
    notices = [*read_table(path).notices, *reading_notices(found.columns)]
    kept = str([[each.message for each in notices], found.table().to_dict()])
    kept += str([asdict(each) for each in codings(path, pools_rare=True)])
    printed = " ".join(each.terminal_line for each in notices)
    for secret in ("kuru", "iIi", "Ann Lee", "4471", "104.5"):
        assert (secret in kept, secret in printed) == (False, True)
    assert ("'?'" in kept, "103.2" in kept) == (True, False)


@pytest.mark.parametrize("name", ["site", "Centre No", "hospitalCode", "cell_type"])
def test_numbered_sites_are_asked_about_and_days_in_hospital_are_not(name):
    table = read_table({each: [1, 2, 5, 9] * 10 for each in (name, "SITEID", "days_in_hospital")})

    def are_numbers(table, **said):
        found = select_features(table, Dictionary(), roles={}, pools_rare=True, **said)
        return [each.levels is None for each in found.columns]

    with pytest.raises(InputError, match=f"numbers in '{name}' may be codes.*--categorical.*--real"):
        are_numbers(table)
    assert are_numbers(table, categorical=[name]) == [False, False, True]
    assert are_numbers(replace(table, real=(name,))) == [True, False, True]


def test_a_frame_has_a_capital_only_at_the_start_of_a_sentence():
    with pytest.raises(InputError, match=r"^No row of the table meets"):
        chosen_rows(read_table({"age": [50, 60]}), "age > 70")
    with pytest.raises(InputError, match=r"^The table has no column"):
        read_table({"age": [50, 60]}).find("sex", "--group")


@pytest.mark.parametrize(
    "lines", [{"column": ["discharge_stat"], "type": ["ignore"]}, {"column": ["discharge_state"], "types": ["ignore"]}]
)
def test_a_slip_in_the_dictionary_is_refused(lines):
    with pytest.raises(InputError, match="seems meant"):
        read_dictionary(lines, read_table({"discharge_state": ["home"]}))


@pytest.mark.parametrize(("factor", "is_refused"), [(17.1, True), (1 / 17.1, True), (2, False)])
def test_a_skewed_feature_in_another_unit_is_refused_though_it_stays_in_range(factor, is_refused, rng):
    first, later = rng.lognormal(0.3, 1.3, (2, 500))
    codings = [learn_coding(Column("bili", "bili", first), np.arange(500))]
    with pytest.raises(am.InputError, match=r"'bili'.*median") if is_refused else nullcontext():
        assert judge_units(read_table(pd.DataFrame({"bili": factor * later})), codings) == []


def test_a_grade_that_was_never_fitted_is_counted():
    fitted = [learn_coding(Column("grade", "grade", np.tile([2.0, 3.0], 100)), np.arange(200))]
    assert judge_units(read_table({"grade": [2, 3] * 50}), fitted) == []
    [notice] = judge_units(read_table({"grade": [1] * 12 + [2, 3] * 44}), fitted)
    assert "12 in 'grade', which ran from about 2 to 3" in notice.message
