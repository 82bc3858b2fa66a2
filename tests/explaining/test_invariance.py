"""How a table is written down alters no finding."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from tests.support import explain_ready, with_embedding

pytestmark = pytest.mark.filterwarnings("ignore:.*missing values")
NUMBERS = ["age", "albumin", "creatinine"]
RENAMED = {"none": "a", "local": "z", "metastatic": "m", "north": "w3", "south": "w2", "east": "w1", "drug": "zeta"}
FIGURES = {
    "models": "model concordance concordance_low brier",
    "terms": "kind feature other sign p_value verdict",
    "treatment": "feature rows events hazard_ratio hazard_ratio_high risk_difference interaction_p verdict",
    "anchors": "anchor verdict hazard_ratio risk",
    "anchor_words": "anchor rows top_rows cohort_share",
    "features": "anchor feature effect",
    "trees": "anchor rows mean_projection",
}


def explained(table, unit=1):
    return explain_ready(table, split="split", treatment="arm", clusters=3, horizon=24 * unit, jobs=1)


@pytest.fixture(scope="module")
def table(cohort):
    """The levels of `ward` and `arm` are equally common in every part, and `twin` orders the rows as `age` does."""
    table = with_embedding(cohort).drop(columns=["heart_rate", "sodium", "bmi", "smoker"])
    return table.assign(
        ward=np.resize(["north", "south", "east"], len(table)),
        arm=np.resize(["placebo", "drug"], len(table)),
        twin=table["age"] ** 2 / 7,
        split=np.repeat(["train", "test"], len(table) // 2),
    )


@pytest.fixture(scope="module")
def plain(table):
    return explained(table)


@pytest.mark.whole
@pytest.mark.parametrize("change", ["narrow", "large", "names", "time", "order"])
def test_no_finding_changes(table, plain, change):
    changed = {
        "narrow": table.assign(**(37 + table[NUMBERS] / 1_000)),
        "large": table.assign(**(table[NUMBERS] * 8_841.7 - 1e6)),
        "names": table.replace(RENAMED),
        "time": table.assign(time=table["time"] * 30.4375),
        "order": table[table.columns[::-1]],
    }[change]
    result = explained(changed, 30.4375 if change == "time" else 1)
    assert "supported" in set(plain.tables["terms"]["verdict"])
    assert result.summary["comparison"] == plain.summary["comparison"]
    for name, columns in FIGURES.items():
        ours, theirs = (each.tables[name][columns.split()] for each in (result, plain))
        if name == "treatment":
            ours, theirs = (each.sort_values(["rows", "events"], ignore_index=True) for each in (ours, theirs))
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-5, obj=name)
    ours, theirs = (each.tables["effects"] for each in (result, plain))
    assert sorted(ours["hazard_ratio"]) == pytest.approx(sorted(theirs["hazard_ratio"]), rel=1e-5)
    assert ours.groupby("feature")["value"].nunique().equals(theirs.groupby("feature")["value"].nunique())
    assert result.tables["formula"]["hazard_ratio"].between(0.01, 100).all()


def test_trained_nets_are_the_same_in_other_units_and_under_other_names_and_orders(cohort):
    first = cohort.head(400)
    second = first.assign(
        age=37 + first["age"] / 1024, cancer=first["cancer"].map({"none": "a", "local": "z", "metastatic": "m"})
    )
    given = {
        "id": "id",
        "time": "time",
        "event": "event",
        "search": "quick",
        "ensemble": 4,
        "folds": 1,
        "clusters": 2,
        "quiet": True,
    }
    first, second = am.explain(first, **given), am.explain(second[second.columns[::-1]], **given)
    assert list(first.anchors["verdict"]) == list(second.anchors["verdict"])
    assert list(first.rows["cluster 1"]) == pytest.approx(list(second.rows["cluster 1"]), abs=0.01)
