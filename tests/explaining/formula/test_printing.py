"""The formula as a journal prints it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from anchormap.explaining.formula.pieces import GAP, PERIOD, Factor, Formula, piece_values, with_fills
from anchormap.explaining.formula.printing import candidate_parameters, formula_table, quartiles, ratio_table
from anchormap.explaining.formula.shrinking import wide_line
from anchormap.survival.cox import fit_cox
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.encoding import learn_coding

ROWS = np.arange(400)
RATIO = ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"]
AGE, BILI = Factor(0, None, 0, 200, 60), Factor(1, None, 1e-3, 1e3, 1.5, is_log=True)
LOW, HIGH = Factor(2, None, 0, 138, 138), Factor(2, None, 138, 200, 138)
B, C = Factor(3, 1), Factor(3, 2)


@pytest.fixture
def table(rng):
    numbers = {"age": rng.normal(60, 10, 400), "bili": rng.lognormal(size=400), "sodium": rng.normal(138, 4, 400)}
    table = pd.DataFrame(numbers | {"ward": rng.choice(3, 400, p=[0.5, 0.3, 0.2])})
    return table.assign(time=rng.exponential(np.exp(-0.03 * table["age"]) / table["bili"] ** 0.5), event=1)


def columns_of(table):
    levels = {"ward": ("a", "b", "c")}
    return [Column(name, name, table[name].to_numpy(float), levels.get(name)) for name in table.columns[:4]]


def formula_of(table, pieces, coefficients, covariance=None):
    codings = tuple(learn_coding(column, ROWS) for column in columns_of(table))
    return Formula(codings, tuple(pieces), np.array(coefficients, float), covariance)


def test_hazard_ratios_equal_the_summary_of_rms(table, r):
    pieces = [(AGE,), (BILI,), (LOW,), (HIGH,), (B,), (C,), (AGE, B), (AGE, C)]
    x = piece_values(pieces, with_fills(table.to_numpy(float)[:, :4]))
    fit = fit_cox(x, Outcome.of(table["time"].to_numpy(), table["event"].to_numpy() == 1))
    ours = ratio_table(formula_of(table, pieces, fit.beta, fit.covariance), columns_of(table), ROWS, "")
    expected = r(
        """d$ward <- factor(d$ward); dd <- rms::datadist(d[1:4]); dd$limits$age[2] <- sort(d$age)[200]
        old <- options(datadist = "dd"); lsp <- rms::lsp
        fit <- rms::cph(Surv(time, event) ~ age * ward + log(bili) + lsp(sodium, 138), d, eps = 1e-7)
        rows <- function(s) s[s[, "Type"] == 2, c(4, 6, 7)]
        tail <- function(p) rows(summary(fit, sodium = c(sort(d$sodium)[200], quantile(d$sodium, p))))[3, ]
        s <- rows(summary(fit)); cat(t(s[1:3, ]), tail(0.05), tail(0.95), t(s[4:5, ])); options(old)""",
        table,
    )
    assert ours[RATIO].to_numpy().ravel() == pytest.approx(expected, rel=1e-4)
    assert list(ours["form"]) == ["line", "logarithm", *["spline"] * 3, "level", "level"]
    assert ours["given"][0] == "ward = a"


def test_a_ratio_that_changes_is_given_for_each_stretch_in_which_it_holds(table):
    pieces = [(B,), (B, Factor(PERIOD, 0)), (C,), (Factor(0, GAP),)]
    formula = replace(formula_of(table, pieces, np.log([2, 3, 5, 7])), cuts=np.array([10.0, 30.0]))
    ours = ratio_table(formula, columns_of(table), ROWS, "days")
    assert list(ours["hazard_ratio"]) == pytest.approx([7, 6, 2, 5])
    assert list(ours["period"]) == ["", "up to 10 days", "after 10 days", ""]


def test_a_ridge_on_every_level_is_set_against_the_commonest(table):
    columns = columns_of(table)
    formula = wide_line(columns, Outcome.of(table["time"].to_numpy(), np.ones(400, bool)), ROWS, is_calibrated=False)
    ours = ratio_table(formula, columns, ROWS, "").query("feature == 'ward'")
    log_risks = formula.log_risks(np.array([[60, 1, 138, level] for level in range(3)], float))[:, 0]
    assert list(ours["hazard_ratio"]) == pytest.approx(np.exp(log_risks[1:] - log_risks[0]))


def test_equal_quartiles_and_two_values_give_way_to_the_range():
    assert quartiles(np.r_[np.zeros(90), 1:11], 0, 6) == [0, 6]
    assert quartiles(np.r_[np.zeros(75), np.ones(25)], 0, 1) == [0, 1]


def test_no_ratio_is_for_a_step_wider_than_its_piece(table):
    pieces = [(Factor(1, None, 0.5, 0.51, 0.51),), (Factor(1, None, 0.51, 30, 0.51),)]
    lines = formula_table(formula_of(table, pieces, [72, 0.1]), {"bili": "bili"}, "")
    assert list(lines["step"]) == [0.01, 1]
    assert list(lines["hazard_ratio"]) == pytest.approx(np.exp([0.72, 0.1]))


def test_candidates_are_all_that_was_offered_and_every_further_coefficient(table):
    pieces = [(AGE,), (LOW,), (HIGH,), (B,), (AGE, B), (AGE, Factor(PERIOD, 0)), (Factor(0, GAP),)]
    assert candidate_parameters(columns_of(table), None) == 5
    assert candidate_parameters(columns_of(table), formula_of(table, pieces, np.ones(7))) == 5 + 4
