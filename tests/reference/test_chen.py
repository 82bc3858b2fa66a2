"""The results of Chen 2023, on its own data."""

import pandas as pd
import pytest

import anchormap as am
from anchormap.evaluation.judge import Judge
from anchormap.explaining.cohort import read_cohort
from anchormap.explaining.fitting import train_nets
from anchormap.explaining.settings import ExplainSettings
from anchormap.runtime import Runtime
from anchormap.survival.cox import breslow
from anchormap.survival.outcome import Outcome
from tests.support import LABEL_FAULTS, codes, effort

COLUMNS = {"id": "id", "time": "time", "event": "event", "split": "split", "quiet": True}


def explain_papers_net(data, **options):
    model = am.from_arrays("emb_*", log_risk="log_risk", baseline=data / "support/baseline.csv")
    return am.explain(data / "support/embedded.csv", model=model, **COLUMNS, **options)


def test_the_papers_p_values_medians_and_concordance(data):
    result = explain_papers_net(data, group="cluster", clusters="none")
    expected = pd.read_csv(data / "support/expected-features.csv")
    found = result.features.set_index(["anchor", "feature"])["p_value"]
    ours = [found[f"cluster={line.cluster}", line.feature] for line in expected.itertuples()]
    assert len(found) == 70
    assert ours == pytest.approx(list(expected["p_value"]), rel=0.01, abs=0)
    assert list(result.anchors.sort_values("anchor")["median_survival"]) == [46, 236, 452, 1895, 105]
    assert round(result.summary["concordance"]["test"], 3) == 0.617
    assert "clumping" not in codes(result)


@pytest.fixture(scope="module")
def afresh(data):
    with effort("full"):
        return explain_papers_net(data, drop="cluster")


@pytest.fixture(scope="module")
def report(afresh, tmp_path_factory):
    return am.save(afresh, tmp_path_factory.mktemp("afresh"), quiet=True)


def test_clusters_found_afresh(data, afresh, report):
    expected, found = pd.read_csv(data / "support/expected-clusters.csv"), afresh.clusters
    assert list(found.loc[found["chosen"], "k"]) == [5]
    assert (found["log_likelihood"] > expected["log_likelihood"] - 1)[:5].all()
    assert report.stat().st_size < 5e6


def test_the_report_on_them_is_legible(report, visit):
    assert visit(report).evaluate(LABEL_FAULTS) == []


def test_breslow_gives_the_papers_baseline(data):
    train = pd.read_csv(data / "support/train-log-risk.csv").merge(pd.read_csv(data / "support/cohort.csv"))
    expected = pd.read_csv(data / "support/baseline.csv")
    ours = breslow(train["log_risk"].to_numpy(), Outcome.of(train["time"].to_numpy(), train["event"].to_numpy() == 1))
    assert ours.at(expected["time"].to_numpy()) == pytest.approx(expected["cumulative_hazard"].to_numpy(), rel=1e-6)


@pytest.mark.parametrize(
    ("cohort", "net", "least"),
    [("support", "deepsurv", 0.619), ("rotterdam-gbsg", "deepsurv", 0.680), ("support", "deephit", 0.635)],
)
def test_own_training_beats_the_paper(data, cohort, net, least):
    settings, runtime = ExplainSettings(data / cohort / "cohort.csv", net=net, **COLUMNS), Runtime(1, quiet=True)
    rows = read_cohort(settings, runtime)
    judge = Judge(rows.target, rows.tested, rows.ids, rows.folds.fold, 0)
    assert judge.concordance(train_nets(rows, settings, runtime)[0].predictions)["test"] >= least


@pytest.mark.parametrize(
    ("file", "time", "event", "leaks"),
    [
        ("support/as-published.csv", "d.time", "death", ["hospdead", "slos", "dnrday", "sfdm2"]),
        ("cohorts/flchain.csv", "time", "event", ["fac_chapter"]),
        ("cohorts/vlbw.csv", "time", "event", ["fac_cld"]),
        ("cohorts/rhc.csv", "time", "event", []),
    ],
)
def test_files_as_published_have_their_leaks_named(data, file, time, event, leaks):
    cohort = read_cohort(ExplainSettings(data / file, time=time, event=event), Runtime(quiet=True))
    said = " ".join(notice.message for notice in cohort.notices if notice.code == "leak")
    assert [name for name in cohort.table.columns if f"'{name}' (" in said] == leaks


def test_a_report_shows_its_leak_first(data, tmp_path, visit):
    result = am.explain(
        data / "cohorts/vlbw.csv", time="time", event="event", search="quick", folds=1, clusters=2, quiet=True
    )
    page = visit(am.save(result, tmp_path, quiet=True))
    assert page.locator("[data-code=leak]").bounding_box()["y"] < 600
    assert page.evaluate(LABEL_FAULTS) == []
