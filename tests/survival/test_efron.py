"""Calibration where many times are tied."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from anchormap.evaluation.calibration import calibration_slope, smooth_calibration
from anchormap.survival.cox import Efron, efron, fit_cox, fit_linear_cox
from anchormap.survival.outcome import Outcome


@pytest.fixture
def years(rng):
    x = rng.normal(size=2_000)
    ends, lost = np.ceil(rng.exponential(2 * np.exp(-x))), rng.integers(2, 9, len(x))
    return pd.DataFrame({"x": x, "time": np.minimum(ends, lost), "event": ends <= lost})


def test_a_true_model_is_calibrated_with_times_in_whole_years(years, r):
    outcome = Outcome.of(years["time"].to_numpy(), years["event"].to_numpy())
    free = np.exp(-1.5 * np.exp(years["x"].to_numpy()))
    script = "fit <- coxph(Surv(pmin(time, 3), event & time <= 3) ~ x, d); cat(coef(fit), confint(fit))"
    slope = calibration_slope(free, outcome, 3)
    assert slope == pytest.approx(r(script, years), rel=1e-3)
    assert slope[0] > 0.1 + fit_cox(years[["x"]].to_numpy(), outcome.until(3)[1]).beta[0]
    assert smooth_calibration(free, outcome, 3).errors()["ici"][0] < 0.025


def test_the_fit_and_baseline_equal_survival_with_entry_weights_strata_and_people(years, rng, r):
    size = len(years)
    design = {
        "entry": np.floor(years["time"].to_numpy() * rng.random(size) ** 3),
        "weight": rng.uniform(0.5, 3, size),
        "stratum": rng.integers(0, 2, size),
        "person": rng.integers(0, 900, size),
    }
    outcome = Outcome(years["time"].to_numpy(), years["event"].to_numpy(), np.zeros(size, bool), **design)
    fit = fit_cox(years[["x"]].to_numpy(), outcome, ties=Efron)
    expected = r(
        """fit <- coxph(Surv(entry, time, event) ~ x + strata(stratum), d, weights = weight, cluster = person)
        held <- coxph(Surv(entry, time, event) ~ x, d, weights = weight, init = 1, iter.max = 0)
        cat(coef(fit), fit$var, summary(survfit(held, data.frame(x = 0)), times = 3)$cumhaz)""",
        years.assign(**design),
    )
    ours = [fit.beta.item(), fit.covariance.item(), efron(years["x"].to_numpy(), outcome).at(3.0)]
    assert ours == pytest.approx(expected, rel=1e-5)


def test_both_optimisers_equal_survival_with_a_ridge_and_an_offset_in_strata(years, rng, r):
    frame = years.assign(z=rng.normal(size=2_000), known=years["x"] / 2 + rng.random(2_000), s=np.arange(2_000) % 3)
    x, offset = frame[["x", "z"]].to_numpy(), frame["known"].to_numpy()
    outcome = replace(Outcome.of(frame["time"].to_numpy(), frame["event"].to_numpy()), stratum=frame["s"].to_numpy())
    expected = r(
        """fit <- coxph(Surv(time, event) ~ ridge(x, z, theta = 200, scale = FALSE) + offset(known) + strata(s), d,
            ties = "breslow")
        cat(coef(fit), diag(fit$var))""",
        frame,
    )
    fit = fit_cox(x, outcome, ridge=200.0, offset=offset)
    assert [*fit.beta, *fit.covariance.diagonal()] == pytest.approx(expected, rel=1e-5)
    for inputs in (x, x.astype(np.float32)):
        assert fit_linear_cox(inputs, outcome, ridge=200.0, offset=offset) == pytest.approx(expected[:2], abs=1e-4)
