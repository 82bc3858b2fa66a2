"""Terms fitted to rows that may have gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from anchormap.arrays import Matrix, Vector
from anchormap.regression.formula import Formula
from anchormap.regression.likelihood import Design, penalised_inverse
from anchormap.regression.pieces import Term, term_loadings, with_fills
from anchormap.survival.cox import CoxFit, Likelihood, baselines
from anchormap.survival.efron import Efron, efron
from anchormap.survival.outcome import Outcome
from anchormap.survival.periods import episodes, period_weights
from anchormap.tables.filler import Filler

# With gaps in fewer rows than this, the doubt about them would not show in an interval.
LEAST_GAPS = 0.02


def _pooled(fits: Sequence[CoxFit]) -> CoxFit:
    """Rubin's rules."""
    if len(fits) == 1:
        return fits[0]
    betas = np.array([fit.beta for fit in fits])
    covariance = np.mean([fit.covariance for fit in fits], axis=0) + (1 + 1 / len(fits)) * np.cov(betas.T)
    return replace(fits[0], beta=betas.mean(axis=0), covariance=covariance)


@dataclass(frozen=True)
class Sample:
    """Some rows' `features` and outcome. Where they have gaps, a fit is pooled over so many `imputations`."""

    filler: Filler
    features: Matrix
    outcome: Outcome
    imputations: int = 0

    @cached_property
    def values(self) -> Matrix:
        """With each gap at its expected value, which uses no outcome."""
        return with_fills(self.features, self.filler.expected(self.features))

    @cached_property
    def completions(self) -> list[Matrix]:
        """Gaps are drawn given the causes and the cumulative hazard too, or every effect would be diluted (White and
        Royston 2009)."""
        if not self.imputations or np.isnan(self.features).any(axis=1).mean() < LEAST_GAPS:
            return [self.values]
        outcome = self.outcome
        exposure = Likelihood(np.zeros(len(outcome)), outcome).expected / outcome.weights
        beside = np.column_stack([outcome.event, outcome.competing, exposure, outcome.weights])
        return [
            with_fills(self.features, fills) for fills in self.filler.draws(self.features, beside, self.imputations)
        ]

    def cox(
        self,
        terms: Sequence[Term],
        ridge: Vector,
        cuts: Vector | None = None,
        *,
        beside: Matrix | None = None,
        ties: type[Likelihood] = Likelihood,
    ) -> CoxFit:
        """The coefficients of the terms, and then of any columns `beside` them."""
        fits, start = [], None
        for values in self.completions:
            design = replace(Design.of(terms, values, self.outcome, cuts, beside), ties=ties)
            beta, point = design.peak(ridge, 1e-3, start)
            covariance = inverse = penalised_inverse(point.information(), ridge)
            if not point.runs_off:
                beta = beta + inverse @ (point.slope() - ridge * beta)
            if self.outcome.is_robust:
                covariance = (influence := point.scores() @ inverse).T @ influence
            fits.append(CoxFit(beta, covariance, point.value(), is_finite=not point.runs_off))
            start = start or (beta, inverse)
        return _pooled(fits)

    def formula(self, terms: Sequence[Term], ridge: Vector, cuts: Vector | None = None) -> Formula:
        """Only the features in it fill each other's gaps."""
        fit, (pieces, loadings) = self.cox(terms, ridge, cuts, ties=Efron), term_loadings(terms)
        used, codings = {at for term in terms for at in term.features}, self.filler.codings
        return Formula(
            codings,
            pieces,
            loadings @ fit.beta,
            loadings @ fit.covariance @ loadings.T,
            filler=replace(self.filler, unseen=tuple(at for at in range(len(codings)) if at not in used)),
            cuts=cuts,
            weights=np.ones(1) if cuts is None else period_weights(self.outcome, cuts),
            holds_first=True,
        )


def with_baselines(formula: Formula, features: Matrix, outcome: Outcome, strata: int) -> Formula:
    log_risks = formula.log_risks(features)
    if formula.cuts is None:
        return replace(formula, baselines=baselines(log_risks[:, 0], outcome, strata, efron))
    rows, period, outcome = episodes(outcome, formula.cuts)
    return replace(formula, baselines=baselines(log_risks[rows, period], outcome, strata, efron))
