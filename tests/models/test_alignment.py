"""Ids and pandas indexes in a model's answers are checked against the table's, and are never answers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from torch import nn

import anchormap as am
from anchormap.files.reader import read_table, stack
from tests.support import explain_ready

MODELS = {
    "embedding": lambda rows: am.from_arrays(rows.filter(like="emb_")),
    "log risk": lambda rows: am.from_arrays("emb_*", log_risk=rows["log_risk"]),
    "curves": lambda rows: am.from_arrays("emb_*", curves=pd.DataFrame({5: np.exp(-rows["log_risk"])})),
    "curves and times": lambda rows: am.from_arrays("emb_*", curves=np.exp(-rows[["log_risk"]]), times=[5]),
    "probabilities": lambda rows: am.from_arrays("emb_*", probabilities=rows[["emb_0"]].abs()),
    "mapping": lambda rows: am.from_arrays("emb_*", probabilities={"a": rows["emb_0"].abs()}),
    "inputs": lambda rows: am.from_torch(nn.Linear(4, 1), rows.filter(like="emb_"), head="log_hazard"),
}
LABELS = {
    "numbers": lambda rows: rows,
    "ids": lambda rows: rows.set_index("id"),
    "unnamed ids": lambda rows: rows.set_axis(rows["id"].to_numpy()),
}


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("model", MODELS)
def test_answers_in_another_order_are_refused(model, labels, embedded):
    shuffled = embedded.sample(frac=1, random_state=0)
    for table, other in ((embedded, shuffled), (shuffled, embedded)):
        assert len(MODELS[model](LABELS[labels](table)).outputs(read_table(table)).embedding) == 600
        with pytest.raises(am.InputError, match="Sort them alike"):
            MODELS[model](LABELS[labels](other)).outputs(read_table(table))


def test_an_index_that_says_nothing_is_no_obstacle(embedded):
    part = embedded.sample(200, random_state=0)
    fresh = part.reset_index(drop=True)
    for table, answers in ((part, fresh), (fresh, part)):
        assert MODELS["log risk"](answers).outputs(read_table(table)).log_risk == pytest.approx(part["log_risk"])
    with pytest.raises(am.InputError, match="pandas index"):
        MODELS["log risk"](embedded.sample(200, random_state=1)).outputs(read_table(part))


def test_the_index_runs_on_through_a_test_table(embedded):
    first, second = embedded[::2], embedded[1::2]
    table = stack([read_table(first), read_table(second)])
    assert len(MODELS["embedding"](pd.concat([first, second])).outputs(table).embedding) == 600
    with pytest.raises(am.InputError, match="pandas index"):
        MODELS["embedding"](embedded).outputs(table)


@pytest.mark.parametrize(("name", "kind"), [("id", pd.DataFrame), ("id", pl.from_pandas), ("patient", pd.DataFrame)])
def test_an_id_column_is_checked_and_is_no_dimension(name, kind, embedded):
    table = embedded.drop(columns="id").assign(**{name: np.arange(600) * 7})
    answers = table.filter(regex=f"^emb_|^{name}$")
    result = explain_ready(table, id=name, model=am.from_arrays(kind(answers)), clusters=2)
    assert result.summary["embedding_width"] == 4
    assert result.apply(table, embedding=kind(answers))["cluster 1"].equals(result.rows["cluster 1"])
    with pytest.raises(am.InputError, match=f"differ on '{name}'"):
        result.apply(table, embedding=kind(answers[::-1].reset_index(drop=True)))
