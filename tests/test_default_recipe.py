"""What a user gets who gives no option, at the default effort, on cohorts whose truth is known."""

import re

import pytest

import anchormap as am
from benchmarks.simulated import HORIZON, simulate_design
from tests.support import codes, save_undrawn

pytestmark = pytest.mark.whole
OUTCOME = {"time": "time", "event": "event", "quiet": True}


def test_planted_risks_are_supported_and_hold_in_a_new_cohort():
    result = am.explain(am.datasets.simulate_cohort(700, seed=3), id="id", **OUTCOME)
    assert result.summary["settings"]["effort"] == "full"
    assert result.tables["folds"]["fold"].nunique() == 5
    supported = result.anchors.query("verdict == 'supported'")["anchor"]
    leaders = set(result.features.groupby("anchor")["feature"].first()[supported])
    assert "cancer" in leaders
    assert leaders <= {"cancer", "creatinine", "age", "albumin"}
    later = result.validate(am.datasets.simulate_cohort(2_000, seed=4), quiet=True).performance
    held = later.query("measure == 'concordance'")["value"].iloc[0]
    assert held > 0.68
    assert result.summary["concordance"]["test"] == pytest.approx(held, abs=0.04)


def test_shuffled_outcomes_give_no_finding_and_no_model(cohort, tmp_path):
    table = cohort.head(300)
    result = am.explain(table.assign(**table[["time", "event"]][::-1].reset_index(drop=True)), id="id", **OUTCOME)
    assert codes(result)[0] == "no_signal"
    assert set(result.anchors["verdict"]) == {"no_signal"}
    assert not any("outlook" in finding for finding in result.findings)
    first_screen = save_undrawn(result, tmp_path).read_text(encoding="utf-8").partition('class="lead"')[0]
    assert re.findall(r'class="warning" data-code="(\w+)"', first_screen) == ["no_signal"]
    assert result.summary["comparison"]["use"] == "none"
    assert not result.apply(table.dropna()).filter(regex="risk").notna().any(axis=None)
    with pytest.raises(am.InputError, match="--formula"):
        result.why(row=table["id"][7])


def test_competing_events_give_the_true_risks():
    table, fresh = (simulate_design(rows, ["competing"], seed=seed) for rows, seed in ((800, 0), (500, 1)))
    result = am.explain(table, features="x*", event_value=1, **OUTCOME)
    risks = result.apply(fresh, horizon=HORIZON).filter(like="risk_").iloc[:, 0]
    assert (risks - fresh["truth"]).abs().mean() < 0.05


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_scores_and_the_map_follow_the_true_quality(method, deck, ratings, hospitals):
    atlas = am.organize(deck, ratings, method=method, quiet=True)
    scores = atlas.scores.set_index("id")
    assert "no_signal" not in codes(atlas)
    assert scores["score"].corr(hospitals[2], method="spearman") > 0.88
    assert scores["score"].corr(scores["map_1"]) > 0.7
