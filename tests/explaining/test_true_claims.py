"""Names, outlooks and methods say what is true of the run."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter

import anchormap as am
from anchormap.attribution.association import feature_tests
from anchormap.explaining.anchors.verdicts import verdict_table
from anchormap.explaining.anchors.views import NO_NAME, AnchorViews
from anchormap.explaining.telling import headline
from anchormap.runtime import Runtime
from anchormap.tables.columns import Column
from tests.support import codes, explain_ready


def with_outcomes(rng, table, log_risk):
    death, end = rng.exponential(30 * np.exp(-np.asarray(log_risk))), rng.uniform(20, 90, len(table))
    return table.assign(id=range(len(table)), time=np.minimum(death, end), event=1 * (death <= end))


def named(columns, projections, person=None):
    rows = np.arange(len(projections[0]))
    views = AnchorViews(rows, feature_tests(columns, rows, "chi2", person), None, 7, 0.1, person)
    places = list(range(len(projections)))
    return views.all_tables(list(map(str, places)), np.array(projections).T, Runtime(quiet=True), places)[1]


def flags(rng, share, *names):
    return [Column(name, name, 1.0 * (rng.random(3_000) < share)) for name in names]


def test_a_name_holds_only_words_that_most_of_its_rows_fit_at_once(rng):
    either = flags(rng, 0.065, "cancer", "dementia", "stroke")
    site = Column("site", "site", 1.0 * rng.integers(0, 40, 3_000), tuple(f"S{at}" for at in range(40)))
    noise = rng.normal(0, 0.05, 3_000)
    assert named([site], [(site.values < 4) + noise]) == [NO_NAME]
    assert named(either, [1.2 * either[0].values + either[1].values + noise]) == ["cancer"]


def test_clusters_are_told_apart_by_a_word_or_else_by_number(rng):
    columns = flags(rng, 0.4, "cancer", "frail")
    (cancer, frail), noise = (each.values for each in columns), rng.normal(0, 0.2, (2, 3_000))
    assert named(columns, 2 * cancer + np.array([frail, -frail]) + noise) == ["cancer, frail", "cancer, no frail"]
    assert named(columns, cancer + noise) == ["cancer (kind 1)", "cancer (kind 2)"]


def test_the_top_rows_are_of_five_people_however_many_rows_each_has(rng):
    person = np.repeat(np.arange(20), 6)
    views, projection = AnchorViews(np.arange(120), None, None, 7, 0.1, person), rng.normal(size=20)[person]
    assert views.people(views.top(projection)) == 5
    assert views.tables(projection)["bins"]["rows"].sum() == 20


def test_three_kinds_are_found_though_two_clusters_fare_alike(rng):
    """The middle kind lies far from the other two, so two clusters set it against their mixture."""
    kind = np.arange(600) % 3
    table = with_outcomes(rng, pd.DataFrame({"grade": kind}), np.array([-1.2, -0.15, 1.2])[kind])
    embedding = np.array([[2, 0, 0], [0, 9, 0], [-2, 0, 0]])[kind] + rng.normal(0, 0.4, (600, 3))
    result = am.explain(table, id="id", time="time", event="event", model=am.from_arrays(embedding), quiet=True)
    assert result.clusters["max_p"].iloc[0] > 0.25
    assert not {"no_signal", "no_clusters"} & set(codes(result))
    assert (result.anchors["verdict"] == "supported").sum() >= 2


@pytest.mark.parametrize(("shares", "findings"), [((0.9, 0.85), 1), ((0.9, 0.3), 2)])
def test_anchors_that_only_repeat_the_risk_are_one_finding(rng, shares, findings):
    lines = {"anchor": ["a", "b"], "trend_p": 0.0, "own_p": np.nan, "length_p": np.nan, "risk_share": shares}
    table = verdict_table(pd.DataFrame(lines), rng.normal(size=(200, 2)), np.ones((2, 2)))
    assert table["finding"].nunique() == findings


def test_outlooks_are_the_models_ends_among_held_out_rows_beside_all_of_those(rng):
    table = pd.DataFrame(rng.normal(size=(1_000, 3)), columns=["age", "emb_0", "emb_1"])
    table = table.assign(log_risk=table["age"], split=np.repeat(["train", "test"], 500))
    table = with_outcomes(rng, table, table["age"] + (table["split"] == "train"))
    result = explain_ready(table, split="split", clusters=2, horizon=15)
    viewed = table[(result.rows["split"] == "view").to_numpy()].sort_values("log_risk")
    lines = result.tables["outlooks"].query("time == 15").set_index("outlook")
    for name, rows in {"all": viewed, "worst": viewed.tail(38), "best": viewed.head(38)}.items():
        risk = 1 - KaplanMeierFitter().fit(rows["time"], rows["event"]).predict(15)
        assert list(lines.loc[name, ["rows", "risk"]]) == pytest.approx([len(rows), risk])
    assert list(lines["description"][["worst", "best"]]) == ["older", "younger"]
    ax = am.plot.anchor_curves(result, anchors=["cluster 1"])
    assert np.interp(15, *ax.lines[-1].get_data()) == pytest.approx(lines.loc["all", "risk"])
    plt.close(ax.figure)


def test_a_trial_keeps_its_effect_where_nothing_else_is_claimed(rng):
    table = pd.DataFrame(rng.normal(size=(600, 4)), columns=["age", "emb_0", "emb_1", "log_risk"])
    table["arm"] = np.resize(["drug", "placebo"], 600)
    result = explain_ready(with_outcomes(rng, table, -0.5 * (table["arm"] == "drug")), treatment="arm", clusters=2)
    assert result.summary["withheld"]
    assert result.tables["treatment"]["verdict"].iloc[0] == "supported"
    assert list(result.tables["outlooks"]["outlook"].unique()) == ["all"]
    said = " ".join([*headline(result.summary, result.tables), *result.findings]).lower()
    assert "no finding" not in said
    assert "no kinds of patient are claimed" in said


def test_the_methods_count_the_runs_own_nets_and_folds(cohort):
    result = am.explain(cohort, time="time", event="event", search="quick", ensemble=3, folds=2, clusters=2, quiet=True)
    assert f"trained {len(result.tables['search'])} Cox nets" in result.summary["methods"]
    assert "in each of 2 folds" in result.summary["methods"]
    assert result.summary["comparison"]["folds"] == 2
