import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import KaplanMeierFitter
from scipy.stats import binomtest
from sklearn.metrics import brier_score_loss, roc_auc_score
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import CumIncidenceRight
from statsmodels.stats.multitest import multipletests
from torchsurv.metrics.brier_score import BrierScore
from torchsurv.stats.ipcw import get_ipcw

from anchormap.survival.cox import fit_linear_cox, hazard_ratio
from anchormap.survival.curves import Observed, event_free, restricted_means
from anchormap.survival.estimates import holm, jackknife
from anchormap.survival.horizons import AtHorizon
from anchormap.survival.outcome import Outcome


def test_cox_fits_equal_statsmodels(tied, rng):
    time, event = tied
    x = rng.normal(size=(300, 3)) - time[:, None] / 15
    expected = PHReg(time, x, event, ties="breslow").fit().params
    assert fit_linear_cox(x, Outcome.of(time, event), ridge=0) == pytest.approx(expected, abs=1e-4)
    oracle = PHReg(time, x[:, :1] / x[:, 0].std(), event, ties="breslow")
    fit, ours = oracle.fit(), hazard_ratio(x[:, 0], Outcome.of(time, event))
    assert [ours.ratio, ours.low, ours.high] == pytest.approx(np.exp([*fit.params, *fit.conf_int()[0]]))


@pytest.mark.parametrize("effect", [0, 0.03, 0.1])
def test_the_score_test_equals_r(effect, tied, rng, r):
    frame = pd.DataFrame({"time": tied[0], "event": tied[1], "x": rng.normal(size=300) - effect * tied[0]})
    script = 'cat(summary(coxph(Surv(time, event) ~ x, d, ties = "breslow"))$sctest["pvalue"])'
    ours = hazard_ratio(frame["x"].to_numpy(), Outcome.of(*tied))
    assert ours.p_value == pytest.approx(r(script, frame).item(), rel=1e-6, abs=0)


def test_survival_interval_equals_lifelines(tied):
    fit = KaplanMeierFitter().fit(*tied)
    assert Observed(Outcome.of(*tied)).survival(12) == pytest.approx(
        [fit.predict(12), *fit.confidence_interval_.loc[12]]
    )


def test_brier_score_equals_torchsurv(rng):
    time, event, survival = rng.exponential(size=200), rng.random(200) < 0.7, rng.random(200)
    given, moment = (torch.tensor(event), torch.tensor(time).float()), torch.tensor([0.8])
    weights = {"weight": get_ipcw(*given), "weight_new_time": get_ipcw(*given, moment)}
    expected = BrierScore()(torch.tensor(survival[:, None]).float(), *given, moment, **weights)
    outcome = Outcome.of(time, event)
    assert AtHorizon(outcome, 0.8).brier(1 - survival).value == pytest.approx(expected.item(), rel=1e-5)


def test_where_follow_up_ends_at_the_horizon_the_measures_are_plain_means(rng):
    risk = rng.random(300)
    died = rng.random(300) < risk
    at = AtHorizon(Outcome.of(np.where(died, rng.integers(1, 31, 300), 30.0), died), 30)
    assert at.brier(risk).value == pytest.approx(brier_score_loss(died, risk))
    assert at.auc(risk).value == pytest.approx(roc_auc_score(died, risk))


@pytest.mark.parametrize("died", [0, 25])
def test_a_risk_of_none_or_of_all_has_the_exact_interval(died):
    found = Observed(Outcome.of(np.full(25, 1.0 if died else 9.0), np.full(25, died > 0))).risk(5)
    assert found == pytest.approx([died / 25, *binomtest(died, 25).proportion_ci()])


def test_aalen_johansen_equals_statsmodels(tied, rng):
    cause = tied[1] * rng.integers(1, 3, 300)
    oracle = CumIncidenceRight(tied[0], cause)
    assert 1 - event_free(Outcome(tied[0], cause == 1, cause == 2)).at(oracle.times) == pytest.approx(oracle.cinc[0])


@pytest.mark.parametrize("causes", [1, 2])
def test_pseudo_values_are_close_to_leaving_each_row_out(tied, causes, rng):
    cause = tied[1] * rng.integers(1, causes + 1, 300)
    outcome = Outcome(tied[0], cause == 1, cause == 2)

    def area(rows):
        return event_free(outcome.take(rows)).area(18.0)

    values, whole = restricted_means(outcome, 18), area(np.arange(300))
    assert values.mean() == pytest.approx(whole)
    assert values == pytest.approx([300 * whole - 299 * area(np.arange(300) != row) for row in range(300)], abs=0.05)


def test_jackknife_of_a_mean_is_the_t_interval(rng):
    values = rng.normal(size=30)
    mean, low, _ = jackknife(lambda kept: values[kept].mean(keepdims=True), np.arange(30))[:, 0]
    assert mean - low == pytest.approx(2.04523 * values.std(ddof=1) / 30**0.5, rel=1e-5)


def test_holm_equals_statsmodels(rng):
    p_values = rng.random(8) ** 3
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
