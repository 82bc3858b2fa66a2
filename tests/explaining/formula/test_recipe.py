"""The formula's recipe, from columns to a model: its terms, its periods, its gaps and the statistician's plan."""

import numpy as np
import pandas as pd
import pytest

from anchormap.explaining.formula.plan import Arms, Plan, read_term
from anchormap.explaining.formula.selection import regress
from anchormap.explaining.formula.stage import marker_test
from anchormap.explaining.formula.treatment import adjusted_ratios
from anchormap.messages import InputError
from anchormap.models.model import Patients
from anchormap.survival.cox import baselines, fit_cox
from anchormap.survival.horizons import episodes, period_cuts
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from benchmarks.simulated import simulate_design, simulate_terms

LINES_ONLY = Plan(discovers=False)


def columns_of(table):
    return [Column(name, name, table[name].to_numpy(float)) for name in table.filter(regex=r"^(x\d+|arm)$")]


def outcome_of(table):
    names = {"entry": "entry", "weights": "weight", "strata": "stratum"}
    parts = {ours: table[name].to_numpy() for name, ours in names.items() if name in table}
    return Outcome(table["time"].to_numpy(), table["event"].to_numpy() == 1, table["event"].to_numpy() == 2, **parts)


def fitted(table, plan=None, imputations=0):
    return regress(columns_of(table), outcome_of(table), np.arange(len(table)), plan or Plan(), imputations)


def risks(regression, table, time):
    patients = Patients(len(table), {column.name: column for column in columns_of(table)})
    return 1 - regression.predict(patients).curves.survival(np.arange(len(table)), np.array([time]))[:, 0]


def shaped(regression):
    names = [coding.name for coding in regression.codings]
    found = zip(regression.suggestions, regression.p_values, strict=True)
    return {(each.term.kind, frozenset(names[at] for at in each.term.features)) for each, p in found if p <= 0.05}


@pytest.mark.parametrize(
    ("truth", "terms"),
    [("linear", []), ("bend", [("curve", ["x2"])]), ("interaction", [("interaction", ["x0", "x3"])])],
)
def test_a_planted_term_is_found_and_without_one_the_formula_is_the_line(truth, terms):
    found = fitted(simulate_terms(2_000, truth))
    assert shaped(found) == {(kind, frozenset(names)) for kind, names in terms}
    assert (found.models["formula"].pieces == found.models["linear"].pieces) == (not terms)
    assert found.models["formula"].cuts is None


def test_an_effect_that_ends_is_predicted_early_and_late(rng):
    x = rng.integers(2, size=4_000)
    draw = rng.exponential(size=4_000)
    rate = np.where(x, 3, 1)
    time = np.where(draw < 0.2 * rate, draw / rate, 0.2 + draw - 0.2 * rate)
    table = pd.DataFrame({"x0": x, "x1": rng.normal(size=4_000), "time": time, "event": 1})
    found, both = fitted(table), pd.DataFrame({"x0": [0, 1], "x1": 0.0})
    assert shaped(found) == {("time", frozenset({"x0"}))}
    for at in (0.2, 1.5):
        assert risks(found, both, at) == pytest.approx(1 - np.exp(-at - np.array([0, 0.4])), abs=0.03)
    assert abs(risks(fitted(table, LINES_ONLY), both, 0.2)[1] - (1 - np.exp(-0.6))) > 0.06


@pytest.mark.parametrize("design", [(), ("entry", "weights", "strata")])
def test_a_coefficient_for_each_period_and_its_baseline_equal_rs(design, r):
    table = simulate_design(900, design)
    cuts = period_cuts(outcome_of(table))
    rows, period, outcome = episodes(outcome_of(table), cuts)
    x = table["x0"].to_numpy()[rows, None] * (period[:, None] == np.arange(3))
    fit = fit_cox(x, outcome)
    hazard = baselines(x @ fit.beta, outcome, outcome.strata)[0].at(cuts[1] * 1.2)
    start, more = ("d$entry", ", weights = weights, cluster = who") if design else ("-1", "")
    expected = r(
        f"""d$who <- seq_len(nrow(d)); d$start <- {start}
        d <- survSplit(Surv(start, time, event) ~ ., d, cut = c({cuts[0]!s}, {cuts[1]!s}), episode = "period")
        for (k in 1:3) d[[paste0("z", k)]] <- d$x0 * (d$period == k)
        fit <- coxph(Surv(start, time, event) ~ z1 + z2 + z3 {"+ strata(strata)" * bool(design)}, d,
            ties = "breslow"{more})
        h <- basehaz(fit, centered = FALSE); if (!is.null(h$strata)) h <- h[h$strata == h$strata[1], ]
        cat(coef(fit), sqrt(diag(vcov(fit))), max(h$hazard[h$time <= {cuts[1] * 1.2!s}]))""",
        table,
    )
    assert [*fit.beta, *np.sqrt(fit.covariance.diagonal()), hazard] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("counting", "least", "most"), [(3, 3, 20), (70, 21, 60)])
def test_a_wide_tables_formula_is_short_unless_many_features_each_count_a_little(counting, least, most, rng):
    table = pd.DataFrame(rng.normal(size=(600, 70))).add_prefix("x")
    log_risk = 1.2 * table.iloc[:, :counting].sum(axis=1) / counting**0.5
    found = fitted(table.assign(time=rng.exponential(np.exp(-log_risk)), event=1), LINES_ONLY)
    assert least <= len({term.features for term in found.terms}) <= most


def confounded(rng, rows):
    """x0 has no effect, but goes with x1, which has. Its gaps depend on x0."""
    x1 = rng.normal(size=rows)
    x0 = 0.7 * x1 + 0.7 * rng.normal(size=rows)
    whole = pd.DataFrame({"x0": x0, "x1": x1, "time": rng.exponential(np.exp(-0.7 * x1)), "event": 1})
    return whole, whole.assign(x1=np.where(rng.random(rows) < np.where(x0 > 0, 0.55, 0.25), np.nan, x1))


def test_a_gap_in_a_confounder_leaves_the_other_ratio_true_and_widens_its_interval(rng):
    whole, holed = confounded(rng, 3_000)

    def line(table):
        formula = fitted(table, LINES_ONLY, imputations=10).models["formula"]
        at = [formula.codings[piece[0].feature].name for piece in formula.pieces].index("x0")
        return formula.coefficients[at], formula.covariance[at, at] ** 0.5

    (truth, least), (ours, error), (by_median, _) = map(line, (whole, holed, holed.fillna(holed.median())))
    assert abs(ours - truth) < 0.05 < 0.15 < by_median - truth
    assert error > 1.1 * least


def test_a_new_rows_gap_is_filled_from_its_other_values(rng):
    found = fitted(confounded(rng, 3_000)[1], LINES_ONLY, imputations=3)
    rows = pd.DataFrame({"x0": [-1.5, 1.5]})
    filled = risks(found, rows.assign(x1=0.7 / 0.98 * rows["x0"]), 0.5)
    assert risks(found, rows.assign(x1=np.nan), 0.5) == pytest.approx(filled, abs=0.02)


@pytest.mark.parametrize("design", [(), ("entry", "strata")])
def test_a_markers_likelihood_ratio_and_an_adjusted_hazard_ratio_equal_rs(design, r, rng):
    table = simulate_design(900, design).filter(regex="^(x[012]|time|event|entry|strata)$")
    table[["x0", "x1", "x2"]] = table[["x0", "x1", "x2"]].clip(-1.5, 1.5)
    table["arm"] = rng.integers(2, size=len(table))
    found, arm = fitted(table, LINES_ONLY), Column("arm", "arm", table["arm"].to_numpy(float), ("0", "1"))
    test = marker_test(found, ["x1", "x2"], found.sample.outcome).line
    ratio = adjusted_ratios(found, Arms(arm, 0), outcome_of(table), np.arange(len(table)))[1]
    start = "Surv(entry, time, event) ~ strata(strata) +" if design else "Surv(time, event) ~"
    expected = r(
        f"""small <- coxph({start} arm + x0, d, ties = "breslow"); large <- update(small, . ~ . + x1 + x2)
        a <- anova(small, large); cat(a$Chisq[2], log(a[2, 4]), summary(large)$conf.int["arm", c(1, 3, 4)])""",
        table,
    )
    assert [test["gain"], np.log(test["p_value"]), *ratio] == pytest.approx(expected, rel=1e-3)


def test_planned_terms_are_in_the_formula_whatever_the_rows_say_and_no_others_are():
    table = simulate_terms(1_200, "bend")
    find = {column.name: column for column in columns_of(table)}.__getitem__
    terms = tuple(read_term(text, find) for text in ("Curve( x4 )", "x1 * x6", "time(x7)"))
    found = fitted(table, Plan(terms, discovers=False))
    names = [coding.name for coding in found.codings]
    kinds = {(term.kind, *sorted(names[at] for at in term.features)) for term in found.terms if term.kind != "linear"}
    assert kinds == {("curve", "x4"), ("interaction", "x1", "x6"), ("early", "x7"), ("late", "x7")}
    assert [each.is_planned for each in found.suggestions] == [True] * 3


@pytest.mark.parametrize("text", ["x0", "x0*x0", "x0*x1*x2", "curve(arm)"])
def test_a_term_that_makes_no_sense_is_refused(text):
    find = {column.name: column for column in columns_of(simulate_terms(100, "linear"))}.__getitem__
    with pytest.raises(InputError, match="--term is"):
        read_term(text, find)
