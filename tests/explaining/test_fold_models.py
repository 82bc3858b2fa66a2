"""A user's models from cross-validation, whose embeddings share no axes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import zscore

import anchormap as am
from anchormap.cli.main import main
from anchormap.explaining.anchors.concepts import Concept
from anchormap.explaining.anchors.directions import held_out_projections, make_anchor_sets
from anchormap.explaining.anchors.matching import cluster_reliability, match_profiles
from anchormap.explaining.fold_models import _have_own_axes
from anchormap.models.model import FittedModel, Outputs
from anchormap.models.resampling import Fit, Part
from tests.support import concordance_in_folds, save_undrawn

OPTIONS = {"id": "id", "time": "time", "event": "event", "effort": "quick", "quiet": True}


def cohort(rows=300, folds=3):
    """Three kinds, with each fold's model turned, stretched and shifted, and its risks with a zero of their own."""
    rng = np.random.default_rng(0)
    kind, fold = rng.integers(3, size=rows), np.arange(rows) % folds
    true = (1.2 * rng.normal(size=(3, 12)))[kind] + 0.5 * rng.normal(size=(rows, 12))
    death, end = rng.exponential(40 * np.exp(1.0 - kind)), rng.uniform(20, 100, rows)
    table = pd.DataFrame({"id": [f"p{at}" for at in range(rows)], "age": rng.normal(65, 9, rows).round(), "fold": fold})
    table = table.assign(
        grade=np.array(["G1", "G2", "G3"])[kind], time=np.minimum(death, end), event=1 * (death <= end)
    )
    embeddings = [true @ rng.normal(size=(12, 12)) + 3 * rng.normal(size=12) for _ in range(folds)]
    risks = [kind - 1 + rng.normal(0, 0.3, rows) + at / 2 for at in range(folds)]
    return table, embeddings, risks


TABLE, EMBEDDINGS, RISKS = cohort()
OWN = TABLE["fold"].to_numpy(), np.arange(len(TABLE))
MODELS = [am.from_arrays(embedding, log_risk=risk) for embedding, risk in zip(EMBEDDINGS, RISKS, strict=True)]
STACKED = am.from_arrays(np.array(EMBEDDINGS)[OWN], log_risk=np.array(RISKS)[OWN])


def share(values, by):
    return values.groupby(by).transform("mean").var() / values.var()


def overfitted(held_out):
    """A model that has partly memorised the other folds' times."""
    return am.from_arrays(
        EMBEDDINGS[held_out], log_risk=RISKS[0] - (OWN[0] != held_out) * zscore(np.log(TABLE["time"].to_numpy()))
    )


@pytest.fixture(scope="module", params=[dict(reversed(list(enumerate(MODELS)))), STACKED], ids=["all rows", "stacked"])
def result(request):
    return am.explain(TABLE, model=request.param, fold_column="fold", **OPTIONS)


def test_the_anchors_are_the_kinds_and_not_the_folds(result):
    assert len(result.anchors) == 3
    assert (result.anchors["verdict"] == "supported").sum() >= 2
    assert (result.anchors["second_ensemble"] > 0.95).all()
    for name in result.anchors["anchor"]:
        assert share(result.rows[name], TABLE["fold"]) < 0.02
        assert share(result.rows[name], TABLE["grade"]) > 0.8


def test_each_row_has_its_own_folds_risk_and_pairs_are_within_folds(result):
    assert list(result.rows["fold"]) == list(TABLE["fold"])
    assert np.allclose(result.rows["log_risk"], np.array(RISKS)[OWN], atol=1e-6)
    expected = concordance_in_folds(TABLE["time"], np.array(RISKS)[OWN], TABLE["event"], TABLE["fold"])
    assert result.summary["concordance"]["test"] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore")
def test_a_saved_result_answers_new_rows_only_by_its_formula(result, tmp_path):
    am.save(result, tmp_path / "out", quiet=True)
    loaded, new = am.load(tmp_path / "out"), TABLE.assign(id="new " + TABLE["id"], age=TABLE["age"] + 0.5)
    for ask in (
        lambda: loaded.apply(new),
        lambda: loaded.apply(new, embedding=EMBEDDINGS[0]),
        lambda: loaded.validate(new),
        lambda: loaded.why(row="p1"),
    ):
        with pytest.raises(am.InputError, match="cross-validation"):
            ask()
    placed = loaded.apply(new, formula=True)
    assert placed["log_risk"].notna().all()
    assert placed["cluster 1"].isna().all()


def test_the_command_takes_an_embedding_for_each_fold(tmp_path):
    TABLE.assign(risk=np.array(RISKS)[OWN], fold=TABLE["fold"].map({0: "f8", 1: "f9", 2: "f10"})).to_csv(
        tmp_path / "t.csv", index=False
    )
    words = [
        "explain",
        str(tmp_path / "t.csv"),
        "--out",
        str(tmp_path / "out"),
        "--log-risk",
        "risk",
        "--effort",
        "quick",
    ]
    words += ["--id", "id", "--time", "time", "--event", "event", "--fold-column", "fold"]
    for at, embedding in enumerate(EMBEDDINGS):
        # A fold's own rows are the only ones whose kinds a model gets wrong, which shows that it views those.
        np.save(path := tmp_path / f"{at}.npy", np.where((OWN[0] == at)[:, None], embedding[::-1], embedding))
        words += ["--embedding", str(path)]
    assert (ran := CliRunner().invoke(main, words)).exit_code == 0, ran.output
    rows = am.load(tmp_path / "out").rows
    assert share(rows["cluster 1"], TABLE["grade"].to_numpy()[::-1]) > 0.8


@pytest.mark.parametrize(
    ("table", "model", "column", "message"),
    [
        (TABLE, STACKED, None, "--fold-column fold"),
        (TABLE.rename(columns={"fold": "part"}), STACKED, None, "--fold-column part"),
        (TABLE, am.from_arrays(np.array(EMBEDDINGS)[OWN]), None, "--fold-column fold"),
        (TABLE, [overfitted(at) for at in (1, 2, 0)], "fold", "held out '1', '2' and '0'"),
        (TABLE, MODELS, None, "several models"),
        (TABLE, MODELS[:2], "fold", "2 models and 3 folds"),
        (TABLE, dict(enumerate(MODELS, 1)), "fold", "Give one for each"),
        (TABLE, [*MODELS[:2], MODELS[0]], "fold", "same embedding"),
        (TABLE, am.from_arrays(log_risk=RISKS[0]), "fold", "a model for each fold"),
        (TABLE.assign(fold=TABLE["fold"].mask(TABLE.index == 4)), MODELS, "fold", "is empty"),
        (TABLE.assign(id=TABLE["id"].replace("p1", "p0")), MODELS, "fold", "two folds"),
    ],
)
def test_what_would_mix_the_folds_is_refused(table, model, column, message):
    with pytest.raises(am.InputError, match=message):
        am.explain(table, model=model, fold_column=column, **OPTIONS)


def test_a_fold_gets_a_head_only_where_its_model_embedded_the_other_folds():
    whole = am.explain(TABLE, model=list(map(am.from_arrays, EMBEDDINGS)), fold_column="fold", **OPTIONS)
    assert share(whole.rows["log_risk"], TABLE["grade"]) > 0.7
    for ask in (whole.apply, whole.validate, lambda table, **more: whole.why(table, row="p1", **more)):
        with pytest.raises(am.InputError, match="cross-validation"):
            ask(TABLE.assign(age=TABLE["age"] + 0.5), embedding=EMBEDDINGS[0], net=True)
    stacked = am.explain(TABLE, model=am.from_arrays(np.array(EMBEDDINGS)[OWN]), fold_column="fold", **OPTIONS)
    assert stacked.rows["log_risk"].isna().all()
    assert (stacked.anchors["verdict"] == "supported").sum() >= 2


def test_one_model_is_viewed_on_every_row_whatever_folds_the_table_has():
    result = am.explain(TABLE, model=MODELS[0], **OPTIONS)
    assert set(result.rows["split"]) == {"view"}
    assert result.anchors["rows"].sum() == len(TABLE)


def test_no_row_gives_the_direction_of_its_own_group():
    rng, rows = np.random.default_rng(0), np.arange(200)
    fit = Fit(Part(rows[:0], rows[:0], rows, rows), FittedModel(), Outputs(rng.normal(size=(200, 1000))))
    coin = Concept("coin", "concept", rng.random(200) < 0.5)
    (own,) = make_anchor_sets([fit], [None], [coin], seed=0)
    assert np.corrcoef(own.project(fit.outputs.embedding)[:, 0], coin.members)[0, 1] > 0.8
    found = held_out_projections(fit, own, rows, seed=0)[:, 0]
    assert abs(np.corrcoef(found, coin.members)[0, 1]) < 0.25
    (other,) = make_anchor_sets([fit], [None], [replace(coin, members=coin.members ^ (rows == 7))], seed=0)
    assert held_out_projections(fit, other, rows, seed=0)[7, 0] == found[7]


def test_clusters_that_nothing_tells_apart_do_not_come_back():
    rng = np.random.default_rng(0)
    found = np.array([rng.permutation([[2.0], [-1.0], [-1.0]]) for _ in range(5)]) + rng.normal(0, 0.2, (5, 3, 1))
    matched = np.take_along_axis(found, match_profiles(found)[:, :, None], axis=1)
    assert list(cluster_reliability(matched, np.full((5, 3), 25)) > 0.95) == list(matched.mean(axis=0)[:, 0] > 1)


def test_the_page_promises_no_model_for_new_rows(result, tmp_path):
    save_undrawn(result, tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "No one of the folds' models speaks for a new" in page
    assert not any(each in page for each in ("learned from every patient", "places new", "otherwise answer by"))


def test_embeddings_of_only_their_own_folds_are_told_to_be_stacked():
    own = [pd.DataFrame(each, index=TABLE["id"])[OWN[0] == at] for at, each in enumerate(EMBEDDINGS)]
    with pytest.raises(am.InputError, match="No row has a vector in all 3 embeddings"):
        am.explain(TABLE, model=list(map(am.from_arrays, own)), fold_column="fold", **OPTIONS)


def test_a_narrow_embedding_is_not_called_stacked_by_chance(rng):
    level = np.arange(300) % 3
    assert not any(_have_own_axes(rng.normal(size=(300, 4)), level) for _ in range(100))
