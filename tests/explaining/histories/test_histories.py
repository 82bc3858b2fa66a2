"""A model of histories: what it finds, and what later commands do with it."""

import re

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import concordance_index

import anchormap as am
from anchormap.store.saved import write_model
from tests.support import LABEL_FAULTS, codes

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(missing values|impossible|ends before the landmark|The update|Of the model)"
)
TABLE, VISITS, SLOPE = am.datasets.simulate_histories(500)
NEW, LATER, _ = am.datasets.simulate_histories(300, seed=1)
GIVEN = {"id": "id", "time": "months", "event": "event", "history_time": "month", "landmark": [12, 20]}
GIVEN |= {"horizon": [12, 50]}
QUICK = GIVEN | {"search": "quick", "ensemble": 4, "folds": 2, "clusters": 2, "quiet": True}


@pytest.fixture(scope="module")
def result():
    return am.explain(TABLE, history=VISITS, **QUICK)


def test_a_slope_is_found_named_and_drawn_first(result, tmp_path, visit):
    own = TABLE[TABLE["months"] > 12]
    best = concordance_index(own["months"].clip(upper=62.001), -SLOPE[own["id"]], own["event"] * (own["months"] <= 62))
    ours = result.tables["performance"].query("measure == 'concordance' and landmark == 12")["value"].item()
    assert ours > best - 0.04
    assert result.summary["leading_inputs"][0] == "rise in marker"
    assert result.summary["history"]["gains"]["last_values"][1] > 0
    assert result.anchors["description"][0].count("marker") == 1
    course = result.tables["courses"].query("anchor == 'cluster 1' and measure == 'marker'").groupby("place")["value"]
    rises = course.last() - course.first()
    rows = result.rows.query("landmark == 20")
    top = rows["id"][rows["cluster 1"].rank(pct=True) > 0.8]
    latest = VISITS.query("month <= 20").groupby("id")["marker"].last()
    assert course.last()["most like it"] == pytest.approx(latest[top].median())
    assert rises["most like it"] > 0 > rises["least like it"]
    page = visit(am.save(result, tmp_path, quiet=True))
    first = page.locator(".lead svg").first
    assert "marker" in first.text_content()
    assert first.bounding_box()["y"] < 400
    assert not re.search(r"\brows?\b", page.inner_text(".lead"))
    assert not re.search(r"(higher|lower) (highest|lowest)|0\.000 \(.?0\.000 to .?0\.000", page.text_content("main"))
    assert page.locator("p", has_text="Was each of these known").inner_text().count("marker") == 1
    assert page.locator("select[name=stratum] option").all_text_contents() == ["12 months", "20 months"]
    assert page.evaluate(LABEL_FAULTS) == []
    auc = result.tables["performance"].query("measure == 'auc' and horizon == 12 and landmark == 20")["value"].item()
    assert f"{auc:.3f}" in page.locator("[aria-label='Performance at each landmark'] tr").last.text_content()


def test_nothing_after_the_landmark_changes_a_prediction_nor_do_other_patients(result):
    whole, later = result.apply(NEW, history=LATER, landmark=12), LATER["month"] > 12
    assert list(whole["risk_12"].isna()) == list(NEW["months"] < 12)
    for history in (LATER[~later], LATER.assign(marker=LATER["marker"].mask(later, -5e3))):
        pd.testing.assert_frame_equal(result.apply(NEW, history=history, landmark=12), whole)
    one = whole["risk_12"].idxmax()
    alone = result.apply(NEW.loc[[one], ["id", "age", "sex"]], history=LATER, landmark=[20, 12])
    assert list(alone["landmark"]) == [12, 20]
    assert alone["risk_12"][0] == pytest.approx(whole["risk_12"][one])
    assert list(1 - result.predict_survival(NEW, history=LATER, times=[12])[12][NEW["id"][one]]) == pytest.approx(
        list(alone["risk_12"][alone["landmark"] <= NEW["months"][one]])
    )


def test_validate_counts_from_the_landmark_and_an_update_is_a_model(result):
    found, own = result.validate(NEW, history=LATER, landmark=20, update=True), NEW[NEW["months"] > 20]
    risk = result.apply(own, history=LATER, landmark=20)["log_risk"]
    assert found.summary["rows"] == len(own)
    cut = concordance_index(own["months"].clip(upper=70.001), -risk, own["event"] * (own["months"] <= 70))
    assert found.performance["value"][0] == pytest.approx(cut)
    assert set(found.performance["landmark"]) == {20}
    assert found.apply(own, history=LATER, landmark=20)["risk_12"].between(0, 1).all()
    assert "not_new" in codes(result.validate(TABLE, history=VISITS))


def test_follow_up_is_cut_at_the_horizon_and_each_landmark_is_judged(result):
    had = [TABLE["event"].astype(bool) & TABLE["months"].between(at, at + 50, "right") for at in (12, 20)]
    assert result.summary["rows"]["events"] == (had[0] | had[1]).sum()
    assert list(result.tables["performance"].query("measure == 'auc' and horizon == 12")["landmark"].fillna(-1)) == [
        -1,
        12,
        20,
    ]
    with pytest.raises(am.InputError, match="past the longest --horizon"):
        result.apply(NEW, history=LATER, horizon=51)
    both, alone = (result.validate(NEW, history=LATER, landmark=at, horizon=12).performance for at in ([12, 20], 20))
    assert list(both.query("landmark == 20")["value"]) == pytest.approx(list(alone["value"]))
    with pytest.raises(am.InputError, match="not judged at the landmark 15"):
        am.plot.calibration(result, landmark=15)


def test_a_sheet_moves_by_measures_and_adds_up(result, command, tmp_path, visit):
    id = result.rows["id"][result.rows["id"].duplicated()].iloc[0]
    sheets = result.why(row=id)
    placed = result.apply(TABLE[TABLE["id"] == id], history=VISITS, landmark=[12, 20])
    assert set(sheets.attributions["feature"]) <= {"(base)", "age", "sex", "landmark", *VISITS}
    assert sheets.attributions["contribution"].sum() == pytest.approx(placed["log_risk"][1])
    assert list(sheets.tables["landmark_risks"]["risk"]) == pytest.approx(list(placed["risk_12"]))
    assert sheets.tables["moves"]["change"].sum() == pytest.approx(placed["log_risk"].diff()[1])
    then, curve = TABLE.query("months > 20"), sheets.tables["row_curves"].query("time == 12")
    assert 1 - curve["cohort"].item() == pytest.approx(
        KaplanMeierFitter().fit(then["months"] - 20, then["event"]).predict(12), abs=0.005
    )
    assert sheets.tables["measurements"]["time"].max() <= 20
    write_model(result, tmp_path)
    TABLE.to_csv(table := tmp_path / "table.csv", index=False)
    VISITS.to_csv(visits := tmp_path / "visits.csv", index=False)
    assert b"sim0" not in (tmp_path / "model/model.json").read_bytes()
    command("why", tmp_path / "model", table, "--history", visits, "--row", id, "--out", tmp_path / "why")
    assert list(pd.read_csv(tmp_path / "why/tables/moves.csv")["change"]) == pytest.approx(
        list(sheets.tables["moves"]["change"])
    )
    assert visit(tmp_path / "why/report.html").evaluate(LABEL_FAULTS) == []
    command("apply", tmp_path, table, "--history", visits, "--out", tmp_path / "risks.csv")
    assert list(pd.read_csv(tmp_path / "risks.csv", index_col="id")["risk_12"][id]) == pytest.approx(
        list(placed["risk_12"])
    )


def test_apply_gives_each_landmark_that_a_patient_has_reached(result):
    """Without a follow-up time, a patient has come as far as their history."""
    every = result.apply(NEW, history=LATER, landmark=[12, 20])
    for table, end in [
        (NEW, NEW.set_index("id")["months"]),
        (NEW[["id", "age", "sex"]], LATER.groupby("id")["month"].max()),
    ]:
        found = result.apply(table, history=LATER)
        wanted = every[(every["landmark"] == 12) | (every["id"].map(end) >= 20)].reset_index(drop=True)
        assert len(NEW) < len(found) < len(every)
        assert found[["id", "landmark"]].equals(wanted[["id", "landmark"]])
        assert list(found["risk_12"][wanted["risk_12"].notna()]) == pytest.approx(list(wanted["risk_12"].dropna()))
    early = NEW.query("12 < months < 20").head(2)
    assert result.predict_survival(early, history=LATER, times=[12]).index.names == ["id", "landmark"]


def test_each_sheet_leads_with_its_own_latest_landmark_in_the_measures_own_values(result, tmp_path, visit, undrawn):
    late, early = NEW.query("months > 30")["id"].iloc[0], NEW.query("14 < months < 20")["id"].iloc[0]
    lines = LATER.assign(marker=LATER["marker"].mask((LATER["month"] == 0) & LATER["id"].isin(NEW["id"].tail(5)), 640))
    lines = lines.assign(pulse=lines["pulse"].mask(lines["id"] == early))
    sheets = result.why(NEW, history=lines, row=[late, early], formula=True)
    latest = result.apply(NEW[NEW["id"].isin([late, early])], history=lines, formula=True).groupby("id").last()
    assert list(sheets.tables["rows"]["landmark"]) == [20, 12]
    assert list(sheets.tables["rows"]["risk_12"]) == pytest.approx(list(latest["risk_12"][[late, early]]))
    assert ["landmark at 20 months" in each for each in sheets.findings] == [True, False]
    assert sheets.tables["row_curves"].query("time == 12")["cohort"].nunique() == 2
    assert "'marker'" not in " ".join(each.message for each in sheets.warnings)
    assert "'marker'" in " ".join(
        each.message
        for each in result.why(NEW, history=lines, row=NEW["id"].tail(5)[NEW["months"] > 12].iloc[0]).warnings
    )
    own = lines[lines["id"] == late].dropna(subset="marker")
    (_, before), (time, after) = (own[own["month"] <= at][["month", "marker"]].iloc[-1] for at in (12, 20))
    text = visit(am.save(sheets, tmp_path, quiet=True)).locator(".sheet").first.inner_text()
    assert f"marker {'rose' if after > before else 'fell'} from {before:g} to {after:g} (×" in text
    assert f"{after:g} at {time:g} months" in text
    assert early not in text


def test_a_sheet_names_a_missing_value_that_is_among_the_weakest(result, tmp_path, visit, undrawn, monkeypatch):
    monkeypatch.setattr("anchormap.explaining.reuse.sheet.SHOWN_FEATURES", 1)
    sheets = result.why(NEW.query("months > 30").head(1).assign(sex=None), history=LATER, net=True)
    assert "missing: sex" in visit(am.save(sheets, tmp_path, quiet=True)).inner_text(".sheet")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("measure", "value"), [("marker", 70), ("marker", ""), ("mood", "low")])
def test_setting_a_measure_equals_changing_its_latest_reading(result, measure, value):
    known = VISITS.dropna(subset=measure).query("month <= 20").groupby("id").tail(1)
    line = known[known["id"].isin(TABLE.query("months > 20")["id"]) & (known[measure] != value)].head(1)
    changed = VISITS.assign(**{measure: VISITS[measure].mask(VISITS.index.isin(line.index), value or np.nan)})
    table = TABLE[TABLE["id"].isin(line["id"])]
    wanted = result.apply(table, history=changed, landmark=20, net=True)["risk_12"].item()
    source = {} if value else {"table": table, "history": VISITS}
    sheets = result.why(row=line["id"].item(), set={measure.title(): value}, net=True, **source)
    assert sheets.tables["what_if"]["risk_12"].item() == pytest.approx(wanted)
    assert sheets.tables["rows"]["risk_12"].item() != pytest.approx(wanted)


@pytest.mark.parametrize(
    ("said", "given"),
    [
        ("Give these patients' with --history", {"history": None}),
        ("predicts from 12 and 20", {"landmark": 15}),
        ("no reading of 'pulse'.*--without", {"history": LATER.drop(columns="pulse")}),
        ("It has 'markr'", {"history": LATER.rename(columns={"marker": "markr"})}),
        ("seem to have changed.*'pulse'", {"history": LATER.assign(pulse=LATER["pulse"] / 60)}),
        ("'weight'", {"history": LATER.assign(weight=LATER["weight"] * 2.2)}),
        ("long before the landmark", {"history": LATER.query("month == 0")}),
        ("unit of time seems to have changed", {"history": LATER.assign(month=LATER["month"] * 30)}),
        ("unit of time seems to have changed", {"history": LATER.assign(month=LATER["month"] / 12)}),
    ],
)
def test_a_later_history_that_does_not_fit_is_refused(result, said, given):
    with pytest.raises(am.InputError, match=said):
        result.apply(NEW, **{"history": LATER} | given)


def test_a_patient_whom_the_history_missed_gets_no_risk(result):
    id = NEW["id"][NEW["months"].idxmax()]
    history = LATER[LATER["id"] != id]
    with pytest.warns(UserWarning, match=f"no reading by the landmark of '{id}'"):
        assert result.apply(NEW, history=history).set_index("id")["risk_12"][id].isna().all()
    assert result.validate(NEW, history=history).summary["rows"] == (NEW["months"] > 12).sum() - 1
    with pytest.raises(am.InputError, match="no reading"):
        result.why(NEW, history=history, row=id)


def test_a_measure_can_be_done_without(result):
    with pytest.warns(UserWarning, match="is read without"):
        assert result.apply(NEW, history=LATER.drop(columns="pulse"), without="pulse")["risk_12"].notna().any()


def test_shuffled_outcomes_at_several_landmarks_give_no_finding():
    shuffled = TABLE.assign(**TABLE[["months", "event"]].sample(frac=1, random_state=0).reset_index(drop=True))
    result = am.explain(shuffled, history=VISITS, **QUICK)
    assert "time_scale" in codes(result)
    assert "supported" not in {*result.anchors["verdict"], *result.tables["terms"]["verdict"]}
    assert result.summary["comparison"]["use"] == "none"


@pytest.mark.filterwarnings("ignore:.*(no reading|Far from|beyond)")
@pytest.mark.parametrize("seed", range(2))
def test_a_patient_gets_the_same_line_alone_as_in_any_file(result, seed):
    rng, lines = np.random.default_rng(seed), LATER.copy()
    odd = rng.choice(NEW["id"][NEW["months"] > 12], 4, replace=False)
    lines.loc[lines["id"].isin(odd[:3]) & (lines["month"] == 0), "marker"] = [-300, 640, 641]
    lines.loc[lines["id"] == odd[3], "mood"] = "elated"
    whole = result.apply(NEW, history=lines).set_index("id")
    for id in odd:
        alone = result.apply(NEW[NEW["id"] == id], history=lines[lines["id"] == id]).set_index("id")
        pd.testing.assert_frame_equal(alone, whole.loc[[id]], atol=1e-6)
    assert whole["notes"][odd[:3]].str.contains("extreme reading of marker").all()
    assert whole["notes"][odd[3:]].str.contains("mood is an unseen category").all()
    assert set(whole["notes"][whole["risk_12"].isna()]) == {"follow-up ends before the landmark"}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_visit_that_says_na_gets_the_notes_of_a_blank_one(result):
    marker = LATER["marker"].astype("string").mask(LATER["month"] == 0)
    blank, worded = (result.apply(NEW, history=LATER.assign(marker=each)) for each in (marker, marker.fillna("NA")))
    pd.testing.assert_frame_equal(worded, blank)
