"""A Cox model that is a short sum of pieces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anchormap.arrays import Indices, Matrix, Vector, chunks
from anchormap.models.model import Model
from anchormap.models.patients import Patients
from anchormap.models.predictions import IncidenceCurves, Predictions, cox_curves
from anchormap.regression.evidence import term_columns, term_places
from anchormap.regression.pieces import Piece, Term, feature_values, piece_values
from anchormap.survival.cox import CoxFit, baselines, fit_cox
from anchormap.survival.curves import Steps
from anchormap.survival.estimates import Z
from anchormap.survival.outcome import Outcome
from anchormap.tables.encoding import Coding


@dataclass(frozen=True)
class Formula(Model):
    """The log risk is the sum of each piece times its coefficient, and is 0 for the typical row.

    `baselines` has one for each stratum, and `competing` is the like model of the other causes.
    """

    codings: tuple[Coding, ...]
    pieces: tuple[Piece, ...]
    coefficients: Vector
    covariance: Matrix
    baselines: tuple[Steps, ...] = ()
    competing: "Formula | None" = None

    def log_risk(self, values: Matrix) -> Vector:
        parts = chunks(len(values), width=len(self.pieces))
        return np.concatenate(
            [piece_values(self.pieces, values[part]) @ self.coefficients for part in parts] or [np.zeros(0)]
        )

    def predict(self, patients: Patients) -> Predictions:
        return self.predict_values(patients.matrix(self.codings, feature_values), patients.stratum)

    def traits(self, patients: Patients) -> Matrix:
        return piece_values(self.pieces, patients.matrix(self.codings, feature_values))

    def predict_values(self, values: Matrix, stratum: Indices | None) -> Predictions:
        curves = cox_curves(log_risk := self.log_risk(values), self.baselines, stratum)
        if curves is not None and self.competing is not None:
            others = self.competing.predict_values(values, stratum).curves
            curves = others and IncidenceCurves(curves, others)
        return Predictions(log_risk=log_risk, curves=curves)

    def ratios(self, rows: Matrix, against: Matrix) -> Matrix:
        """The hazard ratio of each row against another, as (rows, 3) with its 95% interval."""
        steps = piece_values(self.pieces, rows) - piece_values(self.pieces, against)
        errors = np.sqrt(np.maximum(((steps @ self.covariance) * steps).sum(axis=1), 0))
        return np.exp((steps @ self.coefficients)[:, None] + np.outer(errors, [0, -Z, Z]))

    def parts(self, values: Matrix) -> Matrix:
        """What each feature adds to each row's log risk. A product is split between its two."""
        shares = np.zeros((len(self.pieces), len(self.codings)))
        for at, piece in enumerate(self.pieces):
            shares[at, [factor.feature for factor in piece]] = self.coefficients[at] / len(piece)
        return piece_values(self.pieces, values) @ shares


def _assembled(codings: Sequence[Coding], terms: Sequence[Term], fit: CoxFit) -> Formula:
    """A line and its curve share their pieces."""
    pieces = {piece: at for at, piece in enumerate(dict.fromkeys(piece for term in terms for piece in term.pieces))}
    loadings = np.zeros((len(pieces), len(fit.beta)))
    for term, places in term_places(terms).items():
        loadings[np.ix_(np.array([pieces[piece] for piece in term.pieces]), places)] = term.loadings
    return Formula(tuple(codings), tuple(pieces), loadings @ fit.beta, loadings @ fit.covariance @ loadings.T)


def fit_formula(
    codings: Sequence[Coding], terms: Sequence[Term], ridge: Vector, values: Matrix, outcome: Outcome
) -> Formula:
    return _assembled(codings, terms, fit_cox(term_columns(terms, values), outcome, ridge=ridge, tolerance=1e-4))


def with_baselines(formula: Formula, values: Matrix, outcome: Outcome, strata: int) -> Formula:
    return replace(formula, baselines=baselines(formula.log_risk(values), outcome, strata))
