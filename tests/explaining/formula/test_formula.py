"""The pieces of a formula, its fit and its shrinkage, each by itself."""

from dataclasses import replace

import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg

from anchormap.explaining.formula import fitting
from anchormap.explaining.formula.evidence import make_catalogue, outcome_evidence
from anchormap.explaining.formula.fitting import Sample, with_baselines
from anchormap.explaining.formula.pieces import make_features, piece_values, term_columns
from anchormap.explaining.formula.selection import screened
from anchormap.explaining.formula.shrinking import shrinkage
from anchormap.survival.cox import fit_cox
from anchormap.survival.horizons import episodes, period_cuts
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.encoding import learn_coding
from anchormap.tables.filling import feature_values, learn_filler


@pytest.fixture(scope="module")
def study():
    """A bend in a, a line in b, levels in c, and nothing in d."""
    rng = np.random.default_rng(0)
    a, b, d = rng.normal(size=(3, 1_200))
    c = rng.integers(0, 3, 1_200) * 1.0
    time = rng.exponential(np.exp(-0.8 * np.abs(a) - 0.5 * b - 0.6 * (c == 2)))
    columns = [
        Column("a", "a", a),
        Column("b", "b", 50 + 10 * b),
        Column("c", "c", c, ("x", "y", "z")),
        Column("d", "d", d),
    ]
    codings = [learn_coding(column, np.arange(1_200)) for column in columns]
    values = feature_values(codings, columns)
    return (
        columns,
        codings,
        values,
        make_catalogue(make_features(codings, values)),
        Outcome.of(np.minimum(time, 1), time < 1),
    )


def test_a_line_with_its_curve_spans_every_linear_spline_on_its_knots(study):
    _, _, values, catalogue, _ = study
    feature = catalogue.features[0]
    ours = term_columns([feature.linear(is_bent=True), feature.curve()], values)
    hinges = np.maximum(np.minimum(values[:, :1], feature.knots[-1]) - feature.knots[:-1], 0)
    both = np.column_stack([ours, hinges]) - np.column_stack([ours, hinges]).mean(axis=0)
    assert np.linalg.matrix_rank(both, 1e-8) == np.linalg.matrix_rank(ours, 1e-8) == hinges.shape[1]


def test_an_unshrunk_formula_is_coxs_model_of_its_pieces_with_the_typical_row_at_zero(study):
    _, codings, values, catalogue, outcome = study
    formula = Sample(learn_filler(tuple(codings), values), values, outcome).formula(catalogue.additive, np.zeros(1))
    expected = PHReg(outcome.time, piece_values(formula.pieces, values), outcome.event, ties="breslow").fit()
    assert formula.coefficients == pytest.approx(expected.params, abs=1e-3)
    assert np.sqrt(formula.covariance.diagonal()) == pytest.approx(expected.bse, rel=1e-2)
    assert formula.log_risks(np.array([[feature.typical for feature in catalogue.features]])) == 0
    assert formula.parts(values).sum(axis=1) == pytest.approx(formula.log_risks(values)[:, 0])


@pytest.mark.parametrize("is_designed", [False, True])
def test_terms_that_change_with_time_are_fitted_as_their_columns_on_the_episodes(study, is_designed, rng):
    _, codings, values, catalogue, outcome = study
    if is_designed:
        design = {"weight": rng.random(1_200) + 0.5, "stratum": rng.integers(2, size=1_200)}
        outcome = replace(outcome, entry=outcome.time * rng.random(1_200) / 2, person=np.arange(1_200) // 2, **design)
    sample, cuts = Sample(learn_filler(tuple(codings), values), values, outcome), period_cuts(outcome)
    terms = [*catalogue.additive, *(term.during(at) for term in catalogue.lines for at in (0, 2))]
    rows, period, cut = episodes(outcome, cuts)
    x = term_columns(terms, np.column_stack([sample.values[rows, :-1], period]))
    ours, expected = sample.cox(terms, np.ones(x.shape[1]), cuts), fit_cox(x, cut, ridge=1.0)
    assert ours.beta == pytest.approx(expected.beta, abs=1e-5)
    assert ours.covariance == pytest.approx(expected.covariance, rel=1e-2, abs=1e-5)


def test_a_feature_that_gives_the_time_away_is_not_followed_until_the_hazards_overflow(study):
    _, codings, values, catalogue, _ = study
    outcome = Outcome.of(np.exp(values[:, 3]), np.ones(1_200, bool))
    sample = Sample(learn_filler(tuple(codings), values), values, outcome)
    assert not sample.cox(catalogue.additive, np.full(1, 1e-3)).is_finite
    formula = with_baselines(sample.formula(catalogue.additive, np.full(1, 1e-3)), values, outcome, 1)
    assert np.isfinite(formula.baselines[0].values).all()


def test_shrinkage_keeps_what_is_there_and_flattens_what_is_not(study):
    _, _, values, catalogue, outcome = study
    found = shrinkage(catalogue.additive, values, outcome)
    bend, *others = (found.spreads[term] for term in catalogue.curves)
    assert bend == pytest.approx(0.8 * np.abs(values[:, 0]).std(), rel=0.25)
    assert max(others) < 0.08


def test_the_screen_finds_a_bend_and_a_level_as_well_as_a_line(study):
    columns, *_, outcome = study
    assert screened(columns[::-1], np.arange(1_200), outcome)[-1].name == "d"


def test_a_terms_p_value_is_even_where_it_is_absent(study, rng):
    _, _, values, catalogue, _ = study
    p_values = []
    for _ in range(40):
        outcome = Outcome.of(rng.exponential(np.exp(-values[:300, 0] / 2)), np.ones(300, bool))
        terms = [*catalogue.interactions, *catalogue.times]
        evidence = outcome_evidence(catalogue.additive, terms, values[:300], outcome)
        p_values += [signal.p_value() for signal in evidence.signals(terms, catalogue.additive)]
    assert np.mean(np.array(p_values) < 0.05) == pytest.approx(0.05, abs=0.03)
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.05)


def test_imputations_are_pooled_by_rubins_rules_though_a_large_sample_takes_few_of_their_variances(study, monkeypatch):
    _, codings, values, catalogue, outcome = study
    gapped = np.where(np.random.default_rng(1).random(values.shape) < 0.2, np.nan, values)
    sample, terms = Sample(learn_filler(tuple(codings), gapped), gapped, outcome, 20), catalogue.lines
    fits = [fit_cox(term_columns(terms, each), outcome, ridge=1.0) for each in sample.completions()]
    betas = np.array([fit.beta for fit in fits])
    within, between = np.mean([fit.covariance.diagonal() for fit in fits], axis=0), betas.var(axis=0, ddof=1)
    assert (between > 0.05 * within).all()
    for rows, tolerance in ((fitting.WITHIN_ROWS, 1e-3), (0, 0.02)):
        monkeypatch.setattr(fitting, "WITHIN_ROWS", rows)
        pooled = sample.cox(terms, np.ones(betas.shape[1]))
        assert pooled.beta == pytest.approx(betas.mean(axis=0), abs=1e-4)
        assert pooled.covariance.diagonal() ** 0.5 == pytest.approx((within + 1.05 * between) ** 0.5, rel=tolerance)
