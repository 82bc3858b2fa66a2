"""Predicting, validating and explaining one patient with a saved result."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index

import anchormap as am
from tests.support import ROOT, codes, explain_ready, message, save_undrawn, with_embedding

pytestmark = pytest.mark.filterwarnings("ignore:.*missing values")
OLD = ROOT / "tests" / "store" / "saved" / "format-1"


@pytest.fixture(scope="module")
def folder(trained, tmp_path_factory):
    return save_undrawn(trained, tmp_path_factory.mktemp("trained")).parent


@pytest.fixture(scope="module")
def other():
    return am.datasets.simulate_cohort(1_500, seed=7)


def test_apply_gives_the_risks_of_the_whole_curves(trained, other):
    placed = trained.apply(other.head(20), horizon=[12, 24.5])
    assert list(placed.columns[-4:]) == ["log_risk", "risk_12", "risk_24.5", "notes"]
    assert 1 - trained.predict_survival(other.head(20), times=[24.5])[24.5].to_numpy() == pytest.approx(
        placed["risk_24.5"]
    )
    assert placed["risk_12"].corr(placed["log_risk"], method="spearman") == pytest.approx(1)
    with pytest.raises(am.InputError, match="past the follow-up"):
        trained.apply(other.head(), horizon=1e5)


def test_the_unit_and_the_horizon_reach_the_page(embedded, tmp_path):
    model = am.from_arrays(
        "emb_*", log_risk="log_risk", baseline={"time": [1, 20, 99], "cumulative_hazard": [0, 0.2, 1]}
    )
    result = explain_ready(embedded, model=model, clusters=2, time_unit="months", horizon=24)
    page = save_undrawn(result, tmp_path).read_text(encoding="utf-8")
    assert "24 months" in page
    assert "at time 24" not in page
    with pytest.raises(am.InputError, match="in days, and the model's is in months"):
        result.validate(embedded.assign(days=30 * embedded["time"]), time="days")
    assert set(result.tables["performance"]["horizon"].dropna()) == set(result.tables["calibration"]["time"]) == {24}
    expected = 1 - np.exp(-0.2 * np.exp(embedded["log_risk"]))
    assert am.load(tmp_path).apply(embedded)["risk_24"].to_numpy() == pytest.approx(expected)


def test_validating_the_test_rows_gives_explains_own_figures(cohort):
    cohort = with_embedding(cohort).assign(part=np.where(cohort.index < 840, "train", "test"))
    trained = explain_ready(cohort, split="part", clusters=3)
    again = trained.validate(cohort[840:])
    pd.testing.assert_frame_equal(again.performance, trained.tables["performance"], atol=1e-6)
    assert "not_new" not in codes(again)
    whole = trained.validate(cohort.assign(id=np.arange(1_200)).sample(frac=1, random_state=0))
    assert "840 patients" in message(whole, "not_new")
    pd.testing.assert_frame_equal(whole.performance, again.performance, atol=1e-6)
    assert set(whole.anchors["verdict"]) == set(again.anchors["verdict"]) <= {"not_new", "not_supported"}


def test_explain_says_whether_its_events_were_enough(trained, cohort):
    size, lines = trained.summary["sample_size"], trained.tables["formula"]
    further = lines["other"].notna() | (lines["level"] == "(missing)") | lines.duplicated(["term", "level"])
    assert further.any()
    assert (size["parameters"], size["events"], size["is_enough"]) == (
        12 + further.sum(),
        trained.summary["parts"]["training"][1],
        True,
    )
    assert "few_events" not in codes(trained)


def test_anchors_hold_in_a_like_cohort_and_not_with_shuffled_outcomes(trained, other):
    supported = trained.anchors["verdict"] == "supported"
    assert set(trained.validate(other).anchors["verdict"][supported]) == {"holds"}
    shuffled = trained.validate(
        other.assign(time=other["time"].to_numpy()[::-1], event=other["event"].to_numpy()[::-1])
    )
    assert set(shuffled.anchors["verdict"][supported]) == {"differs"}
    assert "miscalibrated" in codes(shuffled)


def test_the_validate_command(folder, other, command, tmp_path, undrawn):
    other.to_csv(path := tmp_path / "other.csv", index=False)
    assert command("validate", folder, path, "--out", tmp_path / "v", "--horizon", 12).stdout.startswith("Outcome:")
    found = {
        name: pd.read_csv(tmp_path / "v" / "tables" / f"{name}.csv")
        for name in ("performance", "rows", "characteristics")
    }
    assert found["performance"]["value"][0] == pytest.approx(
        concordance_index(other["time"], -found["rows"]["log_risk"], other["event"])
    )
    assert (
        found["characteristics"].query("feature == 'age' and group == 'validation'")["median"].item()
        == other["age"].median()
    )
    assert "holds a fitted result" in command("validate", folder, path, "--out", folder, code=2).stderr
    other.drop(columns="event").to_csv(path, index=False)
    assert "no column 'event'" in command("validate", folder, path, "--out", tmp_path / "v", code=2).stderr


def test_contributions_add_up_for_a_fitted_row_and_for_the_same_row_in_a_table(trained, cohort):
    ids = list(cohort["id"][[5, 2]])
    sheets, placed = trained.why(row=ids, horizon=24), trained.apply(cohort.loc[[5, 2]], horizon=24)
    assert list(sheets.attributions.groupby("id", sort=False)["feature"].first()) == ["(base)"] * 2
    assert list(sheets.attributions.groupby("id", sort=False)["contribution"].sum()) == pytest.approx(
        list(placed["log_risk"])
    )
    by_then = sheets.tables["risk_attributions"].query("time == 24").groupby("id", sort=False)["contribution"].sum()
    assert list(by_then) == pytest.approx(list(placed["risk_24"]))
    alone = trained.why(cohort, row=ids[0], horizon=24).attributions
    pd.testing.assert_frame_equal(alone, sheets.attributions.head(len(alone)))


def test_the_why_command_and_its_what_if(folder, trained, cohort, command, tmp_path, undrawn):
    row = cohort.query("cancer == 'none'").head(1)
    given = ("why", folder, "--row", row["id"].item(), "--out", tmp_path)
    assert "no causal claim" in (done := command(*given, "--set", "cancer=metastatic")).stdout
    assert "unlike" not in done.stderr
    changed = pd.read_csv(tmp_path / "tables" / "what_if.csv")["log_risk"].item()
    assert changed == pytest.approx(trained.apply(row.assign(cancer="metastatic"))["log_risk"].item())
    assert "unlike any" in command(*given, "--set", "age=300").stderr
    for more, said in (
        ("--set=cancer=odd", "which holds"),
        ("--set=ghost=1", "doesn't use"),
        ("--row=nobody", "no row"),
    ):
        assert said in command(*given, more, code=2).stderr


@pytest.mark.parametrize("name", ["deepsurv", "deephit-folds"])
def test_folders_of_the_first_release_predict_validate_and_explain(name, other, tmp_path):
    old = am.load(OLD / name)
    placed = old.apply(new := OLD / name / "new.csv")
    assert placed.filter(like="risk_").stack().between(0, 1).all()
    assert old.validate(other).performance["value"][0] > 0.5
    sheets = old.why(new, row=placed["id"][0])
    assert sheets.attributions["contribution"].sum() == pytest.approx(placed["log_risk"][0])
    save_undrawn(sheets, tmp_path)


def test_a_what_if_takes_the_name_that_the_sheet_prints(trained):
    inputs = trained.tables["inputs"].replace({"name": {"age": "Age (years)"}})
    named, row = replace(trained, tables=trained.tables | {"inputs": inputs}), trained.rows["id"][0]
    by_name, by_column = (named.why(row=row, set=f"{each}=31") for each in ("age (years)", "age"))
    pd.testing.assert_frame_equal(by_name.tables["what_if"], by_column.tables["what_if"])
    assert by_name.tables["what_if"]["log_risk"][0] != by_name.tables["rows"]["log_risk"][0]
