"""A model's answers are joined to the table by id, and neither ids nor the table's own columns are answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import anchormap as am
from anchormap.files.reader import read_table, stack
from anchormap.tables.conditions import chosen_rows
from tests.support import explain_ready

SIZE = 40
VALUES = np.random.default_rng(0).uniform(0.1, 0.9, (SIZE, 3)).round(4)
IDS = {
    "text": np.array([f"p{at:02d}" for at in range(SIZE)]),
    "numbers": 1_000 + 7 * np.arange(SIZE),
    "padded": np.array([f"{at:04d}" for at in range(50, 50 + SIZE)]),
}
FORMS = {
    "same name": lambda frame: frame.rename_axis("case").reset_index(),
    "other name": lambda frame: frame.rename_axis("patient_id").reset_index(),
    "last, any name": lambda frame: frame.assign(who=frame.index).reset_index(drop=True),
    "named index": lambda frame: frame.rename_axis("who"),
    "nameless index": lambda frame: frame,
}


def table_of(ids, **more):
    return replace(read_table(pd.DataFrame({"case": ids, **more})), id_column="case")


def embedding(source, table):
    return am.from_arrays(source).outputs(table).embedding


def saved(frame, kind, folder):
    has_index = not isinstance(frame.index, pd.RangeIndex)
    if kind == "frame":
        return frame
    if kind == "polars":
        return pl.from_pandas(frame.reset_index(drop=not has_index))
    getattr(frame, f"to_{kind}")(path := folder / f"answers.{kind}", index=has_index)
    return path


@pytest.mark.parametrize("kind", ["frame", "csv", "parquet", "polars"])
def test_shuffling_answers_that_have_ids_changes_nothing(kind, tmp_path):
    rng = np.random.default_rng(1)
    for ids in IDS.values():
        for form in FORMS.values():
            rows, lines = rng.permutation(SIZE)[: rng.integers(1, SIZE + 1)], rng.permutation(SIZE)
            answers = form(pd.DataFrame(VALUES, ids, ["a", "b", "c"]).iloc[lines])
            assert embedding(saved(answers, kind, tmp_path), table_of(ids[rows])) == pytest.approx(VALUES[rows])


def test_a_few_lines_are_joined_too():
    answers = pd.DataFrame(VALUES[:3]).assign(who=IDS["numbers"][:3])[::-1].reset_index(drop=True)
    assert embedding(answers, table_of(IDS["numbers"][:3])) == pytest.approx(VALUES[:3])
    curves = am.from_arrays(curves=pd.DataFrame({1: [1.0], 2: [0.5]})).outputs(table_of([1])).curves
    assert curves.values.tolist() == [[1, 0.5]]


def test_every_kind_of_answer_is_joined():
    ids, net = IDS["text"], torch.nn.Linear(3, 1)
    frame, table = pd.DataFrame(VALUES, ids, ["a", "b", "c"]).sample(frac=1, random_state=0), table_of(ids)
    curves = pd.DataFrame({1: frame["a"], 2: frame["a"] / 2})
    for own, chances in ((curves, frame), (curves.T, dict(frame.items()))):
        found = am.from_arrays(VALUES, log_risk=frame["b"], curves=own, probabilities=chances).outputs(table)
        assert found.log_risk == pytest.approx(VALUES[:, 1])
        assert found.curves.survival(np.arange(SIZE), np.array([2.0]))[:, 0] == pytest.approx(VALUES[:, 0] / 2)
        assert found.probabilities["c"] == pytest.approx(VALUES[:, 2])
    expected = net(torch.tensor(VALUES).float()).detach().numpy()[:, 0]
    assert am.from_torch(net, frame, head="log_hazard").outputs(table).log_risk == pytest.approx(expected, abs=1e-6)


def test_answers_that_cannot_be_joined_are_refused():
    ids = IDS["text"]
    frame = pd.DataFrame(VALUES, ids)
    for answers, said in (
        (frame.drop(["p03", "p07"]), "2 ids.*'p03' and 'p07'"),
        (pd.concat([frame, frame[5:6] / 2]), "repeats the id 'p05'"),
        (frame.set_axis([f"slide {each}" for each in ids]), "labels that the table lacks"),
    ):
        with pytest.raises(am.InputError, match=said):
            am.from_arrays(VALUES, log_risk=answers[0]).outputs(table_of(ids))
    with pytest.raises(am.InputError, match="labels that the table lacks"):
        embedding(frame.set_axis([f"slide {each}" for each in ids]), table_of(ids))


def test_a_count_of_lines_is_no_id_and_is_asked_about_where_it_may_be():
    fresh, mixed = pd.DataFrame(VALUES), np.random.default_rng(0).permutation(SIZE)
    for ids in (np.arange(SIZE), np.arange(SIZE) + 1, mixed + 1, IDS["text"]):
        assert embedding(fresh, table_of(ids)) == pytest.approx(VALUES)
    assert embedding(fresh.rename_axis("case"), table_of(mixed)) == pytest.approx(VALUES[mixed])
    for answers, ids in ((fresh, mixed), (fresh.iloc[mixed], IDS["text"]), (fresh.iloc[mixed], np.arange(SIZE) + 1)):
        with pytest.raises(am.InputError, match="may be ids"):
            embedding(answers, table_of(ids))


def test_slices_of_one_frame_go_by_its_index():
    whole = pd.DataFrame(VALUES).add_prefix("e").assign(case=np.arange(SIZE) + 1)
    for part in (whole.sample(frac=1, random_state=0), whole.sample(25, random_state=0)):
        table, own = replace(read_table(part[["case"]]), id_column="case"), part.drop(columns="case")
        assert embedding(own, table) == pytest.approx(own.to_numpy())
    table = stack([read_table(whole[["case"]][::2]), read_table(whole[["case"]][1::2])])
    assert embedding(whole[::-1], table) == pytest.approx(np.r_[VALUES[::2], VALUES[1::2]])


def test_several_rows_of_one_patient_go_by_their_own_ids():
    patients, slides = np.repeat(IDS["text"][:20], 2), IDS["numbers"]
    answers = pd.DataFrame(VALUES).assign(case=patients, slide_id=slides).iloc[np.arange(SIZE) ^ 1]
    assert embedding(answers, table_of(patients, slide_id=slides)) == pytest.approx(VALUES)


def test_answers_in_row_order_are_of_the_whole_file():
    table = chosen_rows(table_of(np.arange(SIZE) + 1, x=VALUES[:, 0]), "x > 0.5")
    for answers in (VALUES, pd.DataFrame(VALUES), pd.DataFrame(VALUES).assign(case=np.arange(SIZE) + 1)[::-1]):
        assert embedding(answers, table) == pytest.approx(VALUES[VALUES[:, 0] > 0.5])


def test_a_frame_of_booleans_is_numbers():
    frame, table = pd.DataFrame(VALUES > 0.5), table_of(IDS["text"])
    assert embedding(frame, table) == pytest.approx(1.0 * (VALUES > 0.5))
    found = am.from_torch(torch.nn.Linear(3, 1), frame, head="log_hazard").outputs(table)
    assert found.embedding == pytest.approx(1.0 * (VALUES > 0.5))


def test_the_tables_own_columns_are_no_dimensions_then_or_later(embedded):
    table = embedded.drop(columns=embedded.filter(like="emb_").columns)
    answers = embedded.filter(regex="^(emb_|id$|time$|event$|age$|cancer$)").sample(frac=1, random_state=0)
    result = explain_ready(table, model=am.from_arrays(answers), clusters=2)
    assert result.summary["embedding_width"] == 4
    placed = result.apply(table.drop(columns=["time", "event"])[:9], embedding=answers.iloc[:, ::-1])
    plainly = result.apply(table[:9], embedding=embedded.filter(like="emb_").to_numpy()[:9])
    assert list(placed["cluster 1"]) == pytest.approx(list(plainly["cluster 1"]))
    for copy in (table["time"] / 12, 1 - table["event"]):
        with pytest.raises(am.InputError, match="holds the outcome itself"):
            explain_ready(table, model=am.from_arrays(np.c_[embedded.filter(like="emb_"), copy]))
