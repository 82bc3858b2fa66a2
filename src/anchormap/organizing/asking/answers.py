"""Answers: what raters said of cards, as read from a file and as a deck stores it between commands.

A frame of answers has a line for each, with these columns:

| `card` | The card's place in the deck |
| `rater`, `is_named` | Who answered, and whether they gave that name themselves |
| `rater_number` | What reports call them. It is missing until they are stored |
| `rating` | A number or a class, as text. It is empty where the rater took a rating back |
| `score_NAME` | Each further descriptor |
| `answered` | When the rating was made, in seconds since 1970, if known |
| `file`, `source` | The file's name, and its place among those given now, or STORED |

A frame of choices has a line for each, every rater's in the order given, with the file's own columns `rater`, `a`, `b`,
`choice` and `answered` (in seconds since 1970, if known), and the `rater_number` by which reports know its rater.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Vector
from anchormap.files.table import Table, is_row_names, name_key
from anchormap.messages import InputError, count, listing, say
from anchormap.organizing.asking.cards import Card
from anchormap.organizing.asking.profiles import Interview
from anchormap.organizing.scoring.evidence import Choices, number_or_class
from anchormap.tables.columns import typed_column

STORED = -1
FRAME = "The ratings table"
"""The `file` of answers that were given in Python."""
SOLE_RATER = "rater"
"""The `rater` of the only one who gave no name."""
ANSWER_COLUMNS = ["card", "rater", "is_named", "rater_number", "rating", "answered", "file"]
_OWN_COLUMNS = ("card", "rating", "rater", "rater_number", "answered", "note", "notes", "comment", "comments")


def descriptor_columns(answers: pd.DataFrame) -> list[str]:
    return [name for name in answers if name.startswith("score_") and answers[name].notna().any()]


def _card_numbers(table: Table, cards: Sequence[Card]) -> Indices:
    known = {card.name: at for at, card in enumerate(cards)}
    given = [(name or "").upper() for name in table.text(table.find("card", "a ratings file needs it"))]
    if unknown := [name for name in given if name not in known]:
        codes = {card.name[:4] for card in cards}
        is_foreign = re.fullmatch(r"[A-Z]{4}-\d+", unknown[0]) and unknown[0][:4] not in codes
        fact = "rates cards of another deck" if is_foreign else "names unknown cards"
        raise InputError(
            f"{table.name} {fact}: {listing(unknown, most=3)}. This deck's cards run from "
            f"'{cards[0].name}' to '{cards[-1].name}'."
        )
    return np.array([known[name] for name in given], int)


def _descriptors(table: Table, shown: Collection[str]) -> dict[str, Vector]:
    """Further columns of numbers that the rater added. Those that we showed beside the cards don't count."""
    ours = {name_key(name) for name in (*_OWN_COLUMNS, *shown)}
    added = [name for name in table.columns if name_key(name.lstrip("'")) not in ours and not is_row_names(name)]
    columns = (typed_column(table, name) for name in added)
    names = [c.name for c in columns if c.levels is None and len(np.unique(c.values[c.known])) > 1]
    return {f"score_{name}": number_or_class(table, name).values for name in names}


def _ratings(table: Table, descriptors: Collection[Vector]) -> list[str]:
    """A file that has only descriptors rates by their mean."""
    name = table.match("rating") if descriptors else table.find("rating", "a ratings file needs it")
    column = number_or_class(table, name) if name else None
    if column is not None and column.levels:
        return ["" if np.isnan(at) else column.levels[int(at)] for at in column.values]
    if column is not None and (column.known.any() or not descriptors):
        return as_ratings(column.values)
    return as_ratings(np.mean(list(descriptors), axis=0))


def as_ratings(numbers: Vector) -> list[str]:
    return ["" if np.isnan(each) else np.format_float_positional(float(each), trim="-") for each in numbers]


def answer_times(table: Table) -> Vector:
    if (name := table.match("answered")) is None:
        return np.full(len(table), np.nan)
    texts = pd.Series(table.text(name))
    times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    if len(odd := texts[texts.notna() & times.isna()]):
        raise InputError(
            f"'{name}' in {table.name} holds {listing(odd.unique(), most=3)}. "
            "Write a time as 2026-03-01T14:30:00Z, or leave it empty."
        )
    return np.array((times - pd.Timestamp(0, tz="UTC")).dt.total_seconds())


def latest(lines: pd.DataFrame, question: list[str]) -> pd.DataFrame:
    """One line for each `question`: that with the latest time, and where times don't tell, the last.

    It takes the latest time as its own, so that an older file can't bring back what it replaced.
    """
    newest = lines.groupby(question)["answered"].transform("max")
    return lines.assign(answered=newest)[~(lines["answered"] < newest)].drop_duplicates(question, keep="last")


def read_answers(table: Table, path: Path | None, cards: Sequence[Card], shown: Collection[str]) -> pd.DataFrame:
    """The answers of one file, or of a frame if there is no `path`. A blank is an answer only if it has a time."""
    numbers, descriptors = _card_numbers(table, cards), _descriptors(table, shown)
    ratings = _ratings(table, descriptors.values()) if len(table) else []
    if not any(ratings):
        raise InputError(
            f"{table.name} has 0 ratings: it is empty, or every card is blank. Ask its rater to save it again, "
            "or leave it out."
        )
    raters = pd.Series(table.text(name) if (name := table.match("rater")) else [None] * len(table), dtype=object)
    answers = pd.DataFrame(
        {"card": numbers, "rater": raters, "is_named": raters.notna()}
        | {"rater_number": np.nan, "rating": ratings, "answered": answer_times(table)}
        | {"file": path.name if path else FRAME}
        | descriptors
    )
    return answers[(answers["rating"] != "") | answers["answered"].notna()]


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
