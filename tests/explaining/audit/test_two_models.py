import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ortho_group
from sklearn.linear_model import RidgeCV

import anchormap as am
from anchormap.explaining.audit import likeness
from anchormap.explaining.audit.comparison import paired_lines
from anchormap.explaining.audit.held_out import HeldOut, joined
from anchormap.explaining.audit.likeness import alignment, contrasts, recovered
from anchormap.store.saved import write_model
from anchormap.survival.outcome import Outcome
from tests.support import codes

ROWS = 300
ONE = np.zeros(ROWS, int)


def simulated(rng):
    a, b = rng.normal(size=(2, ROWS))
    site = rng.integers(0, 4, ROWS)
    time = np.ceil(20 * rng.exponential(np.exp(-a - site / 2)))
    return pd.DataFrame({"a": a, "b": b, "site": site, "time": time, "event": rng.random(ROWS) < 0.7})


@pytest.mark.parametrize("has_design", [False, True])
def test_the_lead_and_what_each_adds_are_those_of_r(has_design, rng, r):
    d = simulated(rng).assign(b=lambda d: np.exp(d.b + d.a), entry=0.0, w=1.0, id=np.arange(ROWS))
    outcome = replace(Outcome.of(d.time.to_numpy(), d.event.to_numpy()), stratum=d.site.to_numpy())
    if has_design:
        d = d.assign(entry=d.time * rng.random(ROWS) / 2, w=rng.uniform(1, 3, ROWS), id=d.id // 2)
        outcome = replace(outcome, entry=d.entry.to_numpy(), weight=d.w.to_numpy(), person=d.id.to_numpy())
    script = f"""
    y <- Surv(d$entry, d$time, d$event); n <- function(x) qnorm((rank(x) - 0.5) / length(x))
    of <- function(x) concordance(y ~ x + strata(site), cbind(d, x), weights = w, influence = 1, reverse = TRUE)
    f <- coxph(y ~ n(a) + n(b) + scale(b) + strata(site), d,
      ties = "breslow", weights = w{", cluster = id" * has_design})
    lead <- coef(of(d$a)) - coef(of(d$b)); error <- sqrt(sum(rowsum(of(d$a)$dfbeta - of(d$b)$dfbeta, d$id)^2))
    cat(coef(of(d$a)), lead, lead - qnorm(0.975) * error)
    cat("", exp(c(coef(f)[1], confint(f)[1, ])))
    """
    line, other = paired_lines([d.a.to_numpy(), d.b.to_numpy()], [ONE, ONE], outcome, 1.0)
    names = ["concordance", "lead", "lead_low", "hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"]
    assert [line[name] for name in names] == pytest.approx(r(script, d), rel=1e-4)
    assert [line["leads"], line["adds"], other["leads"], other["adds"]] == [True, True, False, False]


def test_the_same_order_on_other_scales_neither_leads_nor_adds(rng):
    d, fold = simulated(rng), np.arange(ROWS) % 3
    outcome = replace(Outcome.of(d.time.to_numpy(), d.event.to_numpy()), stratum=fold)
    for line in paired_lines([d.a.to_numpy(), np.exp(3 * d.a.to_numpy()) + 50 * fold], [fold, fold], outcome, 1.0):
        assert (line["lead"], line["leads"], line["adds"]) == (0, False, False)


def test_contrasts_have_the_cross_products_of_rows_centred_within_groups(rng):
    x, group = rng.normal(size=(ROWS, 3)), rng.integers(0, 90, ROWS)
    centred, own = x - pd.DataFrame(x).groupby(group).transform("mean").to_numpy(), contrasts(x, group)[0]
    assert own.T @ own == pytest.approx(centred.T @ centred)


def test_alignment_ignores_each_folds_rotation_and_recovery_its_units(rng):
    x, fold = rng.normal(size=(ROWS, 5)), np.arange(ROWS) % 2
    turned = np.where(fold[:, None], x @ ortho_group.rvs(5, random_state=0), x + 9)
    assert alignment(x, 7 * turned, fold, fold)[0] == pytest.approx(1)
    assert recovered(turned * [1e4, 1, 1, 1, 1e-4], x[:, :1], fold, fold) == pytest.approx(1, abs=1e-4)


def test_wide_embeddings_that_share_only_the_site_are_not_alike_within_it(rng):
    site = np.arange(ROWS) // 2
    x, y = (rng.normal(size=(ROWS, 200)) + np.repeat(rng.normal(0, 3, (ROWS // 2, 200)), 2, axis=0) for _ in range(2))
    assert alignment(x, y, ONE, ONE)[0] > 0.2
    assert abs(alignment(x, y, site, ONE)[0]) < 0.03
    assert recovered(x, y[:, :3], site, ONE).max() < 0.05


def test_recovery_is_scikit_learns_leave_one_out(rng):
    x = rng.normal(size=(ROWS, 40))
    y = x[:, :2] + rng.normal(size=(ROWS, 2))
    own, target = contrasts(x, ONE)[0], contrasts(y, ONE)[0]
    ridge = RidgeCV(likeness.PENALTIES, fit_intercept=False, alpha_per_target=True)
    errors = -ridge.fit(own / np.linalg.norm(own, axis=0), target).best_score_
    assert recovered(x, y, ONE, ONE) == pytest.approx(1 - errors / (target**2).mean(axis=0))


@pytest.fixture(scope="module")
def two():
    """The second knows only the site, and has most of the patients in another order."""
    d = simulated(rng := np.random.default_rng(1)).assign(id=[f"p{at}" for at in range(ROWS)])
    d = d.assign(noise=rng.normal(size=ROWS), of_site=d.site + d.b / 10)
    given = {"id": "id", "time": "time", "event": "event", "nuisance": "site", "clusters": 2, "effort": "quick"}

    def explain(table, columns):
        model = am.from_arrays(table[columns].to_numpy(), log_risk=table[columns[0]].to_numpy())
        return am.explain(table, model=model, features="noise", quiet=True, **given)

    return d, explain(d, ["a", "b"]), explain(d.iloc[:19:-1], ["of_site", "b"])


def test_rows_are_joined_by_id_and_compared_within_the_nuisance(two, r):
    d, first, second = two
    result = am.compare(first, second)
    script = """for (s in list(d$site, 0 * d$site)) for (x in list(d$a, d$of_site))
    cat("", coef(concordance(Surv(time, event) ~ x + strata(s), d, reverse = TRUE)))"""
    assert result.models["concordance"].to_numpy() == pytest.approx(r(script, d[20:]))
    assert list(result.models["adds"]) == ["yes", "unclear", "yes", "yes"]
    assert result.summary["rows"] == 280
    assert "unpaired" in codes(result)
    assert result.summary["cka"] == pytest.approx(0.5**0.5, abs=0.1)
    shared = result.shared_anchors.query("result == 'second'")
    assert len(shared) == 2
    assert shared["recovered"].to_numpy() == pytest.approx(shared["by_itself"].to_numpy(), abs=0.02)
    turned = am.compare(second, first, names=("second", "first"))
    assert turned.findings[:3] == result.findings[:3]


def test_nothing_is_claimed_of_a_withheld_result(two):
    result = am.compare(replace(two[1], summary=two[1].summary | {"withheld": True}), two[2])
    assert set(result.models[["leads", "adds"]].stack()) == {"withheld"}
    assert not any("adds" in finding for finding in result.findings)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda rows: rows.assign(time=rows.time / 365), "the times differ for 300 of 300"),
        (lambda rows: rows.assign(status=np.where(rows.id == "p7", 2, rows.status)), "events differ for 1 of .*'p7'"),
        (lambda rows: rows.assign(entry=0.5), "times of entry differ"),
        (lambda rows: rows.assign(weight=1 + rows.status), "weights differ"),
        (lambda rows: rows.assign(id="x" + rows.id), "no id in common"),
        (lambda rows: rows.assign(id=rows.id.str.upper()), "letters' case"),
        (lambda rows: pd.concat([rows, rows.head(1).assign(turn=1)]), "different numbers of rows for 1 id"),
    ],
)
def test_other_patients_or_outcomes_are_refused(two, change, said):
    held = two[1].held_out
    with pytest.raises(am.InputError, match=said):
        joined(held, HeldOut(change(held.rows), {}, held.embedding), ("one", "other"))


def test_the_command_compares_saved_folders_and_names_nobody(two, command, tmp_path):
    for name, result in zip(("<i>one", "other"), two[1:], strict=True):
        (tmp_path / name).mkdir()
        write_model(result, tmp_path / name)
    given = ("compare", tmp_path / "<i>one", tmp_path / "other", "--out", out := tmp_path / "out")
    command(*given)
    assert am.load(out).findings == am.compare(*two[1:], names=("<i>one", "other")).findings
    assert "<i>one" not in (out / "report.html").read_text(encoding="utf-8")
    assert not any(b"p123" in path.read_bytes() for path in out.rglob("*.*"))
    assert "only --out" in command(*given, "--same-units", code=2).output
    shutil.rmtree(tmp_path / "other/private-patient-rows")
    assert "lacks its held-out rows" in command(*given, code=2).output


def test_large_results_keep_the_embeddings_of_the_same_people(two, monkeypatch):
    monkeypatch.setattr("anchormap.explaining.audit.held_out.MOST_EMBEDDED", 60)
    given = {"id": "id", "time": "time", "event": "event", "features": "noise", "clusters": 2, "effort": "quick"}
    model = am.from_arrays("a,b", log_risk="of_site")
    result = am.compare(*(am.explain(d, model=model, quiet=True, **given) for d in (two[0], two[0].iloc[::-1])))
    assert (result.summary["embedded"], result.summary["cka"]) == (60, pytest.approx(1))
