"""New rows along the anchors of an earlier run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from anchormap.anchors.projection import project
from anchormap.arrays import Array, Matrix, Vector
from anchormap.messages import InputError, Notice
from anchormap.models.ready import named_columns, read_values
from anchormap.models.weights import Ensemble
from anchormap.runtime import Runtime
from anchormap.tables.encoding import Coding, encode, encoding_notices
from anchormap.tables.ids import read_ids
from anchormap.tables.images import read_images
from anchormap.tables.rereading import reread_columns
from anchormap.tables.table import Table


def rows_table(ids: Array, split: Array | str, names: Sequence[str], projections: Matrix) -> pd.DataFrame:
    """The columns of `rows.csv`."""
    return pd.DataFrame({"id": ids, "split": split} | dict(zip(names, projections.T, strict=True)))


@dataclass(frozen=True)
class Lens:
    """One model and its anchors. Without an `ensemble`, the model was the user's."""

    center: Vector
    directions: Matrix
    codings: tuple[Coding, ...]
    ensemble: Ensemble | None


@dataclass(frozen=True)
class Placer:
    """All that `apply` needs of an explain run. `image_shape` is empty unless the nets learned from images."""

    id_column: str | None
    anchors: tuple[str, ...]
    lenses: tuple[Lens, ...]
    embedding_columns: tuple[str, ...]
    known_columns: tuple[str, ...]
    image_column: str | None
    image_shape: tuple[int, ...]

    def _given_embedding(self, table: Table, source: Any) -> Matrix:
        if source is None and not (self.embedding_columns and table.match(self.embedding_columns[0])):
            raise InputError("The model was trained elsewhere, so give the new rows' embedding with --embedding.")
        names = [] if source is None else named_columns(source, table, "--embedding")
        if source is None or set(names) == set(self.embedding_columns) != set():
            source = list(self.embedding_columns)
        embedding = read_values(source, table, "--embedding")
        if embedding.shape[1] != (width := len(self.lenses[0].center)):
            raise InputError(f"The embedding is {embedding.shape[1]} wide, and the anchors are {width} wide.")
        return embedding

    def _inputs(self, table: Table, lens: Lens, images: Any) -> tuple[Array, list[Notice]]:
        if not self.image_shape:
            columns, notices = reread_columns(table, lens.codings, self.known_columns)
            return encode(lens.codings, columns), [*notices, *encoding_notices(lens.codings, columns)]
        if images is None and self.image_column is None:
            raise InputError("These nets learned from images, so give the new rows' images with --images.")
        return read_images(table, images, self.image_column, shape=self.image_shape, runtime=Runtime()), []

    def place(
        self, table: Table, *, embedding: Any = None, images: Any = None, start: int = 0, device: str = "cpu"
    ) -> tuple[pd.DataFrame, list[Notice]]:
        """Projections of the table's rows, which are numbered from `start` if they have no ids.

        After a run with folds, each is the mean over the folds' nets.
        """
        ids = read_ids(table, self.id_column and table.find(self.id_column, "the id column"), start=start)
        notices: list[Notice] = []
        projections = []
        for lens in self.lenses:
            if lens.ensemble is None:
                embedded = self._given_embedding(table, embedding)
            elif embedding is not None:
                raise InputError("These nets were trained here and embed new rows themselves. Omit --embedding.")
            else:
                from anchormap.nets.embed import ensemble_outputs

                inputs, notices = self._inputs(table, lens, images)
                embedded = ensemble_outputs(lens.ensemble, inputs, device=device).embedding
            projections.append(project(embedded, lens.directions, center=lens.center))
        return rows_table(ids, "new", self.anchors, np.mean(projections, axis=0)), [*table.notices, *notices]
