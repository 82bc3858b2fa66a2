"""The findings, the first screen and the methods paragraph, from what each capability tells."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd

from anchormap.explaining.anchors import wording as anchors
from anchormap.explaining.findings import (
    CONCORDANCES,
    Place,
    Sentences,
    Told,
    judged_name,
    outlook_lines,
    pairs_in_order,
    with_interval,
)
from anchormap.explaining.formula import told as formula
from anchormap.explaining.histories import told as histories
from anchormap.explaining.methods import closing_methods, shared_methods
from anchormap.explaining.summary import ExplainSummary, noun_of, with_outcome
from anchormap.messages import Notice, count, listing, plural
from anchormap.pages.printing import print_moment

# Within a place, sentences stand in this order.
TELLERS = (anchors.tell, histories.tell, formula.tell)
# The most that a reader takes in beside one picture.
SENTENCES = 5


def _cohort(summary: ExplainSummary) -> str:
    rows, known = summary["rows"], count(with_outcome(summary), noun_of(summary))
    if "events" not in rows:
        return f"The classes of {known} are known."
    is_sample = "design" in summary and summary["design"]["weighted"]
    return f"Of {known}{' in the sample' * is_sample}, {rows['events']:,} had the event."


def _ordering(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    figures, comparison = summary["concordance"], summary.get("comparison")
    if figures["test"] is None or (summary["withheld"] and not outlook_lines(summary, tables)):
        return
    name = "your model" if summary["settings"]["model"] else "a neural net"
    if summary.get("judged", "net") != "net":
        name = "a Cox regression"
    ending = ", so it is not recommended" if comparison and comparison["use"] == "none" else ""
    yield (
        f"Among {plural(noun_of(summary))} that it had not seen, {name} put {pairs_in_order(figures)} of pairs in the "
        f"right order, where a coin gets 50%{ending}."
    )


def _concordance(summary: ExplainSummary) -> Iterator[str]:
    if (figures := summary["concordance"])["test"] is None:
        return
    is_alone = "linear" in figures and summary["comparison"]["withheld"]
    rival = f", and a linear Cox model gets {figures['linear']:.3f}" if is_alone else ""
    yield (
        f"For {judged_name(summary)}, on {plural(noun_of(summary))} that it didn't see, "
        f"{CONCORDANCES[figures['kind'] or '']} is {with_interval(figures['test'], figures['test_interval'])}; "
        f"chance is 0.5{rival}."
    )


def _caveats(summary: ExplainSummary) -> Iterator[str]:
    if "fidelity" in summary:
        yield (
            f"The anchors are those of nets that imitate your model. On held-out rows they give "
            f"{max(summary['fidelity'], 0):.1%} of the variance of its log risk."
        )
    if summary["leading_inputs"]:
        when = "by the landmark" if "history" in summary else "at time zero"
        yield (
            f"The leading inputs, by their share of the prediction, are {listing(summary['leading_inputs'])}. "
            f"Was each known {when}? One recorded later makes findings worthless."
        )
    if others := summary.get("goes_with"):
        yield (
            f"Beyond chance, your model's predictions go with {listing(others)}. That doesn't say that it uses them. "
            "Were all of its inputs known at time zero? One recorded later makes findings worthless."
        )


def _origin(summary: ExplainSummary, sentence: str) -> list[str]:
    """Under late entry, the sentence with the time from which risks count."""
    origin = summary["design"]["origin"] if "design" in summary else None
    return [sentence.format(print_moment(origin, summary))] if origin else []


def _placed(told: Iterable[Sentences]) -> list[str]:
    every = list(told)
    return [sentence for place in Place for own in every for sentence in own.get(place, ()) if sentence]


def _told(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> list[Told]:
    return [tell(summary, tables) for tell in TELLERS]


def findings(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> tuple[str, ...]:
    late = (
        "Curves, medians and risks are for those still free of the event at {}. "
        "Few rows of a group may be at risk at first, when one event can drop its curve far."
    )
    own = {Place.COHORT: _origin(summary, late), Place.MODEL: _concordance(summary), Place.CAVEATS: _caveats(summary)}
    return tuple(_placed([*(each.findings for each in _told(summary, tables)), own]))


def headline(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """The first screen starts with what the reader came for, and uses no word of ours."""
    told = [each.headline for each in _told(summary, tables)]
    is_opened = any(each.get(Place.FRAME) or each.get(Place.ASKED) for each in told)
    late = _origin(summary, "Risks are for those still free of the event at {}.")
    own = {Place.FRAME: late if is_opened else [_cohort(summary), *late], Place.MODEL: _ordering(summary, tables)}
    return _placed([*told, own])[:SENTENCES]


def methods_paragraph(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame], notices: Sequence[Notice]) -> str:
    own = {**shared_methods(summary, tables), Place.CAVEATS: closing_methods(summary, tables, notices)}
    return " ".join(_placed([own, *(each.methods for each in _told(summary, tables))]))
