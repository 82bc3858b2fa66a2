"""The three answers: against scikit-learn and scipy, and on columns whose truth is planted."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale

from anchormap.explaining.audit import probe_figure, probe_wording, probes
from anchormap.explaining.findings import Place
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from benchmarks.probes import DESIGNS, TRUTH, answered, planted


def test_a_probes_errors_are_those_of_scikit_learns_ridge(rng):
    x = rng.normal(size=(80, 12))
    y = x[:, :2] + rng.normal(size=(80, 2))
    ridge = RidgeCV(80 * np.array(probes.PENALTIES), store_cv_results=True).fit(scale(x), y)
    errors = ridge.cv_results_.sum(axis=1)
    assert probes.Probe(x).errors(y)[1] == pytest.approx(errors[:, errors.sum(axis=0).argmin()])


def test_a_lone_categorys_use_is_an_analysis_of_variance(rng):
    level = rng.integers(4, size=200)
    risk = 0.2 * level + rng.normal(size=200)
    (found,) = probes.used([Column("a", "a", level * 1.0)], np.arange(200), risk, np.zeros(200, int))
    scores = probes.normal_scores(risk)
    assert found.p == pytest.approx(stats.f_oneway(*(scores[level == at] for at in range(4))).pvalue, rel=1e-4)


@pytest.mark.parametrize("design", DESIGNS)
def test_planted_columns_get_their_answers(design):
    said = np.array([answered(planted(seed, design=design))[list(TRUTH)] for seed in range(6)])
    assert (said == TRUTH.to_numpy())[:, :-1].mean(axis=0).min() >= 4 / 6
    assert ((said == "yes") & (TRUTH.to_numpy() == "no")).any(axis=(1, 2)).sum() <= 1


def test_a_bystander_is_not_used_and_twins_are_not_cleared(rng):
    cause, twin, noise, other = rng.normal(size=(4, 1000))
    values = {"cause": cause, "bystander": cause + noise, "twin": twin, "in months": 12 * twin}
    audited = replace(planted(0, 1000), features=tuple(Column(name, name, own) for name, own in values.items()))
    said = answered(replace(audited, risk=cause + twin + other))["used"]
    assert list(said) == ["yes", "no", "unclear", "unclear"]


def test_folds_axes_and_offsets_are_not_mixed(rng):
    audited, fold = planted(1, 1000), np.arange(1000) % 2
    embedding, part = audited.fits[0].outputs.embedding, SimpleNamespace(is_apart=True)
    fits = [SimpleNamespace(outputs=SimpleNamespace(embedding=own), part=part) for own in (embedding, 9 - embedding)]
    echo = Column("echo", "echo", fold + rng.normal(size=1000))
    table = answered(replace(audited, fits=fits, fold=fold, risk=audited.risk + 9 * fold, groups=(echo,)))
    assert list(table.loc["used", ["encoded", "used"]]) == ["yes", "yes"]
    assert list(table.loc["echo", ["encoded", "used"]]) == ["no", "no"]


def test_gaps_constants_and_no_risk_are_unclear_where_nothing_can_be_asked():
    audited = planted(2)
    half = np.where(np.arange(500) % 2, audited.features[1].values, np.nan)
    values = {"half": half, "constant": np.ones(500), "empty": np.full(500, np.nan)}
    audited = replace(audited, features=tuple(Column(name, name, own) for name, own in values.items()))
    table = answered(audited)
    assert list(table["rows"]) == [250, 500, 0]
    assert table.loc["half", "encoded_share"] > 0.3
    assert set(table.loc[["constant", "empty"], list(TRUTH)].stack()) == {"unclear"}
    assert set(answered(replace(audited, risk=None))["used"]) == {"unclear"}


def test_a_column_that_makes_the_strata_is_not_compared():
    audited = planted(3)
    coin = audited.features[4]
    outcome = Outcome.of(audited.outcome.time * (1 + 9 * coin.values), audited.outcome.event)
    assert probes.prognostic(coin, outcome).p < 1e-9
    assert np.isnan(probes.prognostic(coin, replace(outcome, stratum=coin.values.astype(int))).p)


def test_what_is_missed_is_said_and_drawn_unless_the_result_is_withheld():
    tables, summary = probes.probe_columns(planted(0)).tables, {"withheld": None, "settings": {"model": "a"}}
    assert probe_wording.TOLD.headline(summary, tables)[Place.AUDIT] == [
        "The model's risk moves with 'used'; it misses 'missed', with which the outcome changes."
    ]
    (figure,) = probe_figure.show(SimpleNamespace(summary=summary, tables=tables)).pictures["probes"]
    assert "Prognostic, but missed" in figure.draw()
    assert not probe_wording.TOLD.findings(summary | {"withheld": "leak"}, tables)
    assert not probe_figure.show(SimpleNamespace(summary=summary, tables={})).sections
