"""Survival as the expert, on cohorts whose true restricted means are known."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.asking.expert import read_evidence
from anchormap.organizing.scoring.fitting import fit_judgement, held_out_by_fit
from anchormap.organizing.scoring.linear import fit_panel
from anchormap.organizing.scoring.population import make_population
from anchormap.organizing.scoring.skill import skill, survival_skill
from anchormap.organizing.settings import Expert
from anchormap.store.saved import write_model
from anchormap.survival.curves import event_free, restricted_means
from anchormap.survival.outcome import Outcome

ALL = ("entry", "weights", "strata")


def cohort(designs, seed, rows=5000, effect=1):
    """x0 and x1 drive the event. x2 drives only entry, sampling and the stratum."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    high = x[:, 2] + 0.5 * rng.normal(size=rows) > 0
    hazard = 0.1 * np.exp(effect * (0.6 * x[:, 0] - 0.4 * x[:, 1]) + ("strata" in designs) * (high - 0.5))
    other = 0.05 * np.exp(0.5 * x[:, 0]) * ("competing" in designs)
    ends, entry = rng.exponential(1 / (hazard + other)), rng.uniform(0, 1 + 5 * high) * ("entry" in designs)
    lost = entry + rng.uniform(4, 12, rows)
    event = (ends <= lost) * np.where(rng.random(rows) * (hazard + other) < hazard, 1, 2)
    weights = np.where((event != 1) & high & ("weights" in designs), 5.0, 1.0)
    table = pd.DataFrame(x).add_prefix("x").assign(time=np.minimum(ends, lost), event=event, entry=entry)
    table = table.assign(weights=weights, strata=1 * high, hazard=hazard, other=other)
    return table[(ends > entry) & (rng.random(rows) < 1 / weights)].reset_index(drop=True)


def deck_of(table):
    return am.make_cards(table.reset_index(names="id"), id="id", drop=list(table.columns[5:]), quiet=True)


def evidence_of(deck, designs):
    columns = {name: name for name in designs if name in ALL}
    return read_evidence(
        deck, make_population(deck.prepared, 0), Expert(deck, time="time", event="event", event_value=1, **columns)
    )


def recovery(table, deck, designs, declared):
    """The idle measure's slope as a share of the first's, the rank correlation with the truth, and the mean error
    as a share of the span."""
    evidence = evidence_of(deck, declared)
    scorer = fit_panel(make_population(deck.prepared, 0), evidence, "fill").scorer
    score, span = scorer.bounded(scorer.assess(deck.prepared.z).score), evidence.scale[1]
    shift = ("strata" in designs) * (table["strata"] - 0.5)
    hazards = [table["hazard"] * np.exp(each - shift) for each in ((-0.5, 0.5) if "strata" in designs else (0,))]
    lost = [own / (total := own + table["other"]) * (span + np.expm1(-total * span) / total) for own in hazards]
    truth = span - np.mean(lost, axis=0)
    slopes = scorer.judgement.weights.mean(axis=0)
    order = pd.Series(score).corr(pd.Series(truth), method="spearman")
    return abs(slopes[2] / slopes[0]), order, np.abs(score - truth).mean() / span


@pytest.mark.parametrize("designs", [*zip(ALL), ("weights", "strata", "competing"), (*ALL, "competing")])
def test_declaring_the_design_recovers_the_truth(designs):
    deck = deck_of(table := cohort(designs, 0))
    idle, order, error = recovery(table, deck, designs, designs)
    assert idle < 0.15
    assert order > 0.97
    assert error < 0.04
    idle, _, naive_error = recovery(table, deck, designs, ())
    assert idle > 0.2
    assert naive_error > error


def test_late_entry_finds_no_skill_in_noise():
    deck = deck_of(cohort(["entry"], 0, rows=1500, effect=0))
    evidence = evidence_of(deck, ["entry"])
    population = make_population(deck.prepared, 0)
    predicted = held_out_by_fit(population, evidence, fit_judgement(population, evidence))
    assert not survival_skill(evidence.outcome, predicted)[1]


def test_organize_under_a_design(tmp_path):
    deck = deck_of(table := cohort(ALL, 0, rows=600))
    given = {"time": "time", "event": "event", "map": False, "quiet": True}
    atlas = am.organize(deck, **given, **{name: name for name in ALL})
    assert atlas.summary["validation"]["concordance"] > 0.6
    assert atlas.summary["validation"]["error"] is None
    assert "concordance" in " ".join(atlas.findings)
    write_model(atlas, tmp_path)
    assert am.load(tmp_path).summary["validation"] == atlas.summary["validation"]
    with pytest.raises(am.InputError, match="--method paper"):
        am.organize(deck, **given, weights="weights", method="paper")
    for name in ALL:
        with pytest.raises(am.InputError, match="'x2' is one of the measures"):
            am.organize(deck, **given, **{name: "x2"})
    with pytest.raises(am.InputError, match="describe follow-up"):
        am.organize(deck, labels=table, weights="weights")


def test_whole_weights_equal_repeated_rows(rng):
    time, cause, weight = rng.integers(1, 20, 200) * 1.0, rng.integers(0, 3, 200), rng.integers(1, 4, 200)
    rows, plain = np.repeat(np.arange(200), weight), Outcome(time, cause == 1, cause == 2)
    values = restricted_means(Outcome(time, cause == 1, cause == 2, weight=1.0 * weight), 15)
    assert values[rows] == pytest.approx(restricted_means(plain.take(rows), 15))
    assert np.average(values, weights=weight) == pytest.approx(event_free(plain.take(rows)).area(15.0))
    weighted, repeated = skill(values, time, 1.0 * weight)[0], skill(values[rows], time[rows], np.ones(len(rows)))[0]
    assert weighted == pytest.approx(repeated | {"held_out": 200})
