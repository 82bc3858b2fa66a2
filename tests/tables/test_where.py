"""`where` gives what the same run gives on a file of those rows alone."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.files.reader import read_table, stack
from anchormap.tables.conditions import chosen_rows
from tests.support import explain_ready


def test_chosen_rows_give_the_tables_of_a_file_of_their_own(embedded):
    vectors, is_old = embedded.filter(like="emb_").to_numpy(), (embedded["age"] >= 60).to_numpy()
    table = embedded.drop(columns=embedded.filter(like="emb_").columns)
    chosen = explain_ready(table, model=am.from_arrays(vectors, log_risk="log_risk"), where="age >= 60")
    alone = explain_ready(table[is_old], model=am.from_arrays(vectors[is_old], log_risk="log_risk"))
    assert chosen.summary["rows"]["total"] == is_old.sum() < len(table)
    for name in ("rows", "anchors", "performance"):
        pd.testing.assert_frame_equal(chosen.tables[name], alone.tables[name])


def test_a_row_with_a_gap_meets_neither_a_condition_nor_its_opposite():
    table = read_table({"id": list("abcd"), "age": [70, np.nan, 40, 80]})
    assert list(chosen_rows(table, "age > 50").text("id")) == ["a", "d"]
    assert list(chosen_rows(table, "not age > 50").text("id")) == ["c"]


def test_a_value_that_the_dictionary_makes_a_gap_is_not_chosen(embedded):
    table = embedded.assign(age=embedded["age"].mask(embedded.index < 30, 400))
    chosen = explain_ready(table, where="age >= 60", dictionary={"column": ["age"], "high": [120]})
    assert chosen.summary["rows"]["total"] == (embedded["age"][30:] >= 60).sum()


def test_paths_still_start_from_their_own_files_folder(tmp_path):
    for name, sites in (("first", "AAB"), ("second", "BAB")):
        (tmp_path / name).mkdir()
        pd.DataFrame({"site": list(sites), "age": [1, 2, 3]}).to_csv(tmp_path / name / "t.csv", index=False)
    table = stack([read_table(tmp_path / name / "t.csv") for name in ("first", "second")])
    assert chosen_rows(table, "site == B").origins == ((tmp_path / "first", 1), (tmp_path / "second", 2))


@pytest.mark.parametrize(
    ("where", "said"),
    [("age > 500", "No row"), ("agee > 5", "Did you mean 'age'"), ("age > 92", "Among the rows where age > 92")],
)
def test_a_condition_that_leaves_nothing_to_explain_is_named(embedded, where, said):
    with pytest.raises(am.InputError, match=said):
        explain_ready(embedded, where=where)
