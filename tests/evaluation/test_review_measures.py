"""The smooth calibration curve, Uno's concordance and Riley's sample size."""

import numpy as np
import pandas as pd
import pytest

from anchormap.evaluation.calibration import smooth_calibration
from anchormap.evaluation.judge import uno_concordance
from anchormap.evaluation.performance import held_out_r_squared, rows_needed, sample_size
from anchormap.survival.estimates import Z
from anchormap.survival.outcome import Outcome

SPLINE = """x <- log(-log(1 - d$risk)); k <- quantile(rep(x, d$w), c(0.1, 0.5, 0.9), type = 1)
basis <- function(x) splines::ns(x, knots = k[2], Boundary.knots = k[-2]); d$x <- x
"""


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(3)
    x = rng.normal(size=600)
    ends, lost = np.ceil(rng.exponential(12 * np.exp(-0.7 * x))), rng.integers(1, 30, 600)
    time, cause = np.minimum(ends, lost), (ends <= lost) * rng.choice([1, 2], 600, p=[0.7, 0.3])
    design = {
        "w": rng.integers(1, 4, 600),
        "s": rng.integers(0, 2, 600),
        "entry": np.floor(time * rng.random(600) ** 4) - 0.5,
    }
    return pd.DataFrame({"time": time, "cause": cause, "risk": 1 - np.exp(-0.6 * np.exp(0.4 * x)), **design})


def outcome_of(frame, competing=False, **design):
    cause = frame["cause"].to_numpy()
    own = {name: frame[column].to_numpy() for name, column in design.items()}
    return Outcome(frame["time"].to_numpy(), cause == 1, (cause == 2) & competing, **own)


@pytest.mark.parametrize("design", [{}, {"weight": "w", "entry": "entry", "stratum": "s"}])
def test_the_smooth_curve_and_its_errors_equal_a_cox_model_on_a_spline(frame, design, r):
    frame = (frame if design else frame.assign(w=1, entry=-1)).query("entry < 10")
    found = smooth_calibration(1 - frame["risk"].to_numpy(), outcome_of(frame, **design), 10)
    line = found.curve().iloc[20]
    expected = r(
        f"""{SPLINE}
        fit <- coxph(Surv(entry, pmin(time, 10), cause == 1 & time <= 10) ~ basis(x), d, weights = w, ties = "efron")
        gaps <- rep(abs(1 - summary(survfit(fit, d, se.fit = FALSE), times = 10)$surv - d$risk), d$w)
        one <- data.frame(x = log(-log(1 - {line["predicted"]})))
        s <- summary(survfit(fit, one, conf.type = "log-log"), times = 10)
        cat(mean(gaps), quantile(gaps, 0.9, type = 1), 1 - s$surv, s$upper - s$lower)""",
        frame,
    )
    errors = found.errors()
    assert [errors["ici"][0], errors["e90"][0], line["observed"]] == pytest.approx(expected[:3], rel=1e-5)
    if not design:
        assert line["observed_high"] - line["observed_low"] == pytest.approx(expected[3], rel=0.1)


def test_with_competing_risks_it_equals_a_regression_of_pseudo_values(frame, r):
    expected = r(
        f"""d$w <- 1; {SPLINE}
        p <- pseudo(survfit(Surv(time, factor(cause)) ~ 1, d), times = 10); p <- matrix(p, nrow(d))[, 2]; b <- basis(x)
        fit <- nls(p ~ 1 - exp(-exp(a + b %*% c(u, v))), start = list(a = -1, u = 1, v = 1))
        cat(mean(abs(fitted(fit) - d$risk)))""",
        frame,
    )
    found = smooth_calibration(1 - frame["risk"].to_numpy(), outcome_of(frame, competing=True), 10)
    assert found.errors()["ici"][0] == pytest.approx(expected[0], rel=1e-4)


@pytest.mark.parametrize("factor", [1, 1.5])
def test_the_interval_of_the_ici_holds_the_truth_even_if_that_is_zero(factor):
    rng, held = np.random.default_rng(0), 0
    for _ in range(100):
        rate = np.exp(0.7 * rng.normal(size=400) - 1)
        ends, lost = rng.exponential(1 / rate), rng.exponential(3, 400)
        found = smooth_calibration(np.exp(-factor * rate), Outcome.of(np.minimum(ends, lost), ends <= lost), 1)
        _, low, high = found.errors()["ici"]
        held += low - 1e-9 <= np.abs(np.exp(-factor * rate) - np.exp(-rate)).mean() <= high
    assert held >= 90


@pytest.mark.parametrize("design", [{}, {"weight": "w"}, {"stratum": "s"}])
def test_unos_concordance_equals_survival(frame, design, r):
    expected = r(
        f"""fit <- concordance(Surv(time, cause == 1) ~ risk {"+ strata(s)" * ("stratum" in design)}, d,
            {"weights = w," * ("weight" in design)} timewt = "n/G2", ymax = 15, reverse = TRUE)
        cat(fit$concordance, sqrt(fit$var))""",
        frame,
    )
    value, _, high = uno_concordance(frame["risk"].to_numpy(), outcome_of(frame, **design), np.zeros(600, int), 15)
    assert value == pytest.approx(expected[0], rel=1e-6)
    assert (high - value) / Z == pytest.approx(expected[1], rel=0.01)


def test_rileys_criteria_by_hand():
    """The paper's example: 30 parameters, an R² of 0.051, 0.065 events a year, and 2.07 years of follow-up."""
    share = 0.065 * 2.07
    shrinkage, optimism, overall = rows_needed(30, 0.051, share, 0.065, 2)
    assert np.ceil(shrinkage) == 5143
    most = 1 - np.exp(2 * (share * np.log(share) - share))
    factor = 0.051 / (0.051 + 0.05 * most)
    assert optimism == pytest.approx(30 / ((factor - 1) * np.log(1 - 0.051 / factor)))
    lowest_rate = 0.065 - Z * np.sqrt(0.065 / (overall * 2.07))
    assert np.exp(-2 * lowest_rate) - np.exp(-2 * 0.065) == pytest.approx(0.05)


def test_the_r_squared_is_cox_and_snells_and_decides_the_need(frame, r):
    ratio = r('cat(2 * diff(coxph(Surv(time, cause == 1) ~ risk + strata(s), d, ties = "breslow")$loglik))', frame)[0]
    risk, outcome, fold = frame["risk"].to_numpy(), outcome_of(frame), frame["s"].to_numpy()
    found = held_out_r_squared(risk, outcome, fold)
    assert found == pytest.approx(1 - np.exp(-(ratio - 1) / 600))
    assert [sample_size(each, found, outcome, 10)["is_enough"] for each in (3, 60)] == [True, False]
    assert sample_size(3, held_out_r_squared(-risk, outcome, fold), outcome, 10)["events_needed"] is None
