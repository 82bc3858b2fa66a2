"""What an audited model's first screen says beside the parts' own sentences: a discovery, and a site left unnamed."""

import shlex
from collections.abc import Iterator, Mapping

import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.explaining.findings import Place, Sentences, Told, net_name, print_fate
from anchormap.explaining.summary import ExplainSummary, noun_of
from anchormap.messages import count, listing, plural
from anchormap.options import several
from anchormap.pages.printing import print_p
from anchormap.results import Line
from anchormap.survival.estimates import LEVEL
from anchormap.tables.features import NOT_CHOSEN
from anchormap.tables.standards import Standard


def is_audit_first(summary: ExplainSummary) -> bool:
    """Who brings a model or names a nuisance asks about the model. Who gives only a table, or arms, asks about the
    patients."""
    settings = summary["settings"]
    is_asked = bool(settings["model"] or settings.get("nuisance")) and not settings.get("treatment")
    return is_asked and "audited" in summary and not summary["withheld"]


def places(summary: ExplainSummary) -> list[Place]:
    """The order of the first screen's sentences, and of the page's sections."""
    later = (Place.KINDS, Place.BEYOND, Place.CAVEATS) if is_audit_first(summary) else ()
    return sorted(Place, key=lambda place: place in later)


def discovery(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Line | None:
    """Of the supported anchors that tell something beyond the features, the clearest. One that goes with a worse
    outcome comes first, since its opposite says the same."""
    anchors = tables[Tables.ANCHORS]
    if "beyond_p" not in anchors or not is_audit_first(summary):
        return None
    beyond = anchors[(anchors["verdict"] == "supported") & (anchors["beyond_p"] <= LEVEL)]
    ranked = beyond.assign(is_better=beyond["hazard_ratio"] < 1).sort_values(["is_better", "beyond_p"], kind="stable")
    return next(iter(ranked.to_dict("records")), None)


def _discovered(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    if (line := discovery(summary, tables)) is None:
        return
    nuisance, p_value = several(summary["settings"].get("nuisance")), print_p(line["beyond_p"])
    known = f"the table's features and {listing(nuisance)}" if nuisance else "the table's features"
    phrases = tables.get(Tables.ANCHOR_PHRASES, pd.DataFrame(columns=Tables.ANCHOR_PHRASES.columns))
    marks = phrases.loc[(phrases["anchor"] == line["anchor"]) & (phrases["end"] == "high"), "phrase"][:3]
    texts = f", and their texts more often have {listing(map('“{}”'.format, marks), quote=False)}" if len(marks) else ""
    yield (
        f"Likeness to one kind of {noun_of(summary)}, {listing([line['anchor']])}, goes with the outcome beyond "
        f"{known} (p {p_value if '<' in p_value else '= ' + p_value}): "
        f"the {count(line['top_rows'], noun_of(summary))} most like it have an observed "
        f"{print_fate(line, summary, own=False)}{texts}."
    )


def _unnamed_sites(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """Only the user knows whether a column should matter, so its name is just a reason to ask."""
    shortcuts, probes, leaned_on = tables.get(Tables.SHORTCUTS), tables.get(Tables.PROBES), []
    if shortcuts is not None and not summary["withheld"]:
        leaned_on += list(shortcuts.query("role == 'feature' and leans")["column"])
    # One cohort seldom has the pairs to prove a shortcut, while it shows plainly that the risk follows the site.
    if probes is not None and is_audit_first(summary):
        leaned_on += list(probes.query("role == 'feature' and used == 'yes'")["column"])
    if sites := [name for name in dict.fromkeys(leaned_on) if Standard.LIKELY_NUISANCE.names(name)]:
        named = shlex.quote(",".join([*several(summary["settings"].get("nuisance")), *sites]))
        yield (
            f"The risks of {net_name(summary, 'the net')} depend on {listing(sites)}, which may be a shortcut: if it "
            f"should not matter, run again with --nuisance {named}."
        )


def _unread_sites(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """A site that is no feature shows in no part of the audit, and the model that knows it seems to add."""
    if not is_audit_first(summary) or summary["settings"].get("nuisance") or Tables.INPUTS not in tables:
        return
    unread = tables[Tables.INPUTS].loc[tables[Tables.INPUTS]["note"] == NOT_CHOSEN, "column"]
    if sites := list(filter(Standard.LIKELY_NUISANCE.names, unread)):
        yield (
            f"Nothing here allows for {listing(sites)}, and a model can seem to predict and to add just by recognising "
            f"that: if it should not matter, run again with --nuisance {shlex.quote(','.join(sites))}."
        )


def _opening(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    sites = [*_unnamed_sites(summary, tables), *_unread_sites(summary, tables)]
    return {Place.ALARM: sites[:1], Place.DISCOVERY: _discovered(summary, tables)}


def _methods(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    if "audited" not in summary:
        return {}
    noun, people = noun_of(summary), summary["audited"]
    tested = summary["net_concordance"].get("rows", people)
    who = f"a random sample of {people:,} of the {tested:,}" if people < tested else f"the {people:,}"
    folds = ", whose risks were compared only within folds" * (summary["folds"] > 1)
    return {Place.AUDIT: [f"We audited {net_name(summary, 'the net')} on {who} held-out {plural(noun)}{folds}."]}


TOLD = Told(findings=_opening, headline=_opening, methods=_methods)
