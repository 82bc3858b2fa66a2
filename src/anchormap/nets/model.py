"""Trained nets as a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter

import numpy as np
import pandas as pd

from anchormap.arrays import UNSAVED_FIELD, Array, Indices, Matrix, Vector, chunks, thinned
from anchormap.files.images import images_from_array
from anchormap.files.reader import read_table
from anchormap.files.table import Table
from anchormap.messages import InputError
from anchormap.models.brought import Brought
from anchormap.models.model import (
    LEAST_FIDELITY,
    MOST_PLAYERS,
    FittedModel,
    NetInputs,
    Outputs,
    Patients,
    Request,
    with_predictions,
)
from anchormap.models.predictions import Predictions, log_risk_of
from anchormap.models.weights import (
    ConvNet,
    Description,
    Ensemble,
    Hazard,
    Input,
    Net,
    Plain,
    gap_factor,
    layer_weights,
    level_factor,
    number_factor,
)
from anchormap.nets.embed import ensemble_embedding, ensemble_outputs
from anchormap.people import inner_range
from anchormap.settings import Source
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding, encode, input_slices
from anchormap.tables.filling import Filler, column_starts, feature_values, learn_filler
from anchormap.tables.rereading import judge_units

Bounds = dict[str, tuple[float, float]]


def counted_range(values: Vector, coding: Coding, person: Indices | None) -> tuple[float, float]:
    """A number counts within its inner range, and within CLIP standard deviations unless it has only two values.

    So a wild value can't swamp a fit, and a later one counts as the most extreme that was learned from. A net that
    went on past its data would often turn back.
    """
    is_flag = len(np.unique(values[~np.isnan(values)])) <= 2
    low, high = np.clip(inner_range(values, person), *((-np.inf, np.inf) if is_flag else coding.clipped)).tolist()
    return low, high


def net_bounds(patients: Patients, codings: Sequence[Coding], rows: Indices, person: Indices | None) -> Bounds:
    """A number that too few people have, or differ in, has none."""
    numbers, person = (each for each in codings if each.levels is None), None if person is None else person[rows]
    found = {each.name: counted_range(patients.columns[each.name].values[rows], each, person) for each in numbers}
    return {name: (low, high) for name, (low, high) in found.items() if low < high}


# A row costs the cube of its gaps, and every fold has a filler of its own. More rows would hardly move a fill.
MOST_INPUTS, MOST_ROWS = 200, 3_000


def _ends(codings: Sequence[Coding], bounds: Bounds) -> Matrix:
    """Where each feature's values are held, as (2, features). A number that never varied in training stays put."""
    ends = np.tile([[-np.inf], [np.inf]], len(codings))
    for at, each in enumerate(codings):
        if each.levels is None:
            is_learned = np.isfinite(each.scale)
            ends[:, at] = np.clip(bounds.get(each.name, each.clipped), *each.clipped) if is_learned else each.mean
    return ends


def net_filler(patients: Patients, codings: tuple[Coding, ...], rows: Indices) -> Filler | None:
    if sum(coding.width for coding in codings) > MOST_INPUTS or not column_starts(codings)[-1]:
        return None
    columns = [patients.columns[coding.name].take(thinned(rows, MOST_ROWS)) for coding in codings]
    return learn_filler(codings, feature_values(codings, columns).clip(*_ends(codings, {})))


def _encode_held(bounds: Bounds, codings: Sequence[Coding], columns: Sequence[Column]) -> Matrix:
    pairs = zip(columns, (bounds.get(coding.name) for coding in codings), strict=True)
    return encode(codings, [replace(own, values=own.values.clip(*ends)) if ends else own for own, ends in pairs])


def _encode_imputed(coding: Coding, values: Vector, imputed: Matrix, ends: Vector) -> Matrix:
    """One feature's inputs. A missing category has each level's chance, unless it has too many to be imputed."""
    gaps = np.isnan(own := values[:, None])
    if coding.levels is None:
        inputs = (np.where(gaps, imputed, own).clip(*ends) - coding.mean) / coding.scale
    else:
        inputs = np.where(gaps, imputed if imputed.size else 0, own == np.arange(len(coding.levels)))
    return np.hstack([inputs, gaps]) if coding.marks_gaps else inputs


def filled_inputs(patients: Patients, codings: Sequence[Coding], filler: Filler | None, bounds: Bounds) -> Matrix:
    """Gaps are imputed after the rows are fetched, so that a hybrid of two rows is imputed from its own values."""
    if filler is None:
        return patients.matrix(codings, partial(_encode_held, bounds))
    values, ends = patients.matrix(codings, feature_values), _ends(codings, bounds)
    inputs = np.empty((len(values), sum(coding.width for coding in codings)), np.float32)
    for part in chunks(len(inputs), width=4 * inputs.shape[1]):
        imputed = np.hsplit(filler.expected(held := values[part].clip(*ends)), column_starts(codings)[1:-1])
        inputs[part] = np.hstack(list(map(_encode_imputed, codings, held.T, imputed, ends.T)))
    return inputs


def _input(coding: Coding, bounds: Bounds) -> Input:
    """A net's levels come commonest first."""
    if coding.levels is not None:
        return Input(coding, next(iter(coding.levels), ""))
    return Input(coding, coding.median, *bounds.get(coding.name, ()))


def _terms(coding: Coding, bounds: Bounds) -> list[tuple[float, list[Plain]]]:
    """A feature's inputs, as `filled_inputs` makes them."""
    terms = [(1.0, [level_factor(coding, at)]) for at in range(len(coding.levels or ()))]
    if coding.levels is None:
        low, high = bounds.get(coding.name, (coding.mean, coding.mean))
        factor = number_factor(coding, low=low, high=high, base=coding.mean, fill=coding.median)
        terms = [(1 / coding.scale, [factor | {"first": True}])]
    return terms + [(1.0, [gap_factor(coding)])] * coding.marks_gaps


@dataclass(frozen=True)
class Nets(FittedModel):
    """An ensemble on a table's features. The `others` are the search's next best. Without a `filler`, a gap is
    the median, or no level. Numbers are `held` between bounds."""

    codings: tuple[Coding, ...]
    ensemble: Ensemble
    others: Sequence[Net | ConvNet] = field(default=(), metadata=UNSAVED_FIELD)
    search: pd.DataFrame | None = field(default=None, metadata=UNSAVED_FIELD)
    filler: Filler | None = field(default=None, kw_only=True)
    held: Bounds = field(default_factory=dict, kw_only=True)

    def inputs(self, patients: Patients) -> Array:
        return filled_inputs(patients, self.codings, self.filler, self.held)

    def bounds(self) -> Bounds:
        ends = zip(self.codings, *_ends(self.codings, self.held).tolist(), strict=True)
        return {each.name: (low, high) for each, low, high in ends if each.levels is None and np.isfinite(each.scale)}

    def _abilities(self, outputs: Outputs, inputs: Array, embed: Callable[[Array], Matrix]) -> Outputs:
        def embed_rows(frame: Source) -> Matrix:
            judge_units(table := read_table(frame, name="The concept"), self.codings)
            return embed(self.inputs(self.read(Request(table))))

        return replace(outputs, embed=embed_rows, net_inputs=NetInputs(inputs, input_slices(self.codings), embed))

    def predict(self, patients: Patients) -> Predictions:
        return ensemble_outputs(self.ensemble, self.inputs(patients), device=patients.device, stratum=patients.stratum)

    def outputs(self, patients: Patients) -> Outputs:
        inputs, device = self.inputs(patients), patients.device
        outputs = ensemble_outputs(self.ensemble, inputs, device=device, stratum=patients.stratum)
        second = partial(ensemble_embedding, self.others, inputs, device) if self.others else None
        return self._abilities(
            replace(outputs, second=second), inputs, partial(ensemble_embedding, self.ensemble.nets, device=device)
        )

    def players(self, patients: Patients) -> list[str]:
        """Of very many features, those that the first layers weigh most."""
        if len(slices := input_slices(self.codings)) <= MOST_PLAYERS:
            return list(slices)
        weights = layer_weights([net for net in self.ensemble.nets if isinstance(net, Net)])
        return sorted(slices, key=lambda name: -weights[slices[name]].sum())[:MOST_PLAYERS]

    def description(self) -> Description:
        """Only Cox nets of a table have one."""
        if not self.ensemble.is_cox or not self.codings:
            return []
        bounds = self.bounds()
        inputs = [_input(coding, bounds) for coding in self.codings]
        terms = [term for coding in self.codings for term in _terms(coding, bounds)]

        def hazard(own: Ensemble) -> Hazard:
            nets = [net for net in own.nets if isinstance(net, Net)]
            return Hazard(inputs, self.filler, terms, nets, own.baselines, own.periods, own.weights)

        return [[hazard(each) for each in (self.ensemble, self.ensemble.competing) if each]]


@dataclass(frozen=True)
class ImageNets(Nets):
    """The same on images of one `shape`."""

    shape: tuple[int, ...] = ()

    def inputs(self, patients: Patients) -> Array:
        return np.asarray(patients.array)

    def _abilities(self, outputs: Outputs, inputs: Array, embed: Callable[[Array], Matrix]) -> Outputs:
        from anchormap.nets.convolution import first_filters

        net = self.ensemble.nets[0]
        assert isinstance(net, ConvNet)
        return replace(
            outputs,
            embed=lambda images: embed(images_from_array(images, self.shape)),
            filters=lambda rows: first_filters(net, inputs[rows]),
        )

    def read(self, request: Request) -> Patients:
        return Patients(len(request.table))


@dataclass(frozen=True)
class Imitated(FittedModel):
    """A model that the user brought, with the embedding of nets that imitate it. They also answer for made-up rows,
    where it can't be asked."""

    brought: Brought
    nets: Nets
    fidelity: float | None = None

    takes = Brought.takes - {"embedding"}
    is_incidence = False
    codings = property(attrgetter("nets.codings"))
    search = property(attrgetter("nets.search"))
    is_order = property(attrgetter("brought.is_order"))
    stand_in_frame = property(attrgetter("brought.stand_in_frame"))
    way_to_predictions = property(attrgetter("brought.way_to_predictions"))

    @property
    def _own(self) -> Brought:
        return replace(self.brought, codings=self.codings)

    def read(self, request: Request) -> Patients:
        return self._own.read(request)

    def taken(self) -> list[str]:
        return self._own.taken()

    def predict(self, patients: Patients) -> Predictions:
        if patients.answers is None and patients.ask is None:
            return self.brought.completed(self.nets.predict(patients), patients.stratum)
        return self.brought.predict(patients)

    def outputs(self, patients: Patients) -> Outputs:
        return with_predictions(self.nets.outputs(patients), self.predict(patients))

    def players(self, patients: Patients) -> list[str]:
        return (self.nets if patients.frame is None else self.brought).players(patients)

    def traits(self, patients: Patients) -> Matrix:
        return self.nets.traits(patients)

    def is_exact(self, patients: Patients) -> bool:
        if self.stand_in_frame is not None:
            return self.brought.is_exact(patients)
        if (self.fidelity or 0) < LEAST_FIDELITY:
            raise InputError(
                "`why` would rest on nets that don't follow your model closely. Give --formula or, in Python, run "
                "`explain` with `from_predictor`."
            )
        return False

    def altered(self, patients: Patients, table: Table, changes: Mapping[str, str]) -> tuple[Patients, Table]:
        """Without the model itself, the imitation's change is added to its own log risk."""
        if patients.frame is not None:
            return self._own.altered(patients, table, changes)
        after, table = super().altered(patients, table, changes)
        answers = self.predict(patients), self.nets.predict(after), self.nets.predict(patients)
        own, now, before = (np.asarray(log_risk_of(each, np.arange(patients.size))) for each in answers)
        return replace(after, answers=Outputs(np.empty((len(own), 0)), log_risk=own + now - before)), table

    def with_stand_ins(self, rows: Indices, group: Indices) -> "Imitated":
        return replace(self, brought=self.brought.with_stand_ins(rows, group))
