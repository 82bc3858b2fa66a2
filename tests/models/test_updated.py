"""The update of any predictions."""

import numpy as np
import pandas as pd
import pytest

from anchormap.models.predictions import GridCurves, IncidenceCurves, PeriodCurves, PooledCurves, Predictions
from anchormap.models.updated import SLOPE_SPREAD, learn_update
from anchormap.survival.curves import Steps, event_free
from anchormap.survival.outcome import Outcome

ROWS, GRID = np.arange(500), np.arange(1.0, 31)
RNG = np.random.default_rng(0)
X = RNG.normal(size=500)
ENDS, LOST = np.ceil(RNG.exponential(10 * np.exp(-0.5 * X))), RNG.integers(5, 30, 500)
TIME, EVENT = np.minimum(ENDS, LOST), ENDS <= LOST
CURVES = PeriodCurves(np.outer(X, [1, 0.3]), np.array([5.0]), Steps(GRID, GRID / 40, 0.0))


def test_the_slope_and_baselines_equal_survival_with_periods_entry_weights_and_strata(r):
    frame = pd.DataFrame({"time": TIME, "event": EVENT, "x": X, "w": 1.0 + ROWS % 3, "s": ROWS % 2})
    frame["entry"] = np.where(ROWS % 5 == 0, np.floor(TIME / 2) - 0.5, -1)
    design = {"entry": frame["entry"].to_numpy(), "weight": frame["w"].to_numpy(), "stratum": ROWS % 2}
    found = Predictions(log_risk=X, curves=CURVES)
    update = learn_update("", found, Outcome(TIME, EVENT, ROWS < 0, **design), ROWS)
    expected = r(
        f"""d$id <- seq_len(nrow(d)); e <- survSplit(Surv(entry, time, event) ~ ., d, cut = 5, episode = "p")
        e$lp <- e$x * c(1, 0.3)[e$p]
        fit <- coxph(Surv(entry, time, event) ~ lp + strata(s), e, weights = w, cluster = id, ties = "efron")
        b <- 1 + (coef(fit) - 1) * {SLOPE_SPREAD**2} / ({SLOPE_SPREAD**2} + fit$var[1])
        e <- e[e$s == 1, ]
        held <- coxph(Surv(entry, time, event) ~ lp, e, weights = w, ties = "efron", init = b, iter.max = 0)
        h <- -log(summary(survfit(held, data.frame(lp = 0), se.fit = FALSE), times = c(5, 12))$surv)
        cat(coef(fit), b, exp(-sum(diff(c(0, h)) * exp(b * d$x[2] * c(1, 0.3)))))""",
        frame,
    )
    free = update.of(found, 500, ROWS % 2).curves.survival(np.array([1]), np.array([12.0])).item()
    assert [update.own.estimate[0], update.own.slope, free] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "curves",
    [
        GridCurves(GRID, CURVES.survival(ROWS, GRID)),
        PooledCurves((IncidenceCurves(CURVES, CURVES),) * 2, None),
    ],
    ids=["grid", "mean of incidences"],
)
def test_any_curves_keep_their_change_with_time_and_come_to_the_observed_incidence(curves):
    outcome = Outcome(TIME, EVENT & (ROWS % 3 > 0), EVENT & (ROWS % 3 == 0))
    found = Predictions(log_risk=X, curves=curves)
    updated = learn_update("", found, outcome, ROWS).of(found, 500, None).curves
    times = np.array([4.0, 15.0])
    assert updated.survival(ROWS, times).mean(axis=0) == pytest.approx(event_free(outcome).at(times), abs=0.025)
    early, late = (np.polyfit(X, updated.own.log_risks[:, at], 1)[0] for at in (0, -1))
    # A grid's first period ends a little after the true change, and so has some of the late effect.
    assert 0.299 < late / early < 0.4
