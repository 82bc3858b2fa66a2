"""Whose ratings a file holds, and which of a rater's ratings of a card stands."""

from collections.abc import Sequence

import pandas as pd

from anchormap.catalogue.codes import Code
from anchormap.files.table import name_key
from anchormap.messages import InputError, Notice, count, listing
from anchormap.ratings.cards import Card

LEAST_SHARED = 4
"""Fewer shared cards than this are corrections: they are too few to be a second opinion."""
SAME_ROUND, LATER_ROUND = 0.75, 0.5
"""The share of unchanged ratings, beyond chance, from which a file is a revision. Two people seldom give the
very same number that often, and a file that goes on to a later round's cards is likelier to be one."""


def _latest(lines: pd.DataFrame) -> pd.Series:
    return lines.groupby("card")["rating"].last()


def _shared(first: pd.DataFrame, second: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    return _latest(first).align(_latest(second), join="inner")


def _repetition(own: pd.DataFrame, others: pd.DataFrame) -> float:
    """How far Cohen's kappa between two sets of ratings exceeds that of a revision."""
    first, second = _shared(own, others)
    if len(first) < LEAST_SHARED:
        return -1.0
    chance = (first.to_numpy()[:, None] == second.to_numpy()).mean()
    kappa = 1.0 if chance == 1 else ((first == second).mean() - chance) / (1 - chance)
    return float(kappa - (SAME_ROUND if own["round"].max() == others["round"].max() else LATER_ROUND))


def _author(own: pd.DataFrame, known: pd.DataFrame) -> str | None:
    """The rater whom an unnamed file repeats or, if it shares too few cards to tell, the only one it can be."""
    raters = {str(name): lines for name, lines in known.groupby("rater")}
    repeated = {name: excess for name, lines in raters.items() if (excess := _repetition(own, lines)) >= 0}
    if repeated:
        return max(repeated, key=repeated.__getitem__)
    unnamed = [name for name, lines in raters.items() if name in set(lines["file"])]
    if len(candidates := unnamed or list(raters)) != 1:
        return None
    first, second = _shared(own, raters[candidates[0]])
    return candidates[0] if first.equals(second) or (unnamed and len(first) < LEAST_SHARED) else None


def _name_raters(lines: pd.DataFrame) -> pd.Series:
    named = lines["rater"].dropna()
    raters = named.groupby(named.map(name_key)).transform("first").reindex(lines.index).astype(object)
    for file, own in lines[raters.isna()].groupby("file", sort=False):
        raters.loc[own.index] = _author(own, lines.assign(rater=raters)) or str(file)
    unnamed = raters.isin(lines["file"])
    is_one = raters[unnamed].nunique() == 1 and "rater" not in set(named)
    return raters.mask(unnamed & is_one, "rater")


def standing_ratings(lines: pd.DataFrame, cards: Sequence[Card]) -> tuple[pd.DataFrame, list[Notice]]:
    """One line for each card and rater, from `lines` of `card` number, `rater`, `rating` and `file`.

    A later file revises an earlier one. Later means that it reaches a later round or, failing that, was given later.
    """
    rounds = lines["card"].map(lambda at: cards[at].round).groupby(lines["file"]).transform("max")
    lines = lines.assign(round=rounds).sort_values("round", kind="stable")
    lines = lines.assign(rater=_name_raters(lines)).drop_duplicates(["file", "card", "rater", "rating"])
    if (twice := lines.duplicated(["file", "card", "rater"])).any():
        line = lines[twice].iloc[0]
        raise InputError(
            f"{line['file']} rates card '{cards[line['card']].name}' a second time, and differently. Keep one "
            "rating, or tell the raters apart with a `rater` column."
        )
    standing = lines.drop_duplicates(["card", "rater"], keep="last").sort_index()
    revised = standing[lines.groupby(["card", "rater"])["rating"].transform("nunique")[standing.index] > 1]
    message = (
        f"Took {count(len(revised), 'rating')} in {listing(revised['file'].unique(), quote=False)} as the same rater's "
        f"revisions: {listing(cards[at].name for at in revised['card'].unique())}. If the files are from "
        "different people, name them in a `rater` column."
    )
    return standing, [Notice(Code.REVISED, message)] if len(revised) else []
