import matplotlib.pyplot as plt
import pytest

import anchormap as am
from tests.support import LABEL_FAULTS


@pytest.fixture(scope="module")
def report(trained, tmp_path_factory):
    return am.save(trained, tmp_path_factory.mktemp("report"), quiet=True)


def test_no_label_is_clipped_or_overlaps(report, visit):
    page = visit(report)
    assert page.locator(".drawing svg").count() == len(list(report.parent.glob("figures/*.svg"))) > 12
    assert page.evaluate(LABEL_FAULTS) == []


def test_the_page_holds_no_ids_and_says_that_it_shows_associations(report):
    text = report.read_text(encoding="utf-8")
    assert "sim0" not in text
    assert "associations, not causes" in text


def test_a_link_opens_its_anchor(report, visit):
    page = visit(report)
    page.get_by_role("link", name="cluster 3").first.click()
    assert page.locator("details[id$=cluster-3]").get_attribute("open") is not None


def test_plots_take_and_return_axes_and_draw_the_tables_numbers(trained):
    figure, ax = plt.subplots()
    assert am.plot.feature_heatmap(trained, "cluster 1", features=["cancer"], ax=ax) is ax
    shares = trained.tables["feature_shares"].query("anchor == 'cluster 1' and feature == 'cancer'")["share"]
    assert ax.collections[0].get_array().filled(float("nan")).ravel().tolist() == pytest.approx(
        list(shares), nan_ok=True
    )
    with pytest.raises(am.InputError, match="no anchor 'cluster 9'"):
        am.plot.survival_heatmap(trained, "cluster 9")
    plt.close(figure)
