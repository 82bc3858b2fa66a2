"""How far coefficients are shrunk: each term by empirical Bayes, and then all by their slope in held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.evaluation.judge import within_folds
from anchormap.explaining.formula.evidence import outcome_evidence
from anchormap.explaining.formula.fitting import term_design, with_baselines
from anchormap.explaining.formula.pieces import GAP, Factor, Formula, Piece, Term, by_coefficient, term_columns
from anchormap.models.resampling import outcome_folds
from anchormap.survival.cox import fit_cox, fit_linear_cox
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.encoding import CLIP, encode, learn_coding
from anchormap.tables.filling import feature_values

# A term's size leans on that of its kind as if on so many coefficients. With 1, noise passed for effects at 50 events.
POOLING = 3.0
FIRST_SIZE = {"linear": 0.25, "curve": 0.08, "interaction": 0.1, "gap": 0.25, "early": 0.15, "late": 0.15}


@dataclass(frozen=True)
class Shrinkage:
    """For each term: how large it is thought to be, and its spread over the rows."""

    sizes: dict[Term, float]
    spreads: dict[Term, float]

    def ridge(self, terms: Sequence[Term]) -> Vector:
        return by_coefficient(terms, [self.sizes[term] ** -2 for term in terms])


def shrinkage(terms: Sequence[Term], values: Matrix, outcome: Outcome, cuts: Vector | None = None) -> Shrinkage:
    """Empirical Bayes by MacKay's updates. Each term's size is drawn toward that of its kind, since with few
    events a term's own evidence says little."""
    evidence = outcome_evidence(terms, (), values, outcome, cuts)
    # A curve with no line beside it is the feature's whole effect, and is as large as a line.
    straight = {term.features for term in terms if term.kind == "linear"}
    names = ["linear" if term.kind == "curve" and term.features not in straight else term.kind for term in terms]
    kinds = pd.factorize(np.array(names))[0]
    owner = by_coefficient(terms, range(len(terms)))
    # Weights and repeated rows hold less information than the likelihood takes them to.
    trust = min(1.0, np.trace(evidence.information) / max(np.trace(evidence.variance), 1e-12))
    first = np.array([FIRST_SIZE[name] ** 2 for name in names])
    variances, information, slope = first, trust * evidence.information, trust * evidence.slope
    for _ in range(15):
        inverse = np.linalg.inv(information + np.diag(1 / variances[owner]))
        beta = inverse @ slope
        squares, used = np.bincount(owner, beta**2), np.bincount(owner, 1 - inverse.diagonal() / variances[owner])
        usual = (np.bincount(kinds, squares)[kinds] + first / 4) / (np.bincount(kinds, used)[kinds] + 1 / 4)
        variances = (squares + POOLING * usual) / (used + POOLING)
    squared = [beta[own] @ evidence.information[np.ix_(own, own)] @ beta[own] for own in evidence.places.values()]
    columns = np.sqrt(variances * trust), np.sqrt(np.maximum(squared, 0) / evidence.events)
    return Shrinkage(*(dict(zip(terms, map(float, column), strict=True)) for column in columns))


def shrunk_log_risk(terms: Sequence[Term], values: Matrix, outcome: Outcome, rows: Indices) -> Vector:
    """Of every row, by these terms as the `rows` alone would shrink and fit them."""
    own = values[rows], outcome.take(rows)
    return term_columns(terms, values) @ term_design(terms, *own).peak(shrinkage(terms, *own).ridge(terms), 1e-2)[0]


# Riley et al. (2019) ask for 0.9. Above this, the noise of a held-out slope would cost more than it mends.
AMPLE = 0.95
FOLDS = 5
# A slope is thought to lie about this far from 1 beforehand, or a weak model's would be mostly noise.
SLOPE_SPREAD = 0.5
# Of a fit already shrunk, a lower slope is mostly the folds' bad luck. At 0.1, some were ten times too flat.
LEAST_SLOPE = 0.4


def is_ample(formula: Formula, candidates: int) -> bool:
    """Whether the heuristic shrinkage factor of van Houwelingen and le Cessie (1990) is AMPLE, by Wald's statistic."""
    assert formula.covariance is not None
    statistic = formula.coefficients @ np.linalg.pinv(formula.covariance, hermitian=True) @ formula.coefficients
    return bool(candidates <= (1 - AMPLE) * statistic)


def held_out_slope(learn: Callable[[Indices], Vector], outcome: Outcome, spread: float = SLOPE_SPREAD) -> float:
    """The calibration slope within folds of people. `learn` takes some rows, and gives every row's log risk."""
    if outcome.events < FOLDS:
        return 1.0
    fold, log_risk = outcome_folds(FOLDS, outcome, seed=0), np.zeros(len(outcome))
    for at in range(FOLDS):
        log_risk[fold == at] = learn(np.flatnonzero(fold != at))[fold == at]
    fit = fit_cox(log_risk[:, None], within_folds(outcome, fold), ridge=spread**-2, offset=log_risk)
    return max(1 + float(fit.beta[0]), LEAST_SLOPE)


def wide_line(columns: Sequence[Column], outcome: Outcome, taught: Indices, *, is_calibrated: bool) -> Formula:
    """A gap is at the median, with a piece of its own. Coefficients so shrunken have no useful intervals."""
    codings, own = tuple(learn_coding(column, taught) for column in columns), outcome.take(taught)
    inputs = encode(codings, columns := [column.take(taught) for column in columns])
    ridge = 1 + inputs.shape[1] ** 2 / own.event.sum()
    beta = fit_linear_cox(inputs, own, ridge=ridge)
    if is_calibrated:
        # The ridge takes no account of how columns repeat each other, and may be a hundred times too heavy. So the
        # doubt beforehand is of the log risk's spread, and not of the slope.
        beta *= held_out_slope(
            lambda rows: inputs @ fit_linear_cox(inputs[rows], own.take(rows), ridge=ridge).astype(inputs.dtype),
            own,
            SLOPE_SPREAD / (float((inputs @ beta).std()) or 1),
        )
    pieces: list[Piece] = []
    scales = []
    for at, coding in enumerate(codings):
        low, high = (coding.mean + side * CLIP * np.nan_to_num(coding.scale, posinf=0) for side in (-1, 1))
        factors = [Factor(at, level) for level in range(len(coding.levels or ()))]
        factors += [Factor(at, None, low, high, coding.median, coding.median)] * (coding.levels is None)
        pieces += [(factor,) for factor in (*factors, *[Factor(at, GAP)] * coding.marks_gaps)]
        scales += [coding.scale] * len(factors) + [1.0] * coding.marks_gaps
    formula = Formula(codings, tuple(pieces), beta / np.array(scales), None)
    return with_baselines(formula, feature_values(codings, columns), own, outcome.strata)
