"""Each landmark of the liver cohort is judged by itself, against riskRegression and survival."""

import numpy as np
import pandas as pd
import pytest

from anchormap.evaluation.calibration import calibration_table, of_landmark
from anchormap.evaluation.judge import Judge
from anchormap.evaluation.performance import Claim, measured, performance_tables
from anchormap.explaining.cautions import calibration_notices
from anchormap.models.predictions import GridCurves, Predictions
from anchormap.survival.estimates import Z
from anchormap.survival.outcome import Outcome

WINDOW, LANDMARKS = 1500.0, (365, 730, 1461)


def judged(rows):
    cause, every, ids = rows["status"].to_numpy(), np.arange(len(rows)), rows["id"].to_numpy(int)
    outcome = Outcome(rows["time"].to_numpy(), cause == 2, cause == 1, person=ids).until(WINDOW)[1]
    risk = rows["risk"].to_numpy()
    found = Predictions(log_risk=risk, curves=GridCurves(np.array([WINDOW]), 1 - risk[:, None]))
    judge = Judge(outcome, every, ids, 0 * every, 0, rows["landmark"].to_numpy())
    tables = performance_tables(judge, found, judge.concordance(found), [WINDOW], Claim.RISKS)
    return tables | calibration_table(judge.calibrations(found.curves, [WINDOW]))


@pytest.fixture(scope="module")
def liver(r):
    script = f"""for (s in c{LANDMARKS}) {{
        v <- subset(pbcseq, day <= s & futime > s)
        v <- v[!duplicated(v$id, fromLast = TRUE), ]
        cat(rbind(v$id, s, v$futime - s, v$status, plogis(log(v$bili) - v$albumin + 1.5)), "")
    }}"""
    numbers = r(script, pd.DataFrame({"unused": [0]}))
    return pd.DataFrame(numbers.reshape(-1, 5), columns=["id", "landmark", "time", "status", "risk"])


def test_each_landmark_equals_riskregression_on_the_whole_follow_up(liver, r):
    expected = r(
        f"""suppressMessages({{library(riskRegression); library(prodlim)}})
        for (v in split(d, d$landmark)) {{
            v$ending <- c(0, 2, 1)[v$status + 1]
            s <- Score(list(v$risk), Hist(time, ending) ~ 1, v, times = {WINDOW}, cause = 1, summary = "ipa")
            observed <- summary(survfit(Surv(time, factor(status)) ~ 1, v), times = {WINDOW})$pstate[3]
            c <- concordance(Surv(time, status == 2) ~ risk, v, reverse = TRUE, ymax = {WINDOW})$concordance
            cat(s$AUC$score$AUC, s$Brier$score$Brier[2], s$Brier$score$IPA[2], observed / mean(v$risk), c, "")
            cat(s$AUC$score$se, s$Brier$score$se[2], "")
        }}""",
        liver,
    ).reshape(3, -1)
    tables = judged(liver)
    for landmark, theirs in zip(LANDMARKS, expected, strict=True):
        ours = of_landmark(tables["performance"], landmark).set_index("measure")
        ours = ours.loc[["auc", "brier", "scaled_brier", "observed_expected", "concordance"]]
        assert list(ours["value"]) == pytest.approx(theirs[:5], rel=1e-6)
        assert list((ours["value"] - ours["low"])[:2] / Z) == pytest.approx(theirs[5:], rel=0.01)
        assert of_landmark(tables["calibration"], landmark)["rows"].sum() == (liver["landmark"] == landmark).sum()
    assert of_landmark(tables["calibration"])["rows"].sum() == len(liver)


def test_a_landmark_is_not_judged_past_its_follow_up(liver):
    tables = judged(liver.query("landmark < 1461 or time < 1000"))
    assert list(of_landmark(tables["performance"], 1461)["measure"]) == ["concordance"]
    assert of_landmark(tables["calibration"], 1461).empty


def test_faults_that_cancel_over_landmarks_are_warned_of():
    rng, landmark = np.random.default_rng(0), np.repeat([1.0, 2.0], 600)
    hazard = 0.3 * np.exp(rng.normal(0, 0.5, 1200))
    time = WINDOW * rng.exponential(1 / (hazard * np.where(landmark == 1, 1.6, 0.5)))
    rows = {"id": range(1200), "landmark": landmark, "time": time, "status": 2, "risk": -np.expm1(-hazard)}
    table = judged(pd.DataFrame(rows))["performance"]
    assert measured(table, "observed_expected", WINDOW)[0] == pytest.approx(1, abs=0.1)
    assert not calibration_notices(of_landmark(table), {"time_unit": "days"}, "Here")
    assert "from the landmark at 2 days" in calibration_notices(table, {"time_unit": "days"}, "Here")[0].message
