"""What is said of shortcuts and subgroups. A nuisance should not matter, and a feature may."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.explaining.audit.shortcuts import FEATURE, FOLDS, LEAST_EVENTS, NUISANCE
from anchormap.explaining.findings import Place, Sentences, Told, model_name, print_share, with_interval
from anchormap.explaining.summary import ExplainSummary, noun_of
from anchormap.messages import count, listing, plural
from anchormap.results import Line


def _lines(tables: Mapping[str, pd.DataFrame], role: str) -> list[Line]:
    """The greatest loss first."""
    if (table := tables.get(Tables.SHORTCUTS)) is None:
        return []
    return list(table[table["role"] == role].sort_values("lost", ascending=False).to_dict("records"))


def _figure(line: Line, name: str) -> str:
    return with_interval(line[name], (line[f"{name}_low"], line[f"{name}_high"]))


def _fall(line: Line, summary: ExplainSummary) -> str:
    return (
        f"it puts {line['concordance']:.0%} of all pairs in the right order, but {print_share(line, 'within')} "
        f"of pairs of {plural(noun_of(summary))} with the same {listing([line['column']])}"
    )


def _offer(line: Line, summary: ExplainSummary) -> str:
    name = listing([line["column"]])
    return (
        f"Your embedding offers a shortcut through {name}: with {plural(noun_of(summary))} split at random, a model "
        f"would put {print_share(line, 'swapped')} of pairs in the right order just by recognising {name}. "
        f"Here, each {name} was held out whole."
    )


def _alarms(summary: ExplainSummary, nuisances: list[Line]) -> Iterator[str]:
    for line in (each for each in nuisances if each["leans"]):
        yield (
            f"Much of what {model_name('net', summary)} gets right is a shortcut through {listing([line['column']])}: "
            f"{_fall(line, summary)}."
        )
    # Where the head's lead is shown to hold, the offer undoes nothing, and is only among the findings.
    yield from (_offer(line, summary) for line in nuisances if line["offered"] and line["verdict"] != "none")


def _leaning(summary: ExplainSummary, features: list[Line]) -> Iterator[str]:
    for line in (each for each in features if each["leans"]):
        yield (
            f"Most of what {model_name('net', summary)} gets right goes with {listing([line['column']])}, "
            f"which may be as it should: {_fall(line, summary)}."
        )


def _within(summary: ExplainSummary, nuisances: list[Line]) -> Iterator[str]:
    """Who names a nuisance is told the answer also where it is no alarm."""
    for line in (each for each in nuisances if pd.notna(each["within"]) and not each["leans"]):
        name = listing([line["column"]])
        ending = (
            "so most of its lead holds" if line["verdict"] == "none" else "which neither shows nor rules out a shortcut"
        )
        yield (
            f"Of pairs with the same {name}, {model_name('net', summary)} puts {print_share(line, 'within')} in the "
            f"right order, against {line['concordance']:.0%} of all pairs, {ending}."
        )


def _headline(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    nuisances = _lines(tables, NUISANCE)
    if (alarms := list(_alarms(summary, nuisances))[:1]) or summary["withheld"]:
        return {Place.ALARM: alarms}
    said = (_within(summary, nuisances), _leaning(summary, _lines(tables, FEATURE)))
    return {Place.ALARM: [], Place.AUDIT: [first for each in said for first in islice(each, 1)]}


def _nuisance(line: Line, summary: ExplainSummary) -> Iterator[str]:
    name, nouns = listing([line["column"]]), plural(noun_of(summary))
    if np.isnan(line["within"]):
        yield f"Too few {nouns} share a level of {name} to tell whether it is a shortcut."
        return
    ending = {
        "shortcut": "That is a shortcut",
        "none": "Most of its lead over chance holds within the levels",
        "unclear": "These data don't settle how much of its lead over chance lies between the levels",
    }[line["verdict"]]
    alone = f", and {name} alone gives {line['alone']:.3f}" * bool(pd.notna(line["alone"]))
    yield (
        f"Within the levels of {name}, {model_name('net', summary)} has a concordance of {_figure(line, 'within')}, "
        f"against {line['concordance']:.3f} overall{alone}. {ending}."
    )
    if line["leans"] and summary["settings"]["model"] and "head" not in summary:
        yield f"If it learned from other {nouns} of the same {name}, the figure within levels is a lower bound."
    if line["offered"] and line["verdict"] == "none":
        yield _offer(line, summary)
    if pd.notna(line.get("erased")):
        yield (
            f"With {name} erased from the embedding it has {_figure(line, 'erased')}. Erasing a shuffled copy, "
            f"which shows what erasing as such does, leaves {line['erased_copy']:.3f}."
        )


def subgroup_sentence(summary: ExplainSummary, table: pd.DataFrame) -> str:
    """Among many small subgroups one is always lowest, so none is singled out."""
    own = table.iloc[1:]
    return (
        f"In {count(len(own), 'subgroup')} with at least {LEAST_EVENTS} events, the concordance of "
        f"{model_name('net', summary)} runs from {own['concordance'].min():.2f} to {own['concordance'].max():.2f}, "
        f"and in {(own['concordance_low'] > 0.5).sum()} its 95% interval lies above chance."
    )


def _findings(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    nuisances = _lines(tables, NUISANCE)
    said = [
        *(each for line in nuisances for each in _nuisance(line, summary)),
        *_leaning(summary, _lines(tables, FEATURE)),
    ]
    return {Place.ALARM: list(_alarms(summary, nuisances)), Place.AUDIT: [] if summary["withheld"] else said}


def _methods(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    columns, nouns = getattr(tables.get(Tables.SHORTCUTS), "columns", ()), plural(noun_of(summary))
    names = listing(line["column"] for role in (NUISANCE, FEATURE) for line in _lines(tables, role))
    said = {
        f"We compared the model's held-out concordance with that stratified by each of {names}, with paired "
        f"intervals from the infinitesimal jackknife, and with that of the column alone in {FOLDS} random "
        "folds.": "within" in columns,
        "We also ran the model's head on its embedding with each nuisance, and permuted copies of it, erased by LEACE "
        "(Belrose et al. 2023).": "erased" in columns,
        f"As a control, we refitted the head in random folds after permuting the embeddings between {nouns} of the "
        "same level of the nuisance.": "swapped" in columns,
        f"Concordance was also taken in subgroups with at least {LEAST_EVENTS} events, with numbers parted at their "
        "median and no adjustment for multiplicity.": Tables.SUBGROUPS in tables,
    }
    return {Place.AUDIT: [sentence for sentence, holds in said.items() if holds]}


TOLD = Told(_findings, _headline, _methods)
