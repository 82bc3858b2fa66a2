import re

import matplotlib.pyplot as plt
import pytest
from lifelines import KaplanMeierFitter

import anchormap as am
from tests.support import LABEL_FAULTS, explain_ready


def test_no_label_is_clipped_or_overlaps(report, visit):
    page = visit(report)
    assert page.locator(".drawing svg").count() == len(list(report.parent.glob("figures/*.svg"))) > 12
    assert page.evaluate(LABEL_FAULTS) == []


def test_the_page_holds_no_ids_and_says_that_it_shows_associations(report):
    text = report.read_text(encoding="utf-8")
    assert "sim0" not in re.sub(r'base64,[^"]*', "", text)
    assert "associations, not causes" in text


def test_the_first_screen_has_a_picture_and_none_of_our_terms(report, visit):
    page = visit(report)
    box = page.locator(".lead svg").bounding_box()
    assert box["y"] + box["height"] < 800
    assert page.locator("h2").all_inner_texts()[:4] == [
        "Can I trust this?",
        "Who does badly, and who well?",
        "What did the net add?",
        "How would I use it?",
    ]
    shown = page.locator("main").inner_text().partition("For your methods section")[0]
    assert [term for term in ("cluster 1", "view row", "projection", "length") if term in shown] == []


def test_an_anchor_is_headed_by_its_words_with_their_counts_and_opens_from_its_address(report, visit, trained, cohort):
    page, viewed = visit(report), trained.rows[trained.rows["split"] == "view"]
    top = cohort.loc[viewed.index[viewed["cluster 1"] >= viewed["cluster 1"].quantile(0.9, interpolation="lower")]]
    heading = page.locator("details[id$=cluster-1] summary").inner_text()
    assert f"etastatic cancer: {(top['cancer'] == 'metastatic').sum()}" in heading
    curve = trained.tables["anchor_curves"].query("anchor == 'cluster 1'").set_index("time")["risk"]
    assert 1 - curve[12] == pytest.approx(KaplanMeierFitter().fit(top["time"], top["event"]).predict(12))
    page.goto("about:blank")
    page.goto(f"{report.as_uri()}#anchor03-cluster-3")
    assert page.locator("details[id$=cluster-3]").get_attribute("open") is not None
    page.emulate_media(media="print")
    title = trained.anchors["description"][0]
    assert all(title in each for each in page.locator("details[id$=cluster-1] figcaption").all_inner_texts())


def test_long_and_right_to_left_names_stay_whole_in_order_and_on_a_phones_screen(embedded, visit, tmp_path):
    long = "Serum creatinine on the morning after admission to intensive care"
    table = embedded.rename(columns={"creatinine": long, "cancer": "סרטן"})
    page = visit(am.save(explain_ready(table, clusters=3), tmp_path, quiet=True))
    assert page.evaluate(LABEL_FAULTS) == []
    assert "…" not in " ".join(page.locator("svg text").all_text_contents())
    assert "\u2067סרטן\u2069 = " in page.locator("main").inner_text()
    page.set_viewport_size({"width": 375, "height": 700})
    hidden = (
        "[...document.querySelectorAll('.scroll, .drawing')].filter(each => each.scrollWidth > "
        "each.clientWidth + 1).length"
    )
    assert page.evaluate(hidden) == 0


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
