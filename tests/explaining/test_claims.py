"""What explain may claim of a treatment, a term or a model, and which values it may show."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.evaluation.judge import beats_chance
from anchormap.explaining.formula.plan import possible_controls
from anchormap.explaining.formula.treatment import one_sided_ratio
from anchormap.survival.outcome import Outcome
from tests.support import LABEL_FAULTS, codes, explain_ready, message, save_undrawn

QUICK = {"clusters": 2, "jobs": 1, "split": "split"}


def simulated(rng, log_risk=lambda rows: 0.06 * rows["age"], rows=900, **columns):
    """With a ready embedding, and a log risk that knows only the age."""
    table = pd.DataFrame({"id": range(rows), "age": rng.normal(60, 10, rows).round(1), **columns})
    death = rng.exponential(np.exp(log_risk(table).mean() - log_risk(table)))
    return table.assign(
        time=np.minimum(death, 1.5),
        event=(death < 1.5) * 1,
        split=np.repeat(["train", "test"], rows // 2),
        log_risk=0.06 * (table["age"] - 60),
        emb_0=(table["age"] - 60) / 10,
        emb_1=rng.normal(size=rows),
    )


@pytest.mark.parametrize(
    ("names", "controls"),
    [
        (["Standard care + drug", "Standard care alone"], [1]),
        (["Drug + standard of care", "Standard of care"], [1]),
        (["Drug + chemo", "Placebo + chemo"], [1]),
        (["Lev", "Lev+5FU", "Obs"], [2]),
        (["0", "1"], [0]),
        (["no", "yes"], [0]),
        (["aspirin", "no aspirin"], [1]),
        (["0 mg", "0.5 mg", "5 mg"], [0]),
        (["0.5", "5"], []),
        (["1", "2"], []),
        (["A", "B"], []),
        (["Standard + A", "Standard + B"], []),
        (["Standard + 药", "Surgery"], []),
        (["drug", "placebo", "usual care"], [1, 2]),
    ],
)
def test_which_arms_can_be_the_control(names, controls):
    assert possible_controls(names) == controls


def test_the_control_is_asked_for_unless_one_arm_must_be_it(rng):
    table = simulated(rng, arm=np.resize(["A", "B"], 900))
    with pytest.raises(am.InputError, match=r"'A' and 'B'.*--control"):
        explain_ready(table, **QUICK, treatment="arm")
    result = explain_ready(table, **QUICK, treatment="arm", control="B")
    subgroups = result.tables["treatment"].query("subgroup != 'all'")
    assert set(subgroups["against"]) == {"B"}
    said = re.search(r"differs with age, in (\d+) patients .* up to ([\d.]+) times", " ".join(result.findings))
    assert int(said[1]) == 450
    widest = subgroups["hazard_ratio_high"].max() / subgroups["hazard_ratio_low"].min()
    assert subgroups["hazard_ratio"].max() / subgroups["hazard_ratio"].min() < float(said[2]) < widest


def test_an_arm_without_events_is_supported_with_rs_profile_likelihood_bound(rng, r, tmp_path, visit):
    table = simulated(rng, arm=np.resize(["placebo", "low", "high"], 900))
    table["event"] *= table["arm"] != "high"
    result = explain_ready(table, **QUICK, treatment="arm", vouch="arm")
    line = result.tables["treatment"].query("subgroup == 'all'").set_index("arm").loc["high"]
    (bound,) = r(
        """d <- d[d$arm != "low", ]
        at <- function(b) coxph(Surv(time, event) ~ offset(b * (arm == "high")), d, ties = "breslow")$loglik
        cat(exp(uniroot(function(b) at(b) - at(-30) + qchisq(0.95, 1) / 2, c(-15, 0), tol = 1e-9)$root))""",
        table,
    )
    assert list(line.filter(regex="^hazard_ratio")) == pytest.approx([0, 0, bound], rel=1e-5)
    assert line["verdict"] == "supported"
    assert f"hazard ratio is at most {bound:.3g}" in " ".join(result.findings)
    page = visit(am.save(result, tmp_path, quiet=True))
    assert f"at most {bound:.3g}" in page.locator("#benefit table").inner_text()
    assert page.evaluate(LABEL_FAULTS) == []
    ax = am.plot.treatment_forest(result)
    assert ax.get_xlim()[0] < ax.collections[0].get_segments()[0][0, 0] < bound
    assert ax.collections[0].get_segments()[0][1, 0] == pytest.approx(bound, rel=1e-5)
    plt.close(ax.figure)


def test_a_bound_is_mirrored_for_the_other_arm_and_gains_nothing_from_weights_or_copies(rng):
    members, time = np.arange(80) < 40, rng.exponential(size=80)
    bound = one_sided_ratio(members, Outcome.of(time, ~members), is_high=False)[2]
    assert one_sided_ratio(~members, Outcome.of(time, ~members), is_high=True)[1] == pytest.approx(1 / bound)
    weighted = Outcome(time, ~members, np.zeros(80, bool), weight=np.full(80, 7.0), person=np.arange(80))
    twice = np.tile(np.arange(80), 2)
    assert one_sided_ratio(members[twice], weighted.take(twice), is_high=False)[2] == pytest.approx(bound)


def test_no_effect_is_claimed_of_arms_that_the_features_predict(rng):
    table = simulated(rng)
    table["arm"] = np.where(table["age"] + rng.normal(0, 8, 900) > 60, "drug", "placebo")
    result = explain_ready(table, **QUICK, treatment="arm")
    assert result.tables["treatment"]["hazard_ratio_low"].iloc[0] > 1
    assert set(result.tables["treatment"]["verdict"]) == {"confounded"}
    assert "'age'" in message(result, "imbalance")
    assert "not the treatment's effect" in " ".join(result.findings)


@pytest.mark.parametrize(("least", "is_found"), [(3, True), (14, False)])
def test_a_bend_is_told_only_within_the_confirming_rows_range(rng, least, is_found):
    nodes = np.r_[rng.integers(0, 16, 900), rng.integers(least, 16 + least, 900)]
    table = simulated(rng, lambda rows: 0.06 * rows["age"] + 0.3 * abs(rows["nodes"] - 8), 1_800, nodes=nodes)
    result = explain_ready(table, **QUICK)
    (term,) = result.tables["terms"].query("kind == 'curve' and feature == 'nodes'").itertuples()
    assert (term.verdict == "supported") == is_found
    plotted = result.tables["effects"].pipe(lambda lines: lines["value"][lines["term"].isin([term.term])])
    said = re.findall(r"(?:about|against|at) (\d+)", term.description)
    assert bool(said) == is_found
    assert set(said) <= set(plotted)
    assert all(int(value) >= least for value in plotted)


def test_no_limit_is_one_patients_value(rng, tmp_path):
    table = simulated(rng, rare=(np.arange(900) == 3) * 1)
    table.loc[[0, *range(450, 900, 150)], "age"] = 103.7
    result = explain_ready(table, **QUICK)
    taught = table["age"][:450]
    for name in ("formula", "linear_cox"):
        assert set(result.tables[name]["feature"]) == {"age"}
        assert (taught >= result.tables[name]["high"].max()).sum() >= 5
        assert (taught <= result.tables[name]["low"].min()).sum() >= 5
    assert "103.7" not in re.sub(r"(?s)<svg.*?</svg>", "", save_undrawn(result, tmp_path).read_text("utf-8"))
    ax = am.plot.scatter(result, "cluster 1", feature="age")
    assert result.tables["point_features"]["age"].max() == 103.7
    assert ax.get_ylim()[1] < 95
    plt.close(ax.figure)


@pytest.mark.parametrize("fault", ["no_signal", "leak"])
def test_no_model_is_offered_without_a_signal_or_beside_a_leak(rng, fault, tmp_path):
    table = simulated(rng, lambda rows: 0.06 * rows["age"] * (fault == "leak"))
    if fault == "leak":
        table["last_seen"] = table["time"] + rng.normal(0, 0.01, 900)
    result = explain_ready(table, **QUICK)
    assert fault in codes(result)
    assert result.summary["comparison"]["use"] == "none"
    page = save_undrawn(result, tmp_path).read_text("utf-8")
    assert "No model is recommended" in page
    assert [each for each in ('id="calculator"', "s table</summary>", "use this", "Use the ") if each in page] == []


def test_a_simple_model_is_still_offered_where_only_the_net_fails(rng):
    result = explain_ready(simulated(rng).assign(log_risk=rng.normal(size=900)), **QUICK)
    assert "no_signal" in codes(result)
    assert "does worse than the formula, a linear Cox model" in " ".join(result.findings)


def test_beating_chance_allows_for_the_folds_having_learned_from_each_other():
    """The standard error is 0.02, so the plain interval excludes 0.5."""
    assert beats_chance(0.55, 0.5108, is_resampled=False)
    assert not beats_chance(0.55, 0.5108, is_resampled=True)


def test_a_table_whose_only_feature_is_too_rare_to_use_has_no_formula(rng):
    result = explain_ready(simulated(rng).assign(age=(np.arange(900) % 300 == 0) * 1), **QUICK)
    assert "formula" not in result.tables
    assert result.fitted.use == "net"
