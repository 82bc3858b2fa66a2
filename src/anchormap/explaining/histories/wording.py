"""What is said of a history."""

from collections.abc import Mapping

import pandas as pd

from anchormap.arrays import Array
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.explaining.findings import Place, Sentences, Told, judged_name, the_event
from anchormap.explaining.summary import ExplainSummary, noun_of, with_outcome
from anchormap.messages import Notice, count, listing
from anchormap.pages.printing import print_moment, print_signed, with_unit


def wild(counts: Mapping[str, int]) -> list[Notice]:
    if not (names := sorted((name for name, n in counts.items() if n), key=lambda name: -counts[name])):
        return []
    each = listing((f"{counts[name]:,} of '{name}'" for name in names), most=40, quote=False)
    message = (
        f"Readings far from the usual ones are kept, but damped in means, rises and variations: {each}. If they are "
        "impossible, give the possible range as `low` and `high` in a dictionary."
    )
    return [Notice(Code.HISTORY, message)]


def away(rows: int) -> list[Notice]:
    message = f"In {count(rows, 'row')}, follow-up is censored where a gap between start-stop rows begins."
    return [Notice(Code.HISTORY, message)] if rows else []


def short(ends: Mapping[float, float]) -> list[Notice]:
    each = listing((f"{end:g} after the landmark {landmark:g}" for landmark, end in ends.items()), quote=False)
    message = (
        f"Nobody is followed for more than {each}. Risks by a later time are too low there, and are not judged. Give "
        "a shorter --horizon, or earlier landmarks."
    )
    return [Notice(Code.HISTORY, message)] if ends else []


def left_out(reasons: Mapping[str, str]) -> list[Notice]:
    each = listing((f"{listing([name])} is {why}" for name, why in reasons.items()), most=8, quote=False)
    return [Notice(Code.HISTORY, f"Left out of the history: {each}.")] if reasons else []


def over(rows: int) -> list[Notice]:
    message = f"In {count(rows, 'row')} the table's follow-up ends before the landmark, so they get no figures."
    return [Notice(Code.HISTORY, message)] if rows else []


def lost(ids: Array, *, is_shared: bool = False) -> list[Notice]:
    """A report that `is_shared` names nobody."""
    who = count(len(set(ids)), "patient") if is_shared else listing(dict.fromkeys(ids))
    message = f"The history has no reading by the landmark of {who}, so they get no figures."
    return [Notice(Code.NO_READINGS, message)] if len(ids) else []


def _span(time: float, summary: ExplainSummary) -> str:
    return print_moment(time, summary) if summary["time_unit"] else with_unit(time, "units of time")


def _landmark_sentence(summary: ExplainSummary) -> str:
    history = summary["history"]
    pairs = zip(history["landmarks"], history["at_risk"], strict=True)
    each = listing((f"{n:,} at {print_moment(time, summary)}" for time, n in pairs), most=12, quote=False)
    again = " A patient is seen at each that they reach, and counted once." * (len(history["landmarks"]) > 1)
    cut = f" Follow-up is cut {_span(history['window'], summary)} after the landmark." if "window" in history else ""
    return (
        f"Of {count(history['patients'], 'patient')}, those still at risk count: {each}. Only what was measured by "
        f"then is seen, and all other times are from then on.{cut}{again}"
    )


def _gains(summary: ExplainSummary, models: pd.DataFrame | None) -> list[str]:
    if models is None or summary["withheld"] or summary["comparison"]["use"] == "none":
        return []
    theirs, names = (
        models.set_index("model")["concordance"],
        {"table": "the table alone", "last_values": "the last values"},
    )
    said = []
    for name, (gain, low, high) in summary["history"]["gains"].items():
        size = f"{print_signed(gain, 3)} ({print_signed(low, 3)} to {print_signed(high, 3)})"
        # Where no summary of the history was chosen, the two models are one.
        size = size if max(abs(low), abs(high)) >= 0.0005 else "nothing"
        said.append(f"{size} to the concordance of {names[name]}, {theirs[name]:.3f}")
    return [f"With the whole history, {judged_name(summary)} adds {', and '.join(said)}."] if said else []


def _methods(summary: ExplainSummary) -> str:
    history = summary["history"]
    recent = _span(history["recent"], summary)
    several = " Landmarks were strata of one model, and errors were clustered by patient." * (
        len(history["landmarks"]) > 1
    )
    return (
        f"We used landmarking (van Houwelingen 2007). {_landmark_sentence(summary)}{several} With "
        f"extreme readings damped in sums, {count(history['measures'], 'measure')} gave "
        f"{count(history['summaries'], 'feature')}: the first, last, lowest, highest and mean value, the mean of the "
        f"last {recent}, the standard deviation, the least-squares slope and the number of readings, less any that "
        "repeated another. The formula's were chosen by forward selection, in each fold anew."
    )


def _opening(summary: ExplainSummary) -> str:
    known, events = count(with_outcome(summary), noun_of(summary)), summary["rows"]["events"]
    times = listing((print_moment(each, summary) for each in summary["history"]["landmarks"]), quote=False)
    within = f" within {_span(summary['history']['window'], summary)}" if "window" in summary["history"] else ""
    if len(summary["history"]["landmarks"]) > 1:
        return (
            f"Of {known}, {events:,} had {the_event(summary)}{within and within + ' of a landmark'}; each is "
            f"assessed at {times} while still at risk, and times count from then."
        )
    return f"Of {known} still at risk at {times}, {events:,} had {the_event(summary)}{within}; times count from then."


def _findings(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    if "history" not in summary:
        return {}
    return {Place.FRAME: [_landmark_sentence(summary)], Place.BEYOND: _gains(summary, tables.get(Tables.MODELS))}


TOLD = Told(
    findings=_findings,
    headline=lambda summary, _: {Place.FRAME: [_opening(summary)]} if "history" in summary else {},
    methods=lambda summary, _: {Place.FRAME: [_methods(summary)]} if "history" in summary else {},
)
