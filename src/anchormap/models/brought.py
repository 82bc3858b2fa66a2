"""What a saved result knows of a model that the user brought."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from anchormap.arrays import PRIVATE_FIELD, UNSAVED_FIELD, Indices, Matrix, Vector, correlations, thinned
from anchormap.files.reader import read_table
from anchormap.files.table import Table, is_among
from anchormap.messages import InputError, listing
from anchormap.models.answers import named_columns
from anchormap.models.libraries import Model, from_predictor
from anchormap.models.model import FittedModel, ModelAnswers, Outputs, Patients, Request, Score, with_predictions
from anchormap.models.predictions import ConditionalCurves, CoxCurves, GridCurves, Predictions, cox_curves, log_risk_of
from anchormap.models.predictor import SAME, Predictor, conformed, model_frame
from anchormap.models.ready import ReadyModel
from anchormap.survival.cox import fit_cox
from anchormap.survival.curves import Steps
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import typed_column
from anchormap.tables.encoding import Coding, learn_coding
from anchormap.tables.printing import changed_table
from anchormap.tables.stand_ins import made_up_frame

KNOWN_BY = 20
OF_FOLDS = (
    "This result is of your models from cross-validation, each with its own axes and risks, and no one of them speaks "
    "for a new row. Give --formula, without your model's answers; or run `explain` on the one model that you will use."
)


def first_answers(predictor: Predictor, frame: pd.DataFrame) -> Vector:
    """With the embedding, since the anchors mean nothing on other axes."""
    found = predictor.predict(first := frame.head(KNOWN_BY))
    return np.r_[np.asarray(log_risk_of(found, np.arange(len(first)))), found.embedding.ravel()]


def _are_same(first: Vector, second: Vector) -> bool:
    return first.shape == second.shape and np.allclose(first, second, atol=SAME)


@dataclass(frozen=True)
class Brought(FittedModel):
    """The model itself is never saved, since opening it would run code. Its answers come with each table, or else
    it is passed again.

    Attributes:
        risk_column: The table's column that held its log risk.
        embedding_columns: Those that held its embedding, which is `width` wide.
        baselines: For that log risk: one, or one for each stratum.
        end: The last time of a baseline that came with it.
        dimensions: The names of its embedding's columns in a file or frame.
        digest: That of a net's weights, by which it is known again.
        origin: With late entry, where its curves are made to start.
        is_of_fold: Whether it is one of several from cross-validation, which answer only for the fitted rows.
        rows: A predictor's columns, for every fitted row.
        answers: Its log risks for the first of those rows, by which it is known again.
        made_up_answers: The same for the `stand_in_frame`, by which it is known where the rows are not.
        codings: A predictor's columns as we read them, by which a later table's units and levels are checked.
    """

    risk_column: str | None = None
    embedding_columns: tuple[str, ...] = ()
    width: int = 0
    baselines: tuple[Steps, ...] = ()
    origin: float = 0.0
    is_order: bool = False
    rows: pd.DataFrame | None = field(default=None, metadata=PRIVATE_FIELD)
    answers: Vector | None = field(default=None, metadata=PRIVATE_FIELD)
    stand_in_frame: pd.DataFrame | None = None
    made_up_answers: Vector | None = None
    end: float | None = None
    dimensions: tuple[str, ...] = ()
    digest: str = ""
    predictor: Predictor | None = field(default=None, metadata=UNSAVED_FIELD)
    codings: tuple[Coding, ...] = ()
    is_of_fold: bool = False

    takes = frozenset({"embedding", "log_risk", "curves", "model"})
    is_incidence = False

    @property
    def way_to_predictions(self) -> str:  # type: ignore[override]
        if self.is_of_fold:
            return OF_FOLDS
        if self.stand_in_frame is not None:
            return "A saved result holds no model of yours. In Python, pass it again as `model=`."
        return "Give your model's predictions for these rows with --log-risk or --curves."

    def with_stand_ins(self, rows: Indices, group: Indices) -> "Brought":
        if self.rows is None:
            return self
        frame = made_up_frame(self.rows.iloc[rows], group, rows)
        answers = None if self.predictor is None else first_answers(self.predictor, frame)
        return replace(self, stand_in_frame=frame, made_up_answers=answers)

    def _checked(self, predictor: Predictor) -> Predictor:
        """The predictor, if it is the one that was explained."""
        frame, answers = (self.stand_in_frame, self.made_up_answers) if self.rows is None else (self.rows, self.answers)
        if frame is None:
            raise InputError(
                "This result wasn't made with `from_predictor`. Give `model` in the way that it was given then."
            )
        if answers is not None and not _are_same(first_answers(predictor, frame), answers):
            other = "risks, or another embedding," if self.width else "risks"
            raise InputError(
                f"This `model` gives the fitted rows other {other} than the one that was explained. Pass that one."
            )
        return predictor

    def _answers(self, request: Request) -> Outputs:
        """For the whole table: those of the model if it is passed again, or else those that come with the table."""
        given, table = request.given, request.whole
        if "model" in given:
            found = given["model"].outputs(table)
        else:
            source = given.get("embedding")
            named = named_columns(source, table, "--embedding")
            if (source is None and any(map(table.match, self.embedding_columns))) or (
                named and set(named) == set(self.embedding_columns)
            ):
                source = list(self.embedding_columns)
            column = given.get("log_risk", self.risk_column and table.match(self.risk_column))
            found = ReadyModel(source, column, curves=given.get("curves"), dimensions=self.dimensions).outputs(table)
        if not (width := found.embedding.shape[1]) or not self.width:
            if self.width and request.needs_embedding:
                way_out = "The model was trained elsewhere, so give the new rows' embedding with --embedding."
                raise InputError(way_out if self.stand_in_frame is None else self.way_to_predictions)
            return replace(found, embedding=np.full((len(table), self.width), np.nan))
        if width != self.width:
            raise InputError(f"The embedding is {width} wide, and the anchors are {self.width} wide.")
        if self.digest and found.digest not in ("", self.digest):
            raise InputError(
                "This `model` has other weights than the net that was explained, so the anchors mean nothing for it. "
                "Pass that net. If this is the same one in another format, give its answers with `from_arrays`."
            )
        return found

    def read(self, request: Request) -> Patients:
        if not self.codings:
            return self._read(request)
        own = super().read(request)
        codes = [f"{name}={code}" for c in self.codings if (name := request.whole.match(c.name)) for code in c.missing]
        found = self._read(replace(request, whole=request.whole.declaring(codes)))
        return replace(found, columns=own.columns, notices=own.notices)

    def _read(self, request: Request) -> Patients:
        model, table, rows, size = request.given.get("model"), request.whole, request.chosen, len(request.table)
        if self.is_of_fold:
            if request.given or (self.width and request.needs_embedding):
                raise InputError(OF_FOLDS)
            return Patients(size, answers=Outputs(np.full((size, self.width), np.nan)))
        is_answered = isinstance(model, ModelAnswers) and not isinstance(model, Model)
        predictor = self.predictor if model is None or is_answered else self._checked(from_predictor(model))
        if predictor is not None and not is_answered and (like := self.stand_in_frame) is not None:
            frame = self.rows if request.is_fitted else model_frame(request.source, table, list(like.columns), like)
            return Patients(size, frame=pd.DataFrame(frame).iloc[rows], ask=predictor.predict)
        found = self._answers(request)
        log_risk, curves = None if found.log_risk is None else found.log_risk[rows], found.curves
        if isinstance(curves, GridCurves):
            curves = replace(curves, values=curves.values[rows])
        elif isinstance(curves, CoxCurves):
            curves = replace(curves, log_risk=curves.log_risk[rows])
        return Patients(size, answers=Outputs(found.embedding[rows], log_risk=log_risk, curves=curves))

    def completed(self, predictions: Predictions, stratum: Indices | None) -> Predictions:
        """Its predictions with curves, where a baseline gives them, from the origin."""
        log_risk, curves = predictions.log_risk, predictions.curves
        if curves is None and log_risk is not None:
            curves = cox_curves(log_risk, self.baselines, stratum, end=self.end or np.inf)
        curves = ConditionalCurves(curves, self.origin) if curves and self.origin > 0 else curves
        return Predictions(log_risk=log_risk, curves=curves, probabilities=predictions.probabilities)

    def _given(self, patients: Patients) -> Outputs:
        return patients.answers or (
            patients.ask(patients.frame) if patients.ask else Outputs(np.empty((patients.size, 0)))
        )

    def predict(self, patients: Patients) -> Predictions:
        return self.completed(self._given(patients), patients.stratum)

    def outputs(self, patients: Patients) -> Outputs:
        return with_predictions(found := self._given(patients), self.completed(found, patients.stratum))

    def taken(self) -> list[str]:
        if self.predictor is None or self.rows is None:
            return []
        known = [coding.name for coding in self.codings]
        return [name for name in self.rows if is_among(name, known) and self.predictor.uses(self.rows, name)]

    def players(self, patients: Patients) -> list[str]:
        return list(pd.DataFrame(patients.frame).columns)

    def traits(self, patients: Patients) -> Matrix:
        """Those of the inputs alone, as the made-up rows come without a model to ask."""
        flat = Outputs(np.empty((patients.size, 0)), log_risk=np.zeros(patients.size))
        return super().traits(replace(patients, answers=flat))

    def is_exact(self, patients: Patients) -> bool:
        if patients.ask is not None:
            return True
        if self.is_of_fold or self.stand_in_frame is not None:
            raise InputError(f"`why` needs the model. {self.way_to_predictions}")
        raise InputError(
            "`why` must ask the model about altered rows, and this result has only its answers. Give --formula, or "
            "run `explain` with --log-risk or --curves and no --embedding or, in Python, with `from_predictor`."
        )

    def altered(self, patients: Patients, table: Table, changes: Mapping[str, str]) -> tuple[Patients, Table]:
        known = read_table(like := pd.DataFrame(self.stand_in_frame))
        codings = [learn_coding(typed_column(known, name), np.arange(len(known))) for name in known.columns]
        table = changed_table(table, changes, codings)
        touched = {name: conformed(table, like[name]).array for name in like if is_among(name, list(changes))}
        frame = pd.DataFrame(patients.frame).assign(**touched)
        return replace(super().altered(patients, table, {})[0], frame=frame), table


# Another cohort would hold so many given times by chance far less than once in a thousand.
TELLING_TIMES = 50
# Standard errors that chance passes about once in a thousand.
BEYOND_CHANCE = 3.0
# As a standard deviation of log hazard ratios, this would set ordinary rows 20,000-fold apart.
WIDEST = 5.0
# Rounding leaves a copy of the outcome this close to it, and no model that hasn't seen it comes near.
COPY, CHECKED_ROWS = 0.999, 2_000


def _fit(score: Vector, outcome: Outcome) -> tuple[float, float]:
    """A Cox model's z for the score, and its log likelihood."""
    if (spread := score.std()) == 0 or not outcome.event.any():
        return 0.0, 0.0
    fit = fit_cox(score[:, None] / spread, outcome)
    return fit.beta[0] / np.sqrt(fit.covariance[0, 0]) if fit.is_finite else 0.0, fit.log_likelihood


def _is_log_ratio(score: Vector) -> bool:
    """Log ratios lie about 0. Probabilities and ratios lie above it, and points count up from it."""
    is_count = score.min() == 0 and (score.max() <= 1 or (score == score.round()).all())
    return bool(score.min() <= 0 <= score.max() and score.std() <= WIDEST and not is_count)


def is_order(model: ModelAnswers | Predictor, outputs: Outputs, outcome: Outcome | None) -> bool:
    """Whether the score only orders the rows. A library or a `head` says so; otherwise the score's own values do.

    The outcome decides nothing. Where it flatly contradicts the user's word, they are asked.
    """
    if model.score is not Score.CLAIMED or outcome is None:
        return model.score is Score.ORDER
    if (values := log_risk_of(outputs, rows := np.flatnonzero(outcome.known))) is None:
        return False
    z, likelihood = _fit(values, own := outcome.take(rows))
    if z < -BEYOND_CHANCE:
        way_out = (
            "If its curves hold risks, give 1 minus them."
            if outputs.log_risk is None
            else "If it predicts a time or a chance of survival, give minus its log."
        )
        raise InputError(
            f"The rows that your model gives the higher risk live longer, far beyond chance. {way_out} "
            "Otherwise check which value marks the event."
        )
    if not isinstance(outputs.curves, CoxCurves):
        return outputs.log_risk is not None and not _is_log_ratio(values)
    if values.min() > 0 and 2 * (_fit(np.log(values), own)[1] - likelihood) > BEYOND_CHANCE**2:
        raise InputError(
            "The log risks are all above 0, and their log fits the outcome better, as with hazard ratios. "
            "Give their log, or give --curves in place of --baseline."
        )
    return False


def require_no_outcome(outputs: Outputs, outcome: Outcome | None) -> None:
    """Refuse an embedding with a column that is the time or the event, in any unit or coding."""
    if outcome is None or not outputs.embedding.shape[1]:
        return
    rows = thinned(np.flatnonzero(outcome.known), CHECKED_ROWS)
    truths = np.column_stack([outcome.time, np.log1p(outcome.time.clip(0)), outcome.event])[rows]
    if len(copies := np.flatnonzero(np.abs(correlations(outputs.embedding[rows], truths)).max(axis=1) > COPY)):
        names = [outputs.dimensions[at] if outputs.dimensions else at + 1 for at in copies]
        raise InputError(f"The embedding holds the outcome itself, in its column {listing(names)}. Leave that out.")


def was_fitted_on(predictor: Predictor | None, times: Vector) -> bool:
    """Whether some rows have every follow-up time that the model keeps, where times seldom repeat."""
    if predictor is None or predictor.fitted_times is None:
        return False
    is_telling = len(predictor.fitted_times) >= TELLING_TIMES and len(np.unique(times)) > len(times) / 2
    return is_telling and bool(np.isin(predictor.fitted_times.astype(np.float32), times.astype(np.float32)).all())
