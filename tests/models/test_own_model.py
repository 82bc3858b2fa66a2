"""A user's subclass of `Model` is explained, judged and asked again like any other."""

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index

import anchormap as am

QUICK = {"id": "id", "time": "time", "event": "event", "effort": "quick", "clusters": 2, "quiet": True}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Plain(am.Model):
    columns = ("age", "marker", "ward")

    def read(self, rows):
        return np.column_stack([(rows["age"] - 60) / 10, rows["marker"], rows["ward"] == "icu"])

    def predict(self, inputs):
        return inputs @ [0.5, 0.0, 1.0]


class Embedding(Plain):
    def embed(self, inputs):
        return np.tanh(inputs)


def log_risk(rows):
    return 0.05 * (rows["age"] - 60) + (rows["ward"] == "icu")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": [f"p{at}" for at in range(300)], "age": rng.normal(60, 10, 300).round()})
    rows = rows.assign(marker=rng.normal(size=300), ward=rng.choice(["icu", "open"], 300))
    time = rng.exponential(np.exp(-log_risk(rows)))
    return rows.assign(time=np.minimum(time, 2), event=(time < 2) * 1)


@pytest.fixture(scope="module")
def result(table):
    return am.explain(table, **QUICK, model=Embedding(), concept={"old": table[table["age"] > 65]})


def test_it_is_judged_and_placed_as_its_arrays_would_be(result, table):
    vectors = Embedding().embed(Embedding().read(table))
    ready = am.from_arrays(vectors, log_risk=log_risk(table).to_numpy())
    same = am.explain(table, **QUICK, model=ready, concept={"old": vectors[table["age"] > 65]})
    pd.testing.assert_frame_equal(result.rows, same.rows)
    expected = concordance_index(table["time"], -log_risk(table).round(9), table["event"])
    assert result.summary["concordance"]["test"] == pytest.approx(expected, abs=1e-3)
    assert set(result.summary["leading_inputs"]) == {"age", "ward"}
    placed, anchors = result.apply(table[::-1]), list(result.anchors["anchor"])
    assert np.allclose(placed["log_risk"], log_risk(table)[::-1])
    assert np.allclose(placed[anchors], result.rows[anchors][::-1], atol=1e-6)


def test_why_asks_the_model_itself(result, table):
    sheet = result.why(row="p7", set={"age": 80})
    parts = sheet.attributions.set_index("feature")["contribution"]
    assert parts.sum() == pytest.approx(log_risk(table)[7])
    assert parts["marker"] == pytest.approx(0, abs=1e-9)
    assert parts["age"] == pytest.approx(0.05 * (table["age"][7] - table["age"].mean()), abs=0.03)
    assert sheet.tables["what_if"]["log_risk"].item() == pytest.approx(log_risk(table.assign(age=80))[7])


def test_after_loading_only_the_same_model_is_taken(result, table, tmp_path):
    class Turned(Plain):
        def embed(self, inputs):
            return np.tanh(inputs)[:, ::-1]

    am.save(result, tmp_path / "out")
    for folder in (tmp_path / "out", tmp_path / "out/model"):
        loaded = am.load(folder)
        pd.testing.assert_frame_equal(loaded.apply(table, model=Embedding()), result.apply(table))
        with pytest.raises(am.InputError, match="model="):
            loaded.apply(table)
        for other in (Turned(), Plain()):
            with pytest.raises(am.InputError, match="another embedding"):
                loaded.apply(table, model=other)


def test_one_of_curves_without_an_embedding_is_imitated(table):
    class Curves(Plain):
        times = np.linspace(0.02, 2, 100)

        def predict(self, inputs):
            return np.exp(-np.outer(np.exp(super().predict(inputs)), self.times))

    result = am.explain(table, **QUICK, model=Curves())
    assert result.summary["fidelity"] > 0.9
    assert np.allclose(result.predict_survival(table, times=[1.0])[1.0], np.exp(-np.exp(log_risk(table))))


@pytest.mark.parametrize(
    ("embed", "said"),
    [
        (lambda inputs: inputs - inputs.mean(axis=0), "each row by itself"),
        (lambda inputs: inputs.T, "shape"),
        (lambda inputs: np.where(inputs > 1, np.nan, inputs), "missing or infinite"),
    ],
)
def test_a_wrong_embedding_is_refused(table, embed, said):
    with pytest.raises(am.InputError, match=said):
        am.explain(table, **QUICK, model=type("Wrong", (Plain,), {"embed": staticmethod(embed)})())


def test_the_class_in_place_of_an_instance_is_refused(table):
    with pytest.raises(am.InputError, match="instance"):
        am.explain(table, **QUICK, model=Plain)
