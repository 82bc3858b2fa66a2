"""The patients of a ready embedding: those who have a vector, each on one row."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from anchormap.arrays import Indices, Mask
from anchormap.catalogue.codes import Code
from anchormap.files.table import Table, coded_texts
from anchormap.messages import InputError, Notice, count, listing
from anchormap.models.embedding import has_vector
from anchormap.models.ready import ReadyModel
from anchormap.tables.ids import read_ids

NAMED = 20
"""Enough ids to see what they share, and few enough for a terminal."""


def _absence_notices(table: Table, has: Mask) -> list[Notice]:
    ids, notices = read_ids(table, table.id_column), []
    is_lost = ~pd.Series(ids).isin(ids[has]).to_numpy()
    if len(lost := pd.unique(ids[is_lost])):
        said = (
            f"We left out {len(lost):,} of {count(len(set(ids)), 'patient')} for having no vector in the embedding. "
            "If they differ from the rest, the figures don't speak for them."
        )
        notices.append(Notice(Code.NO_VECTOR, said, f"They are {listing(lost, most=NAMED)}."))
    if (spare := ~has & ~is_lost).any():
        said = f"We left out {count(int(spare.sum()), 'row')} without a vector, of patients who have others."
        items = table.text(table.item_column)[spare] if table.item_column else ids[spare]
        notices.append(Notice(Code.NO_VECTOR, said, f"They are {listing(items, most=NAMED)}."))
    return notices


def _merged(table: Table, owner: Indices, firsts: Indices, answers: set[str], text: str | None) -> Table:
    """A value on which a patient's rows disagree is a gap, since any choice among them would be a guess. Their free
    `text` is joined, and the model's `answers` are averaged when they are read."""
    one, mixed = table.only(firsts), []
    columns = dict(one.columns)
    for name in (name for name in table.columns if name not in answers and name != table.item_column):
        codes = pd.Series(coded_texts(table.columns[name])[0])
        lowest, highest = codes.where(codes >= 0).groupby(owner).min(), codes.groupby(owner).max()
        is_mixed = (lowest < highest).to_numpy()
        if name == text:
            cells = pd.Series(table.text(name)).groupby(owner)
            columns[name] = pa.array(cells.agg(lambda own: "\n".join(sorted(set(own.dropna()))) or None), pa.string())
        else:
            columns[name] = table.columns[name].take(pa.array(codes.groupby(owner).idxmax().to_numpy(), mask=is_mixed))
            mixed += [name] * bool(is_mixed.any())
    said = f"The {len(table):,} rows are of {count(len(firsts), 'patient')}, and were merged for each."
    said += f" Where a patient's rows disagree on {listing(mixed)}, that counts as missing." * bool(mixed)
    return replace(one, columns=columns, merged=(table, owner), notices=(*table.notices, Notice(Code.AVERAGED, said)))


def with_keys(table: Table, id: str | None, item: str | None) -> Table:
    """With the columns by which a model's answers are joined to it."""
    return replace(table, id_column=id and table.find(id, "--id"), item_column=item and table.find(item, "--item"))


def embedded_patients(
    table: Table, models: Sequence[object], fixed: Iterable[str | None], apart: Indices, text: str | None = None
) -> tuple[Table, Indices]:
    """The rows that have a vector from every one of the `models` that is a ready embedding, and their places.

    One id's rows become one if every id's agree on `apart` and on the `fixed` columns, such as the outcome's. Otherwise
    they are something else, such as lesions or intervals.
    """
    ready = [each for each in models if isinstance(each, ReadyModel) and each.embedding is not None]
    if not ready or len(ready) < len(models):
        return table, np.arange(len(table))
    kept = np.flatnonzero(has := np.all([has_vector(each.embedding, table) for each in ready], axis=0))
    if len(ready) > 1 and not has.any():
        raise InputError(
            f"No row has a vector in all {len(ready)} embeddings. If each holds only its own fold's rows, put them in "
            "one file, and give that once with --fold-column."
        )
    if not has.all():
        table = replace(table.only(kept), notices=(*table.notices, *_absence_notices(table, has)))
    owner = pd.factorize(read_ids(table, table.id_column))[0]
    firsts = np.unique(owner, return_index=True)[1]
    codes = [coded_texts(table.columns[name])[0] for name in map(table.match, filter(None, fixed)) if name]
    if len(firsts) == len(table) or any((each != each[firsts][owner]).any() for each in (apart[kept], *codes)):
        return table, kept
    answers = {name for each in ready for name in each.columns(table)}
    return _merged(table, owner, firsts, answers, text and table.match(text)), kept[firsts]
