import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import concordance_index
from scipy.stats import ortho_group

import anchormap as am
from tests.support import codes, explain_ready, message, save_undrawn

BASELINE = pd.DataFrame({"time": np.arange(1.0, 90), "cumulative_hazard": np.arange(1, 90) / 70})


def test_training_finds_the_planted_risks(trained):
    assert trained.summary["concordance"]["test"] > 0.68
    assert list(trained.anchors["anchor"]) == ["cluster 1", "cluster 2", "cluster 3"]
    assert trained.anchors["median_survival"].is_monotonic_increasing
    leaders = set(trained.features.groupby("anchor").head(1)["feature"])
    assert "cancer" in leaders
    assert leaders <= {"cancer", "creatinine", "age", "albumin"}


def test_the_split_has_the_papers_shares(trained):
    assert trained.rows["split"].value_counts().to_dict() == {
        "train": 672,
        "view": 270,
        "validation": 168,
        "anchor": 90,
    }


def test_apply_gives_the_fitted_values_for_any_rows_and_column_order(trained, cohort):
    with pytest.warns(UserWarning, match="missing values"):
        placed = trained.apply(cohort[cohort.columns[::-1]])
    fitted = trained.rows.drop(columns=["split", "fold", "log_risk"])
    pd.testing.assert_frame_equal(placed[fitted.columns], fitted, atol=1e-6)
    assert trained.apply(cohort.iloc[5:7])["cluster 1"].tolist() == pytest.approx(placed["cluster 1"][5:7].tolist())


def test_a_category_first_seen_later_is_counted(trained, cohort):
    later = cohort.dropna().head(20).assign(ward=["west", "west"] + ["north"] * 18)
    with pytest.warns(UserWarning, match="2 in 'ward'"):
        assert trained.apply(later)["cluster 1"].notna().all()


def test_test_rows_never_shape_the_nets(cohort):
    split = np.where(np.arange(400) < 280, "train", "test")
    first = cohort.head(400).assign(split=split)
    second = first.assign(
        age=np.where(split == "test", first["age"] + 20, first["age"]),
        time=np.where(split == "test", first["time"][::-1], first["time"]),
    )
    searches = [
        am.explain(table, time="time", event="event", split="split", search="quick", clusters=2, quiet=True).tables[
            "search"
        ]
        for table in (first, second)
    ]
    pd.testing.assert_frame_equal(*searches)


def test_numbers_equal_a_direct_computation(embedded):
    model = am.from_arrays("emb_*", log_risk="log_risk", baseline=BASELINE)
    table = embedded.assign(split=np.where(np.arange(600) % 4, "view", "anchor"))
    result = explain_ready(table, model=model, split="split", clusters="none", concept="sick: cancer == metastatic")
    vectors, split = embedded.filter(like="emb_").to_numpy(), result.rows["split"]
    centred = vectors - vectors[split == "anchor"].mean(axis=0)
    direction = centred[(split == "anchor") & (embedded["cancer"] == "metastatic")].mean(axis=0)
    cosine = centred @ direction / np.linalg.norm(centred, axis=1) / np.linalg.norm(direction)
    assert result.rows["sick"].to_numpy() == pytest.approx(cosine)
    top = embedded[(split == "view") & (cosine >= np.sort(cosine[split == "view"])[int(0.9 * 450) - 1])]
    curve = np.exp(-np.outer(np.exp(top["log_risk"]), BASELINE["cumulative_hazard"])).mean(axis=0)
    anchor = result.anchors.iloc[0]
    assert anchor["median_survival"] == BASELINE["time"][np.argmax(curve <= 0.5)]
    assert (
        anchor["observed_median_survival"] == KaplanMeierFitter().fit(top["time"], top["event"]).median_survival_time_
    )
    assert anchor["length_p"] == 0.001
    expected = concordance_index(embedded["time"], -embedded["log_risk"], embedded["event"])
    assert result.summary["concordance"]["test"] == pytest.approx(expected)
    assert not {"log_risk", "emb_0", "id", "time"} & set(result.features["feature"])


def test_curves_give_what_log_risk_and_baseline_give(embedded):
    curves = np.exp(-np.outer(np.exp(embedded["log_risk"]), BASELINE["cumulative_hazard"]))
    models = [
        am.from_arrays("emb_*", log_risk="log_risk", baseline=BASELINE),
        am.from_arrays("emb_*", curves=curves, times=BASELINE["time"]),
        am.from_arrays("emb_*", curves=pd.DataFrame(curves, columns=BASELINE["time"])),
    ]
    first, *others = (explain_ready(embedded, model=model, drop="log_risk", clusters=2) for model in models)
    for other in others:
        pd.testing.assert_frame_equal(first.tables["outcomes"], other.tables["outcomes"])


def test_ids_in_an_embeddings_file_are_joined_and_are_no_dimension(embedded, tmp_path):
    table, path = embedded.assign(patient_id=1000 + embedded.index), tmp_path / "embedding.csv"
    answers = table.filter(regex="patient_id|emb_")
    answers.to_csv(path, index=False)
    result = explain_ready(table, model=am.from_arrays(path), clusters=2)
    assert result.summary["embedding_width"] == 4
    answers[::-1].to_csv(path, index=False)
    assert explain_ready(table, model=am.from_arrays(path), clusters=2).rows.equals(result.rows)


def test_rotating_the_embedding_and_shuffling_the_rows_changes_nothing(embedded):
    table = embedded.assign(split=np.where(np.arange(600) % 4, "view", "anchor"))
    moved, names = table.sample(frac=1, random_state=0), list(table.filter(like="emb_"))
    moved[names] = moved[names].to_numpy() @ ortho_group.rvs(4, random_state=0)
    first, second = (explain_ready(each, split="split", clusters=3) for each in (table, moved))
    pd.testing.assert_frame_equal(first.features, second.features)


def test_without_predictions_only_observed_survival_is_given(embedded, tmp_path):
    result = explain_ready(embedded.assign(split="test"), split="split", model=am.from_arrays("emb_*"), clusters=2)
    assert result.anchors["median_survival"].isna().all()
    assert result.anchors["observed_median_survival"].is_monotonic_increasing
    am.save(result, tmp_path, quiet=True)
    assert list(tmp_path.glob("figures/*observed-curves*"))
    assert not list(tmp_path.glob("figures/*survival-heatmap*"))


@pytest.mark.parametrize(("embedding", "said"), [(np.ones((600, 3)), "collapsed"), (np.arange(600.0), "one column")])
def test_a_degenerate_embedding_offers_no_clusters(embedded, embedding, said, tmp_path):
    result = explain_ready(embedded, model=am.from_arrays(embedding))
    assert result.anchors.empty
    assert said in save_undrawn(result, tmp_path).read_text(encoding="utf-8")


def test_an_empty_bin_is_missing_and_never_zero(embedded):
    result = explain_ready(embedded, model=am.from_arrays(np.eye(2)[(embedded["sex"] == "male") * 1]), clusters=2)
    shares = result.tables["feature_shares"]
    assert shares.loc[shares["bin"] == 4, "share"].isna().all()
    assert shares.loc[shares["bin"] == 7, "share"].notna().all()


def test_columns_that_give_the_outcome_away_are_named_first(embedded):
    leaky = embedded.assign(cause=np.where(embedded["event"], "heart", None), stay=embedded["time"] * 30 + 1)
    result = explain_ready(leaky, clusters=2)
    assert codes(result)[0] == "leak"
    assert [name for name in leaky if f"'{name}'" in message(result, "leak")] == ["cause", "stay"]


def test_ids_constants_codes_and_entry_times_are_reported(embedded, rng):
    odd = embedded.assign(
        row=range(600), one=1, remark=[f"seen {n}" for n in range(600)], home_region=rng.integers(1, 9, 600)
    )
    result = explain_ready(odd.assign(entry_time=rng.random(600)), clusters=2)
    assert all(f"'{name}'" in message(result, "left_out") for name in ("row", "one", "remark"))
    assert "'home_region'" in message(result, "codes")
    assert "'entry_time'" in message(result, "late_entry")


def test_repeated_ids_stay_together_and_missing_times_are_only_viewed(embedded):
    table = embedded.assign(id=np.arange(600) // 3, time=embedded["time"].where(embedded.index % 50 > 0))
    result = explain_ready(table, clusters=2)
    assert result.rows.groupby("id")["split"].nunique().max() == 1
    assert set(result.rows["split"][table["time"].isna()]) == {"view"}
    assert {"repeated_ids", "missing_outcome"} <= set(codes(result))


def test_groups_add_to_clusters_and_the_dictionary_names_features(embedded):
    dictionary = {"column": ["age", "ghost"], "name": ["Age in years", "x"]}
    result = explain_ready(embedded, group="sex", concept="censored", clusters=2, dictionary=dictionary)
    assert set(result.anchors["anchor"]) == {"cluster 1", "cluster 2", "sex=female", "sex=male", "censored"}
    assert set(result.features.loc[result.features["feature"] == "age", "name"]) == {"Age in years"}
    assert "sex" not in set(result.features["feature"])
    assert "'ghost'" in message(result, "dictionary")
