"""Every figure of a validation, against riskRegression, survival and dcurves."""

import numpy as np
import pandas as pd
import pytest
from dcurves import dca

from anchormap.evaluation.judge import Judge
from anchormap.evaluation.performance import Claim, performance_tables
from anchormap.models.predictions import GridCurves, Predictions
from anchormap.survival.estimates import Z
from anchormap.survival.outcome import Outcome

TIMES = np.array([5.0, 10.0])


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(2)
    x = rng.normal(size=400).round(1)
    ends, lost = np.ceil(rng.exponential(12 * np.exp(-0.6 * x))), rng.integers(1, 30, 400)
    cause = (ends <= lost) * rng.choice([1, 2], 400, p=[0.7, 0.3])
    risk = 1 - np.exp(-0.5 * np.exp(0.5 * x))
    return pd.DataFrame(
        {"time": np.minimum(ends, lost), "cause": cause, "risk": risk, "weight": rng.integers(1, 4, 400)}
    )


def tables(frame, competing=False, weight=None):
    cause, rows = frame["cause"].to_numpy(), np.arange(len(frame))
    outcome = Outcome(frame["time"].to_numpy(), cause == 1, (cause == 2) & competing, weight=weight)
    predictions = Predictions(curves=GridCurves(TIMES, 1 - np.outer(frame["risk"], [0.6, 1])))
    ordering = {"test": 0.5, "test_interval": [0, 1]}
    found = performance_tables(Judge(outcome, rows, rows, 0 * rows, 0), predictions, ordering, [10.0], Claim.RISKS)
    return found["performance"].set_index("measure")[["value", "low", "high"]], found["decision_curve"]


@pytest.mark.parametrize("competing", [False, True])
def test_auc_and_brier_scores_equal_riskregression_with_ties(frame, competing, r):
    expected = r(
        f"""suppressMessages({{library(riskRegression); library(prodlim)}})
        d$status <- {"d$cause" if competing else "1 * (d$cause == 1)"}
        d$time[d$time == 10 & d$status == 0] <- 10.5  # Followed to the horizon is event-free at it.
        s <- Score(list(ours = d$risk), Hist(time, status) ~ 1, d, times = 10, cause = 1, summary = "ipa")
        cat(s$AUC$score$AUC, s$Brier$score$Brier[2], s$Brier$score$IPA[2], s$AUC$score$se, s$Brier$score$se[2])""",
        frame,
    )
    ours = tables(frame, competing)[0].loc[["auc", "brier", "scaled_brier"]]
    assert list(ours["value"]) == pytest.approx(expected[:3], rel=1e-6)
    assert list((ours["high"] - ours["value"])[:2] / Z) == pytest.approx(expected[3:], rel=0.01)


def test_observed_over_expected_and_the_slope_equal_survival(frame, r):
    expected = r(
        """s <- summary(survfit(Surv(time, cause == 1) ~ 1, d), times = 10)
        fit <- coxph(Surv(pmin(time, 10), cause == 1 & time <= 10) ~ log(-log(1 - risk)), d, ties = "efron")
        ratio <- (1 - s$surv) / mean(d$risk) * exp(c(0, -1, 1) * qnorm(0.975) * s$std.err / (1 - s$surv))
        cat(ratio, coef(fit), confint(fit))""",
        frame,
    )
    ours = tables(frame)[0].loc[["observed_expected", "calibration_slope"]]
    assert ours.to_numpy().ravel() == pytest.approx(expected, rel=1e-6)


def test_the_decision_curve_equals_dcurves(frame):
    ours = tables(frame)[1].query("threshold <= 0.6")
    given = frame.assign(event=frame["cause"] == 1)
    theirs = dca(given, "event", ["risk"], list(ours["threshold"]), time=10, time_to_outcome_col="time")
    for column, model in (("net_benefit", "risk"), ("treat_all", "all")):
        assert list(ours[column]) == pytest.approx(list(theirs.loc[theirs["model"] == model, "net_benefit"]), abs=1e-9)


@pytest.mark.parametrize("competing", [False, True])
def test_whole_weights_are_repeated_rows(frame, competing):
    weighted = tables(frame, competing, frame["weight"].to_numpy(float))
    repeated = tables(frame.loc[frame.index.repeat(frame["weight"])], competing)
    # To Efron's method, as in R, a repeated event is a tie and a weighted one is not.
    by_efron = [] if competing else ["calibration_slope", "ici", "e90"]
    first, second = (list(each[0]["value"].drop(by_efron)) for each in (weighted, repeated))
    assert first == pytest.approx(second, rel=1e-5)
    pd.testing.assert_frame_equal(weighted[1], repeated[1])
