"""What a run keeps of its models, so that it can answer for any table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from anchormap.anchors.projection import project
from anchormap.arrays import Array, Indices, Matrix, Vector, name_rows
from anchormap.files.images import read_images
from anchormap.files.table import Table
from anchormap.messages import InputError, Notice, listing
from anchormap.models.model import Answer, Outputs
from anchormap.models.predictions import pool
from anchormap.models.ready import named_columns, read_values
from anchormap.models.weights import Ensemble
from anchormap.runtime import Runtime
from anchormap.settings import Source
from anchormap.tables.columns import by_level
from anchormap.tables.encoding import Coding, encode, encoding_notices, learn_coding
from anchormap.tables.ids import read_ids
from anchormap.tables.rereading import reread_column, reread_columns
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.ranking import RankedAnchors
from anchormap.workflows.explaining.settings import NewRows
from anchormap.workflows.explaining.training import Fit


def rows_table(ids: Array, split: Array | str, names: Sequence[str], projections: Matrix) -> pd.DataFrame:
    """The columns of `rows.csv`."""
    return pd.DataFrame({"id": ids, "split": split} | dict(zip(names, projections.T, strict=True)))


@dataclass(frozen=True)
class AnchoredModel:
    """One model and its anchors. Without an `ensemble`, the model was the user's."""

    center: Vector
    directions: Matrix
    codings: tuple[Coding, ...]
    ensemble: Ensemble | None


@dataclass(frozen=True)
class FittedAnchors:
    """A model for each fold, with its anchors. `image_shape` is empty unless the nets learned from images."""

    id_column: str | None
    anchors: tuple[str, ...]
    models: tuple[AnchoredModel, ...]
    embedding_columns: tuple[str, ...]
    known_columns: tuple[str, ...]
    image_column: str | None
    image_shape: tuple[int, ...]
    strata: Coding | None = None

    def stratum(self, table: Table, start: int = 0) -> Indices | None:
        """Each row's place among the fitted strata. Rows are counted from `start` in a refusal."""
        if self.strata is None:
            return None
        table.find(self.strata.name, "--strata")
        column = reread_column(table, self.strata)
        if (unseen := (codes := self.strata.codes(column)) < 0).any():
            values = dict.fromkeys(by_level(column.values[unseen], np.array(column.levels, object), ""))
            raise InputError(
                f"Column '{column.name}' holds {listing(values)} in {name_rows(np.r_[np.zeros(start, bool), unseen])}. "
                f"There is a baseline hazard only for the fitted strata: {listing(self.strata.levels or ())}."
            )
        return codes

    def _given_embedding(self, table: Table, source: Source, width: int) -> Matrix:
        if source is None and not (self.embedding_columns and table.match(self.embedding_columns[0])):
            raise InputError("The model was trained elsewhere, so give the new rows' embedding with --embedding.")
        names = [] if source is None else named_columns(source, table, "--embedding")
        if source is None or set(names) == set(self.embedding_columns) != set():
            source = list(self.embedding_columns)
        embedding = read_values(source, replace(table, id_column=self.id_column), "--embedding")
        if embedding.shape[1] != width:
            raise InputError(f"The embedding is {embedding.shape[1]} wide, and the anchors are {width} wide.")
        return embedding

    def _inputs(self, table: Table, codings: Sequence[Coding], images: Source) -> tuple[Array, list[Notice]]:
        if not self.image_shape:
            columns, notices = reread_columns(table, codings, self.known_columns)
            return encode(codings, columns), [*notices, *encoding_notices(codings, columns)]
        if images is None and self.image_column is None:
            raise InputError("These nets learned from images, so give the new rows' images with --images.")
        return read_images(table, images, self.image_column, shape=self.image_shape, runtime=Runtime()), []

    def outputs(self, table: Table, given: NewRows, device: str = "cpu", start: int = 0) -> list[Outputs]:
        """What each fold's model says of any table's rows."""
        stratum = self.stratum(table, start)
        if (first := self.models[0]).ensemble is None:
            return [Outputs(self._given_embedding(table, given.embedding, len(first.center)))]
        if given.embedding is not None:
            raise InputError("These nets were trained here and embed new rows themselves. Omit --embedding.")
        from anchormap.nets.embed import ensemble_outputs

        found = []
        for model in self.models:
            assert model.ensemble is not None
            inputs, notices = self._inputs(table, model.codings, given.images)
            outputs = ensemble_outputs(model.ensemble, inputs, device=device, stratum=stratum)
            found.append(replace(outputs, notices=tuple(notices)))
        return found

    def projections(self, outputs: Sequence[Outputs]) -> Matrix:
        """As (rows, anchors). After a run with folds, each is the mean over the folds' nets."""
        pairs = zip(self.models, outputs, strict=True)
        return pool([project(own.embedding, model.directions, center=model.center) for model, own in pairs], None)

    def place(
        self, table: Table, given: NewRows, *, start: int = 0, device: str = "cpu"
    ) -> tuple[pd.DataFrame, list[Notice]]:
        """The lines that `apply` writes. Rows are numbered from `start` if they have no ids."""
        ids = read_ids(table, self.id_column and table.find(self.id_column, "the id column"), start=start)
        outputs = self.outputs(table, given, device, start)
        return rows_table(ids, "new", self.anchors, self.projections(outputs)), [*table.notices, *outputs[-1].notices]


def keep_fitted(cohort: Cohort, fits: Sequence[Fit], ranked: RankedAnchors, image_column: str | None) -> FittedAnchors:
    models = tuple(
        AnchoredModel(own.center, own.directions, fit.codings, fit.ensemble)
        for fit, own in zip(fits, ranked.sets, strict=True)
    )
    embedded = tuple(name for name, why in cohort.features.left_out.items() if why is Answer.EMBEDDING)
    shape = () if cohort.images is None or fits[0].ensemble is None else cohort.images.shape[1:]
    strata = None if cohort.strata is None else learn_coding(cohort.strata, cohort.order)
    return FittedAnchors(
        cohort.id_column,
        tuple(ranked.names),
        models,
        embedded,
        tuple(cohort.table.columns),
        image_column,
        shape,
        strata,
    )
