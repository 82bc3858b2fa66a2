"""Units, codes and counts under names that no standard gives."""

import numpy as np
import pytest

from anchormap import InputError
from anchormap.explaining.cautions import design_notices
from anchormap.files.reader import read_table
from anchormap.survival.leaks import leak_notices, spans
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.dictionary import Dictionary
from anchormap.tables.features import select_features
from anchormap.tables.questions import far_values
from anchormap.tables.standards import unit_column

UNITS = ["mg/dL", "umol/L"] * 15
VALUES = np.linspace(0.5, 90, 30)


@pytest.mark.parametrize("name", ["result_unit", "Units of measure", "LabUOM", "Einheit"])
def test_a_long_files_units_are_found_under_any_name(name):
    others = {"care_unit": ["MICU", "CCU"] * 15, "sex": ["m", "f"] * 15, "range": ["1-2 mg/dL"] * 30}
    assert unit_column(read_table({"result": VALUES, **others}), "result") is None
    assert unit_column(read_table({"result": VALUES, **others, name: UNITS}), "result") == name


@pytest.mark.parametrize("name", ["urea_unit", "Urea Units", "urea.uom", "ureaUnit"])
def test_a_wide_tables_column_has_one_unit(name):
    def features(units):
        return select_features(read_table({"urea": VALUES, name: units}), Dictionary(), roles={})

    assert features(["mg/dL", "mg/dl"] * 15).columns[0].name == "urea"
    with pytest.raises(InputError, match="umol/L"):
        features(UNITS)


@pytest.mark.parametrize("least", [0, 1])
def test_minus_one_is_asked_about_among_counts_but_not_in_a_scale(least):
    assert far_values(np.repeat([-1.0, *range(least, 40)], 6)) == {-1: 6}
    assert far_values(np.repeat([-1.0, *range(least, 5)], 6)) == {}
    assert far_values(np.repeat(np.arange(-2.0, 40), 6)) == {}


def test_a_competing_cause_counts_once_for_a_patient():
    competing = np.arange(12) < 6
    outcome = Outcome(np.arange(1.0, 13), ~competing, competing, person=np.arange(12) // 3)
    assert design_notices(np.array([]), outcome, ())[0].message.startswith("2 patients")


@pytest.mark.parametrize("seed", range(5))
def test_two_ages_span_the_follow_up_and_coin_flips_do_not(seed):
    rng = np.random.default_rng(seed)
    age, days, rows = rng.normal(60, 12, 300), rng.exponential(900, 300), np.arange(300)
    at_end = np.where(rng.random(300) < 0.2, np.nan, np.floor(age + days / 365.25))
    noise = [Column(f"x{at}", "", rng.normal(size=300)) for at in range(100)]
    assert spans([Column("age", "", np.floor(age)), *noise], rows, days) == []
    (found,) = spans([Column("age", "", np.floor(age)), *noise, Column("end", "", at_end)], rows, days)
    assert found.startswith("'age' with 'end'")
    columns = [Column("age", "", np.floor(age)), Column("end", "", at_end)]
    (notice,) = leak_notices(columns, Outcome(days, rows % 3 > 0, rows < 0), rows)
    assert "'age' with 'end'" in notice.message
