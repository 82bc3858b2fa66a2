"""Which columns are taken for leaks, and which strong predictors are not."""

from dataclasses import replace

import numpy as np
import pytest

from anchormap.survival.leaks import leak_notices
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column

ROWS = 1_500


def followed(rng, log_risk, mean=40):
    death, end = rng.exponential(mean * np.exp(-log_risk)), rng.uniform(10, 60, len(log_risk))
    return Outcome.of(np.ceil(10 * np.minimum(death, end)) / 10, death <= end)


def is_leak(values, outcome):
    return bool(leak_notices([Column("x", "x", 1.0 * values)], outcome, np.arange(len(outcome))))


def miscoded(rng, flag):
    return flag ^ np.isin(np.arange(len(flag)), rng.choice(len(flag), 2, replace=False))


LEAKS = {
    "death in hospital": lambda rng, o: miscoded(rng, o.event & (o.time < rng.gamma(3, 3, ROWS))),
    "discharge alive": lambda rng, o: ~miscoded(rng, o.event & (o.time < 7)),
    "autopsy": lambda rng, o: miscoded(rng, o.event & (rng.random(ROWS) < 0.4)),
    "dose at the end of life": lambda rng, o: miscoded(rng, o.event & (o.time < 15)) * rng.gamma(2, 9, ROWS),
    "stay": lambda rng, o: np.minimum(o.time, rng.gamma(2, 2, ROWS).round()),
    "stay in hours": lambda rng, o: 24 * np.minimum(o.time, rng.gamma(2, 2, ROWS).round()),
    "measured in the second week": lambda rng, o: np.where(miscoded(rng, o.time < 9), np.nan, rng.normal(size=ROWS)),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_leak_need_not_be_perfect(kind):
    for rng in map(np.random.default_rng, range(10)):
        outcome = followed(rng, rng.normal(0, 0.5, ROWS))
        assert is_leak(LEAKS[kind](rng, outcome), outcome)


@pytest.mark.parametrize("share", [0.06, 0.3])
@pytest.mark.parametrize(("ratio", "mean", "is_named"), [(1, 40, False), (12, 40, False), (34, 200, True)])
def test_a_hazard_ratio_of_12_is_honest_and_one_of_34_is_not(share, ratio, mean, is_named):
    for rng in map(np.random.default_rng, range(10)):
        sign = rng.random(ROWS) < share
        assert is_leak(sign, followed(rng, np.log(ratio) * sign, mean)) == is_named


def test_a_stage_a_strong_score_and_a_count_beside_whole_times_pass():
    for rng in map(np.random.default_rng, range(10)):
        stage, score = rng.integers(0, 4, ROWS), rng.normal(size=ROWS)
        assert not is_leak(stage, followed(rng, 1.1 * stage, 200))
        assert not is_leak(score, outcome := followed(rng, 1.5 * score))
        assert not is_leak(rng.integers(1, 5, ROWS), Outcome.of(np.ceil(outcome.time / 12), outcome.event))


def test_copies_of_a_patient_are_no_evidence(rng):
    sign = np.arange(200) < 12
    outcome, copies = followed(rng, np.log(30) * sign), np.repeat(np.arange(200), 20)
    assert is_leak(sign[copies], outcome.take(copies))
    assert not is_leak(sign[copies], replace(outcome.take(copies), person=copies))
