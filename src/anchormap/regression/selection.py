"""The terms and the simple models that some rows give."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.models.model import Model
from anchormap.models.patients import Patients
from anchormap.models.predictions import Predictions, cox_curves
from anchormap.regression.evidence import model_evidence
from anchormap.regression.formula import Formula
from anchormap.regression.pieces import Term, feature_values, make_features
from anchormap.regression.simple_models import MOST_FEATURES, screened, simple_models
from anchormap.regression.terms import Catalogue, Suggestion, make_catalogue, suggest
from anchormap.survival.cox import baselines, fit_linear_cox
from anchormap.survival.curves import Steps
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding, encode, learn_coding

TAUGHT_ROWS = 30_000


@dataclass(frozen=True)
class WideLine(Model):
    """Past the screened features, a ridge on them all is the stronger line."""

    codings: tuple[Coding, ...]
    beta: Vector
    centre: float
    baselines: tuple[Steps, ...]

    def predict(self, patients: Patients) -> Predictions:
        log_risk = (patients.matrix(self.codings, encode) @ self.beta).astype(float) - self.centre
        return Predictions(log_risk=log_risk, curves=cox_curves(log_risk, self.baselines, patients.stratum))


def _wide_line(columns: Sequence[Column], outcome: Outcome, taught: Indices) -> WideLine:
    codings, own = tuple(learn_coding(column, taught) for column in columns), outcome.take(taught)
    inputs = encode(codings, columns)[taught]
    beta = fit_linear_cox(inputs, own, ridge=1 + inputs.shape[1] ** 2 / own.event.sum()).astype(inputs.dtype)
    centre = float((log_risk := (inputs @ beta).astype(float)).mean())
    return WideLine(
        codings, beta, centre, () if outcome.competing.any() else baselines(log_risk - centre, own, outcome.strata)
    )


@dataclass(frozen=True)
class Regression(Model):
    """The screened features of every row, and the terms and models that the `taught` rows give. It predicts as its
    formula does."""

    columns: Sequence[Column]
    codings: tuple[Coding, ...]
    values: Matrix
    catalogue: Catalogue
    taught: Indices
    suggestions: Sequence[Suggestion]
    models: dict[str, Formula] = field(default_factory=dict)
    wide_line: WideLine | None = None

    @cached_property
    def typical(self) -> Matrix:
        """One row."""
        return np.array([[feature.typical for feature in self.catalogue.features]], float)

    def predict(self, patients: Patients) -> Predictions:
        return self.models["formula"].predict(patients)

    def rival(self, name: str) -> Model:
        return self.wide_line if name == "linear" and self.wide_line else self.models[name]


def suggested(
    columns: Sequence[Column], outcome: Outcome, taught: Indices, log_risk: Vector | None, *, is_blind: bool = False
) -> Regression:
    """The terms alone, which a model's `log_risk` helps to suggest. If it `is_blind`, outcomes stay unseen."""
    own, columns = outcome.take(taught), screened(columns, taught, outcome, log_risk if is_blind else None)
    codings = tuple(learn_coding(column, taught) for column in columns)
    values = feature_values(codings, columns)
    catalogue, model = make_catalogue(make_features(codings, values[taught])), None
    if log_risk is not None:
        model = model_evidence(
            [*catalogue.additive, *catalogue.interactions], values[taught], log_risk[taught], own.event.sum()
        )
    suggestions = suggest(catalogue, None if is_blind else (values[taught], own), model)
    return Regression(columns, codings, values, catalogue, taught, suggestions)


def regress(columns: Sequence[Column], outcome: Outcome, taught: Indices, log_risk: Vector | None) -> Regression:
    found = suggested(columns, outcome, taught, log_risk)
    models = simple_models(
        found.codings, found.catalogue, found.suggestions, found.values[taught], outcome.take(taught), outcome.strata
    )
    wide_line = _wide_line(columns, outcome, taught) if len(columns) > MOST_FEATURES else None
    return replace(found, models=models, wide_line=wide_line)


def agreed(final: Regression, parts: Sequence[Regression]) -> Regression:
    """With folds no row is left over. So a term must be suggested in most folds, and is then tested in any shape
    and as one of all that could have been."""

    def named(regression: Regression, term: Term) -> tuple[str, frozenset[str]]:
        return term.kind, frozenset(regression.codings[at].name for at in term.features)

    votes = Counter(named(part, each.term) for part in parts for each in part.suggestions)
    kept = [
        replace(each, direction=None) for each in final.suggestions if 2 * votes[named(final, each.term)] > len(parts)
    ]
    return replace(final, suggestions=kept)
