"""What is said of the expert's files, and of how they were taken. No notice names a rater."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.files.table import Table
from anchormap.messages import Notice, count, listing, say
from anchormap.ratings.answers import FRAME
from anchormap.ratings.authors import rater_label
from anchormap.ratings.cards import Card
from anchormap.ratings.consistency import Verdict
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.raters import numbered
from anchormap.survival.outcome import Outcome

SHEET_GUIDE = "How to rate"
"""A sheet of our own workbook, whose other sheets hold no ratings."""


def file_notices(table: Table) -> list[Notice]:
    """How an expert's file was read, without its name or its cells: either may tell whose it is."""
    notices = [notice for notice in table.notices if notice.code != Code.SHEET or SHEET_GUIDE not in notice.message]
    if notices:
        say(f"On reading {table.name}:", notices)
    return [Notice(each.code, f"In an expert's file: {Code(each.code).meaning.lower()}.") for each in notices]


def revision_notices(revised: pd.DataFrame, cards: Sequence[Card]) -> list[Notice]:
    if revised.empty:
        return []
    # A file's name may hold its rater's, so it is said on the terminal only.
    if files := [file for file in revised["file"].unique() if file not in ("", FRAME)]:
        say(f"Where a rater's answers differ, those in {listing(files, quote=False)} are the later, and stand.")
    message = (
        f"Took {count(len(revised), 'rating')} as the same rater's later answers: "
        f"{listing(cards[at].name for at in revised['card'].unique())}."
    )
    if not revised["is_named"].all():
        message += " If the files are from different people, name them in a `rater` column."
    return [Notice(Code.REVISED, message)]


def _survival_note(evidence: Evidence, outcome: Outcome) -> Notice:
    origin, end = evidence.about.get("origin"), evidence.about["horizon"]
    span = f"from {origin:g} up to {end:g}, if it is free of any event at {origin:g}" if origin else f"up to {end:g}"
    said = [f"The score is restricted mean survival: the time that a row is expected to stay free of the event, {span}"]
    if outcome.competing.any():
        said.append("A row that has a competing event first counts as free of this one to the end")
    if outcome.weight is not None:
        said.append("Rows count by their weights, so the score is the population's. Ranks are among the table's rows")
    if outcome.stratum is not None:
        said.append("Rows are compared only within strata, and each is scored as if in an average stratum")
    said.append(
        "It comes from a Cox model and assumes proportional hazards, since pseudo-values aren't valid with late "
        "entry, or in small or briefly followed strata. So held-out rows are checked by concordance alone"
        if evidence.relabel
        else "It assumes that censoring doesn't depend on the measures"
    )
    return Notice(Code.SURVIVAL, ". ".join(said) + ".")


def careless_raters(tables: dict[str, pd.DataFrame]) -> Iterator[str]:
    faults = {
        Verdict.ONE_SIDED: "gave nearly the same answer to all {} questions",
        Verdict.RANDOM: "gave {} answers that follow no judgement better than a coin does",
        Verdict.TOO_FEW: "answered {}, too few to check; the page asks for about 30",
    }
    for line in numbered(tables, Tables.RATER_CHECKS).itertuples() if Tables.RATER_CHECKS in tables else ():
        if line.verdict in faults:
            yield f"{rater_label(line.rater)} {faults[line.verdict].format(line.answers)}."


def evidence_notices(evidence: Evidence, cards: int) -> Iterator[Notice]:
    """`cards` is the number in the deck."""
    if evidence.outcome is not None:
        yield _survival_note(evidence, evidence.outcome)
    is_all = evidence.choices and len(evidence.choices.signs) == evidence.about["choices"]
    if (careless := " ".join(careless_raters(evidence.tables))) and not is_all:
        yield Notice(Code.CARELESS, f"{careless} Those choices are left out of the scores.")
    if evidence.classes:
        places = ", ".join(f"{at} is '{name}'" for at, name in enumerate(evidence.classes, 1))
        yield Notice(Code.CLASSES, f"The score puts the classes in order ({places}), and each has a column of its own.")
    if evidence.descriptors:
        # The columns go unnamed, since a sheet may have one for each rater.
        message = (
            f"The ratings have {count(len(evidence.descriptors), 'further column')} of numbers, each with a `score_` "
            "column of its own in `scores`. A file without a `rating` rates by their mean."
        )
        yield Notice(Code.DESCRIPTORS, message)
    if evidence.is_rated and (blank := cards - len(evidence.cards)):
        yield Notice(Code.BLANK_CARDS, f"Skipped {count(blank, 'card')} without a rating, of {cards}.")
    if len(disputed := evidence.tables.get(Tables.DISPUTED_CARDS, pd.DataFrame())):
        yield Notice(Code.DISPUTED, f"The raters dispute {listing(disputed['card'], most=10)}.")
    if lost := evidence.unknown:
        message = f"Skipped {count(len(lost), 'label')} whose ids the deck lacks: {listing(lost, most=3)}."
        yield Notice(Code.UNKNOWN_IDS, message)
    if (kept := len(evidence.cards)) < evidence.sampled_from:
        among = f"{evidence.sampled_from:,} rows with {evidence.kind}"
        yield Notice(Code.SAMPLED, f"The score was fitted to a sample of {kept:,} of the {among}.")


def unweighted_notices(shares: Mapping[str, float]) -> list[Notice]:
    groups = [name for name, share in shares.items() if not share]
    return [Notice(Code.UNWEIGHTED, f"The stated weights give nothing to {listing(groups, most=8)}.")] if groups else []
