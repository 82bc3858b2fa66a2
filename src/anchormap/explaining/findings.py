"""What a capability gives to the report, in words and on the page; and how risks, anchors and models are named."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import Concordance
from anchormap.explaining.anchors.views import NO_NAME
from anchormap.explaining.summary import ExplainSummary, noun_of
from anchormap.options import several
from anchormap.pages.printing import print_moment, print_time, with_unit
from anchormap.results import Line, RunSummary

if TYPE_CHECKING:  # A run that draws nothing never loads matplotlib.
    from anchormap.pages.drawing import Picture

CONCORDANCES = {"harrell": "Harrell's concordance", "antolini": "Antolini's concordance", "auc": "the mean AUC"}


class Place(Enum):
    """Where a sentence or a section stands, from first to last."""

    ALARM = auto()  # What changes the meaning of all the rest, such as a shortcut.
    DISCOVERY = auto()  # What the model sees that the table lacks.
    FRAME = auto()  # What a row is, if it isn't plainly a patient.
    ASKED = auto()  # The answer to a question that the user asked.
    COHORT = auto()
    KINDS = auto()
    MODEL = auto()
    BEYOND = auto()  # How other models compare.
    AUDIT = auto()  # What the model knows, leans on and adds.
    CAVEATS = auto()


Sentences = Mapping[Place, Iterable[str]]
Tell = Callable[[ExplainSummary, Mapping[str, pd.DataFrame]], Sentences]


@dataclass(frozen=True)
class Told:
    """What a capability says of a finished result: among its `findings`, on its first screen, and in its `methods`.

    Only `headline` is asked again of a loaded result, whose summary may be an earlier release's.
    """

    findings: Tell
    headline: Tell
    methods: Tell


@dataclass(frozen=True)
class Section:
    """A `question` of the page, which the macro named `key` in `template` answers. Several may share a key."""

    place: Place
    key: str
    question: str
    template: str


@dataclass(frozen=True)
class Shown:
    """A capability's part of the page: its `lead` pictures, and its sections with what their templates read."""

    lead: Sequence["Picture"] = ()
    sections: Sequence[Section] = ()
    pictures: Mapping[str, list["Picture"]] = field(default_factory=dict)
    context: Mapping[str, object] = field(default_factory=dict)


def event_name(summary: RunSummary) -> str:
    """In the table's own words, if it has any."""
    settings = summary["settings"]
    if not (column := settings.get("event")):
        return "the event"
    for sign, name in (("=", "event_value"), ("≠", "censored_value")):
        if settings.get(name) is not None:
            return f"{column} {sign} {', '.join(map(str, several(settings[name])))}"
    return "the event" if column == "event" else f"“{column}”"


def the_event(summary: RunSummary) -> str:
    """For the first sentence that speaks of it: a column's name alone is seldom a noun."""
    return name if (name := event_name(summary)) == "the event" else f"the event ({name})"


def with_interval(value: float, interval: Sequence[float]) -> str:
    return f"{value:.3f} (95% interval {interval[0]:.3f} to {interval[1]:.3f})"


def print_share(line: Line, name: str) -> str:
    value, low, high = (line[name + end] for end in ("", "_low", "_high"))
    digits = 1 if np.nanmax([value, high]) < 0.1 else 0
    return f"{value:.{digits}%}" + f" ({low:.{digits}%} to {high:.{digits}%})" * (low == low)


def pairs_in_order(figures: Concordance) -> str:
    low, high = figures["test_interval"]
    return f"{figures['test']:.0%} ({low:.0%} to {high:.0%})"


def print_fate(line: Line, summary: ExplainSummary, *, own: bool) -> str:
    """What happened to an anchor's members or top rows. It is a risk wherever that is known, so that all compare."""
    median, risk = ("own_median_survival", "own_risk") if own else ("observed_median_survival", "risk")
    if not np.isnan(line.get(risk, np.nan)):
        return f"risk of {print_share(line, risk)} by {print_moment(summary['horizons'][0], summary)}"
    if not np.isfinite(line.get(median, np.nan)):
        return "outcome that too few at risk leave unknown"
    low, high = (print_time(line.get(median + end, np.nan)) for end in ("_low", "_high"))
    interval = f" ({low} to {high})" * (low != "–")
    return f"median of {with_unit(line[median], summary.get('time_unit', ''))}{interval}"


def anchor_title(anchor: Line, *, is_own: bool) -> str:
    """A cluster goes by its description, and a group of the user's by its name."""
    if anchor["kind"] == "cluster" and anchor["description"] not in ("", NO_NAME):
        return str(anchor["description"])
    return str(anchor["anchor"] if is_own or anchor["kind"] == "cluster" else f"like {anchor['anchor']}")


def worst_first(anchors: pd.DataFrame) -> pd.DataFrame:
    """By the observed risk of a group's members, or else of an anchor's top rows."""
    risk = anchors.get("own_risk", anchors["risk"]).fillna(anchors["risk"])
    return anchors.iloc[np.lexsort((-anchors["hazard_ratio"], -risk))]


def outlook_lines(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> dict[str, Line]:
    """At the horizon, or the last time before it to which the rows were followed. A model may predict although the
    rows at one end fared as everybody did, or the other way: those get no title."""
    if (table := tables.get(Tables.OUTLOOKS)) is None:
        return {}
    known = table[table["time"] <= summary["horizons"][0]].dropna(subset="risk")
    everybody = known[known["outlook"] == "all"].set_index("time")["risk"]
    last = known.groupby("outlook").tail(1)
    sides = last["outlook"].map({"worst": 1, "best": -1}) * (last["risk"] - last["time"].map(everybody))
    return {line["outlook"]: line for line in last[sides > 0].to_dict("records")}


def unclaimed(summary: ExplainSummary) -> str:
    """A leak undoes everything. A net that predicts nothing undoes only what rests on that net."""
    comparison = summary.get("comparison")
    if not comparison or comparison["withheld"]:
        return "no finding is claimed: see the warning"
    noun, has_arms = noun_of(summary), bool(summary["settings"].get("treatment"))
    if comparison["use"] == "none":
        said = f"no model clearly predicts who has the event, so no risks and no kinds of {noun} are claimed"
    else:
        net = net_name(summary, "the neural net")
        said = f"{net} does not clearly predict who has the event, so no kinds of {noun} are claimed"
    return said + "; the comparison of the arms doesn't rest on that" * has_arms


def net_name(summary: RunSummary, ours: str) -> str:
    """The model that is explained. Nets that were trained here are called `ours`."""
    return "a head on your embedding" if "head" in summary else "your model" if summary["settings"]["model"] else ours


def model_name(name: str, summary: RunSummary) -> str:
    return net_name(summary, "the net") if name == "net" else "the formula"


def judged_name(summary: ExplainSummary) -> str:
    """The model that the page's measures are of."""
    return model_name(summary.get("judged", "net"), summary)
