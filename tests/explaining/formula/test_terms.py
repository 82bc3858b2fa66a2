"""The ladder, named terms, the formula and who benefits."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index

import anchormap as am
from anchormap.explaining.formula.evidence import outcome_evidence
from anchormap.explaining.formula.pieces import Factor, Term
from anchormap.survival.outcome import Outcome
from benchmarks.simulated import simulate_design, simulate_terms
from tests.support import LABEL_FAULTS, codes, save_undrawn

pytestmark = pytest.mark.filterwarnings("ignore:.*missing values")
QUICK = {"time": "time", "event": "event", "search": "quick", "clusters": 2, "folds": 1, "quiet": True}


def supported(result):
    lines = result.tables["terms"].query("verdict == 'supported'").itertuples()
    return {(line.kind, frozenset({line.feature, line.other} - {None}), line.sign) for line in lines}


@pytest.mark.parametrize(
    ("truth", "term", "said"),
    [
        ("bend", ("curve", frozenset({"x2"}), 1), "Risk rises as x2 falls below"),
        ("interaction", ("interaction", frozenset({"x0", "x3"}), -1), "with higher x"),
        ("fading", ("time", frozenset({"x5"}), -1), "matters less as time passes"),
    ],
)
def test_a_planted_term_is_found_with_its_sign(truth, term, said):
    result = am.explain(simulate_terms(3_000, truth), **QUICK)
    assert supported(result) == {term}
    assert said in " ".join(result.findings)


def test_a_line_is_told_to_be_enough_and_a_drug_to_help_all_alike(r):
    table = simulate_terms(2_000, "linear", is_awkward=True)
    result = am.explain(table, **QUICK, treatment="arm", horizon=10)
    assert not supported(result)
    assert all(
        words in " ".join(result.findings)
        for words in (
            "Brier score over the follow-up",
            "Use the formula, a linear",
            "not confirmed that the effect differs",
        )
    )
    assert "imbalance" not in codes(result)
    expected = r(
        """cat(summary(coxph(Surv(time, event) ~ arm, d, ties = "breslow"))$conf.int[c(1, 3, 4)], "")
        s <- summary(survfit(Surv(time, event) ~ arm, d), times = 10)
        cat(-diff(s$surv) + c(0, -1, 1) * qnorm(0.975) * sqrt(sum(s$std.err^2)), "")
        s <- summary(survfit(Surv(time, event) ~ arm, d, conf.type = "log-log"), times = 10)
        for (at in 2:1) cat(1 - c(s$surv[at], s$upper[at], s$lower[at]), "")""",
        table,
    )
    assert list(result.tables["treatment"].filter(regex="^(hazard|risk|control)").iloc[0]) == pytest.approx(
        expected, rel=1e-5
    )


def test_a_term_in_the_training_rows_alone_is_not_supported():
    table = pd.concat(
        [
            simulate_terms(2_000, "interaction").assign(split="train"),
            simulate_terms(1_500, "linear", seed=1).assign(split="test"),
        ]
    )
    result = am.explain(table, **QUICK | {"folds": None}, split="split")
    terms = result.tables["terms"]
    assert "Though not confirmed, the formula has an interaction of x" in " ".join(result.findings)
    assert list(
        terms.query("kind == 'interaction' and other in ('x0', 'x3') and feature in ('x0', 'x3')")["verdict"]
    ) == ["no_signal"]


def test_harm_in_a_subgroup_is_shown(tmp_path, visit):
    table = simulate_terms(3_000, "modifier")
    table["arm"] = np.where(table["arm"], "drug", "placebo")
    result = am.explain(table, **QUICK, treatment="arm")
    ratios = result.tables["treatment"].query("feature == 'x4' and verdict == 'supported'")["hazard_ratio"]
    assert ratios.iloc[0] < 0.7 < 1 < ratios.iloc[-1]
    assert f"The effect of drug differs with x4: {ratios.iloc[0]:.2f}" in " ".join(result.findings)
    assert visit(am.save(result, tmp_path, quiet=True)).evaluate(LABEL_FAULTS) == []


def by_hand(table, row, time):
    def factor(feature, level, low, high, base, fill, is_log):
        if pd.isna(feature) or feature == "(time)":
            return pd.isna(feature) or low < time <= high
        if pd.notna(level):
            return pd.isna(row[feature]) if level == "(missing)" else row[feature] == level
        held = min(max(row[feature], low), high)
        return np.log(held / base) if is_log else held - base

    return sum(line[2] * factor(*line[6:12], line[18]) * factor(*line[12:18], line[19]) for line in table.to_numpy())


def from_the_page(lines, row, time):
    """The sum, from nothing but the printed words and digits."""
    total = 0
    for term, coefficient in lines:
        term, _, period = term.partition(", only ")
        if period and period.startswith("up to") != (time <= float(period.split()[-1])):
            continue
        term = re.sub(r"(\w+) \[(\S+) to (\S+)\]", r"min(max(\1, \2), \3)", term)
        term = re.sub(r"(\w+) = (\w+)", r"(\1 == '\2')", term).replace("×", "*")
        total += float(coefficient) * eval(term, {"ln": np.log}, row.to_dict())
    return total


@pytest.mark.parametrize("truth", ["interaction", "fading"])
def test_the_printed_formula_gives_applys_risks(truth, tmp_path, visit):
    rows = simulate_terms(2_000, truth).assign(ward=lambda d: np.where(d["x0"] > 0, "north", "south"))
    rows["x1"] = np.exp(rows["x1"])
    result = am.explain(rows, **QUICK, ensemble=2, term="curve(x2)")
    page = visit(save_undrawn(result, tmp_path))
    table, baseline = (pd.read_csv(tmp_path / "tables" / f"{name}.csv") for name in ("formula", "formula_baseline"))
    lines, hazards = (
        [
            [cell.replace("−", "-") for cell in line.locator("td").all_text_contents()]
            for line in page.locator(f"[aria-label={name}] tbody tr").all()
        ]
        for name in ("Coefficients", "Baseline")
    )
    assert ("(time)" in set(table["other"])) == (truth == "fading")
    assert set(result.tables["hazard_ratios"]["form"]) == {"line", "logarithm", "spline", "level"}
    assert len(lines) == result.summary["comparison"]["formula_coefficients"]
    assert len(lines) <= result.summary["sample_size"]["parameters"]
    beyond = table[table["log"] | table["other"].notna() | table.duplicated(["term", "level"])]
    listed = result.tables["terms"].query("in_formula")
    assert {*beyond["feature"], *beyond["other"].dropna()} - {"(time)"} == {
        *listed["feature"],
        *listed["other"].dropna(),
    }

    horizon, some = max(result.horizons()), rows.head(30)

    def risks(add_up, formula, ends, cumulative):
        steps = list(zip(ends, np.diff(cumulative, prepend=0), strict=True))[: (baseline["time"] <= horizon).sum()]
        return [
            1 - np.exp(-sum(rise * np.exp(add_up(formula, row, end)) for end, rise in steps))
            for _, row in some.iterrows()
        ]

    applied = list(am.load(tmp_path).apply(some, formula=True)[f"risk_{horizon:g}"])
    assert risks(by_hand, table, baseline["time"], baseline["cumulative_hazard"]) == pytest.approx(applied)
    assert risks(from_the_page, lines, *np.array(hazards, float).T) == pytest.approx(applied, abs=0.001)


def test_the_ladder_is_on_the_test_rows_and_validate_can_use_the_formula(trained, cohort):
    tested, models = cohort[trained.rows["split"].isin(["anchor", "view"])], trained.tables["models"].set_index("model")
    risk = trained.apply(tested, formula=True)["log_risk"]
    assert models.loc["formula", "concordance"] == pytest.approx(
        concordance_index(tested["time"], -risk, tested["event"])
    )
    assert models.loc["net", "concordance"] == pytest.approx(trained.summary["net_concordance"]["test"])
    brier = trained.validate(tested, formula=True, horizon=trained.horizons()[0]).performance.query(
        "measure == 'brier'"
    )
    assert brier["value"].item() == pytest.approx(models.loc["formula", "brier"])


def test_two_ways_to_one_risk_are_two_kinds_and_one_way_is_none(rng):
    for ways, table in product(
        (2, 1), [pd.DataFrame(rng.random((2_500, 3)) < 0.5, columns=["heart", "lung", "coin"]) * 1]
    ):
        table["lung"] = table["lung"] * (1 - table["heart"])
        time = rng.exponential(np.exp(-1.2 * (table["heart"] + table["lung"] * (ways == 2))))
        kinds = am.explain(table.assign(age=rng.normal(size=2_500), time=time, event=1), **QUICK).tables["kinds"]
        assert set(kinds["description"]) == ({"heart", "lung"} if ways == 2 else set())


@pytest.mark.parametrize("design", [(), ("entry", "weights", "strata")])
def test_the_test_of_an_interaction_or_of_time_equals_rs_score_test(design, r):
    table = simulate_design(900, design)
    parts = {{"weights": "weight", "strata": "stratum"}.get(name, name): table[name].to_numpy() for name in design}
    outcome = Outcome(table["time"].to_numpy(), table["event"].to_numpy() == 1, np.zeros(len(table), bool), **parts)
    first, second = (Factor(at, None, -9, 9) for at in range(2))
    lines = [Term("linear", (each.feature,), ((each,),), np.array([[1e4]])) for each in (first, second)]
    more = [Term("interaction", (0, 1), ((first, second),), np.eye(1)), Term("time", (0,), ((first,),), np.eye(1))]
    evidence = outcome_evidence(lines, more, table[["x0", "x1"]].to_numpy(), outcome)
    model = "Surv(entry, time, event) ~ strata(strata) +" if design else "Surv(time, event) ~"
    expected = r(
        f"""fit <- function(more, ...) coxph(as.formula(paste("{model} x0 + x1", more)), d,
            {"weights = weights," * bool(design)} ties = "breslow", ...)
        null <- fit(""); clock <- function(t) {{
            events <- d$time[d$event == 1]; sapply(t, function(at) mean(events < at) + mean(events <= at)) }}
        cat(fit("+ I(x0 * x1)", init = c(coef(null), 0), iter.max = 0)$score,
            cox.zph(null, transform = clock)$table[1, 1])""",
        table,
    )
    plain = replace(evidence, variance=evidence.information, events=np.inf)
    assert [(each.score**2 / each.variance).item() for each in plain.signals(more, lines)] == pytest.approx(
        expected, rel=0.01
    )
