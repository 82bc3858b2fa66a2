from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import anchormap as am
from anchormap.explaining.anchors.beyond import beyond_features, trends_given
from anchormap.explaining.anchors.items import project_bag
from anchormap.explaining.anchors.nuisance import erased_fits, nuisance_shares
from anchormap.explaining.anchors.outcomes import mantel_haenszel
from anchormap.explaining.anchors.projection import Anchor, AnchorSet
from anchormap.models.erasure import fit_eraser
from anchormap.models.model import Outputs
from anchormap.models.resampling import Fit, Part
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from tests.support import save_undrawn


def outcome_of(log_risk, rng):
    death, end = rng.exponential(np.exp(-log_risk)), rng.exponential(2, len(log_risk))
    return Outcome.of(np.minimum(death, end), death <= end)


def erased(embedding, level):
    rows = np.arange(len(level))
    return erased_fits([Fit(Part(rows, rows, rows, rows), None, Outputs(embedding))], level, rows, seed=0)[0]


def test_a_sites_stain_is_erased_and_its_case_mix_is_not(rng):
    site, embedding = rng.integers(30, size=1_500), rng.normal(size=(1_500, 6))
    embedding[:, :2] += rng.normal(size=(30, 2))[site] * [3, 0.3]
    fit = erased(embedding, site)
    assert len(fit.eraser.writes) == 1
    assert nuisance_shares(embedding, site)[0] > 0.8
    assert np.corrcoef(fit.outputs.embedding[:, 1], embedding[:, 1])[0, 1] > 0.95
    assert fit.outputs.embedding[:, 0].var() < 0.05 * embedding[:, 0].var()


def test_many_sites_leave_half_of_the_axes_and_a_few_people_shape_no_eraser(rng):
    site = rng.integers(30, size=600)
    embedding = rng.normal(size=(600, 8)) + 3 * rng.normal(size=(30, 8))[site]
    assert len(erased(embedding, site).eraser.writes) == 4
    assert erased(embedding + 100 * (np.arange(600) < 2)[:, None], 1 * (np.arange(600) < 2)).eraser is None


def test_the_share_of_the_nuisance_and_the_test_of_classes_are_rs(rng, r):
    level, classes = rng.integers(8, size=200), 1.0 * rng.integers(3, size=200)
    x = 1.0 * (rng.random(200) < 0.1 + level / 10)
    expected = r(
        "cat(summary(lm(x ~ factor(level), d))$adj.r.squared, mantelhaen.test(d$x, d$classes, d$level)$p.value)",
        pd.DataFrame({"x": x, "level": level, "classes": classes}),
    )
    assert [*nuisance_shares(x[:, None], level), mantel_haenszel(x, classes, level)] == pytest.approx(expected, 1e-5)


def test_the_trend_given_the_features_is_rs_score_test(rng, r):
    flag, site = 1.0 * rng.integers(2, size=600), rng.integers(4, size=600)
    x = flag + rng.normal(size=600)
    outcome = replace(outcome_of(flag + 0.15 * x + site / 2, rng), stratum=site)
    (expected,) = r(
        """base <- coxph(Surv(time, event) ~ flag + strata(site), d)
        cat(coxph(Surv(time, event) ~ flag + x + strata(site), d, init = c(coef(base), 0), iter.max = 0)$score)""",
        pd.DataFrame({"time": outcome.time, "event": outcome.event, "flag": flag, "x": x, "site": site}),
    )
    (found,) = trends_given(flag[:, None], x[:, None], outcome)
    assert chi2.isf(found, 1) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    "shape", [lambda a, _: np.abs(a), lambda a, _: 1.0 * (a > 0.6), lambda a, b: 1.0 * (a * b > 0)]
)
def test_an_anchor_that_repeats_a_bend_a_step_or_a_product_tells_nothing_beyond_the_features(rng, shape):
    (age, dose, hidden), rows = rng.normal(size=(3, 1_000)), np.arange(1_000)
    outcome, columns = outcome_of(shape(age, dose) + hidden / 2, rng), [Column("a", "a", age), Column("b", "b", dose)]
    anchors = np.column_stack([shape(age, dose) + rng.normal(0, 0.1, 1_000), hidden])
    repeat, news = beyond_features(anchors, columns, rows, outcome)
    assert repeat > 0.05 > 1e-6 > news


def test_too_many_features_for_the_events_give_no_answer(rng):
    rows, outcome, copies = np.arange(500), outcome_of(np.zeros(500), rng), rng.normal(size=(500, 1))
    many = [Column(f"x{at}", f"x{at}", rng.normal(size=500)) for at in range(200)]
    assert np.isnan(beyond_features(copies, many, rows, outcome)).all()


def test_tiles_are_projected_with_the_nuisance_erased(rng):
    tiles, site = rng.normal(size=(300, 5)).astype("f4"), rng.integers(2, size=300)
    eraser = fit_eraser(tiles, site)
    anchors = AnchorSet(eraser.center, (Anchor("", "cluster", site, eraser(tiles)[0] - eraser.center),), eraser)
    np.testing.assert_allclose(project_bag(tiles + eraser.writes, anchors), anchors.project(tiles), atol=1e-5)


def test_a_subtype_is_found_through_sites_that_differ_more_and_new_rows_are_placed_alike(rng, tmp_path):
    site, member = rng.integers(3, size=400), rng.random(400) < 0.3
    vectors = rng.normal(size=(400, 8)) + 12 * np.eye(8)[site] + 6 * np.eye(8)[7] * member[:, None]
    outcome = outcome_of(site + 1.0 * member, rng)
    table = pd.DataFrame({"time": outcome.time, "event": 1 * outcome.event, "site": np.array([*"abc"])[site]})
    table = table.assign(age=rng.normal(60, 9, 400), sent=np.where(site + rng.random(400) > 1.5, "late", "early"))
    given = {"time": "time", "event": "event", "nuisance": "site", "group": "sent", "effort": "quick", "quiet": True}
    result = am.explain(table, model=am.from_arrays(vectors, log_risk=1.0 * member), **given)
    anchors = result.anchors.query("verdict == 'supported'")
    assert set(anchors["kind"]) == {"cluster"}
    assert (anchors["beyond_p"] < 0.001).all()
    assert (anchors["nuisance_share"] < 0.05).all()
    assert (result.anchors["own_p"].dropna() > 0.05).all()
    placed = result.rows[anchors["anchor"]]
    assert (placed.corrwith(pd.Series(1.0 * member)).abs() > 0.8).all()
    assert "with the nuisance erased" in save_undrawn(result, tmp_path).read_text(encoding="utf-8")
    again = am.load(tmp_path).apply(table.drop(columns="site"), embedding=vectors, log_risk=1.0 * member)
    np.testing.assert_allclose(again[anchors["anchor"]], placed, atol=1e-5)
