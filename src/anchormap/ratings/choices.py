"""The interview's answers, as read from a file and as a deck stores them.

A frame of choices has a line for each, every rater's in the order given, with the file's own columns `rater`, `a`, `b`,
`choice` and `answered` (in seconds since 1970, if known), and the `rater_number` by which reports know its rater.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from anchormap.files.table import Table, name_key
from anchormap.messages import InputError, count, listing, say
from anchormap.ratings.answers import answer_times, latest
from anchormap.ratings.evidence import Choices
from anchormap.ratings.profiles import Interview

SIGNS = {"a": 1.0, "b": -1.0, "same": 0.0}
UNDONE = "undone"
"""Takes back an answer that an earlier save holds. It is stored, so that the earlier file can't bring it back."""
_NEEDED = "the interview's file needs it"


def holds_choices(table: Table) -> bool:
    return table.match("card") is None and any(table.match(name) for name in ("choice", "a", "b"))


def read_choices(table: Table, interview: Interview) -> pd.DataFrame:
    """A line without a choice is a question that was passed over."""
    lines = pd.DataFrame({name: table.text(table.find(name, _NEEDED)) for name in ("rater", "a", "b", "choice")})
    lines = lines.assign(answered=answer_times(table), rater_number=np.nan).dropna(subset="choice")
    if (lines["choice"].str.lower() == UNDONE).all():
        raise InputError(f"{table.name} has 0 answers. Ask its rater to save it again, or leave it out.")
    if lines["rater"].isna().any():
        raise InputError(f"{table.name} has answers without a `rater`. Give every line its rater's name.")
    lines[["a", "b"]], lines["choice"] = lines[["a", "b"]].fillna("").map(str.upper), lines["choice"].str.lower()
    if odd := sorted(set(lines["choice"]) - {*SIGNS, UNDONE}):
        raise InputError(f"'choice' in {table.name} holds {listing(odd, most=3)}. A choice is 'a', 'b' or 'same'.")
    if unknown := sorted({*lines["a"], *lines["b"]} - set(interview.names)):
        raise InputError(
            f"{table.name} names unknown profiles, as from another deck's interview: {listing(unknown, most=3)}. "
            f"This deck's run from '{interview.names[0]}' to '{interview.names[-1]}'."
        )
    return lines[lines["a"] != lines["b"]]


def _refuse_return(withdrawn: pd.DataFrame, given: Sequence[pd.DataFrame]) -> None:
    """A pattern such as *.csv would bring back at once what --withdraw takes out."""
    columns = ["a", "b", "choice", "answered"]
    for name, own in withdrawn.groupby("rater"):
        if any(
            len(own.merge(each[each["rater"].map(name_key) == name_key(str(name))], on=columns)) >= len(own)
            for each in given
        ):
            raise InputError(
                f"--withdraw takes out the answers of '{name}', but --ratings has them too. Leave that file out."
            )


def merge_choices(
    stored: pd.DataFrame | None, files: Sequence[pd.DataFrame], gone: Collection[str], known: Iterable[str]
) -> pd.DataFrame | None:
    """Every answer of every file, once. A question that was undone and answered again keeps its later answer.

    A rater who is `known` from the cards keeps that spelling.
    """
    parts = list(files)
    if stored is not None:
        _refuse_return(stored[stored["rater"].isin(gone)], files)
        parts.insert(0, stored[~stored["rater"].isin(gone)])
    if not (parts := [own for own in parts if len(own)]):
        return None
    spellings = {name_key(name): name for name in reversed([*known, *(name for own in parts for name in own["rater"])])}
    parts = [own.assign(rater=own["rater"].map(name_key).map(spellings)) for own in parts]
    lines = pd.concat([own.assign(turn=own.groupby(["rater", "a", "b"]).cumcount()) for own in parts])
    lines, question = lines.reset_index(drop=True), ["rater", "a", "b", "turn"]
    lines["rater_number"] = lines.groupby("rater")["rater_number"].transform("min")
    if changed := int((lines.groupby(question)["choice"].nunique() > 1).sum()):
        say(f"A rater's later answer stands for {count(changed, 'question')} of the interview.")
    lines = latest(lines, question).sort_values(["rater", "answered"], na_position="first", kind="stable")
    return lines.drop(columns="turn").reset_index(drop=True)


def as_choices(lines: pd.DataFrame, interview: Interview) -> Choices:
    places = pd.Index(interview.names).get_indexer(lines[["a", "b"]].to_numpy().ravel())
    shown, pairs = np.unique(places, return_inverse=True)
    signs = lines["choice"].map(SIGNS).to_numpy(float)
    return Choices(interview.values[shown], pairs.reshape(-1, 2), signs, lines["rater"].to_numpy(object))
