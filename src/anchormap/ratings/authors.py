"""Whose answers a file holds, and the number by which reports know each rater."""

import hashlib
from collections.abc import Collection, Mapping
from itertools import chain, count

import pandas as pd

from anchormap.files.table import name_key
from anchormap.messages import InputError, listing
from anchormap.ratings.answers import FRAME, SOLE_RATER, STORED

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


def _repeated(own: pd.DataFrame, known: pd.DataFrame) -> str | None:
    """The rater whose ratings these repeat."""
    excess = {str(name): _repetition(own, lines) for name, lines in known.groupby("rater")}
    return max((name for name in excess if excess[name] >= 0), key=excess.__getitem__, default=None)


def _only_author(own: pd.DataFrame, known: pd.DataFrame) -> str | None:
    """The only rater whose file this can be, if it shares too few cards to tell."""
    unnamed = known[~known["is_named"]]
    candidates = unnamed if len(unnamed) else known
    if candidates["rater"].nunique() != 1:
        return None
    first, second = _shared(own, candidates)
    is_theirs = first.equals(second) or (len(unnamed) and len(first) < LEAST_SHARED)
    return str(candidates["rater"].iloc[0]) if is_theirs else None


def _namesake(own: pd.DataFrame, known: pd.DataFrame) -> str | None:
    """A stored rater without a name, who has handed in nothing now, and whose file was called as this one is.

    A program's frame is its new version of theirs. A file may as well be another expert's, since all who give
    no name save under the same one.
    """
    file, is_back = own["file"].iloc[0], known["rater"].isin(known["rater"][known["source"] != STORED])
    alike = known[~known["is_named"] & ~is_back & known["file"].isin([file, ""])]
    if alike.empty:
        return None
    name = str(alike["rater"].iloc[0])
    is_disjoint = len(_shared(own, alike)[0]) < LEAST_SHARED
    if alike["rater"].nunique() == 1 and (file == FRAME or is_disjoint):
        return name
    if is_disjoint:
        return None
    raise InputError(
        f"{file} names no rater, and differs much from the stored ratings of '{name}', who gave no name either. "
        f"If it takes their place, add --withdraw '{name}'. If it is someone else's, give it a `rater` column."
    )


def _new_name(stem: str, known: pd.DataFrame) -> str:
    names = chain([stem], (f"{stem} ({at})" for at in count(2)))
    taken = set(known["rater"].map(name_key))
    return next(name for name in names if name_key(name) not in taken)


def name_raters(answers: pd.DataFrame) -> pd.DataFrame:
    """The answers with a `rater` on every line, in one spelling each."""
    lines, named = answers.astype({"rater": object}), answers["rater"].dropna()
    lines.loc[named.index, "rater"] = named.groupby(named.map(name_key)).transform("first")

    def known() -> pd.DataFrame:
        return lines[lines["rater"].notna()]

    def give(own: pd.DataFrame, name: str) -> None:
        is_named = bool(lines["is_named"][lines["rater"] == name].any())
        lines.loc[own.index, "rater"], lines.loc[own.index, "is_named"] = name, is_named

    stored = lines[lines["source"] == STORED]
    for _, own in stored[~stored["is_named"]].groupby("rater"):
        # They have put their name to their ratings since.
        if name := _repeated(own, known()[~known()["rater"].isin(stored["rater"])]):
            give(own, name)
    files = [own for _, own in lines[lines["rater"].isna()].groupby(["reach", "source"])]
    files.sort(key=lambda own: _repeated(own, known()) is None)
    created = []
    for own in files:
        others = known()
        if not (name := _repeated(own, others) or _only_author(own, others) or _namesake(own, others)):
            created.append(name := _new_name(own["file"].iloc[0], others))
        give(own, name)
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
