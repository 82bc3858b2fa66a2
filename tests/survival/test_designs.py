"""Late entry, weights, strata and repeated ids, alone and together, against R's survival package."""

from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest
import torch

from anchormap.evaluation.calibration import calibration_slope
from anchormap.models.predictions import BinnedCurves, CoxCurves, IncidenceCurves
from anchormap.nets.losses import DesignCoxLoss
from anchormap.nets.stack import Pass
from anchormap.survival.concordance import concordance_statistic
from anchormap.survival.cox import Likelihood, baselines, breslow, fit_cox, hazard_ratio, pairwise_logrank
from anchormap.survival.curves import Observed, Steps, censoring_curve, event_free
from anchormap.survival.outcome import Outcome

DESIGNS = [(), ("entry",), ("weight",), ("stratum",), ("person",), ("entry", "weight", "stratum", "person")]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    x = rng.normal(size=240).round(1)
    time = np.ceil(rng.exponential(12 * np.exp(-0.6 * x))).clip(max=30)
    columns = {
        "entry": np.floor(time * rng.random(240) * (rng.random(240) < 0.5)),
        "weight": rng.integers(1, 5, 240).astype(float),
        "stratum": rng.integers(0, 3, 240),
        "person": np.arange(240) // 2,
        "cause": rng.choice(3, 240, p=[0.3, 0.5, 0.2]),
        "z": rng.integers(0, 2, 240).astype(float),
    }
    return pd.DataFrame({"time": time, "x": x, "row": range(240)} | columns)


def outcome_of(frame, design, competing=False):
    parts = {name: frame[name].to_numpy() for name in design}
    cause = frame["cause"].to_numpy()
    return Outcome(frame["time"].to_numpy(), cause == 1, (cause == 2) & competing, **parts)


def r_parts(design, event="cause == 1"):
    surv = f"Surv({'entry, ' * ('entry' in design)}time, {event})"
    more = ", weights = weight" * ("weight" in design) + ", cluster = person" * ("person" in design)
    return surv, " + strata(stratum)" * ("stratum" in design), more


@pytest.mark.parametrize("design", DESIGNS, ids="+".join)
def test_cox_its_tests_and_concordance_equal_r(design, frame, r):
    (surv, strata, more), outcome = r_parts(design), outcome_of(frame, design)
    robust = str(outcome.is_robust).upper()
    expected = r(
        f"""fit <- function(terms) coxph(as.formula(paste("{surv} ~", terms, "{strata}")), d{more}, ties = "breslow",
            robust = {robust}, id = row)
        both <- fit("x + z"); one <- summary(fit("z")); c <- concordance({surv} ~ x{strata}, d{more}, reverse = TRUE)
        cat(coef(both), sqrt(diag(vcov(both))), one$conf.int[c(1, 3, 4)],
            (if ({robust}) one$robscore else one$sctest)["pvalue"], c$concordance, sqrt(c$var))""",
        frame,
    )
    fit, c = fit_cox(frame[["x", "z"]].to_numpy(), outcome), concordance_statistic(frame["x"].to_numpy(), outcome)
    ratio = hazard_ratio(frame["z"].to_numpy(), outcome, per=1)
    ours = [*fit.beta, *np.sqrt(fit.covariance.diagonal()), *astuple(ratio), c.value, c.error(outcome)]
    assert ours == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("competing", [False, True])
@pytest.mark.parametrize("design", DESIGNS, ids="+".join)
def test_observed_curves_and_their_errors_equal_r(design, competing, frame, r):
    surv, _, more = r_parts(design, "factor(cause)" if competing else "cause == 1")
    # survival 3.5 ignores `cluster` for several states, so R differentiates by each person's weight, which is slow.
    frame = frame.head(80) if (is_by_hand := competing and "person" in design) else frame
    outcome = outcome_of(frame, design, competing)
    more += ", id = row, robust = TRUE" * (competing or outcome.is_robust)
    shown = "1 - s$pstate[, 2], s$std.err[, 2]" if competing else "s$surv, s$std.err"
    script = f"s <- summary(survfit({surv} ~ 1, d{more}), times = c(3, 10, 20)); cat({shown})"
    if is_by_hand:
        script = f"""at <- function(w)
            summary(survfit({surv} ~ 1, d, id = row, weights = w), times = c(3, 10, 20))$pstate[, 2]
        w <- {"d$weight" if "weight" in design else "rep(1, nrow(d))"}
        risk <- at(w)
        slopes <- sapply(unique(d$person), function(p) (at(w * (1 + 1e-6 * (d$person == p))) - risk) / 1e-6)
        cat(1 - risk, sqrt(rowSums(slopes^2)))"""
    expected = r(script, frame)
    observed, times = Observed(outcome), np.array([3.0, 10, 20])
    assert [*observed.curve.at(times), *observed.errors(times)] == pytest.approx(expected, rel=1e-5)


def test_the_stratified_logrank_test_and_baselines_equal_r(frame, r):
    expected = r(
        """cat(survdiff(Surv(time, cause == 1) ~ z + strata(stratum), d)$pvalue, "")
        fit <- coxph(Surv(entry, time, cause == 1) ~ x + strata(stratum), d, weights = weight, ties = "breslow")
        cat(coef(fit), summary(survfit(fit, data.frame(x = 0)), times = 10)$cumhaz)""",
        frame,
    )
    assert pairwise_logrank(outcome_of(frame, ["stratum"]), frame["z"].to_numpy())[0, 1] == pytest.approx(expected[0])
    hazards = baselines(expected[1] * frame["x"].to_numpy(), outcome_of(frame, ["entry", "weight", "stratum"]), 3)
    assert [hazard.at(10.0) for hazard in hazards] == pytest.approx(expected[2:])


def estimates(frame, outcome):
    x = frame["x"].to_numpy()
    return [
        fit_cox(x[:, None], outcome).beta[0],
        concordance_statistic(x, outcome).value,
        event_free(outcome).at(10.0),
        breslow(x, outcome).at(10.0),
        censoring_curve(outcome).at(10.0),
    ]


def test_whole_weights_are_repeated_rows_entry_at_zero_is_none_and_one_stratum_is_none(frame):
    repeated = frame.loc[frame.index.repeat(frame["weight"])]
    assert estimates(frame, outcome_of(frame, ["weight", "entry"], True)) == pytest.approx(
        estimates(repeated, outcome_of(repeated, ["entry"], True))
    )
    plain = outcome_of(frame, [], True)
    for idle in ({"entry": np.zeros(240)}, {"stratum": np.zeros(240, int)}):
        assert estimates(frame, replace(plain, **idle)) == pytest.approx(estimates(frame, plain))


def test_the_trainers_slopes_are_those_of_the_likelihood(frame, rng):
    outcome, log_risk = outcome_of(frame, ["entry", "weight", "stratum"]), rng.normal(size=240)
    order, targets = (loss := DesignCoxLoss(outcome)).arrange(rng.permutation(240), 240)
    done = Pass(None, [], None, torch.tensor(log_risk[order])[None, None], None, None)
    slopes = loss.slopes(done, None, *map(torch.tensor, targets))[0].numpy().ravel()
    steps = 1e-6 * np.eye(240)[order]
    rises = [Likelihood(log_risk + step, outcome).value - Likelihood(log_risk - step, outcome).value for step in steps]
    assert -slopes * (outcome.weights @ outcome.event) == pytest.approx(np.array(rises) / 2e-6, abs=1e-5)


def test_predicted_incidence_and_its_calibration_slope_equal_r(frame, r):
    expected = r(
        """fit <- coxph(Surv(time, factor(cause)) ~ x, d, id = row, ties = "breslow")
        risk <- summary(survfit(fit, d), times = 10)$pstate[1, , 2]
        observed <- survfit(Surv(time, factor(cause)) ~ 1, d)
        d$y <- pseudo(observed, times = 10)[, 2]
        slope <- glm(y ~ log(-log(1 - risk)), gaussian(make.link("cloglog")), d, start = c(0, 1), epsilon = 1e-14)
        cat(coef(slope)[2], risk)""",
        frame,
    )
    outcome, x = outcome_of(frame, [], True), frame[["x"]].to_numpy()
    causes = [(x @ fit_cox(x, own).beta, own) for own in (outcome, outcome.other_causes)]
    curves = IncidenceCurves(*(CoxCurves(risk, breslow(risk, own)) for risk, own in causes))
    assert 1 - curves.survival(np.arange(240), np.array([10.0]))[:, 0] == pytest.approx(expected[1:], abs=1e-3)
    assert calibration_slope(1 - expected[1:], outcome, 10)[0] == pytest.approx(expected[0], rel=1e-4)


def test_binned_curves_start_at_one_and_give_the_incidence_of_constant_hazards():
    cuts, times = np.linspace(0, 2, 41), np.array([-1, 0, 1, 2.0])
    own, others = (BinnedCurves(cuts, np.exp(-rate * cuts)[None]) for rate in (1, 0.5))
    assert own.survival(np.arange(1), times)[0] == pytest.approx(np.exp(-times.clip(0)))
    risk = 1 - IncidenceCurves(own, others).survival(np.arange(1), times)[0]
    assert risk == pytest.approx((1 - np.exp(-1.5 * times.clip(0))) / 1.5, abs=0.005)


def test_a_curve_that_rises_by_rounding_adds_no_incidence():
    own = BinnedCurves(np.arange(3.0), np.array([[1 + 5e-16, 1 + 5e-16, 0.5]]))
    others = CoxCurves(np.zeros(1), Steps(np.array([5.0]), np.array([0.3]), 0.0))
    assert IncidenceCurves(own, others).survival(np.arange(1), np.array([1.0, 2]))[0] == pytest.approx([1, 0.5])
