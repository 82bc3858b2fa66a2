"""The explain report: which figures it shows, and how to read each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from anchormap import plot
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.directions import shown_anchors
from anchormap.explaining.anchors.embedding_figures import COLOURINGS, METHODS, curve_labels, distinct_anchors
from anchormap.explaining.anchors.feature_figures import BINS, feature_pictures
from anchormap.explaining.anchors.interactions import LEAST_STRENGTH
from anchormap.explaining.anchors.verdicts import RESAMPLED, SECOND
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import anchor_title, model_name, outlook_lines, print_fate
from anchormap.explaining.formula.calculator import formula_inputs
from anchormap.explaining.formula.wording import treatment_findings
from anchormap.explaining.judging import sample_size_sentence
from anchormap.explaining.performance_page import performance_pictures, table_one
from anchormap.explaining.telling import headline
from anchormap.messages import plural
from anchormap.models.model import Answer
from anchormap.pages.drawing import PALETTE, Picture, line_count, picture, slug
from anchormap.pages.rendering import input_lines, render
from anchormap.results import Line
from anchormap.runtime import Runtime
from anchormap.survival.estimates import LEVEL

MOST_TERMS = 6
_OBSERVED = "A higher line is a worse outlook, and a band is its 95% interval. These are observed, not predicted."
_TERMS = {"curve": "A bend", "interaction": "An interaction", "time": "A change with time"}


@dataclass(frozen=True)
class Section:
    """One anchor's line of the table and, if it is shown in full, its figures and its lines of other tables."""

    key: str
    line: Line
    pictures: list[Picture]
    lines: dict[str, list[Line]]

    @property
    def is_own(self) -> bool:
        """Whether it is a group whose members were set against the rest."""
        return bool(pd.notna(self.line.get("own_p")) and pd.notna(self.line.get("own_rows")))

    @property
    def title(self) -> str:
        return anchor_title(self.line, is_own=self.is_own)

    @property
    def verdict(self) -> str:
        """In the page's words."""
        line = self.line
        if self.is_own and line["own_p"] == 1 and np.isnan(line.get("own_hazard_ratio", 1)):
            return "not tested"
        if line["verdict"] == "unstable":
            return "withheld" if line.get("doubt") == "withheld" else "not confirmed"
        return str(line["verdict"]).replace("_", " ")


def _scatter_pictures(result: Explanation, anchor: str, key: str) -> Iterator[Picture]:
    if (points := result.tables.get(Tables.POINT_FEATURES)) is not None:
        leading = result.features.loc[result.features["anchor"] == anchor, "feature"].head(3)
        reading = (
            f"Each point is one of {len(points):,} held-out {plural(result.noun)}; further right is more like the "
            "anchor. Categories are spread a little, and gaps and the few most extreme values are not drawn."
        )
        panels = [partial(plot.scatter, result, anchor, feature=feature) for feature in leading]
        yield picture(f"{key}-scatter", "The leading features, one by one", reading, panels, height=1.5)


def _class_pictures(result: Explanation, anchor: str, key: str) -> Iterator[Picture]:
    for kind, title in (("predicted", "What the model predicts"), ("observed", "What the rows are")):
        if result.tables[Tables.OUTCOMES][kind].notna().any():
            draw = partial(plot.class_heatmap, result, anchor, observed=kind == "observed")
            yield picture(f"{key}-{kind}-classes", title, f"A brighter cell is a likelier class. {BINS}", draw)


def _survival_pictures(result: Explanation, anchor: str, key: str) -> Iterator[Picture]:
    outcomes, is_competing = result.tables[Tables.OUTCOMES], result.summary["rows"]["competing_events"] > 0
    if outcomes["predicted"].notna().any():
        title = f"What {model_name('net', result.summary)} predicts"
        reading = f"Read a column upwards: the sooner it darkens, the worse the outlook. {BINS}"
        reading += " It is cause-specific: other causes are imagined away." * result.is_cause_specific
        draw = partial(plot.survival_heatmap, result, anchor)
        yield picture(f"{key}-survival-heatmap", title, reading, draw, height=3.2)
    if outcomes[outcomes["anchor"] == anchor].filter(["observed", "cumulative_incidence"]).notna().any(axis=None):
        reading = (
            f"{'Aalen-Johansen' if is_competing else 'Kaplan-Meier'} risks of the same bins: bin 1 is least like the "
            "anchor, and the last is most like it. A dotted curve has under 10 rows."
        )
        draw, bins = partial(plot.observed_curves, result, anchor), result.tables[Tables.BINS]["bin"].max()
        yield picture(f"{key}-observed-curves", "What happened", reading, draw, height=2.3 + 0.14 * bins)


def _image_pictures(result: Explanation, anchor: str, key: str) -> Iterator[Picture]:
    if (samples := result.samples.get(anchor)) is None:
        return
    draw = partial(plot.sample_images, result, anchor)
    reading = "Up to ten random images from each bin. The right-hand column is most like the anchor."
    yield picture(f"{key}-samples", "What lies along it", reading, draw, height=4.6)
    if samples.filter is not None:
        reading = f"The same images through filter {samples.filter} of the first layer, which follows this anchor best."
        yield picture(f"{key}-filter", "What one filter sees", reading, partial(draw, filtered=True), height=4.6)


def _courses(result: Explanation, anchor: str, key: str, title: str = "How they got there") -> Iterator[Picture]:
    courses = result.tables.get(Tables.COURSES, pd.DataFrame(columns=["anchor", "measure"]))
    measures = courses.loc[courses["anchor"] == anchor, "measure"].unique()
    reading = (
        "The leading measures up to the last landmark, in the fifth of the patients most like it, and least. A line is "
        "the median of their latest values, and a band holds the middle half of them."
    )
    draw = partial(plot.measure_course, result, anchor)
    if panels := [partial(draw, measure=each, legend=each == measures[-1]) for each in measures]:
        yield picture(f"{key}-courses", title, reading, panels, height=1.05 + 0.5 / len(panels))


def _section(result: Explanation, number: int, line: Line, is_shown: bool) -> Section:
    anchor = line["anchor"]
    key = f"anchor{number:02}-{slug(anchor)}".strip("-")
    outcomes = _survival_pictures if "time_label" in result.summary else _class_pictures
    makers = (_courses, outcomes, _image_pictures, feature_pictures, _scatter_pictures) if is_shown else ()
    tables = {
        name: result.tables.get(name) for name in (Tables.ANCHOR_WORDS, Tables.BINS, Tables.TREES, Tables.INTERACTIONS)
    }
    lines: dict[str, list[Line]] = {
        name: [] if table is None else table[table["anchor"] == anchor].head(20).to_dict("records")
        for name, table in tables.items()
    }
    lines[Tables.INTERACTIONS] = [pair for pair in lines[Tables.INTERACTIONS][:5] if pair["strength"] > LEAST_STRENGTH]
    return Section(key, line, [each for make in makers for each in make(result, anchor, key)], lines)


def _lead_pictures(result: Explanation) -> Iterator[Picture]:
    """The first is for the first screen."""
    if (arms := result.tables.get(Tables.ARM_CURVES)) is not None:
        height = 2.5 + 0.14 * arms["arm"].nunique()
        yield picture("arms", "How each arm fared", _OBSERVED, partial(plot.arm_curves, result), height=height)
    if Tables.ANCHOR_CURVES not in result.tables:
        return
    distinct = distinct_anchors(result)
    for line in result.anchors[result.anchors["anchor"].isin(distinct)].head(1).to_dict("records"):
        yield from _courses(result, line["anchor"], "lead", f"On the way to “{anchor_title(line, is_own=True)}”")
    if outlook_lines(result.summary, result.tables):
        draw = partial(plot.outlook_curves, result)
        yield picture("risk-ends", "How those given the highest and lowest risks fared", _OBSERVED, draw, height=2.9)
    draw, lines = partial(plot.anchor_curves, result), sum(map(line_count, curve_labels(result, distinct)))
    yield picture("outlooks", f"How each kind of {result.noun} fared", _OBSERVED, draw, height=2.5 + 0.14 * lines)


def _cluster_pictures(result: Explanation) -> Iterator[Picture]:
    if not result.tables[Tables.CLUSTER_TESTS].empty:
        reading = (
            "Each point compares the survival of two clusters. Points above the dashed line are pairs that can't be "
            "told apart. Orange is the number shown."
        )
        yield picture("cluster-violins", "How many clusters", reading, partial(plot.cluster_violins, result))


def _group_pictures(result: Explanation) -> Iterator[Picture]:
    if Tables.GROUP_PROJECTIONS in result.tables:
        reading = "Blue: the group lies along the anchor. Red: it lies opposite."
        draw = partial(plot.group_projections, result)
        yield picture("group-projections", "Where each group lies", reading, draw, height=3.6)
    if Tables.GROUP_CURVES in result.tables:
        reading = "Solid: the mean predicted risk, with one standard deviation. Dashed: the observed risk."
        if "cumulative_incidence" in result.tables[Tables.GROUP_CURVES]:
            reading = "The observed share of each group that has had the event, by Aalen-Johansen."
        height = 2.4 + 0.14 * min(result.tables[Tables.GROUP_CURVES]["group"].nunique(), len(PALETTE))
        yield picture(
            "group-curves", "How each group fares", reading, partial(plot.group_curves, result), height=height
        )


def _term_pictures(result: Explanation) -> Iterator[Picture]:
    if Tables.TERMS in result.tables:
        for line in result.tables[Tables.TERMS].query("verdict == 'supported'").head(MOST_TERMS).itertuples():
            draw = partial(plot.term_effect, result, line.term)
            yield picture(f"term{line.term:02}-{line.kind}", _TERMS[line.kind], line.description, draw, height=1.9)


def _treatment_pictures(result: Explanation) -> Iterator[Picture]:
    if (table := result.tables.get(Tables.TREATMENT)) is None:
        return
    reading = (
        "Left of the line, the treatment lowers the hazard. A hollow mark is a subgroup that was not shown to differ."
    )
    if (table["verdict"] == "confounded").any():
        reading = "Left of the line, the arm had the lower hazard. The arms were not alike, so that is not its effect."
    if table["hazard_ratio"].isin([0, np.inf]).any():
        reading += " An arrow starts at the bound of a ratio that can't be estimated, as when an arm has no events."
    draw = partial(plot.treatment_forest, result)
    yield picture("treatment", "The effect, by subgroup", reading, draw, height=0.8 + 0.3 * len(table))


def _overview_pictures(result: Explanation) -> list[Picture]:
    table = result.tables.get(Tables.OVERVIEW, pd.DataFrame())
    return [
        picture(
            f"overview-{slug(color)}",
            f"Coloured by {words}",
            f"Each point is one of {len(table):,} held-out {plural(result.noun)}."
            + " Grey: not reached by the curves' end." * (color == "median_survival"),
            [
                partial(
                    plot.overview,
                    result,
                    method,
                    color=color,
                )
                for method in METHODS
            ],
            height=1.9,
        )
        for color, words in COLOURINGS.items()
        if color in table
    ]


def explain_page(result: Explanation, form: Line | None, runtime: Runtime) -> tuple[str, list[Picture]]:
    """`form` is its calculator's."""
    lines = result.anchors.to_dict("records")
    shown = shown_anchors([line["kind"] for line in lines])
    sections = [
        _section(result, at + 1, line, at in shown) for at, line in runtime.bar("Figures", list(enumerate(lines)))
    ]
    pictures = {
        "lead": list(_lead_pictures(result)),
        "model": performance_pictures(result, f"Unseen {plural(result.noun)}"),
        "clusters": list(_cluster_pictures(result)),
        "terms": list(_term_pictures(result)),
        "treatment": list(_treatment_pictures(result)),
        "groups": list(_group_pictures(result)),
        "overview": _overview_pictures(result),
    }
    inputs = result.tables[Tables.INPUTS]
    page = render(
        "explain.html",
        result=result,
        summary=result.summary,
        tables=result.tables,
        is_cause_specific=result.is_cause_specific,
        sections=sections,
        fate=print_fate,
        bars={"level": LEVEL, "resampled": RESAMPLED, "second": SECOND},
        headline=headline(result.summary, result.tables),
        noun=result.noun,
        nouns=plural(result.noun),
        calculator=form,
        formula_inputs=formula_inputs(result),
        treatment_sentences=[]
        if Tables.TREATMENT not in result.tables or result.summary["comparison"]["withheld"]
        else list(treatment_findings(result.summary, result.tables[Tables.TREATMENT])),
        sample_size=sample_size_sentence(size) if (size := result.summary.get("sample_size")) else "",
        table_one=table_one(result),
        pictures=pictures,
        names=dict(zip(inputs["column"], inputs["name"], strict=True)),
        **input_lines(inputs[inputs["note"] != Answer.EMBEDDING]),
    )
    return page, [each for group in (*pictures.values(), *(section.pictures for section in sections)) for each in group]
