"""What a run keeps of its models, so that it can answer for any table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from anchormap.anchors.projection import project
from anchormap.arrays import PRIVATE_FIELD, Array, Indices, Matrix, Vector, sample
from anchormap.catalogue.codes import Code
from anchormap.files.images import read_images
from anchormap.files.table import Table
from anchormap.messages import InputError, Notice
from anchormap.models.brought import Brought
from anchormap.models.given_times import require_times
from anchormap.models.inputs import model_frame
from anchormap.models.libraries import from_predictor
from anchormap.models.model import Answer, Outputs
from anchormap.models.predictions import Predictions, log_risk_of, pool, pool_predictions
from anchormap.models.predictor import Predictor
from anchormap.models.ready import ReadyModel, named_columns, read_values
from anchormap.models.weights import Ensemble
from anchormap.nets.embed import ensemble_outputs
from anchormap.regression.formula import Formula
from anchormap.regression.pieces import feature_values
from anchormap.runtime import Runtime
from anchormap.settings import Source
from anchormap.survival.horizons import given_horizons
from anchormap.tables.columns import typed_column
from anchormap.tables.encoding import Coding, encode, encoding_notices, learn_coding
from anchormap.tables.feature_rows import FeatureRows
from anchormap.tables.ids import read_ids
from anchormap.tables.rereading import require_columns, reread_column, reread_columns
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.ranking import RankedAnchors
from anchormap.workflows.explaining.reference import Reference, make_reference, stand_in_groups
from anchormap.workflows.explaining.settings import CohortSettings, NewRows
from anchormap.workflows.explaining.training import Fit
from anchormap.workflows.explaining.wording import cautions
from anchormap.workflows.result import RunSummary, beside

BACKGROUND_ROWS = 5_000


def risk_name(horizon: float) -> str:
    return f"risk_{horizon:.15g}"


def formula_values(formula: Formula, table: Table) -> Matrix:
    return feature_values(formula.codings, [reread_column(table, coding) for coding in formula.codings])


def rows_table(ids: Array, split: Array | str, names: Sequence[str], projections: Matrix) -> pd.DataFrame:
    """The columns of `rows.csv`."""
    return pd.DataFrame({"id": ids, "split": split} | dict(zip(names, projections.T, strict=True)))


@dataclass(frozen=True)
class AnchoredModel:
    """One model and its anchors. If the user brought the model, an `ensemble` only imitates it."""

    center: Vector
    directions: Matrix
    codings: tuple[Coding, ...]
    ensemble: Ensemble | None


@dataclass(frozen=True)
class FittedAnchors:
    """A model for each fold, with its anchors. `image_shape` is empty unless the nets learned from images.

    `features` has every fitted row's, `times` their follow-up, and `background` some training rows that stand for the
    population. A model that was sent alone has none of those, and only the `reference`.
    """

    id_column: str | None
    anchors: tuple[str, ...]
    models: tuple[AnchoredModel, ...]
    embedding_columns: tuple[str, ...]
    known_columns: tuple[str, ...]
    image_column: str | None
    image_shape: tuple[int, ...]
    strata: Coding | None = None
    brought: Brought | None = None
    features: FeatureRows | None = field(default=None, metadata=PRIVATE_FIELD)
    background: Indices | None = field(default=None, metadata=PRIVATE_FIELD)
    mean_image: Array | None = None
    formula: Formula | None = None
    times: Vector | None = field(default=None, metadata=PRIVATE_FIELD)
    reference: Reference | None = None

    def stratum(self, table: Table) -> Indices | None:
        """Each row's place among the fitted strata, or -1 if it has no baseline hazard."""
        if self.strata is None:
            return None
        require_columns(table, [self.strata.name], self.known_columns)
        return self.strata.codes(reread_column(table, self.strata))

    def strata_notices(self, table: Table) -> list[Notice]:
        if self.strata is None or not (unseen := int((np.asarray(self.stratum(table)) < 0).sum())):
            return []
        return [cautions.unseen_strata(unseen, self.strata.name, self.strata.levels or ())]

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

    def predictor(self, given: NewRows) -> Predictor | None:
        if given.model is not None and (self.brought is None or self.brought.inputs is None):
            raise InputError("`model` is only for a result that was made with `from_predictor`.")
        brought = self.brought or Brought()
        return brought.predictor if given.model is None else brought.checked(from_predictor(given.model))

    def _brought_predictions(self, table: Table, given: NewRows, source: Source) -> Predictions:
        brought, table = self.brought or Brought(), replace(table, id_column=self.id_column)
        if (predictor := self.predictor(given)) and brought.inputs is not None:
            return predictor.predict(model_frame(source, table, list(brought.inputs.columns), brought.inputs))
        column = brought.risk_column and table.match(brought.risk_column)
        found = ReadyModel(None, column if given.log_risk is None else given.log_risk, curves=given.curves)
        return found.outputs(table)

    def outputs(self, table: Table, given: NewRows, device: str = "cpu", source: Source = None) -> list[Outputs]:
        """What each fold's model says of any table's rows. `source` is what the table was read from."""
        stratum, first, found = self.stratum(table), self.models[0], []
        if (
            first.ensemble is None
            and given.formula
            and given.embedding is None
            and not any(map(table.match, self.embedding_columns))
        ):
            found.append(Outputs(np.full((len(table), len(first.center)), np.nan)))
        elif first.ensemble is None:
            found.append(Outputs(self._given_embedding(table, given.embedding, len(first.center))))
        elif given.embedding is not None:
            raise InputError("These nets were trained here and embed new rows themselves. Omit --embedding.")
        for model in self.models:
            if model.ensemble is not None:
                inputs, notices = self._inputs(table, model.codings, given.images)
                outputs = ensemble_outputs(model.ensemble, inputs, device=device, stratum=stratum)
                found.append(replace(outputs, notices=tuple(notices)))
        if given.formula:
            require_columns(table, [coding.name for coding in self.require_formula().codings], self.known_columns)
            theirs = self.require_formula().predict(formula_values(self.require_formula(), table), stratum)
            return [replace(each, log_risk=theirs.log_risk, curves=theirs.curves) for each in found]
        if self.is_ours:
            if any(each is not None for each in (given.log_risk, given.curves, given.model)):
                raise InputError(
                    "These nets were trained here and predict by themselves. Omit --log-risk and --curves."
                )
            return found
        theirs = (self.brought or Brought()).completed(self._brought_predictions(table, given, source), stratum)
        return [replace(found[0], log_risk=theirs.log_risk, curves=theirs.curves)]

    def require_formula(self) -> Formula:
        if self.formula is None:
            raise InputError("This result has no formula. Those of images, of classes and of release 0.1 have none.")
        return self.formula

    @property
    def is_ours(self) -> bool:
        return self.brought is None and self.models[0].ensemble is not None

    @property
    def what_it_needs(self) -> str:
        """The way to predictions, for a model that the user brought."""
        if self.brought is not None and self.brought.inputs is not None:
            return "A saved result holds no model of yours. In Python, pass it again as `model=`."
        return "Give your model's predictions for these rows with --log-risk or --curves."

    def projections(self, outputs: Sequence[Outputs]) -> Matrix:
        """As (rows, anchors). After a run with folds, each is the mean over the folds' nets."""
        pairs = zip(self.models, outputs, strict=True)
        return pool([project(own.embedding, model.directions, center=model.center) for model, own in pairs], None)

    def ids(self, table: Table, start: int = 0) -> Array:
        return read_ids(table, self.id_column and table.find(self.id_column, "the id column"), start=start)

    def lines(self, ids: Array, outputs: Sequence[Outputs], horizons: Sequence[float]) -> pd.DataFrame:
        """What `apply` writes."""
        predictions, rows = pool_predictions(outputs, None), np.arange(len(ids))
        risks = {} if (log_risk := log_risk_of(predictions, rows)) is None else {"log_risk": log_risk}
        if predictions.curves is not None and horizons:
            require_times(predictions.curves, horizons)
            values = 1 - predictions.curves.survival(rows, np.array(sorted(horizons)))
            risks |= {risk_name(horizon): own for horizon, own in zip(sorted(horizons), values.T, strict=True)}
        return beside(
            {"id": ids, "split": "new"}, dict(zip(self.anchors, self.projections(outputs).T, strict=True)), risks
        )

    def place(
        self, table: Table, given: NewRows, *, start: int = 0, device: str = "cpu", source: Source = None
    ) -> tuple[pd.DataFrame, list[Notice]]:
        """The same for a table, whose rows are numbered from `start` if they have no ids. `given` has its horizons."""
        ids, outputs = self.ids(table, start), self.outputs(table, given, device, source)
        lines, notices = (
            self.lines(ids, outputs, given_horizons(given.horizon, 0, np.inf)),
            [*table.notices, *outputs[-1].notices, *self.strata_notices(table)],
        )
        if self.brought is not None and self.brought.fidelity is not None and "log_risk" not in lines:
            notices.append(Notice(Code.NEEDS_MODEL, f"The rows are placed, but have no risks. {self.what_it_needs}"))
        return lines, notices


def _background(cohort: Cohort, seed: int) -> Indices:
    """With weights, rows are drawn by them."""
    rows = cohort.order if len(cohort.parts) > 1 or not len(cohort.parts[0].training) else cohort.parts[0].training
    if (outcome := cohort.outcome) is None or outcome.weight is None:
        return sample(rows, BACKGROUND_ROWS, seed=seed)
    shares = np.cumsum(outcome.weight[rows]) / outcome.weight[rows].sum()
    return rows[np.searchsorted(shares, (np.arange(BACKGROUND_ROWS) + 0.5) / BACKGROUND_ROWS)]


def keep_fitted(cohort: Cohort, fits: Sequence[Fit], ranked: RankedAnchors, settings: CohortSettings) -> FittedAnchors:
    models = tuple(
        AnchoredModel(own.center, own.directions, fit.codings, fit.ensemble)
        for fit, own in zip(fits, ranked.sets, strict=True)
    )
    embedded = tuple(name for name, why in cohort.features.left_out.items() if why is Answer.EMBEDDING)
    images, brought = cohort.images if fits[0].brought is None else None, fits[0].brought
    strata = None if cohort.strata is None else learn_coding(cohort.strata, cohort.order)
    columns, background = (
        {column.name: column for column in cohort.features.columns},
        _background(cohort, settings.seed),
    )
    for name in filter(
        None, (strata.name if strata else None, (brought or Brought()).risk_column, *(c.name for c in fits[0].codings))
    ):
        if name not in columns:
            columns[name] = (
                cohort.strata if cohort.strata and name == cohort.strata.name else typed_column(cohort.table, name)
            )
    return FittedAnchors(
        cohort.id_column,
        tuple(ranked.names),
        models,
        embedded,
        tuple(cohort.table.columns),
        settings.image_column,
        () if images is None else images.shape[1:],
        strata,
        brought,
        FeatureRows.of(list(columns.values()), len(cohort.ids)),
        background,
        None if images is None else np.asarray(images[np.sort(background)].mean(axis=0), np.float32),
        times=None if cohort.outcome is None else cohort.outcome.time,
    )


def with_reference(fitted: FittedAnchors, tables: Mapping[str, pd.DataFrame], summary: RunSummary) -> FittedAnchors:
    """With all that it needs of its rows in a form that holds none of them."""
    assert fitted.features is not None
    assert fitted.background is not None
    rows, group = grouped = stand_in_groups(fitted.features, fitted.background)
    reference = make_reference(tables, fitted.features, grouped, float(str(summary["settings"]["top_share"])))
    return replace(fitted, reference=reference, brought=fitted.brought and fitted.brought.with_stand_ins(rows, group))
