"""Concordance within levels and subgroups against R's, and verdicts on planted shortcuts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from anchormap.evaluation.judge import Judge
from anchormap.explaining.audit import shortcut_wording
from anchormap.explaining.audit.audited import Audited
from anchormap.explaining.audit.shortcut_wording import TOLD
from anchormap.explaining.audit.shortcuts import shortcuts
from anchormap.explaining.audit.subgroups import subgroups
from anchormap.explaining.findings import Place
from anchormap.models.model import FittedModel, Outputs
from anchormap.models.predictions import Predictions
from anchormap.models.resampling import Fit, Part
from anchormap.models.ridge_head import RidgeHead
from anchormap.survival.estimates import Z
from anchormap.survival.outcome import Outcome
from anchormap.survival.ridge import fit_ridge
from anchormap.tables.columns import Column

ROWS = 600
EVERY, ONE_FOLD = np.arange(ROWS), np.zeros(ROWS, int)
SUMMARY = {"withheld": False, "noun": "patient", "settings": {"model": "given", "noun": "patient"}}
_rng = np.random.default_rng(0)
SITE, OWN = _rng.integers(0, 6, ROWS), _rng.normal(size=ROWS)
SHIFT = 0.6 * (SITE - 2.5)
OUTCOME = Outcome.of(np.ceil(_rng.exponential(30 * np.exp(-0.7 * OWN - SHIFT))), _rng.random(ROWS) < 0.7)
EMBEDDING = np.column_stack([OWN, SHIFT + 0.2 * _rng.normal(size=ROWS), _rng.normal(size=(ROWS, 28))])


def column(level, name="site"):
    return Column(name, name, level.astype(float), tuple(map(str, range(level.max() + 1))))


def line_of(risk, level=SITE, outcome=OUTCOME, fold=ONE_FOLD, **more):
    return shortcuts(Audited(outcome, risk, fold, nuisance=(column(level),), **more)).tables["shortcuts"].iloc[0]


def fitted(risk, takes=()):
    model = FittedModel()
    model.taken = lambda: list(takes)
    part = Part(EVERY[:0], EVERY[:0], EVERY, EVERY)
    return {"fits": [Fit(part, model, Outputs(EMBEDDING, log_risk=risk))], "rows": EVERY}


@pytest.mark.parametrize("has_design", [False, True])
def test_within_levels_and_subgroups_equal_r(r, has_design):
    risk, fold = (OWN + SHIFT).round(1), EVERY // 2 % 3 * has_design
    design = {"entry": np.floor(OUTCOME.time * (EVERY % 3) / 4), "weight": 1.0 + EVERY % 4, "person": EVERY // 2}
    outcome = replace(OUTCOME, **design) if has_design else OUTCOME
    frame = pd.DataFrame({"time": OUTCOME.time, "event": OUTCOME.event, "x": risk, "site": SITE, "fold": fold} | design)
    ends, more = ("entry, time", ", weights = weight, cluster = person") if has_design else ("time", "")
    call = f"k <- concordance(Surv({ends}, event) ~ x + strata(site, fold), data = d, reverse = TRUE{more})"
    call += "; cat(sprintf('%.12f', c(k$concordance, sqrt(k$var))), '')"
    within, error, of_one, its_error = r(f"{call}\nd <- d[d$site == 2, ]\n{call}", frame)
    line = line_of(risk, outcome=outcome, fold=fold)
    assert [line["within"], line["within_high"]] == pytest.approx([within, within + Z * error], abs=1e-9)
    line = subgroups(Audited(outcome, risk, fold, (column(SITE),))).tables["subgroups"].set_index("level").loc["2"]
    assert [line["concordance"], line["concordance_low"]] == pytest.approx([of_one, of_one - Z * its_error], abs=1e-9)
    assert line["rows"] == (len(set(EVERY[SITE == 2] // 2)) if has_design else (SITE == 2).sum())


def test_only_a_model_that_follows_the_sites_takes_a_shortcut():
    risks = (EMBEDDING[:, 1], OWN, EMBEDDING[:, 2])
    assert [line_of(risk)["verdict"] for risk in risks] == ["shortcut", "none", "unclear"]


def test_uneven_folds_lose_nothing_within_a_column_that_parts_no_pairs():
    fold = (EVERY < 60).astype(int)
    line = line_of(risk := np.where(fold, OWN + SHIFT, -OWN), fold, fold=fold)
    assert line["lost"] == pytest.approx(0)
    headline = Judge(OUTCOME, EVERY, EVERY, fold, seed=0).concordance(Predictions(log_risk=risk))
    assert line["concordance"] == pytest.approx(headline["test"])


def test_many_levels_of_noise_predict_nothing_alone():
    assert line_of(OWN)["alone_low"] > 0.65
    assert abs(line_of(OWN, EVERY % 200)["alone"] - 0.5) < 0.05


def test_too_few_pairs_give_no_figure():
    line = line_of(OWN, np.maximum(EVERY, 5) - 5)
    assert np.isnan(line["within"])
    assert line["verdict"] == "unclear"


def test_erasing_costs_what_the_site_gave_and_needs_a_linear_head():
    line = line_of(risk := EMBEDDING[:, 1] + 0.2 * OWN, **fitted(risk))
    assert line["erased_high"] < line["concordance"] - 0.08
    assert 0 < line["concordance"] - line["erased_copy"] < (line["concordance"] - line["erased"]) / 3
    assert "erased" not in line_of(np.exp(risk), **fitted(np.exp(risk)))


@pytest.mark.parametrize("tells_site", [True, False])
def test_held_out_sites_do_not_hide_that_the_embedding_offers_them(tells_site):
    x, fold, fits = EMBEDDING[:, [0, 1 if tells_site else 2]], SITE // 2, []
    for rows in (EVERY[fold != at] for at in range(3)):
        head = RidgeHead(None, fit_ridge(x, OUTCOME, rows, rows % 2, 10), (), np.inf)
        fits.append(Fit(Part(rows, rows[:0], rows, np.setdiff1d(EVERY, rows)), head, Outputs(x)))
    line = line_of(OWN, fold=fold, fits=fits, rows=EVERY)
    assert line["offered"] == tells_site
    assert line["swapped"] == pytest.approx(line["alone"] if tells_site else 0.5, abs=0.04)
    assert "erased" not in line


def test_a_nuisance_opens_the_page_and_a_feature_is_called_no_shortcut():
    risk, stage = EMBEDDING[:, 1], Column("stage", "stage", np.minimum(SITE, 4) + 1.0)
    of_site = TOLD.headline(SUMMARY, shortcuts(Audited(OUTCOME, risk, ONE_FOLD, nuisance=(column(SITE),))).tables)
    assert "shortcut through 'site'" in of_site[Place.ALARM][0]
    tables = shortcuts(Audited(OUTCOME, risk, ONE_FOLD, (stage,), **fitted(risk, ["stage"]))).tables
    of_stage = TOLD.headline(SUMMARY, tables)
    assert tables["shortcuts"]["verdict"].tolist() == ["unclear"]
    assert not of_stage[Place.ALARM]
    assert "goes with 'stage'" in of_stage[Place.AUDIT][0]


def test_subgroups_hold_the_rows_that_their_names_say_and_none_is_small():
    age, rare = Column("age", "age", 60 + 10 * OWN), column((EVERY < 8).astype(int), "rare")
    table = subgroups(Audited(OUTCOME, OWN, ONE_FOLD, (age, rare))).tables["subgroups"]
    assert table["column"].tolist() == ["all", "age", "age", "rare"]
    assert table["rows"][2] == (age.values > float(table["level"][2].removeprefix("over "))).sum()


def test_more_shuffled_copies_depend_less_on_the_seed(monkeypatch):
    def spread():
        risk = EMBEDDING[:, 0]
        return np.std([line_of(risk, EVERY % 20, seed=seed, **fitted(risk))["erased_copy"] for seed in range(8)])

    of_many = spread()
    monkeypatch.setattr("anchormap.explaining.audit.shortcuts.MOST_COPIES", 1)
    assert of_many < spread() / 2


def test_coin_flips_alone_seldom_differ_from_chance():
    lines = pd.DataFrame(line_of(OWN, level) for level in np.random.default_rng(0).integers(2, size=(150, ROWS)))
    assert ((lines["alone_high"] < 0.5) | (lines["alone_low"] > 0.5)).mean() <= 0.05


def test_the_first_screen_answers_for_a_nuisance_that_is_no_shortcut():
    tables = {"shortcuts": (line := line_of(OWN)).to_frame().T}
    (said,) = shortcut_wording.TOLD.headline(SUMMARY, tables)[Place.AUDIT]
    assert f"same 'site', your model puts {line['within']:.0%}" in said
    assert "most of its lead holds" in said
