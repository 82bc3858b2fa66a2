import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from matplotlib.colors import to_hex

import anchormap as am
from tests.support import LABEL_FAULTS, PHONE_FAULTS, explain_ready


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
    assert page.locator("h2").all_inner_texts()[:3] == [
        "Can I trust this?",
        "Which kinds of patient are there?",
        "What did the net add?",
    ]
    assert page.locator("section#knows ~ section#use h2").inner_text() == "How would I use it?"
    first = page.locator("header").inner_text() + page.locator(".lead").inner_text()
    assert re.findall(r"anchor|formula|concordance|\brows?\b|the net", first, re.IGNORECASE) == []
    said = page.locator(".lead li").all_inner_texts()
    assert 3 <= len(said) == len(re.findall(r"\.( |$)", " ".join(said))) <= 5
    assert ["risk of" in each for each in said if "outlook" in each] == [True, True]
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
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate(PHONE_FAULTS) == []


def test_a_cluster_keeps_its_colour_and_every_curve_rises(trained):
    def colours(ax):
        legend = ax.get_legend()
        own = [
            each.get_facecolor()[0] if hasattr(each, "get_offsets") else each.get_color()
            for each in legend.legend_handles
        ]
        return dict(zip((text.get_text() for text in legend.get_texts()), map(to_hex, own), strict=True))

    dots = colours(am.plot.overview(trained, color="cluster"))
    curves = am.plot.anchor_curves(trained, anchors=["cluster 3", "cluster 1"])
    assert list(colours(curves).values())[:2] == [dots["cluster 3"], dots["cluster 1"]]
    for line in (*curves.lines, *am.plot.observed_curves(trained, "cluster 1").lines):
        assert not (np.diff(line.get_ydata()) < -1e-12).any()
    plt.close("all")


def test_a_trial_opens_with_each_arms_risk_in_the_users_noun(visit, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": rng.choice(["placebo", "drug"], 500), "size": rng.normal(size=500)})
    days = rng.exponential(900 * np.exp(0.7 * (table["arm"] == "drug") - 0.5 * table["size"]))
    table = table.assign(days=np.minimum(days, end := rng.uniform(400, 2500, 500)), died=days < end)
    options = {"treatment": "arm", "horizon": 730, "noun": "horse", "search": "quick", "ensemble": 3, "quiet": True}
    result = am.explain(table, time="days", event="died", **options)
    page = visit(am.save(result, tmp_path, quiet=True))
    drug, placebo = (
        1 - KaplanMeierFitter().fit(own["days"], own["died"]).predict(730) for _, own in table.groupby("arm")
    )
    first = page.locator(".lead li").first.inner_text()
    assert re.fullmatch(rf"With drug, {drug:.0%} .* by 2 years, against {placebo:.0%} .* in 500 horses\.", first)
    assert result.findings[0].startswith(first)
    assert page.locator(".lead figcaption strong").all_inner_texts() == ["How each arm fared."]
    assert "patient" not in page.locator("main").inner_text().partition("For your methods section")[0]
    curves = result.tables["arm_curves"].set_index(["arm", "time"])["risk"]
    own = table[table["arm"] == "drug"]
    assert curves["drug", 500] == pytest.approx(1 - KaplanMeierFitter().fit(own["days"], own["died"]).predict(500))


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
