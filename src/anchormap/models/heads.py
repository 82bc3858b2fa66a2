"""What a user's net puts out, as predictions; and the net with its inputs as a model."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from anchormap.arrays import Array, Indices, Matrix, Vector
from anchormap.files.table import Table
from anchormap.files.vectors import as_array
from anchormap.messages import InputError, Notice, listing, require_choice
from anchormap.models.answers import as_numbers, pairs_of
from anchormap.models.feeding import Feed
from anchormap.models.model import Answer, NetInputs, Outputs, Score, Shuffler
from anchormap.models.ready import ReadyModel
from anchormap.settings import Source

DISCRETE = ("hazards", "hazard_logits")
TIMED = ("log_hazard", "log_time", "weibull", "survival", *DISCRETE)
HEADS = (*TIMED, "logits", "probabilities", "none")


def _are_chances(values: Array) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1)


def _is_survival_of(values: Array, hazards: Array) -> bool:
    """To the two digits of half precision."""
    return (
        values is not hazards
        and values.shape == hazards.shape
        and np.allclose(values, (1 - hazards).cumprod(axis=-1), 0, 0.01)
    )


@dataclass(frozen=True)
class Wanted:
    """What the user has said of the prediction: by which it is found among several outputs, and what it means."""

    head: str | None = None
    output: int | str | None = None
    times: ArrayLike | None = None
    classes: Sequence[object] | None = None
    baseline: Source = None

    def _fits(self, values: Array, outputs: Iterable[Array]) -> bool:
        width = values[0].size
        if self.head in ("logits", "probabilities"):
            return self.classes is None or max(width, 2) == len(self.classes)
        if self.head == "survival":
            return self.times is None or width == as_array(self.times).size
        if self.head in DISCRETE:
            is_kind = _are_chances(values) == (self.head == "hazards") and np.squeeze(values[0]).ndim == 1
            return is_kind and not any(_is_survival_of(values, each) for each in outputs)
        return width <= (2 if self.head == "weibull" else 1)

    def among(self, outputs: Mapping[str, Array], rows: int) -> list[str]:
        """The name of the prediction or, where none is wanted, of every output that could be one."""
        names = list(outputs)
        if self.output is not None:
            places = {str(at): name for at, name in enumerate(names)} | {name: name for name in names}
            if str(self.output) not in places:
                raise InputError(f"The net has no output '{self.output}'. Choose `output` from {listing(names)}.")
            names = [places[str(self.output)]]
        names = [name for name in names if outputs[name].shape[:1] == (rows,)]
        scores = [name for name in names if outputs[name].dtype.kind == "f"]
        if self.head not in HEADS[:-1] and names:
            return scores or names
        fitting = scores
        if len(scores) > 1 or self.head in DISCRETE:
            fitting = [name for name in scores if self._fits(outputs[name], outputs.values())]
        # Attention over a few inputs may look like hazards, but no survival follows from it.
        proven = [name for name in fitting if any(_is_survival_of(each, outputs[name]) for each in outputs.values())]
        if len(fitting := proven if self.head == "hazards" and proven else fitting) == 1:
            return fitting
        shapes = {name: f"{own.dtype}, {own.shape}" if own.size else "of no one size" for name, own in outputs.items()}
        found = listing((f"'{name}' ({shape})" for name, shape in shapes.items()), quote=False)
        way_out = "Say which is the prediction with `output`." if fitting else f"None fits head='{self.head}'."
        if self.head in DISCRETE and not fitting:
            way_out += " A patient's 'hazards' lie in 0 to 1, one for each bin; 'hazard_logits' are before the sigmoid."
        raise InputError(f"For {rows} rows, the net puts out {found or 'no tensor'}. {way_out}")

    def _survival(self, outputs: Matrix) -> Matrix:
        """At `times`, or at the end of each bin."""
        if self.head == "weibull":
            shape = np.exp(outputs[:, 1:2]) if outputs.shape[1] > 1 else 1
            return np.exp(-((as_numbers(self.times, "`times`") / np.exp(outputs[:, :1])) ** shape))
        if self.head in DISCRETE:
            return (1 - outputs if self.head == "hazards" else expit(-outputs)).cumprod(axis=1)
        return outputs

    def risk(self, outputs: Matrix) -> Vector:
        """What orders the rows. For discrete hazards it is minus the sum of survival, as in MCAT and SurvPath."""
        if self.head in ("log_hazard", "log_time"):
            return _one_output(outputs, self.head) * (1 if self.head == "log_hazard" else -1)
        survival = self._survival(outputs)
        return -(survival.sum(axis=1) if self.head in DISCRETE else survival[:, survival.shape[1] // 2])

    def _binned(self, embedding: Matrix, outputs: Matrix) -> ReadyModel:
        """Without the bins' edges there is only an order. An endless last bin gives no point of a curve."""
        ordered, bins = ReadyModel(embedding, self.risk(outputs), score=Score.ORDER), outputs.shape[1]
        if self.times is None:
            return ordered
        if len(edges := as_numbers(self.times, "`times`").ravel()) != bins + 1:
            raise InputError(
                f"The net has {bins} bins, and `times` has {len(edges)} values. Give all {bins + 1} edges, from the "
                "start of the first bin to the end of the last."
            )
        has_end = edges[1:] != np.inf
        return replace(ordered, curves=self._survival(outputs)[:, has_end], times=edges[1:][has_end])

    def require_whole(self) -> None:
        if self.head is None:
            raise InputError(
                f"Say what the net's output is with `head`: {listing(HEADS, most=len(HEADS))}. A single number may be "
                "a log hazard or a log time, and their signs are opposite."
            )
        require_choice("head", self.head, HEADS)
        if self.baseline is not None and self.head != "log_hazard":
            raise InputError("`baseline` goes with head='log_hazard' only.")
        if self.head in ("weibull", "survival") and self.times is None:
            raise InputError(f"head is '{self.head}', so give the `times` of the curves.")

    def answers(self, embedding: Matrix, outputs: Matrix) -> ReadyModel:
        """The net's outputs under the meaning that the user gave them."""
        if (head := self.head) in DISCRETE:
            return self._binned(embedding, outputs)
        if head in ("log_hazard", "log_time"):
            score = Score.ORDER if head == "log_time" else Score.CLAIMED
            return ReadyModel(embedding, self.risk(outputs), self.baseline, score=score)
        if head in TIMED:
            return ReadyModel(embedding, curves=self._survival(outputs), times=self.times)
        classes = None if head == "none" else _class_predictions(outputs, str(head), self.classes)
        return ReadyModel(embedding, probabilities=classes)


def several_heads(heads: Sequence[str], layers: Sequence[str]) -> InputError:
    return InputError(
        f"The net ends in several linear layers, {listing(heads)}, which read different values. Say which is "
        f"the embedding with `layer`: {listing(layers, most=60)}."
    )


def _one_output(outputs: Matrix, head: str) -> Array:
    if outputs.shape[1] != 1:
        raise InputError(f"head is '{head}', but the net has {outputs.shape[1]} outputs for each row, not one.")
    return outputs[:, 0]


def _class_predictions(outputs: Matrix, head: str, classes: Sequence[object] | None) -> dict[str, Array]:
    if head == "logits" and outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1, atol=1e-4):
        raise InputError("head is 'logits', but each row's outputs add up to 1. Use head='probabilities'.")
    if outputs.shape[1] == 1:
        outputs = np.column_stack([0 * outputs if head == "logits" else 1 - outputs, outputs])
    if classes is None or len(classes) != outputs.shape[1]:
        raise InputError(f"The net predicts {outputs.shape[1]} classes. Name them, in order, with `classes`.")
    return dict(zip(map(str, classes), (softmax(outputs, axis=1) if head == "logits" else outputs).T, strict=True))


def weights_digest(weights: Iterable[Array]) -> str:
    """By which a net is known again, in single or double precision. Neither a weight nor a patient follows from it."""
    digest = hashlib.sha256()
    for each in weights:
        digest.update(each.astype("<f4").tobytes())
    return digest.hexdigest()


@dataclass(frozen=True, repr=False)
class AdaptedModel:
    """A net's answers for its `feed`, and the way to embed others. `columns_fed` are those of a single frame.

    `risks` runs it on a device for other inputs, so that each of its `groups` of inputs can be shuffled.
    """

    answers: ReadyModel
    feed: Feed
    embed: Callable[[object], Matrix]
    columns_fed: Sequence[object] | None = None
    filters: Callable[[Indices], Array] | None = None
    notices: tuple[Notice, ...] = ()
    digest: str = ""
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    risks: Callable[[Feed, str], Vector] | None = None

    @property
    def score(self) -> Score:
        """The `head` has said what the net puts out, so its values are not asked."""
        return Score.ORDER if self.answers.score is Score.ORDER else Score.LOG_HAZARD

    @property
    def is_frozen(self) -> bool:
        return self.answers.is_frozen

    def columns(self, table: Table) -> dict[str, Answer]:
        return {}

    def _net_inputs(self, rows: Indices) -> NetInputs | None:
        """Inputs can be exchanged one by one only if they are a single matrix."""
        feed = self.feed
        if feed.is_alone or len(feed.names) > 1 or feed.first[0].ndim != 2:
            return None
        (inputs,) = feed.read(rows)
        names = [f"input {at + 1}" for at in range(inputs.shape[1])] if self.columns_fed is None else self.columns_fed
        return NetInputs(inputs, {str(name): slice(at, at + 1) for at, name in enumerate(names)}, self.embed)

    def _shuffler(self, rows: Indices) -> Shuffler | None:
        if (risks := self.risks) is None or not self.groups:
            return None

        def risk(own: Indices, group: str | None, donors: Indices, device: str) -> Vector:
            names = () if group is None else self.groups[group]
            return risks(self.feed.take(rows[own]).mixed(self.feed.take(rows[donors]), names), device)

        return Shuffler(tuple(self.groups), risk)

    def outputs(self, table: Table) -> Outputs:
        """The net saw its inputs side by side, so the labels of any of them say whose they all are."""
        rows, *others = (pairs_of(own, self.feed.size, table, "`inputs`").lines for own in self.feed.labels() or [{}])
        if not all(np.array_equal(rows, each) for each in others):
            raise InputError("The frames of `inputs` have their rows in different orders. Sort them alike.")
        found = self.answers.outputs(replace(table, source=(rows, self.feed.size)))
        filters = (read := self.filters) and (lambda chosen: read(rows[chosen]))
        found = replace(found, digest=self.digest, shuffler=self._shuffler(rows), notices=self.notices)
        return replace(found, embed=self.embed, net_inputs=self._net_inputs(rows), filters=filters)
