"""The first screen of an audited model."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.explaining.audit import stage
from anchormap.explaining.audit.opening import discovery
from anchormap.explaining.audit.probe_wording import claimed_probes
from anchormap.explaining.page import explain_page
from anchormap.explaining.telling import headline
from anchormap.runtime import Runtime
from anchormap.tables.standards import Standard
from tests.support import LABEL_FAULTS, PHONE_FAULTS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def explain(site_effect, **options):
    """The embedding shows the site, and a subtype that raises the hazard and that only the reports tell."""
    rng, rows = np.random.default_rng(0), 400
    site, subtype, x = rng.integers(4, size=rows), rng.random(rows) < 0.3, rng.normal(size=(rows, 16))
    x[:, :4] += 3 * subtype[:, None]
    x[:, 4] += site
    table = pd.DataFrame({"id": [f"secret{at}" for at in range(rows)], "age": rng.normal(60, 8, rows).round()})
    table["site"], table["risk"] = np.array(list("ABCD"))[site], site_effect * site + subtype + rng.normal(0, 0.1, rows)
    table["report"] = np.where(subtype, "extensive necrosis", "clear margins")
    table["time"], table["event"] = rng.exponential(np.exp(-table["risk"])), rng.random(rows) < 0.8
    model = am.from_arrays(x, log_risk="risk")
    return am.explain(table, id="id", time="time", event="event", model=model, effort="quick", quiet=True, **options)


@pytest.fixture(scope="module")
def audited():
    return explain(1.0, nuisance="site", text="report")


def test_a_shortcut_opens_the_page_then_the_discovery_and_the_panels_make_one_figure(audited, visit, tmp_path):
    page = visit(am.save(audited, tmp_path, quiet=True))
    shortcut, found, *others = page.locator(".lead li").all_inner_texts()
    assert "'site'" in shortcut
    assert "Likeness" not in shortcut
    assert re.match(r"Likeness to .* beyond the table's features and 'site'.*necrosis", found)
    assert "--nuisance" not in " ".join(others)
    titles = page.locator(".lead figcaption strong").all_inner_texts()
    assert [title[0] for title in titles] == list("ABCD")
    figure = (tmp_path / "figures/main-figure.svg").read_text(encoding="utf-8")
    assert [title for title in titles if title[:20] not in figure] == []
    assert page.locator(".drawing svg").count() == len(list(tmp_path.glob("figures/*.svg"))) - 1
    assert page.locator(page.locator("#discovery a").get_attribute("href")).count() == 1
    assert "secret" not in page.content()
    assert page.evaluate(LABEL_FAULTS) == []
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate(PHONE_FAULTS) == []


@pytest.mark.parametrize("change", [{"beyond_p": 0.06}, {"beyond_p": np.nan}, {"verdict": "unstable"}])
def test_only_a_supported_anchor_that_tells_more_is_a_discovery(audited, change):
    assert discovery(audited.summary, audited.tables)["hazard_ratio"] > 1
    assert discovery(audited.summary, {"anchors": audited.anchors.assign(**change)}) is None
    assert discovery(audited.summary | {"withheld": True}, audited.tables) is None


def test_withheld_findings_leave_only_the_shortcut(audited):
    withheld = replace(audited, summary=audited.summary | {"withheld": True})
    pictures = explain_page(withheld, None, Runtime())[1]
    assert pictures[0].name == "shortcuts"
    assert not {"main-figure", "discovery"} & {each.name for each in pictures}
    assert claimed_probes(withheld.summary, withheld.tables) is None
    assert "site" in set(claimed_probes(withheld.summary | {"head": {}}, withheld.tables)["column"])


def test_a_site_among_the_features_is_asked_about_only_if_the_model_leans_on_it():
    leaning = explain(1.0, features=["age", "site"])
    assert "--nuisance site" in headline(leaning.summary, leaning.tables)[0]
    quiet = {
        "shortcuts": leaning.tables["shortcuts"].assign(leans=False),
        "probes": leaning.tables["probes"].assign(used="no"),
    }
    for name, table in quiet.items():
        assert "--nuisance site" in headline(leaning.summary, leaning.tables | {name: table})[0]
    assert "--nuisance" not in " ".join(headline(leaning.summary, leaning.tables | quiet))
    names = ["SITEID", "tissue_source_site", "scanner", "batch_no", "tumour_site", "stage", "days_in_hospital"]
    assert list(filter(Standard.LIKELY_NUISANCE.names, names)) == names[:4]


def test_the_report_says_when_a_sample_was_audited_or_a_site_left_unread(audited, monkeypatch):
    assert "audited your model on the 400 held-out patients" in audited.summary["methods"]
    monkeypatch.setattr(stage, "MOST_ROWS", 150)
    sampled = explain(0.0, features=["age"])
    assert "a random sample of 150 of the 400 held-out" in sampled.summary["methods"]
    assert re.match("Nothing here allows for 'site'.*--nuisance site", headline(sampled.summary, sampled.tables)[0])


def test_the_worst_outlook_never_stands_without_the_best(audited, monkeypatch):
    counts = set()
    for most in range(1, 10):
        monkeypatch.setattr("anchormap.explaining.telling.AUDIT_SENTENCES", most)
        counts.add(sum(" outlook:" in each for each in headline(audited.summary, audited.tables)))
    assert counts == {0, 2}


def test_a_slight_gain_is_not_rounded_away(audited):
    table = audited.tables["added_value"].assign(without=0.786, gain=0.003, **{"with": 0.789})
    summary = audited.summary | {"added": audited.summary["added"] | {"verdict": "adds"}}
    assert re.search(r"78\.9% .* 78\.6% without", " ".join(headline(summary, audited.tables | {"added_value": table})))
