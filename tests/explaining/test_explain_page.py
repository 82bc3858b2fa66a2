import re
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from matplotlib.colors import to_hex

import anchormap as am
from anchormap.explaining.anchors.outcome_figures import anchor_colours, distinct_anchors
from anchormap.explaining.anchors.stage import magnitude_notices
from anchormap.explaining.settings import ExplainSettings
from anchormap.pages.drawing import ORANGE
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


@pytest.fixture(scope="module")
def awkward(embedded, tmp_path_factory):
    """Long and right-to-left names, 40 wards, and a count that is 4 in metastatic cancer."""
    rng, long = np.random.default_rng(0), "Serum creatinine on the morning after admission to intensive care"
    is_metastatic = embedded["cancer"] == "metastatic"
    table = embedded.rename(columns={"creatinine": long, "cancer": "סרטן", "event": "died"}).assign(
        ward=[f"ward {at}" for at in np.where(is_metastatic, 0, 12) + rng.integers(0, np.where(is_metastatic, 12, 28))],
        comorbidities=np.where(is_metastatic, 4, rng.choice([*range(12), 5, 5], 600)),
    )
    result = explain_ready(table, event="died", clusters=3)
    return result, am.save(result, tmp_path_factory.mktemp("awkward"), quiet=True)


def test_the_first_screen_names_the_event_and_counts_are_binned_as_counts(awkward, visit):
    page = visit(awkward[1])
    assert page.locator(".lead li").first.inner_text().endswith("had the event (“died”).")
    assert "Have had “died”" in page.locator(".lead").text_content()
    shares = awkward[0].tables["feature_shares"].query("feature == 'comorbidities'")
    assert "4" in set(shares["level"])
    assert re.findall(r"comorbidities \d+ to <", page.locator("main").text_content()) == []


def test_the_outlooks_that_are_told_are_drawn_and_no_outlook_is_green(awkward, report, visit):
    lead = visit(report).locator(".lead")
    told = re.findall(r"(Worst|Best) outlook: the (\d+ patients)", lead.inner_text())
    assert [f"{end.lower()} outlook ({who})" in lead.locator("svg").text_content() for end, who in told] == [True] * 2
    kinds = visit(awkward[1]).locator("figure:has(#caption-outlooks) svg").inner_html()
    assert ["#d55e00" in kinds, "#009e73" in kinds] == [True, False]
    for result in (awkward[0], replace(awkward[0], tables=awkward[0].tables | {"anchors": awkward[0].anchors[::-1]})):
        assert anchor_colours(result)[result.anchors.set_index("anchor")["risk"].idxmax()] == ORANGE


def test_the_best_kind_is_drawn_although_another_says_the_same(awkward):
    result = awkward[0]
    names = list(result.anchors["anchor"])
    anchors = result.anchors.assign(verdict="supported", risk=[0.9, 0.3, 0.1], same_as=[None, None, names[1]])
    assert distinct_anchors(replace(result, tables=result.tables | {"anchors": anchors})) == [names[0], names[2]]


def test_a_strong_effect_keeps_its_digits(awkward, visit, tmp_path, undrawn):
    ratios = {"hazard_ratio": 0.0021, "hazard_ratio_low": 0.00091, "hazard_ratio_high": 0.0044}
    tables = {name: awkward[0].tables[name].assign(**ratios) for name in ("anchors", "hazard_ratios")}
    page = visit(am.save(replace(awkward[0], tables=awkward[0].tables | tables), tmp_path, quiet=True))
    for part in ("#anchors", "[aria-label='Hazard ratios']"):
        assert "0.0021 (0.00091 to 0.0044)" in page.locator(part).text_content()


@pytest.mark.parametrize(
    ("given", "advice"),
    [({}, "A larger --uniformity"), ({"unit_norm": False}, "Leave out"), ({"model": am.from_arrays("e*")}, "Training")],
)
def test_advice_on_clumping_is_what_the_user_can_do_and_has_not(given, advice, rng):
    settings = ExplainSettings(table="cohort.csv", time="time", event="event", **given)
    (notice,) = magnitude_notices(rng.normal(size=(500, 9)), np.ones((500, 2)), None, settings)
    assert notice.message.rpartition(". ")[2].startswith(advice)


def test_long_and_right_to_left_names_and_many_levels_stay_whole_and_on_a_phones_screen(awkward, visit):
    page = visit(awkward[1])
    assert "others)" in " ".join(page.locator("svg text").all_text_contents())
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
    prose = page.locator("main").inner_text().partition("For your methods section")[0]
    assert "patient" not in prose.replace("private-patient-rows/explorer.html", "")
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
