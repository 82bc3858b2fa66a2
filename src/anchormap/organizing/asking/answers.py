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
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Vector
from anchormap.files.numbers import level_key
from anchormap.files.table import Table, is_row_names, name_key
from anchormap.messages import InputError, count, listing, say
from anchormap.organizing.asking.cards import Card
from anchormap.organizing.asking.profiles import Interview
from anchormap.organizing.asking.raters import descriptor_columns, rater_label, rater_numbers
from anchormap.organizing.scoring.evidence import Choices, number_or_class
from anchormap.tables.columns import typed_column

STORED = -1
FRAME = "The ratings table"
"""The `file` of answers that were given in Python."""
SOLE_RATER = "rater"
"""The `rater` of the only one who gave no name."""
_ANSWER_COLUMNS = ["card", "rater", "is_named", "rater_number", "rating", "answered", "file"]
_CHOICE_COLUMNS = ["rater", "a", "b", "choice", "answered", "rater_number"]
_OWN_COLUMNS = ("card", "rating", "rater", "rater_number", "answered", "note", "notes", "comment", "comments")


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


def _times(table: Table) -> Vector:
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


def read_answers(table: Table, file: str, cards: Sequence[Card], shown: Collection[str]) -> pd.DataFrame:
    """A blank is an answer only if it has a time."""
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
        | {"rater_number": np.nan, "rating": ratings, "answered": _times(table)}
        | {"file": file}
        | descriptors
    )
    return answers[(answers["rating"] != "") | answers["answered"].notna()]


SIGNS = {"a": 1.0, "b": -1.0, "same": 0.0}
UNDONE = "undone"
"""Takes back an answer that an earlier save holds. It is stored, so that the earlier file can't bring it back."""
_NEEDED = "the interview's file needs it"


def holds_choices(table: Table) -> bool:
    return table.match("card") is None and any(table.match(name) for name in ("choice", "a", "b"))


def read_choices(table: Table, file: str, interview: Interview) -> pd.DataFrame:
    """A line without a choice is a question that was passed over."""
    lines = pd.DataFrame({name: table.text(table.find(name, _NEEDED)) for name in ("rater", "a", "b", "choice")})
    lines = lines.assign(answered=_times(table), rater_number=np.nan, file=file).dropna(subset="choice")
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


def as_choices(lines: pd.DataFrame, interview: Interview) -> Choices:
    places = pd.Index(interview.names).get_indexer(lines[["a", "b"]].to_numpy().ravel())
    shown, pairs = np.unique(places, return_inverse=True)
    signs = lines["choice"].map(SIGNS).to_numpy(float)
    return Choices(interview.values[shown], pairs.reshape(-1, 2), signs, lines["rater"].to_numpy(object))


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
    names = chain([stem], (f"{stem} ({at})" for at in range(2, len(known) + 2)))
    taken = set(known["rater"].map(name_key))
    return next(name for name in names if name_key(name) not in taken)


def _name_raters(lines: pd.DataFrame) -> pd.DataFrame:
    """The answers with a `rater` on every line. A file that is nobody's is a new rater's."""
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


def _latest(lines: pd.DataFrame, question: list[str]) -> pd.DataFrame:
    """One line for each `question`: that with the latest time, and where times don't tell, the last.

    It takes the latest time as its own, so that an older file can't bring back what it replaced, and its
    rater's stored number.
    """
    newest = lines.groupby(question)["answered"].transform("max")
    number = lines.groupby("rater")["rater_number"].transform("min")
    kept = lines.assign(answered=newest, rater_number=number)[~(lines["answered"] < newest)]
    return kept.drop_duplicates(question, keep="last")


def _standing(answers: pd.DataFrame, cards: Sequence[Card]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One answer for each card and rater, and those of them that replaced another."""
    parts = answers[descriptor_columns(answers)].assign(rating=answers["rating"].map(level_key))
    lines = answers.assign(said=[str(line) for line in parts.to_numpy().tolist()])
    versions = lines.groupby(["card", "rater", "source", "answered"], dropna=False)["said"].transform("nunique")
    if len(twice := lines[versions > 1]):
        raise InputError(
            f"{twice['file'].iloc[0]} rates card '{cards[twice['card'].iloc[0]].name}' a second time, and differently. "
            "Keep one rating, or tell the raters apart with a `rater` column."
        )
    differs = lines.groupby(["card", "rater"])["said"].transform("nunique") > 1
    standing = _latest(answers, ["card", "rater"]).sort_values(["card", "rater"])
    return standing, standing[differs[standing.index]]


def _refuse_return(withdrawn: pd.DataFrame, given: pd.DataFrame, answer: list[str]) -> None:
    """A pattern such as *.csv would bring back at once what --withdraw takes out."""

    def said(lines: pd.DataFrame) -> set[str]:
        return {str(line) for line in lines[answer].to_numpy().tolist() if "" not in line}

    for name, stored in withdrawn.groupby("rater"):
        theirs = given[given["rater"].fillna(name).map(name_key) == name_key(str(name))]
        if said(stored) in [said(theirs), *(said(own) for _, own in theirs.groupby("source"))]:
            raise InputError(
                f"--withdraw takes out the answers of '{name}', but they are also in "
                f"{listing(theirs['file'].unique(), quote=False)}. Leave them out of --ratings."
            )


def _gathered(
    stored: pd.DataFrame | None,
    files: Sequence[pd.DataFrame],
    gone: Collection[str],
    answer: list[str],
    known: Iterable[str] = (),
) -> pd.DataFrame | None:
    """The stored lines but those of raters who are `gone`, and then each file's. `answer` names what a line says.

    A column keeps its first spelling, and so does a rater, unless they are `known` by another.
    """
    parts = [own.assign(source=at) for at, own in enumerate(files)]
    if stored is not None:
        if gone and parts:
            _refuse_return(stored[stored["rater"].isin(gone)], pd.concat(parts, ignore_index=True), answer)
        parts.insert(0, stored[~stored["rater"].isin(gone)].assign(source=STORED))
    if not (parts := [own for own in parts if len(own)]):
        return None
    headings = _spellings(chain(*parts))
    lines = pd.concat([own.rename(columns=headings) for own in parts], ignore_index=True)
    return lines.assign(rater=lines["rater"].map(_spellings([*known, *lines["rater"].dropna()])).astype(object))


def _spellings(names: Iterable[str]) -> dict[str, str]:
    first: dict[str, str] = {}
    return {name: first.setdefault(name_key(name), name) for name in names}


def _standing_choices(lines: pd.DataFrame) -> pd.DataFrame:
    """Every answer of every file, once. A question that was undone and answered again keeps its later answer."""
    lines = lines.assign(turn=lines.groupby(["source", "rater", "a", "b"]).cumcount())
    question = ["rater", "a", "b", "turn"]
    if changed := int((lines.groupby(question)["choice"].nunique() > 1).sum()):
        say(f"A rater's later answer stands for {count(changed, 'question')} of the interview.")
    lines = _latest(lines, question).sort_values(["rater", "answered"], na_position="first", kind="stable")
    return lines[_CHOICE_COLUMNS].reset_index(drop=True)


def _withdrawn(numbers: Mapping[str, int], wanted: Collection[str]) -> set[str]:
    """The stored raters whom these names, or labels such as `Rater 2`, stand for."""
    names = {name_key(rater_label(number)): name for name, number in numbers.items()}
    names |= {name_key(name): name for name in numbers}
    if unknown := [name for name in wanted if name_key(name) not in names]:
        held = f"those of {listing(numbers, most=20)}" if numbers else "none"
        raise InputError(f"--withdraw names {listing(unknown)}, who has no stored ratings. The deck has {held}.")
    return {names[name_key(name)] for name in wanted}


class Answers(NamedTuple):
    """Raters' ratings of cards, and their choices in the interview."""

    ratings: pd.DataFrame | None
    choices: pd.DataFrame | None

    @property
    def numbers(self) -> dict[str, int]:
        return rater_numbers(*self)

    def lacking(self, others: "Answers") -> set[str]:
        """The raters of `others` with an answer of which these have no version, or only an earlier one."""
        raters: set[str] = set()
        for own, theirs, question in zip(self, others, (["rater", "card"], ["rater", "a", "b"]), strict=True):
            if theirs is not None:
                times = {} if own is None else dict(own.groupby(question)["answered"].max())
                asked = theirs.groupby(question)["answered"].max().items()
                raters |= {key[0] for key, time in asked if key not in times or times[key] < time}
        return raters

    def numbered(self) -> "Answers":
        return Answers(
            *(None if own is None else own.assign(rater_number=own["rater"].map(self.numbers)) for own in self)
        )


def merge_answers(
    stored: Answers,
    ratings: Sequence[pd.DataFrame],
    choices: Sequence[pd.DataFrame],
    withdraw: Collection[str],
    cards: Sequence[Card],
) -> tuple[Answers, pd.DataFrame]:
    """The answers that stand once these files are handed in and these raters' stored ones are taken out; and those
    ratings that replaced another."""
    stored, gone = stored.numbered(), _withdrawn(stored.numbers, withdraw)
    rated, revised = _gathered(stored.ratings, ratings, gone, ["card", "rating"]), pd.DataFrame()
    if rated is not None:
        rated, revised = _standing(_name_raters(rated), cards)
        rated = rated[[*_ANSWER_COLUMNS, *descriptor_columns(rated)]].reset_index(drop=True)
    chosen = _gathered(
        stored.choices, choices, gone, ["a", "b", "choice", "answered"], () if rated is None else rated["rater"]
    )
    if rated is None and chosen is None:
        raise InputError("The deck would have no ratings. Give some with --ratings.")
    return Answers(rated, None if chosen is None else _standing_choices(chosen)).numbered(), revised
