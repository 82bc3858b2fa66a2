import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.cluster import KMeans

import anchormap as am
from anchormap.datasets import MEAN_TIMES
from tests.support import LABEL_FAULTS, codes, explain_ready

QUICK = {"time": "time", "event": "event", "search": "quick", "folds": 1, "quiet": True}


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """The result, and its report."""
    table, images = am.datasets.survival_digits()
    result = am.explain(
        table, images=images, group="digit", concept={"eights": images[table["digit"] == 8]}, clusters=2, **QUICK
    )
    return result, am.save(result, tmp_path_factory.mktemp("digits"), quiet=True)


def test_digits_are_learned_ranked_shown_and_applied(digits):
    (result, report), (table, images) = digits, am.datasets.survival_digits()
    assert result.summary["concordance"]["test"] > 0.88
    groups = result.anchors[result.anchors["kind"] == "group"]
    assert (
        np.corrcoef(groups["median_survival"].clip(upper=11), [MEAN_TIMES[int(name[-1])] for name in groups["anchor"]])[
            0, 1
        ]
        > 0.9
    )
    assert result.rows["eights"].corr(result.rows["digit=8"]) > 0.95
    assert {"matches", "group_projections", "group_curves"} <= set(result.tables)
    assert list(report.parent.glob("figures/*-filter.svg"))
    placed = am.load(report.parent).apply(table.head(9), images=images[:9])
    assert placed["digit=3"].to_numpy() == pytest.approx(result.rows["digit=3"][:9], abs=1e-4)


def test_patches_of_an_image_add_up_to_its_log_risk(digits, tmp_path):
    (result, _), (table, images) = digits, am.datasets.survival_digits()
    sheets = result.why(row=3, images=images)
    placed = result.apply(table.iloc[2:3], images=images[2:3])
    assert sheets.attributions["contribution"].sum() == pytest.approx(placed["log_risk"].item(), abs=1e-4)
    assert list(am.save(sheets, tmp_path, quiet=True).parent.glob("figures/*pixels.svg"))


def test_the_report_on_digits_is_legible(digits, visit):
    assert visit(digits[1]).evaluate(LABEL_FAULTS) == []


@pytest.fixture
def pictured(embedded, tmp_path, rng):
    """A table beside images of every kind and size, in which the sick are brighter."""
    table = embedded.head(120).assign(scan=[f"scans/{at}.{('png', 'jpg', 'tif')[at % 3]}" for at in range(120)])
    (tmp_path / "scans").mkdir()
    for at, (name, risk) in enumerate(zip(table["scan"], table["log_risk"], strict=True)):
        grey = np.full(rng.integers(20, 90, 2), 40 + 70 * risk).astype(np.uint8)
        pixels = (np.dstack([grey] * 3), grey, grey.astype(np.uint16) * 257)[at % 3]
        Image.fromarray(pixels).save(tmp_path / name)
    table.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def test_a_column_of_mixed_images_with_a_ready_embedding(pictured):
    options = {"image_column": "scan", "clusters": "none", "concept": "sick: log_risk > 1"}
    samples = explain_ready(pictured, **options).samples["sick"]
    assert samples.images.shape[3] == 3
    assert samples.images[samples.bins == 6].min() > 90 > 5 > samples.images[samples.bins == 0].max()
    assert explain_ready(pictured, samples=False, **options).samples == {}


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda path: path.unlink(), "doesn't exist"),
        (lambda path: path.write_bytes(path.read_bytes()[:60]), "can't be read"),
    ],
)
def test_a_missing_or_broken_image_is_named(pictured, harm, said):
    harm(pictured.parent / "scans/3.png")
    with pytest.raises(am.InputError, match=rf"3.png' \(row 4\) {said}"):
        am.explain(pictured, image_column="scan", **QUICK)


def test_deephit_without_the_unit_norm(cohort):
    result = am.explain(cohort, net="deephit", unit_norm=False, **QUICK)
    assert result.summary["net_concordance"]["kind"] == "antolini"
    assert result.summary["net_concordance"]["test"] > 0.66
    assert result.summary["mixture"] == "gaussian"


def test_uniformity_spreads_the_embedding(cohort, trained):
    spread = am.explain(cohort, id="id", uniformity=1, clusters=3, **QUICK)
    assert np.linalg.norm(spread.fitted.spaces[0].center) < np.linalg.norm(trained.fitted.spaces[0].center) / 2


@pytest.mark.parametrize("directions", ["one", "random"])
def test_information_in_the_norms_gets_the_clumping_warning(embedded, directions, rng):
    units = rng.normal(size=(600, 8)) * (0.002 if directions == "one" else 50) + 1
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    model = am.from_arrays(units * np.exp(embedded[["log_risk"]].to_numpy()))
    assert "clumping" in codes(explain_ready(embedded, model=model, clusters=3))


def test_concepts_as_ids_examples_and_rows_and_the_papers_other_choices(embedded, cohort):
    sick = embedded[embedded["cancer"] == "metastatic"]
    concept = {
        "said": "cancer == metastatic",
        "listed": list(sick["id"]),
        "outside": sick.filter(like="emb_").to_numpy(),
    }
    result = explain_ready(embedded, concept=concept, clusterer=KMeans(4, random_state=0), bins=5, top_share=0.2)
    assert result.rows["said"].equals(result.rows["listed"])
    assert result.rows["said"].corr(result.rows["outside"]) > 0.99
    assert (result.anchors["kind"] == "cluster").sum() == 4
    assert result.tables["bins"]["bin"].max() == 5


@pytest.fixture(scope="module")
def classified(embedded, command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classified")
    chance = np.where(embedded["cancer"] == "metastatic", 0.9, 0.1)
    table = embedded.assign(kind=np.where(chance > 0.5, "sick", "not sick"), p_sick=chance, p_not_sick=1 - chance)
    table.to_csv(folder / "t.csv", index=False)
    command(
        "explain",
        folder / "t.csv",
        "--class-column",
        "kind",
        "--embedding",
        "emb_*",
        "--probabilities",
        "p_*",
        "--out",
        folder,
    )
    return folder


def test_a_classifier_that_was_brought(classified):
    assert list(pd.read_csv(classified / "tables/anchors.csv")["anchor"]) == ["kind=not sick", "kind=sick"]
    top = pd.read_csv(classified / "tables/outcomes.csv").query("anchor == 'kind=sick' and bin == 7").set_index("class")
    assert top.loc["sick", ["predicted", "observed"]].tolist() == pytest.approx([0.9, 1])


def test_the_report_on_a_classifier_is_legible(classified, visit):
    assert visit(classified / "report.html").evaluate(LABEL_FAULTS) == []


def test_a_classifier_is_trained_if_none_is_brought(cohort):
    table = cohort.assign(old=cohort["age"] > 70)
    result = am.explain(table, class_column="old", vouch="age", search="quick", folds=1, quiet=True)
    assert list(result.anchors["description"].str.split(",").str[0]) == ["younger", "older"]
