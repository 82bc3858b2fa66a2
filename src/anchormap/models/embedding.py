"""A ready embedding: each row's vector, which is the mean of its bag where it has several."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Mask, Matrix
from anchormap.catalogue.codes import Code
from anchormap.files.table import Table
from anchormap.messages import Notice, listing
from anchormap.models.answers import read_answers
from anchormap.models.model import Bag
from anchormap.settings import Source


@dataclass(frozen=True)
class Embedding:
    """`values` is (the table's rows, width), and NaN for a row that has no vector."""

    values: Matrix
    dimensions: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()
    bags: Iterable[Bag] | None = None

    @property
    def absent(self) -> Mask:
        return np.isnan(self.values[:, :1]).any(axis=1)


def read_embedding(source: Source, table: Table, wanted: tuple[str, ...] = ()) -> Embedding:
    """From wherever `source` says. A file that has the `wanted` columns gives those, in that order."""
    found = read_answers(source, table, "--embedding", wanted)
    said = f"The embedding is without {listing(found.left_out)}, which hold words or the table's own values."
    return Embedding(found.values, found.names, (Notice(Code.LEFT_OUT, said),) * bool(found.left_out))
