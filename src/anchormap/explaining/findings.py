"""The main results, in plain sentences."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import Concordance
from anchormap.explaining.anchors.views import NO_NAME
from anchormap.explaining.summary import ExplainSummary, noun_of
from anchormap.messages import count, listing, plural, shorten
from anchormap.results import Line, RunSummary
from anchormap.survival.horizons import UNITS
from anchormap.tables.printing import print_numbers

YEAR = 365
CONCORDANCES = {"harrell": "Harrell's concordance", "antolini": "Antolini's concordance", "auc": "the mean AUC"}


def print_time(time: float) -> str:
    if np.isnan(time):
        return "–"
    if np.isinf(time):
        return "not reached"
    return re.sub(r"^\d{4,}", lambda whole: f"{int(whole[0]):,}", print_numbers([time])[0])


def with_unit(time: float, unit: str, bare: str = "") -> str:
    """'365 days' or, if the unit is unknown, the number after the word `bare`."""
    text = print_time(time)
    if not np.isfinite(time):
        return text
    return (
        f"{text} {unit.removesuffix('s') if text == '1' and unit in UNITS else unit}"
        if unit
        else f"{bare} {text}".strip()
    )


def print_moment(time: float, summary: Mapping[str, object]) -> str:
    """A horizon or a landmark. People count whole years of days as years."""
    unit = str(summary.get("time_unit", ""))
    if unit == "days" and 0 < time < np.inf and time % YEAR == 0:
        return with_unit(time / YEAR, "years")
    return with_unit(time, unit, "time")


def with_interval(value: float, interval: Sequence[float]) -> str:
    return f"{value:.3f} (95% interval {interval[0]:.3f} to {interval[1]:.3f})"


def print_ratio(line: Line, name: str = "hazard_ratio") -> str:
    """A ratio with its interval. It runs off where one side has no events, or has them all first."""
    ratio, low, high = (line[name + end] for end in ("", "_low", "_high"))
    if np.isnan(low):
        return "–" if np.isnan(ratio) else f"too {'high' if ratio > 1 else 'low'} to estimate"
    return f"{ratio:.2f} ({low:.2f} to {high:.2f})"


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


def _kind(anchor: Line, summary: ExplainSummary) -> str:
    """A line that bears a group's name gives that group's figures."""
    if not np.isnan(anchor["own_hazard_ratio"]):
        return (
            f"The {count(anchor['own_rows'], noun_of(summary))} of '{shorten(anchor['anchor'])}' have a hazard ratio "
            f"of {print_ratio(anchor, 'own_hazard_ratio')} against the rest, and an observed "
            f"{print_fate(anchor, summary, own=True)}."
        )
    who = anchor_title(anchor, is_own=True)
    if np.isnan(anchor["risk"]):
        return f"Likeness to '{who}' has a hazard ratio of {print_ratio(anchor)} for each standard deviation."
    return (
        f"The {count(anchor['top_rows'], noun_of(summary))} most like '{who}' have an observed "
        f"{print_fate(anchor, summary, own=False)}."
    )


def kind_findings(summary: ExplainSummary, anchors: pd.DataFrame) -> list[str]:
    """The supported anchors with the highest risk and the lowest."""
    if (supported := anchors.query("verdict == 'supported'")).empty:
        return []
    risk = supported.get("own_risk", supported["risk"]).fillna(supported["risk"])
    first, *others = supported.iloc[np.lexsort((-supported["hazard_ratio"], -risk))].to_dict("records")
    return [_kind(line, summary) for line in (first, *others[-1:])]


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


def outlooks(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    for name, line in outlook_lines(summary, tables).items():
        words = line["description"]
        who = "no feature clearly marks most of them" if words == NO_NAME else f"most fit '{words}'"
        yield (
            f"{name.capitalize()} outlook: the {count(line['rows'], noun_of(summary))} with the "
            f"{'highest' if name == 'worst' else 'lowest'} predicted risk have an observed risk of "
            f"{print_share(line, 'risk')} by {print_moment(line['time'], summary)}; {who}."
        )


def unclaimed(summary: ExplainSummary) -> str:
    """A leak undoes everything. A net that predicts nothing undoes only what rests on that net."""
    comparison = summary.get("comparison")
    if not comparison or comparison["withheld"]:
        return "no finding is claimed: see the warning"
    noun, has_arms = noun_of(summary), bool(summary["settings"].get("treatment"))
    if comparison["use"] == "none":
        said = f"no model clearly predicts who has the event, so no risks and no kinds of {noun} are claimed"
    else:
        net = "your model" if summary["settings"]["model"] else "the neural net"
        said = f"{net} does not clearly predict who has the event, so no kinds of {noun} are claimed"
    return said + "; the comparison of the arms doesn't rest on that" * has_arms


def _timing(supported: pd.DataFrame) -> Iterator[str]:
    """The anchors that go most with early events alone, and with late ones."""
    for when, other in (("early", "late"), ("late", "early")):
        ratio, rival = f"{when}_hazard_ratio", f"{other}_hazard_ratio"
        own = supported[supported[f"{ratio}_low"] > supported[f"{rival}_high"].clip(lower=1)]
        for line in own.assign(lead=own[ratio] / own[rival]).nlargest(1, "lead").to_dict("records"):
            yield (
                f"{when.capitalize()} events go with likeness to '{anchor_title(line, is_own=True)}': a hazard ratio "
                f"of {print_ratio(line, ratio)} {when} on, against {print_ratio(line, rival)} {other}."
            )


def _support(summary: ExplainSummary, anchors: pd.DataFrame) -> str:
    if summary["withheld"]:
        return unclaimed(summary)
    if not (distinct := anchors["finding"].nunique()):
        return f"the data supports 0 of {count(len(anchors), 'anchor')}"
    seen = f"{anchors['finding'].count()} of the {count(len(anchors), 'anchor')}"
    return f"the data supports {count(distinct, 'distinct finding')}, shown by {seen}"


def explain_findings(
    summary: ExplainSummary, tables: Mapping[str, pd.DataFrame], beyond: Sequence[str]
) -> tuple[str, ...]:
    """Only supported anchors get a sentence of their own."""
    rows, figures, anchors = summary["rows"], summary["concordance"], tables[Tables.ANCHORS]
    events = f" with {count(rows['events'], 'event')}" if "events" in rows else ""
    findings = [f"In {count(rows['total'], noun_of(summary))}{events}, {_support(summary, anchors)}."]
    if "design" in summary and (origin := summary["design"]["origin"]):
        findings.append(
            f"Curves, medians and risks are for those still free of the event at {print_moment(origin, summary)}. "
            "Few rows of a group may be at risk at first, when one event can drop its curve far."
        )
    if "events" in rows:
        supported = anchors[anchors["verdict"] == "supported"]
        findings += [
            *outlooks(summary, tables),
            *kind_findings(summary, anchors),
            *(_timing(supported) if len(supported) else ()),
        ]
    unconfirmed = anchors["anchor"][
        (anchors["verdict"] == "unstable") & (anchors["own_p"] * anchors["own_rows"]).notna()
    ]
    if len(unconfirmed) and not summary["withheld"]:
        findings.append(
            f"The members of {listing(unconfirmed)} fare differently from the rest, "
            "but the net's view of them is not confirmed."
        )
    if figures["test"] is not None:
        rival = f", and a linear Cox model gets {figures['linear']:.3f}" if "linear" in figures and not beyond else ""
        findings.append(
            f"For {judged_name(summary)}, on {plural(noun_of(summary))} that it didn't see, "
            f"{CONCORDANCES[figures['kind'] or '']} is {with_interval(figures['test'], figures['test_interval'])}; "
            f"chance is 0.5{rival}."
        )
    findings += beyond
    if "fidelity" in summary:
        findings.append(
            f"The anchors are those of nets that imitate your model. On held-out rows they give "
            f"{max(summary['fidelity'], 0):.1%} of the variance of its log risk."
        )
    if summary["leading_inputs"]:
        when = "by the landmark" if "history" in summary else "at time zero"
        findings.append(
            f"The leading inputs, by their share of the prediction, are {listing(summary['leading_inputs'])}. "
            f"Was each known {when}? One recorded later makes findings worthless."
        )
    if others := summary.get("goes_with"):
        findings.append(
            f"Beyond chance, your model's predictions go with {listing(others)}. That doesn't say that it uses them. "
            "Were all of its inputs known at time zero? One recorded later makes findings worthless."
        )
    return tuple(findings)


def model_name(name: str, summary: RunSummary) -> str:
    return "the formula" if name != "net" else "your model" if summary["settings"]["model"] else "the net"


def judged_name(summary: ExplainSummary) -> str:
    """The model that the page's measures are of."""
    return model_name(summary.get("judged", "net"), summary)
