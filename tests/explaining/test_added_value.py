"""What a model's risk adds to the features, within the nuisance."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.explaining.audit.added import added_value
from anchormap.explaining.audit.audited import Audited
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column

SIZE = 600


def cohort(rng, effect=0.0, bend=0.0):
    """Sites differ in outcome, and the model knows the site, the age and something `hidden`."""
    site, (age, hidden), stage = rng.integers(6, size=SIZE), rng.normal(size=(2, SIZE)), rng.integers(3, size=SIZE)
    known = 0.5 * site + 0.6 * age + bend * age**2
    time = rng.exponential(np.exp(1 - known - 0.3 * stage - effect * hidden))
    features = (Column("age", "age", age, None), Column("stage", "stage", 1.0 * stage, ("I", "II", "III")))
    nuisance = (Column("site", "site", 1.0 * site, tuple("abcdef")),)
    outcome = Outcome.of(np.minimum(time, 1.5), time < 1.5)
    return Audited(outcome, known + 0.5 * hidden, np.zeros(SIZE, int), features, nuisance)


def lines(audited):
    return added_value(audited).tables["added_value"].set_index("measure")


def verdict(audited):
    return added_value(audited).summary["added"]["verdict"]


@pytest.mark.parametrize("design", ["plain", "entry", "weight", "person"])
def test_the_test_and_the_hazard_ratio_equal_rs_stratified_cox(design, r):
    audited = cohort(rng := np.random.default_rng(1), effect=0.3)
    time, (age, stage) = audited.outcome.time, audited.features
    more = {"entry": time * rng.random(SIZE) / 2, "weight": rng.uniform(0.5, 2, SIZE), "person": np.arange(SIZE) // 2}
    given = {name: own for name, own in more.items() if name == design}
    audited = replace(audited, outcome=replace(audited.outcome, **given))
    columns = {"time": time, "event": audited.outcome.event, "age": age.values, "stage": stage.values}
    columns |= {"site": audited.level, "risk": audited.risk, "entry": 0, "weight": 1, "person": np.arange(SIZE)}
    statistic, beta, error = r(
        "a <- coxph(Surv(entry, time, event) ~ age + factor(stage) + strata(site), d, weights = weight,"
        f" ties = 'breslow'{', cluster = person' * audited.outcome.is_robust}); b <- update(a, ~ . + risk);"
        "s <- sqrt(cov.wt(cbind(d$risk), d$weight, method = 'ML')$cov);"
        "cat(2 * (b$loglik[2] - a$loglik[2]), coef(b)[4] * s, sqrt(vcov(b)[4, 4]) * s)",
        pd.DataFrame(columns | given),
    )
    found = added_value(audited)
    table, error = lines(audited), error / np.sqrt(1 - 3 / found.summary["added"]["events"])
    assert table.loc["likelihood_ratio", "gain"] == pytest.approx(statistic, rel=1e-3)
    assert np.log(table.loc["hazard_ratio", "gain"]) == pytest.approx(beta, rel=1e-3)
    assert np.log(table.loc["hazard_ratio", "gain_high"]) == pytest.approx(beta + 1.96 * error, rel=1e-3)


def test_knowing_the_site_adds_only_where_no_nuisance_is_named(rng):
    audited = cohort(rng)
    assert verdict(audited) == "unclear"
    assert verdict(replace(audited, nuisance=())) == "adds"


def test_a_real_effect_adds_in_any_unit_and_not_when_turned_round(rng):
    audited = cohort(rng, effect=0.8)
    assert verdict(audited) == "adds"
    assert lines(audited).loc["concordance", "gain_low"] > 0
    pd.testing.assert_frame_equal(lines(replace(audited, risk=1e3 * audited.risk + 7)), lines(audited), rtol=1e-5)
    assert verdict(turned := replace(audited, risk=-audited.risk)) == "reversed"
    assert lines(turned).loc["concordance", "gain"] == 0


def test_a_features_bend_is_no_news(rng):
    assert verdict(cohort(rng, bend=0.5)) == "unclear"


@pytest.mark.parametrize("weight", [None, np.linspace(0.5, 2, SIZE)])
def test_a_risk_that_is_a_feature_the_site_or_constant_adds_nothing(weight, rng):
    audited = cohort(rng)
    audited = replace(audited, outcome=replace(audited.outcome, weight=weight))
    for risk in (audited.features[0].values, 1.0 * audited.level, np.ones(SIZE)):
        assert lines(replace(audited, risk=risk)).loc["likelihood_ratio", "p_value"] == 1


def test_folds_offsets_change_nothing_and_their_shared_outcomes_widen_the_interval(rng):
    audited = cohort(rng, effect=0.3)
    alone, folded = lines(audited), lines(replace(audited, fold=audited.level, risk=audited.risk + audited.level))
    assert folded.loc["likelihood_ratio", "gain"] == pytest.approx(alone.loc["likelihood_ratio", "gain"], rel=1e-4)
    logs = [np.log(each.loc["hazard_ratio", ["gain", "gain_high"]].to_numpy(float)) for each in (alone, folded)]
    margins = [high / value - 1 for value, high in logs]
    assert margins[1] == pytest.approx(np.sqrt(2) * margins[0], rel=1e-4)


def test_too_few_events_are_not_tested(rng):
    audited = cohort(rng)
    few = replace(audited.outcome, event=audited.outcome.event & (np.cumsum(audited.outcome.event) <= 11))
    found = added_value(replace(audited, outcome=few))
    assert (found.summary["added"]["verdict"], found.tables) == ("untested", {})


def test_named_markers_take_the_table_and_are_tested_within_the_nuisance_too(r):
    audited = cohort(np.random.default_rng(1))
    columns = {"time": audited.outcome.time, "event": 1 * audited.outcome.event, "site": audited.level}
    table = pd.DataFrame(columns | {"old": 1 * (audited.features[0].values > 0), "marker": 1 * (audited.risk > 1)})
    model = am.from_arrays(embedding=np.random.default_rng(0).normal(size=(SIZE, 3)), log_risk=audited.risk)
    options = {"added": "marker", "nuisance": "site", "clusters": 2, "discover": False, "effort": "quick"}
    result = am.explain(table, time="time", event="event", model=model, quiet=True, **options)
    (expected,) = r(
        "a <- coxph(Surv(time, event) ~ old + strata(site), d, ties = 'breslow');"
        "cat(2 * (update(a, ~ . + marker)$loglik[2] - a$loglik[2]))",
        table,
    )
    assert "added" not in result.summary
    assert result.tables["added_value"]["gain"][0] == pytest.approx(expected, rel=1e-3)
