"""Several raters: their pooled ratings, their agreement, and the cards that they dispute."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, count

import numpy as np
import pandas as pd

from anchormap.arrays import Matrix
from anchormap.catalogue.tables import Tables
from anchormap.files.table import name_key
from anchormap.messages import InputError, listing
from anchormap.organizing.asking.answers import FRAME, SOLE_RATER, STORED
from anchormap.organizing.asking.cards import Card
from anchormap.organizing.scoring.evidence import Evidence, rating_scale

MOST_REVISED = 0.25
"""The share of a rater's ratings that a revision may change. Everybody's workbook is called cards.xlsx, and a second
expert differs on more cards than that."""


def _is_namesake(own: pd.DataFrame, theirs: pd.DataFrame) -> bool:
    """Two files that are handed in together are two files, whatever they are called. A blank name is not known."""
    is_version = (theirs["source"] == STORED) | (own["source"].iloc[0] == STORED) | (theirs["file"] == FRAME)
    return bool((theirs["file"].isin([*own["file"], ""]) & is_version).any())


def _author(own: pd.DataFrame, known: pd.DataFrame) -> str | None:
    """The rater whose unnamed lines these are: they change no rating, or are a new version of that rater's file."""
    given, sure, possible, alike = own.groupby("card")["rating"].last(), list[str](), list[str](), list[str]()
    for name, theirs in known.groupby("rater"):
        said, is_namesake = theirs.groupby("card")["rating"].last(), _is_namesake(own, theirs)
        shared = said.index.intersection(given.index)
        changed = (said[shared] != given[shared]).sum()
        if changed > MOST_REVISED * len(said) or (theirs["is_named"].any() and len(shared) < len(given)):
            continue
        if is_namesake or not changed:
            (sure if is_namesake or len(shared) else possible).append(str(name))
        elif len(shared) in (len(given), len(said)):
            alike.append(theirs["file"].iloc[-1] or name)
    if alike and not sure and own["source"].iloc[0] != STORED:
        raise InputError(
            f"{own['file'].iloc[0]} names no rater, and differs on few cards from {alike[0]}. Hand in both with a "
            "`rater` column: the same name if one revises the other, and two names if they are two people's."
        )
    return sure[0] if sure else possible[0] if len(possible) == 1 else None


def _stored_namesake(own: pd.DataFrame, known: pd.DataFrame) -> str | None:
    """A program's frame is its new version of the one stored frame. A file may as well be another expert's."""
    file, is_back = own["file"].iloc[0], known["rater"].isin(known["rater"][known["source"] != STORED])
    alike = known[~known["is_named"] & ~is_back & known["file"].isin([file, ""]) & known["card"].isin(own["card"])]
    if alike.empty:
        return None
    name = str(alike["rater"].iloc[0])
    if file == FRAME and alike["rater"].nunique() == 1:
        return name
    raise InputError(
        f"{file} names no rater, and differs much from the stored ratings of '{name}', who gave no name either. "
        f"If it takes their place, add --withdraw '{name}'. If it is someone else's, give it a `rater` column."
    )


def _new_name(stem: str, known: pd.DataFrame) -> str:
    names = chain([stem], (f"{stem} ({at})" for at in count(2)))
    taken = set(known["rater"].map(name_key))
    return next(name for name in names if name_key(name) not in taken)


def name_raters(answers: pd.DataFrame) -> pd.DataFrame:
    """The answers with a `rater` on every line, in one spelling each. A file that is nobody's is a new rater's."""
    lines, named = answers.astype({"rater": object}), answers["rater"].dropna()
    lines.loc[named.index, "rater"] = named.groupby(named.map(name_key)).transform("first")

    stored, created = lines[lines["source"] == STORED], []
    for _, own in stored[~stored["is_named"]].groupby("rater"):
        # They may have put their name to their ratings since.
        if name := _author(own, lines[lines["is_named"] & ~lines["rater"].isin(stored["rater"])]):
            lines.loc[own.index, "rater"] = name
    for _, own in lines[lines["rater"].isna()].groupby("source"):
        known = lines[lines["rater"].notna()]
        if not (name := _author(own, known) or _stored_namesake(own, known)):
            created.append(name := _new_name(own["file"].iloc[0], known))
        lines.loc[own.index, "rater"] = name
    lines["is_named"] = lines.groupby("rater")["is_named"].transform("any")
    if len(created) == lines["rater"][~lines["is_named"]].nunique() == 1:
        is_new = lines["rater"] == created[0]
        lines.loc[is_new, "rater"] = _new_name(SOLE_RATER, lines[~is_new])
    return lines


def rater_label(number: float) -> str:
    return f"Rater {number:.0f}"


def said_by_raters(ratings: pd.DataFrame | None, choices: pd.DataFrame | None) -> pd.DataFrame:
    """Ratings and choices as one list of what each `rater` said, with any `rater_number` that they have."""
    parts = [] if ratings is None else [ratings.sort_values("card", kind="stable").rename(columns={"rating": "said"})]
    parts += [] if choices is None else [choices.assign(said=choices["choice"] + choices["a"])]
    columns = ["rater", "rater_number", "said"]
    return pd.DataFrame([line for own in parts for line in own.reindex(columns=columns).to_numpy()], columns=columns)


def rater_numbers(said: pd.DataFrame) -> dict[str, int]:
    """Raters keep their numbers, and new ones follow in the order of their answers' digests.

    The order of names, or of files, would tell anyone who knows the panel who is who.
    """
    given = said.dropna(subset="rater_number").groupby("rater")["rater_number"].min()
    digests = {
        str(name): hashlib.sha256(str(own["said"].tolist()).encode()).digest()
        for name, own in said[~said["rater"].isin(given.index)].groupby("rater")
    }
    new = zip(sorted(digests, key=digests.__getitem__), count(1 + int(max(given, default=0))))
    return {str(name): int(number) for name, number in given.items()} | dict(new)


def withdrawn_raters(numbers: Mapping[str, int], wanted: Collection[str]) -> set[str]:
    """The stored raters whom these names, or labels such as `Rater 2`, stand for."""
    names = {name_key(rater_label(number)): name for name, number in numbers.items()}
    names |= {name_key(name): name for name in numbers}
    if unknown := [name for name in wanted if name_key(name) not in names]:
        held = f"those of {listing(numbers, most=20)}" if numbers else "none"
        raise InputError(f"--withdraw names {listing(unknown)}, who has no stored ratings. The deck has {held}.")
    return {names[name_key(name)] for name in wanted}


RATER_TABLES = (Tables.RATINGS, Tables.RATERS, Tables.DISPUTED_CARDS, Tables.RATER_CHOICES, Tables.RATER_CHECKS)
DISPUTE = 1 / 3
"""Raters dispute a card if, apart from being harsh or kind, they differ by this share of the range."""


def leniency(ratings: pd.DataFrame) -> pd.Series:
    """How much kinder each rater (column) is than the others, judged on the cards that they share."""
    shared = ratings[ratings.count(axis=1) > 1]
    offsets = pd.Series(0.0, ratings.columns)
    for _ in range(50 if len(shared) else 0):
        offsets = shared.sub((shared - offsets).mean(axis=1), axis=0).mean().fillna(0)
    return offsets - offsets.mean()


def agreement(ratings: pd.DataFrame) -> pd.DataFrame:
    """For each pair of raters: the cards they share, Spearman's correlation, and their mean difference."""
    correlation = ratings.corr("spearman", min_periods=3)
    pairs = [(a, b) for at, a in enumerate(ratings) for b in ratings.columns[at + 1 :]]
    gaps = [(ratings[a] - ratings[b]).dropna().abs() for a, b in pairs]
    lines = [(a, b, len(gap), correlation[a][b], gap.mean()) for (a, b), gap in zip(pairs, gaps, strict=True)]
    return pd.DataFrame(lines, columns=["rater", "other_rater", "cards", "spearman", "mean_difference"])


def numbered(tables: dict[str, pd.DataFrame], name: str) -> pd.DataFrame:
    """A table of raters as a report may show it: with their numbers for their names, and in that order."""
    table, numbers = (
        tables[name],
        rater_numbers(said_by_raters(tables.get(Tables.RATINGS), tables.get(Tables.RATER_CHOICES))),
    )
    columns = [column for column in ("rater", "other_rater") if column in table]
    table = table.copy()
    table[columns] = np.sort(table[columns].map(numbers.__getitem__).to_numpy(int), axis=1)
    return table.sort_values(columns, kind="stable")


def pool_raters(lines: pd.DataFrame, values: Matrix, cards: Sequence[Card]) -> Evidence:
    """One line of values for each rated card. `lines` are the answers behind `values`, with `rating` as a number."""
    ratings = lines.pivot(index="card", columns="rater", values="rating")
    levelled = ratings - leniency(ratings)
    pooled = np.array(pd.DataFrame(values).groupby(lines["card"].to_numpy()).mean())
    pooled[:, 0] = levelled.mean(axis=1).clip(*rating_scale(lines["rating"].to_numpy()))
    names = np.array([card.name for card in cards], dtype=object)
    given = lines[["card", "rater", "rating", "rater_number"]].sort_values(["card", "rater"], ignore_index=True)
    tables: dict[str, pd.DataFrame] = {Tables.RATINGS: given.assign(card=names[given["card"]])}
    if ratings.shape[1] > 1:
        tables[Tables.RATERS] = agreement(ratings)
        spread = levelled.max(axis=1) - levelled.min(axis=1)
        disputed = ratings[spread >= DISPUTE * np.ptp(lines["rating"].to_numpy())]
        ranges = {"card": names[disputed.index], "lowest": disputed.min(axis=1), "highest": disputed.max(axis=1)}
        tables[Tables.DISPUTED_CARDS] = pd.DataFrame(ranges).reset_index(drop=True)
    about: dict[str, str | float] = {"raters": ratings.shape[1], "rated_cards": len(ratings)}
    return Evidence("ratings", tuple(cards[at] for at in ratings.index), pooled, tables=tables, about=about)
