"""The anchors' section of the report: which figures it shows, and how to read each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.directions import shown_anchors
from anchormap.explaining.anchors.feature_figures import (
    COLOURINGS,
    METHODS,
    feature_heatmap,
    group_curves,
    group_projections,
    heatmap_blocks,
    heatmap_lines,
    overview,
    ranked_features,
    ranked_labels,
    sample_images,
    scatter,
)
from anchormap.explaining.anchors.interactions import LEAST_STRENGTH
from anchormap.explaining.anchors.outcome_figures import (
    OBSERVED,
    anchor_curves,
    class_heatmap,
    cluster_violins,
    curve_labels,
    distinct_anchors,
    observed_curves,
    outlook_curves,
    survival_heatmap,
)
from anchormap.explaining.anchors.verdicts import RESAMPLED, SECOND
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import Place, Section, Shown, anchor_title, model_name, outlook_lines, print_fate
from anchormap.messages import listing, plural
from anchormap.options import several
from anchormap.pages.drawing import (
    PALETTE,
    Picture,
    line_count,
    picture,
    slug,
)
from anchormap.pages.rendering import render
from anchormap.results import Line, Result
from anchormap.runtime import Runtime
from anchormap.survival.estimates import LEVEL

BINS = "Columns run from rows least like the anchor to rows most like it; grey is an empty bin, * a thin one."
Along = Callable[[Explanation, str, str], Iterable[Picture]]
"""The figures of one anchor, from its name and the start of their files' names."""


@dataclass(frozen=True)
class Evidence:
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
        return "no clear link to the outcome" if line["verdict"] == "no_signal" else str(line["verdict"])


def _feature_pictures(result: Result, anchor: str, key: str) -> list[Picture]:
    if Tables.FEATURE_SHARES not in result.tables:
        return []
    lines, names = (
        heatmap_lines(result, anchor, heatmap_blocks(result, anchor)),
        sum(max(1.8, line_count(label)) for label in ranked_labels(result, anchor)),
    )
    shares = f"A darker cell holds more of its column's rows. {BINS}"
    bars = "A longer bar is a stronger association, from 0 to 1. A hollow bar could be chance."
    heatmap, ranked = (partial(draw, result, anchor) for draw in (feature_heatmap, ranked_features))
    return [
        picture(f"{key}-feature-heatmap", "Who lies along it", shares, heatmap, height=max(2.4, 0.9 + 0.13 * lines)),
        picture(
            f"{key}-ranked-features", "The features that go with it", bars, ranked, height=max(2.0, 0.7 + 0.125 * names)
        ),
    ]


def _scatter_pictures(result: Explanation, anchor: str, key: str) -> Iterator[Picture]:
    if (points := result.tables.get(Tables.POINT_FEATURES)) is not None:
        leading = result.features.loc[result.features["anchor"] == anchor, "feature"].head(3)
        reading = (
            f"Each point is one of {len(points):,} held-out {plural(result.noun)}; further right is more like the "
            "anchor. Categories are spread a little, and gaps and the few most extreme values are not drawn."
        )
        panels = [partial(scatter, result, anchor, feature=feature) for feature in leading]
        yield picture(f"{key}-scatter", "The leading features, one by one", reading, panels, height=1.5)


def _class_pictures(result: Explanation, anchor: str, key: str) -> Iterator[Picture]:
    for kind, title in (("predicted", "What the model predicts"), ("observed", "What the rows are")):
        if result.tables[Tables.OUTCOMES][kind].notna().any():
            draw = partial(class_heatmap, result, anchor, observed=kind == "observed")
            yield picture(f"{key}-{kind}-classes", title, f"A brighter cell is a likelier class. {BINS}", draw)


def _survival_pictures(result: Explanation, anchor: str, key: str) -> Iterator[Picture]:
    outcomes, is_competing = result.tables[Tables.OUTCOMES], result.summary["rows"]["competing_events"] > 0
    if outcomes["predicted"].notna().any():
        title = f"What {model_name('net', result.summary)} predicts"
        reading = f"Read a column upwards: the sooner it darkens, the worse the outlook. {BINS}"
        reading += " It is cause-specific: other causes are imagined away." * result.is_cause_specific
        draw = partial(survival_heatmap, result, anchor)
        yield picture(f"{key}-survival-heatmap", title, reading, draw, height=3.2)
    if outcomes[outcomes["anchor"] == anchor].filter(["observed", "cumulative_incidence"]).notna().any(axis=None):
        reading = (
            f"{'Aalen-Johansen' if is_competing else 'Kaplan-Meier'} risks of the same bins: bin 1 is least like the "
            "anchor, and the last is most like it. A dotted curve has under 10 rows."
        )
        draw, bins = partial(observed_curves, result, anchor), result.tables[Tables.BINS]["bin"].max()
        yield picture(f"{key}-observed-curves", "What happened", reading, draw, height=2.3 + 0.14 * bins)


def _image_pictures(result: Explanation, anchor: str, key: str) -> Iterator[Picture]:
    if (samples := result.samples.get(anchor)) is None:
        return
    draw = partial(sample_images, result, anchor)
    reading = "Up to ten random images from each bin. The right-hand column is most like the anchor."
    yield picture(f"{key}-samples", "What lies along it", reading, draw, height=4.6)
    if samples.filter is not None:
        reading = f"The same images through filter {samples.filter} of the first layer, which follows this anchor best."
        yield picture(f"{key}-filter", "What one filter sees", reading, partial(draw, filtered=True), height=4.6)


def _evidence(result: Explanation, number: int, line: Line, makers: Sequence[Along]) -> Evidence:
    anchor = line["anchor"]
    key = f"anchor{number:02}-{slug(anchor)}".strip("-")
    tables = {
        name: result.tables.get(name)
        for name in (Tables.ANCHOR_WORDS, Tables.ANCHOR_PHRASES, Tables.BINS, Tables.TREES, Tables.INTERACTIONS)
    }
    lines: dict[str, list[Line]] = {
        name: [] if table is None else table[table["anchor"] == anchor].head(20).to_dict("records")
        for name, table in tables.items()
    }
    lines[Tables.INTERACTIONS] = [pair for pair in lines[Tables.INTERACTIONS][:5] if pair["strength"] > LEAST_STRENGTH]
    return Evidence(key, line, [each for make in makers for each in make(result, anchor, key)], lines)


def _lead_pictures(result: Explanation) -> Iterator[Picture]:
    if Tables.ANCHOR_CURVES not in result.tables:
        return
    if has_ends := outlook_lines(result.summary, result.tables):
        draw = partial(outlook_curves, result)
        nuisance = several(result.summary["settings"].get("nuisance"))
        reading = f"{OBSERVED} They are not adjusted for {listing(nuisance)}." if nuisance else OBSERVED
        yield picture("risk-ends", "How those given the highest and lowest risks fared", reading, draw, height=2.9)
    if distinct := distinct_anchors(result):
        title, lines = f"How each kind of {result.noun} fared", sum(map(line_count, curve_labels(result, distinct)))
        yield picture("outlooks", title, OBSERVED, partial(anchor_curves, result), height=2.5 + 0.14 * lines)
    elif not has_ends:
        reading = "The observed share that has had the event."
        yield picture("outlooks", "How everybody fared", reading, partial(anchor_curves, result), height=2.5)


def _cluster_pictures(result: Explanation) -> Iterator[Picture]:
    if not result.tables[Tables.CLUSTER_TESTS].empty:
        reading = (
            "Each point compares the survival of two clusters. Points above the dashed line are pairs that can't be "
            "told apart. Orange is the number shown."
        )
        yield picture("cluster-violins", "How many clusters", reading, partial(cluster_violins, result))


def _group_pictures(result: Explanation) -> Iterator[Picture]:
    if Tables.GROUP_PROJECTIONS in result.tables:
        reading = "Blue: the group lies along the anchor. Red: it lies opposite."
        draw = partial(group_projections, result)
        yield picture("group-projections", "Where each group lies", reading, draw, height=3.6)
    if Tables.GROUP_CURVES in result.tables:
        reading = "Solid: the mean predicted risk, with one standard deviation. Dashed: the observed risk."
        if "cumulative_incidence" in result.tables[Tables.GROUP_CURVES]:
            reading = "The observed share of each group that has had the event, by Aalen-Johansen."
        height = 2.4 + 0.14 * min(result.tables[Tables.GROUP_CURVES]["group"].nunique(), len(PALETTE))
        yield picture("group-curves", "How each group fares", reading, partial(group_curves, result), height=height)


def _overview_pictures(result: Explanation) -> list[Picture]:
    table = result.tables.get(Tables.OVERVIEW, pd.DataFrame())
    return [
        picture(
            f"overview-{slug(color)}",
            f"Coloured by {words}",
            f"Each point is one of {len(table):,} held-out {plural(result.noun)}."
            + " Grey: not reached by the curves' end." * (color == "median_survival"),
            [partial(overview, result, method, color=color) for method in METHODS],
            height=1.9,
        )
        for color, words in COLOURINGS.items()
        if color in table
    ]


def items_page(result: Explanation) -> str:
    """The private page of the tiles at each anchor's ends."""
    return render(
        "items.html",
        summary=result.summary,
        noun=result.noun,
        nouns=plural(result.noun),
        sections=[_evidence(result, at + 1, line, ()) for at, line in enumerate(result.anchors.to_dict("records"))],
        lines=result.tables[Tables.ANCHOR_ITEMS].to_dict("records"),
    )


def show(result: Explanation, runtime: Runtime, along: Sequence[Along]) -> Shown:
    """`along` are other capabilities' figures of an anchor."""
    lines, is_survival = result.anchors.to_dict("records"), "time_label" in result.summary
    shown = shown_anchors([line["kind"] for line in lines])
    outcomes = _survival_pictures if is_survival else _class_pictures
    makers = (*along, outcomes, _image_pictures, _feature_pictures, _scatter_pictures)
    evidences = [
        _evidence(result, at + 1, line, makers if at in shown else ())
        for at, line in runtime.bar("Figures", list(enumerate(lines)))
    ]
    question = f"Which kinds of {result.noun} are there?" if is_survival else "Who is in each class?"
    inputs = result.tables[Tables.INPUTS]
    return Shown(
        lead=list(_lead_pictures(result)),
        sections=[Section(Place.KINDS, "anchors", question, "anchor.html")] if lines else [],
        pictures={
            "clusters": list(_cluster_pictures(result)),
            "groups": list(_group_pictures(result)),
            "overview": _overview_pictures(result),
            "along": [each for own in evidences for each in own.pictures],
        },
        context={
            "sections": evidences,
            "fate": print_fate,
            "bars": {"level": LEVEL, "resampled": RESAMPLED, "second": SECOND},
            "names": dict(zip(inputs["column"], inputs["name"], strict=True)),
        },
    )
