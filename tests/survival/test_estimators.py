import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter
from lifelines.statistics import logrank_test
from lifelines.utils import concordance_index, restricted_mean_survival_time
from statsmodels.duration.hazard_regression import PHReg

from anchormap.survival.concordance import harrell
from anchormap.survival.cox import breslow, pairwise_logrank
from anchormap.survival.curves import Steps, kaplan_meier
from anchormap.survival.outcome import Outcome


def test_kaplan_meier_equals_lifelines(tied):
    ours, theirs = kaplan_meier(Outcome.of(*tied)), KaplanMeierFitter().fit(*tied)
    times = np.arange(0, 26, 0.5)
    assert ours.at(times) == pytest.approx(theirs.predict(times).to_numpy())
    assert ours.median() == theirs.median_survival_time_
    assert ours.area(17.5) == pytest.approx(restricted_mean_survival_time(theirs, t=17.5), rel=1e-3)
    assert list(Outcome.of(*tied).n_at_risk(theirs.event_table.index)) == list(theirs.event_table["at_risk"])


def test_median_of_a_curve_that_rests_on_a_half_or_never_reaches_it():
    assert kaplan_meier(Outcome.of(np.arange(1.0, 15), np.ones(14, bool))).median() == 7
    assert Steps(np.array([1.0]), np.array([0.6])).median() == np.inf


def test_logrank_equals_lifelines(tied, rng):
    time, event = tied
    group = rng.integers(0, 3, len(time))
    p_values = pairwise_logrank(Outcome.of(time, event), group)
    assert len(p_values) == 3
    for (first, second), p_value in p_values.items():
        a, b = group == first, group == second
        assert p_value == pytest.approx(logrank_test(time[a], time[b], event[a], event[b]).p_value)


def test_concordance_equals_lifelines_with_tied_times_and_risks(tied, rng):
    time, event = tied
    risks = np.array([rng.normal(size=300) - time / 10, rng.integers(0, 4, 300), np.zeros(300)])
    assert harrell(risks, Outcome.of(time, event)) == pytest.approx(
        [concordance_index(time, -risk, event) for risk in risks]
    )


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans(), st.integers(0, 9)), min_size=1, max_size=90))
def test_concordance_equals_counting_every_pair(rows):
    time, event, risk = map(np.array, zip(*rows, strict=True))
    outlives = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    credit = (np.sign(risk[:, None] - risk) / 2 + 0.5)[outlives & event[:, None]]
    assert harrell(risk[None], Outcome.of(time, event))[0] == pytest.approx(credit.mean() if len(credit) else 0.5)


def test_breslow_equals_statsmodels(tied, rng):
    time, event = tied
    x = rng.normal(size=(300, 1))
    oracle = PHReg(time, x, event, ties="breslow")
    times, before = oracle.baseline_cumulative_hazard(np.array([0.7]))[0][:2]
    # statsmodels gives the hazard just before each time.
    assert breslow(0.7 * x[:, 0], Outcome.of(time, event)).at(times - 0.5) == pytest.approx(before)
