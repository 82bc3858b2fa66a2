"""The figures of the README and the manual: all, or those named on the command line."""

import sys
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt

import anchormap as am
from anchormap.explaining.anchors.outcome_figures import distinct_anchors
from anchormap.pages.drawing import RC
from benchmarks.organize_trust import with_chosen_cards
from benchmarks.shared import COLUMNS, DATA, hospitals

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def audit():
    result = am.explain(
        DATA / "tcga/patients.csv",
        id="id",
        time="time",
        event="event",
        where="cancer == 'LIHC'",
        model=am.from_arrays(DATA / "tcga/slides.npy"),
        features=["age", "sex", "stage", "grade"],
        nuisance="site",
    )
    figure = plt.figure(figsize=(8, 3.3), layout="constrained")
    left, right = figure.subfigures(1, 2)
    am.plot.shortcut_forest(result, ax=left.subplots())
    am.plot.probes(result, ax=right.subplots())
    left.suptitle("What a model of 355 patients' liver slides leans on", x=0.02, ha="left", weight="bold")
    right.suptitle("What it knows, and misses (* a nuisance)", x=0.02, ha="left", weight="bold")
    figure.savefig(IMAGES / "audit.png", dpi=130)


def history():
    folder = DATA / "histories"
    readings = {"history": folder / "icu-measurements.parquet", "history_time": "day", "long": ("measure", "value")}
    result = am.explain(
        folder / "icu.csv", id="id", time="time", event="event", **readings, landmark=2, time_unit="days"
    )
    figure = plt.figure(figsize=(8, 3.7), layout="constrained")
    left, right = figure.subfigures(1, 2)
    worst = distinct_anchors(result)[0]
    measures = result.tables["courses"].query("anchor == @worst")["measure"].unique()[:3]
    for measure, ax in zip(measures, left.subplots(len(measures)), strict=True):
        am.plot.measure_course(result, worst, measure=measure, legend=measure == measures[-1], ax=ax)
    am.plot.anchor_curves(result, ax=right.subplots())
    left.suptitle("The first two days of the worst kind of patient", x=0.02, ha="left", weight="bold")
    right.suptitle("How each kind fared afterwards", x=0.02, ha="left", weight="bold")
    figure.savefig(IMAGES / "history.png", dpi=130)


def explain():
    result = am.explain(DATA / "support/cohort.csv", time_unit="days", **COLUMNS)
    figure = plt.figure(figsize=(10.5, 3.3), layout="constrained")
    left, *others = (part.subplots() for part in figure.subfigures(1, 3, width_ratios=(1.2, 1, 1)))
    am.plot.anchor_curves(result, ax=left)
    terms = result.tables["terms"].query("verdict == 'supported'")
    for kind, ax in zip(("curve", "time"), others, strict=True):
        term = terms[terms["kind"] == kind].iloc[0]
        title = textwrap.fill(term["description"].partition(":")[0], 44)
        am.plot.term_effect(result, term["term"], ax=ax).set_title(title)
    figure.savefig(IMAGES / "explain.png", dpi=130)


def organize():
    deck, stars = hospitals()
    deck = with_chosen_cards(deck, stars, 0, 0)
    atlas = am.organize(deck, am.datasets.simulate_ratings(deck, stars), quiet=True)
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.6), layout="constrained")
    am.plot.score_map(atlas, ax=left).set_title("Hospitals, scored by a simulated rater")
    am.plot.group_weights(atlas, ax=right).set_title("What counts")
    figure.savefig(IMAGES / "organize.png", dpi=130)


if __name__ == "__main__":
    plt.rcParams.update(RC)
    for draw in (audit, history, explain, organize):
        if draw.__name__ in (sys.argv[1:] or [draw.__name__]):
            draw()
