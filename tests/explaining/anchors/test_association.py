import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from anchormap.attribution.association import (
    FeatureTests,
    feature_levels,
    feature_scale,
    log10_chi2_tail,
    projection_bins,
)
from anchormap.explaining.anchors.projection import length_p, project, top_rows
from anchormap.tables.columns import Column


@pytest.fixture
def projection(rng):
    return rng.uniform(-1, 1, 400).round(2)


@pytest.fixture
def columns(projection, rng):
    def gappy(values):
        return np.where(rng.random(400) < 0.1, np.nan, values)

    return [
        Column("smooth", "smooth", projection + rng.normal(size=400)),
        Column("tied", "tied", gappy((rng.normal(size=400) - projection).round())),
        Column("kind", "kind", gappy(np.digitize(projection + rng.normal(size=400), [-1, 0.5])), ("a", "b", "c")),
        Column("noise", "noise", rng.random(400)),
    ]


def run(columns, projection, test):
    levels, bins = feature_levels(columns, np.arange(400)), projection_bins(projection, 7)[0]
    return FeatureTests(levels, test).run(projection, levels.totals(bins, 7)).sort_index(), levels, bins


def test_chi_squared_and_q_values_equal_scipy_and_statsmodels(columns, projection):
    table, levels, bins = run(columns, projection, "chi2")
    counts = [pd.crosstab(codes, bins).to_numpy() for codes in levels.codes]
    assert list(table["p_value"]) == pytest.approx(
        [stats.chi2_contingency(c, False).pvalue for c in counts], rel=1e-9, abs=0
    )
    assert list(table["effect"]) == pytest.approx([stats.contingency.association(c) for c in counts])
    assert list(table["q_value"]) == pytest.approx(multipletests(table["p_value"], method="fdr_by")[1], rel=1e-9, abs=0)


def test_rank_tests_equal_scipy(columns, projection):
    table, levels, _ = run(columns, projection, "rank")
    assert list(table["test"]) == ["kendall", "kendall", "kruskal", "kendall"]
    for at in (0, 1, 3):
        tau, p_value = stats.kendalltau(columns[at].values, projection, nan_policy="omit", method="asymptotic")
        assert (table["effect"][at], np.log(table["p_value"][at])) == pytest.approx((abs(tau), np.log(p_value)))
    groups = [projection[levels.codes[2] == code] for code in np.unique(levels.codes[2])]
    assert table["log10_p"][2] == pytest.approx(np.log10(stats.kruskal(*groups).pvalue))


@pytest.mark.parametrize(("statistic", "freedom"), [(3.0, 2), (1400.0, 1), (1700.0, 24), (9e5, 24), (2e4, 5000)])
def test_log_p_does_not_underflow(statistic, freedom):
    exact = mpmath.log10(mpmath.gammainc(freedom / 2, statistic / 2, regularized=True))
    assert log10_chi2_tail(np.array([statistic]), np.array([freedom]))[0] == pytest.approx(float(exact), rel=1e-9)


def test_bins_are_closed_on_the_left_and_the_last_on_both_sides():
    assert list(projection_bins(np.array([0, 1, 1.9, 2, np.nan]), 2)[0]) == [0, 1, 1, 1, -1]
    scale = feature_scale(Column("x", "x", np.arange(11.0)), np.arange(11))
    assert scale.labels() == ["< 2", "2 to 3", "4 to 5", "6 to 7", "≥ 8", "missing"]
    assert list(scale.codes(np.array([1.9, 2, 10, np.nan]))) == [0, 1, 4, 5]


def test_a_mostly_zero_feature_keeps_its_other_values_apart():
    assert feature_scale(Column("x", "x", np.r_[np.zeros(90), 1:11]), np.arange(100)).labels()[:2] == [
        "< 1",
        "≥ 1",
    ]


def test_projection_ignores_rotation_and_has_no_angle_at_the_centre(rng):
    points, directions, turn = (
        rng.normal(size=(9, 4)),
        rng.normal(size=(2, 4)),
        stats.ortho_group.rvs(4, random_state=0),
    )
    cosines = project(points, directions, center=points[0])
    assert np.isnan(cosines[0]).all()
    assert cosines[1:] == pytest.approx(project(points @ turn, directions @ turn, center=points[0] @ turn)[1:])


def test_top_rows_start_at_the_stated_order_statistic():
    assert list(top_rows(np.arange(20.0), 0.1)) == [17, 18, 19]


def test_length_tells_a_real_concept_from_a_random_one(rng):
    centred = rng.normal(size=(200, 5))
    centred -= centred.mean(axis=0)
    real, random = (
        np.linalg.norm(rows.mean(axis=0)) for rows in (centred[np.argsort(centred[:, 0])[:40]], centred[:40])
    )
    assert length_p(centred, 40, real, seed=0) == 0.001
    assert length_p(centred, 40, random, seed=0) > 0.05
