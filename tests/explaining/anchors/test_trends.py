from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

from anchormap.explaining.anchors.outcomes import Trends
from anchormap.explaining.anchors.verdicts import agreement, reliability
from anchormap.survival.cox import score_test
from anchormap.survival.outcome import Outcome


def crossing(x, rng, *, slope):
    """The log hazard is slope * x until the median time or so, and its opposite after."""
    first, then = (rng.exponential(np.exp(-side * slope * x)) for side in (1, -1))
    return Outcome.of(np.where(first < 0.6, first, 0.6 + then).round(2) + 0.01, rng.random(len(x)) < 0.8)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_ratios_and_the_test_by_periods_are_rs(rng, r, is_weighted):
    x, weight = rng.uniform(-1, 1, 400), rng.uniform(1, 3, 400) if is_weighted else np.ones(400)
    outcome = crossing(x, rng, slope=0.5)
    trends = Trends(replace(outcome, weight=weight) if is_weighted else outcome)
    expected = r(
        f"""d$z <- d$x / sqrt(cov.wt(cbind(d$x), d$w, method = "ML")$cov[1]); d$id <- seq_len(nrow(d))
        s <- survSplit(Surv(time, event) ~ ., d, cut = c({trends.cuts[0]}, {trends.cuts[1]}), episode = "period")
        fit <- coxph(Surv(tstart, time, event) ~ z:strata(period), s, weights = w, ties = "breslow"
            {", cluster = id" * is_weighted})
        cat(t(summary(fit)$conf.int[c(1, 3), c(1, 3, 4)]), fit${"rscore" if is_weighted else "score"})""",
        pd.DataFrame({"time": outcome.time, "event": outcome.event, "x": x, "w": weight}),
    )
    found = trends.of(x)
    ours = [found[f"{when}_hazard_ratio{end}"] for when in ("early", "late") for end in ("", "_low", "_high")]
    assert [*ours, chi2.isf(trends.by_periods(x), 3)] == pytest.approx(expected, rel=1e-5)


def test_a_hazard_that_is_raised_early_and_lowered_late_is_a_trend(rng):
    x = rng.uniform(-1, 1, 800)
    found = Trends(outcome := crossing(x, rng, slope=0.7)).of(x)
    assert score_test(x, outcome) > 0.05
    assert found["trend_p"] < 1e-6
    assert found["early_hazard_ratio_low"] > 1 > found["late_hazard_ratio_high"]


@pytest.mark.parametrize("share", [0.04, 0.5])
def test_coin_flips_have_a_trend_once_in_twenty(rng, share):
    trends = Trends(crossing(np.zeros(400), rng, slope=0))
    p_values = [trends.overall(1.0 * (rng.random(400) < share), per=1)[1] for _ in range(400)]
    assert 0.02 < np.mean(np.array(p_values) <= 0.05) < 0.075


def test_twice_the_variance_is_as_if_each_row_had_been_counted_twice(rng):
    x = rng.uniform(-1, 1, 300)
    outcome, twice = crossing(x, rng, slope=0.5), np.repeat(np.arange(300), 2)
    assert Trends(outcome.take(twice), 2).of(x[twice]) == pytest.approx(Trends(outcome).of(x), rel=1e-5)


@pytest.mark.parametrize("event", [False, True])
def test_no_events_or_events_all_at_once_have_no_periods(rng, event):
    found = Trends(Outcome.of(np.ones(30), np.full(30, event))).of(np.r_[np.nan, rng.normal(size=29)])
    assert found["trend_p"] == 1
    assert np.isnan(found["early_hazard_ratio"])


def test_reliability_foretells_the_agreement_of_two_sets_of_folds(rng):
    folds = rng.normal(size=(5_000, 3)) + rng.normal(size=(10, 5_000, 3)) * [0.3, 1, 2]
    assert reliability(list(folds[:5])) == pytest.approx(agreement(folds[:5].mean(0), folds[5:].mean(0)), abs=0.03)
