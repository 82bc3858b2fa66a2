"""What `explain` found and fitted, so that it can answer for any table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain

import numpy as np
import pandas as pd

from anchormap.arrays import PRIVATE_FIELD, UNSAVED_FIELD, Array, Indices, Matrix, Vector
from anchormap.attribution.shapley import Game
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.explaining import cautions
from anchormap.explaining.anchors.projection import project
from anchormap.explaining.audit.held_out import HeldOut
from anchormap.explaining.explorer.gathering import Explored
from anchormap.explaining.findings import model_name
from anchormap.explaining.images import Samples
from anchormap.explaining.inputs import SavedInput
from anchormap.explaining.reuse.reference import KnownCohort, Reference, make_reference, stand_in_groups
from anchormap.explaining.reuse.wording import inherited_cautions
from anchormap.explaining.settings import NewRows
from anchormap.explaining.summary import ExplainSummary, noun_of, risk_name
from anchormap.files.table import Table
from anchormap.messages import InputError, Notice
from anchormap.models.erasure import Eraser
from anchormap.models.model import FORMULA, NET, NO_MODEL, FittedModel, Outputs, Patients, Request, mean_of
from anchormap.models.predictions import Predictions, log_risk_of, pool, pool_predictions, require_times
from anchormap.models.ridge_head import RidgeHead
from anchormap.models.updated import Update, Updated
from anchormap.nets.model import Bounds
from anchormap.options import flag
from anchormap.results import Result, RunSummary, beside
from anchormap.survival.horizons import given_horizons
from anchormap.tables.encoding import Coding, joined_notes, remarks
from anchormap.tables.ids import read_ids
from anchormap.tables.rereading import require_columns, reread_column
from anchormap.tables.stand_ins import FeatureRows

GIVEN = ("embedding", "images", "log_risk", "curves", "model")


@dataclass(frozen=True)
class Space:
    """The anchors in the embedding of one fold's model, or in what the `eraser` leaves of it."""

    center: Vector
    directions: Matrix
    eraser: Eraser | None = None

    def placed(self, outputs: Outputs) -> Matrix:
        return project(outputs.embedding, self.directions, center=self.center, eraser=self.eraser)


@dataclass(frozen=True)
class Answered:
    """Some rows with their `predictions`, and their `projections` as (rows, anchors), and their `notes`."""

    patients: Patients
    predictions: Predictions
    projections: Matrix
    notes: Array


@dataclass(frozen=True)
class FittedAnchors:
    """The `models` by name, each as those of its folds, and the anchors' `spaces` in the net's. The one to `use` may
    be none.

    `features` has every fitted row's, `times` their follow-up, and `background` some training rows that stand for the
    population. A model that was sent alone has none of those, and only the `reference`. Until the reference is made,
    `placed` has the folds' mean projections.

    After `updates`, the `strata` are the last one's, `made_up_strata` the stand-ins', and the rows are in `cohorts`.
    """

    id_column: str | None
    anchors: tuple[str, ...]
    models: dict[str, tuple[FittedModel, ...]]
    spaces: tuple[Space, ...]
    known_columns: tuple[str, ...]
    strata: Coding | None = None
    features: FeatureRows | None = field(default=None, metadata=PRIVATE_FIELD)
    background: Indices | None = field(default=None, metadata=PRIVATE_FIELD)
    input: SavedInput = field(default_factory=SavedInput)
    times: Vector | None = field(default=None, metadata=PRIVATE_FIELD)
    reference: Reference | None = None
    use: str = NET
    updates: tuple[Update, ...] = ()
    cohorts: tuple[KnownCohort, ...] = ()
    made_up_strata: Indices | None = None
    item_column: str | None = None
    placed: Matrix | None = field(default=None, metadata=UNSAVED_FIELD)

    @property
    def reader(self) -> FittedModel:
        """The model by which a later table is read."""
        return self.models[NET][-1]

    @property
    def has_head(self) -> bool:
        return isinstance(self.reader, RidgeHead)

    @property
    def given_codings(self) -> list[Coding]:
        """Those of the columns that a later table itself has."""
        made = self.input.owners
        return [coding for coding in self.reader.codings if coding.name not in made]

    @property
    def can_say_why(self) -> bool:
        """Whether `why` works with the saved folder alone."""
        return self.use in self.models and self.models[self.use][-1].can_say_why

    def chosen(self, given: NewRows) -> str:
        chosen = FORMULA if given.formula else NET if given.net else self.use
        if self.updates and chosen != self.use:
            raise InputError(f"This is an update of the {self.use} alone. Omit --{chosen}, or use the first result.")
        return chosen

    def require_model(self, given: NewRows) -> None:
        if self.chosen(given) == NO_MODEL:
            raise InputError(cautions.NO_MODEL.message)

    def model(self, given: NewRows) -> FittedModel:
        """The one that predicts. Where none is recommended, it is the formula or the head that the report judged."""
        return reduce(Updated, self.updates, mean_of(self._folds(given)))

    def _folds(self, given: NewRows) -> tuple[FittedModel, ...]:
        judged = NET if self.has_head else FORMULA
        if (name := judged if self.chosen(given) == NO_MODEL else self.chosen(given)) not in self.models:
            raise InputError(
                f"This result has no {name}. Those of images, of classes, of no features and of release 0.1 have none."
            )
        return self.models[name]

    def is_brought(self, given: NewRows) -> bool:
        """Whether the one that predicts was trained elsewhere."""
        return "log_risk" in self._folds(given)[-1].takes

    def ids(self, table: Table, start: int = 0) -> Array:
        return read_ids(table, self.id_column and table.find(self.id_column, "the id column"), start=start)

    def keyed(self, table: Table, given: NewRows) -> Table:
        """With the columns by which an embedding is joined to it."""
        item = table.find(given.item, "--item") if given.item else self.item_column and table.match(self.item_column)
        return replace(table, id_column=self.id_column and table.match(self.id_column), item_column=item)

    def with_strata(self, patients: Patients, table: Table) -> Patients:
        """A row's stratum is -1 if that has no baseline hazard."""
        if self.strata is None:
            return patients
        require_columns(table, [self.strata.name], self.known_columns)
        stratum = self.strata.codes(reread_column(table, self.strata))
        unseen = [cautions.unseen_strata(int((stratum < 0).sum()), self.strata.name, self.strata.levels or ())]
        return replace(patients, stratum=stratum, notices=(*patients.notices, *unseen * bool(stratum.min() < 0)))

    def read(self, request: Request, given: NewRows) -> Patients:
        """All that the anchors and the model in use need of some rows."""
        aside = {name: value for name in GIVEN if (value := getattr(given, name)) is not None}
        if idle := [flag(name) for name in aside if name not in self.reader.takes | {"images"}]:
            needs = (
                "head needs only the embedding"
                if self.has_head
                else "nets were trained here, and need no more than the table"
            )
            raise InputError(f"This result's {needs}. Omit {idle[0]}.")
        request = replace(
            request,
            whole=self.keyed(request.whole, given),
            given=aside,
            known_columns=self.known_columns,
            needs_embedding=request.needs_embedding and not given.formula,
        )
        patients = replace(self.reader.read(request), array=self.input.array(request))
        if self._folds(given) is not self.models[NET]:
            patients = replace(patients, columns={**self.model(given).read(request).columns, **patients.columns})
        return self.with_strata(patients, request.table)

    def answer(self, patients: Patients, given: NewRows) -> Answered:
        """After a run with folds, each answer is the mean over the folds' models."""
        outputs = [model.outputs(patients) for model in self.models[NET]]
        projections = pool(list(map(Space.placed, self.spaces, outputs)), None)
        is_answered = self._folds(given) is self.models[NET] and not self.updates
        predictions = pool_predictions(outputs, None) if is_answered else self.model(given).predict(patients)
        return Answered(patients, predictions, projections, self._notes(patients, given))

    def _notes(self, patients: Patients, given: NewRows) -> Array:
        """What was filled in, held or unseen on each row. Of the folds' bounds the furthest is named, which gives the
        same result as the value itself."""
        models = self.models.get(self.chosen(given), self.models[NET])
        held: Bounds = {}
        for name, (low, high) in (each for model in models for each in model.bounds().items()):
            least, most = held.get(name, (low, high))
            held[name] = min(low, least), max(high, most)
        codings = list({each.name: each for each in (*self.reader.codings, *models[0].codings)}.values())
        said = remarks(codings, [patients.columns[each.name] for each in codings], held=held)
        said = chain(said, models[-1].remarks(patients))
        if patients.answers is not None and not (is_absent := np.isnan(patients.answers.embedding).any(axis=1)).all():
            said = chain(said, [("no vector in the embedding", is_absent)])
        if self.strata is not None and patients.stratum is not None:
            said = chain(said, [(f"{self.strata.name} has no baseline hazard", patients.stratum < 0)])
        return joined_notes(said, patients.size)

    def lines(self, ids: Array, answered: Answered, horizons: Sequence[float]) -> pd.DataFrame:
        """What `apply` writes."""
        predictions, rows = answered.predictions, np.arange(len(ids))
        risks = {} if (log_risk := log_risk_of(predictions, rows)) is None else {"log_risk": log_risk}
        if predictions.curves is not None and horizons:
            require_times(predictions.curves, horizons)
            values = 1 - predictions.curves.survival(rows, np.array(sorted(horizons)))
            risks |= {risk_name(horizon): own for horizon, own in zip(sorted(horizons), values.T, strict=True)}
        placed = dict(zip(self.anchors, answered.projections.T, strict=True))
        return beside({"id": ids, "split": "new"}, placed, risks | {"notes": answered.notes})

    def place(
        self, request: Request, given: NewRows, start: int = 0, device: str = "cpu"
    ) -> tuple[pd.DataFrame, list[Notice]]:
        """The same for a table, whose rows are numbered from `start` if they have no ids. `given` has its horizons."""
        ids, patients = self.ids(request.table, start), replace(self.read(request, given), device=device)
        answered, notices = self.answer(patients, given), [*request.table.notices, *patients.notices]
        if self.chosen(given) == NO_MODEL:
            return self.lines(ids, replace(answered, predictions=Predictions()), ()), [cautions.NO_MODEL, *notices]
        lines = self.lines(ids, answered, given_horizons(given.horizon, 0, np.inf))
        lacks_risks = self.reader.fidelity is not None and "log_risk" not in lines
        return lines, notices + [cautions.no_risks(self.reader.way_to_predictions)] * lacks_risks

    def stand_ins(self) -> Patients:
        """The made-up rows that a patient is set against, which are the same wherever the model is opened."""
        assert self.reference is not None
        columns = self.reference.stand_ins.columns()
        patients = Patients(len(self.reference.stand_ins.values)).with_columns(columns)
        stratum = self.made_up_strata
        if stratum is None and self.strata is not None:
            stratum = self.strata.codes(patients.columns[self.strata.name])
        return replace(patients, stratum=stratum, array=self.input.stand_in)

    def game(self, patients: Patients, given: NewRows) -> Game:
        """Some rows against the stand-ins."""
        strata = self.strata.name if self.strata else None
        return Game(self.model(given), self.stand_ins(), patients, strata, self.input.owners)

    def with_update(
        self, update: Update, given: NewRows, strata: Coding | None, stratum: Indices | None
    ) -> "FittedAnchors":
        """With the chosen model updated on rows of these strata, in whose shares the stand-ins are dealt."""
        assert self.reference is not None
        size = len(self.reference.stand_ins.values)
        dealt = (
            None
            if stratum is None
            else np.sort(stratum)[np.random.default_rng(0).permutation(size) * len(stratum) // size]
        )
        return replace(
            self, use=self.chosen(given), updates=(*self.updates, update), strata=strata, made_up_strata=dealt
        )

    def with_reference(self, tables: Mapping[str, pd.DataFrame], summary: RunSummary) -> "FittedAnchors":
        """With all that it needs of its rows in a form that holds none of them."""
        assert self.features is not None
        assert self.background is not None
        grouped = stand_in_groups(self.features, self.background)
        top_share, described = float(str(summary["settings"]["top_share"])), self.input.described(tables[Tables.ROWS])
        reference = make_reference(tables, self.features, grouped, top_share, self.placed, described)
        models = {name: tuple(each.with_stand_ins(*grouped) for each in own) for name, own in self.models.items()}
        return replace(self, models=models, reference=reference, placed=None)


@dataclass(frozen=True, repr=False, eq=False)
class Explained(Result):
    summary: ExplainSummary
    fitted: FittedAnchors
    samples: dict[str, Samples] = field(default_factory=dict, metadata=PRIVATE_FIELD)
    held_out: HeldOut | None = field(default=None, metadata=PRIVATE_FIELD)
    explored: Explored | None = field(default=None, metadata=PRIVATE_FIELD)

    @property
    def anchors(self) -> pd.DataFrame:
        """A line for each anchor, from the shortest survival to the longest."""
        return self.tables[Tables.ANCHORS]

    @property
    def features(self) -> pd.DataFrame:
        """A line for each anchor and feature, the strongest first."""
        return self.tables[Tables.FEATURES]

    @property
    def clusters(self) -> pd.DataFrame:
        """A line for each number of clusters that was tried."""
        return self.tables[Tables.CLUSTERS]

    @property
    def rows(self) -> pd.DataFrame:
        """Each row's split, and its projection on each anchor."""
        if Tables.ROWS not in self.tables:
            raise InputError("This model was opened without its patients' rows, which are saved beside `model/`.")
        return self.tables[Tables.ROWS]

    @property
    def noun(self) -> str:
        """What its counts are of."""
        return noun_of(self.summary)

    @property
    def origin(self) -> float:
        """The time from which its curves start."""
        return (self.summary["design"]["origin"] or 0.0) if "design" in self.summary else 0.0

    @property
    def is_cause_specific(self) -> bool:
        """Whether its predicted curves imagine other causes away."""
        return "design" in self.summary and self.summary["design"]["cause_specific"]

    @property
    def window(self) -> float | None:
        """How long after each landmark follow-up was cut for the fit, if it was."""
        return self.summary["history"].get("window") if "history" in self.summary else None

    def horizons(self, given: object = ()) -> tuple[float, ...]:
        """The times at which risks are given: those `given`, once checked, or else this result's own."""
        if "design" in self.summary and not self.is_cause_specific:
            whose = "the follow-up" if self.window is None else "the longest --horizon of `explain`"
            end = self.summary["follow_up"]
            return given_horizons(given, self.origin, end, whose) or tuple(self.summary["horizons"])
        if given_horizons(given, 0, np.inf):
            raise InputError("--horizon needs real risks, and this result has only classes or cause-specific curves.")
        return ()

    def model_name(self, given: NewRows) -> str:
        """The model that answers, as a sentence calls it."""
        updates = "".join(f" as updated on {each.table}" for each in self.fitted.updates[-1:])
        is_head = self.fitted.has_head and self.fitted.chosen(given) != FORMULA
        return model_name(NET if is_head else self.fitted.chosen(given), self.summary) + updates

    def stated_concordance(self, given: NewRows) -> float | None:
        """That model's, in the first cohort."""
        if (chosen := self.fitted.chosen(given)) not in (self.fitted.use, NO_MODEL) and Tables.MODELS in self.tables:
            return self.tables[Tables.MODELS].set_index("model")["concordance"].get(chosen)
        return self.summary["concordance"]["test"]

    def model_sentence(self, given: NewRows) -> str:
        return "Model: none." if self.fitted.chosen(given) == NO_MODEL else f"Model: {self.model_name(given)}."

    def bearing(self, given: NewRows) -> list[Notice]:
        """The warnings, less those that are about another model. An update has kept only its own."""
        use, chosen = self.fitted.use, self.fitted.chosen(given)
        idle = {Code.NO_SIGNAL, Code.UNFAITHFUL} if chosen == use == FORMULA else set()
        idle |= {Code.WEAK_HEAD} if chosen == FORMULA else set()
        idle |= {Code.MISCALIBRATED} if chosen != use else set()
        return [notice for notice in self.warnings if self.fitted.updates or notice.code not in idle]

    def cautions(self, given: NewRows) -> list[Notice]:
        """The earlier warnings that bear on this model's risks."""
        return inherited_cautions(self.bearing(given)) + [
            each for each in self.warnings if each.code == Code.IDLE_UPDATE
        ]
