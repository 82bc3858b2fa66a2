"""Terms fitted to rows that may have gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from anchormap.arrays import Matrix, Vector
from anchormap.explaining.formula.pieces import Formula, Term, by_periods, piece_values, term_loadings, with_fills
from anchormap.survival.cox import Block, CoxFit, Design, Efron, Likelihood, baselines, efron
from anchormap.survival.horizons import episodes, period_weights
from anchormap.survival.outcome import Outcome
from anchormap.tables.filling import Filler

# Most fits end within this many steps. In one that doesn't, the information changes too fast for gradients to follow.
FRESH_STEPS = 8
# Only a feature that gives the outcome away spreads log risks so far, and it would go on until they overflow.
MOST_SPREAD = 300


def term_design(
    terms: Sequence[Term], values: Matrix, outcome: Outcome, cuts: Vector | None = None, beside: Matrix | None = None
) -> Design:
    """A block for each period, whose columns are the terms' few distinct pieces, and then any `beside` them."""
    plain, loadings = by_periods(*term_loadings(terms), 1 if cuts is None else len(cuts) + 1)
    x = piece_values(plain, values)
    if beside is not None:
        x = np.hstack([x, beside])
        loadings = np.array([linalg.block_diag(own, np.eye(beside.shape[1])) for own in loadings])
    x -= x.mean(axis=0)
    blocks = [Block(x, outcome, loadings[0])]
    if cuts is not None:
        rows, period, cut = episodes(outcome, cuts)
        cut = replace(cut, entry=None if outcome.entry is None else cut.entry)
        owns = {at: period == at for at in np.unique(period)}
        blocks = [Block(x[rows[own]], cut.take(own), loadings[at], rows[own]) for at, own in owns.items()]
    return Design(blocks, outcome, reuse=FRESH_STEPS, most_spread=MOST_SPREAD)


# With gaps in fewer rows than this, their variance would not show in an interval.
LEAST_GAPS = 0.02
# In a large sample the variance within an imputation hardly differs among them, and costs more than the fit. It is
# taken from as many as hold so many rows between them, and from at least so many.
WITHIN_ROWS, LEAST_WITHIN = 200_000, 3


def _pooled(fits: Sequence[CoxFit], further: Sequence[Vector]) -> CoxFit:
    """Rubin's rules. The `further` imputations give only their coefficients."""
    if len(fits) == 1:
        return fits[0]
    betas = np.array([*(fit.beta for fit in fits), *further])
    covariance = np.mean([fit.covariance for fit in fits], axis=0) + (1 + 1 / len(betas)) * np.cov(betas.T)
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
    def _draws(self) -> list[Vector]:
        """Gaps are drawn given the causes and the cumulative hazard too, or every effect would be diluted (White and
        Royston 2009)."""
        if not self.imputations or np.isnan(self.features).any(axis=1).mean() < LEAST_GAPS:
            return []
        outcome = self.outcome
        exposure = Likelihood(np.zeros(len(outcome)), outcome).expected / outcome.weights
        beside = np.column_stack([outcome.event, outcome.competing, exposure, outcome.weights])
        return list(self.filler.draws(self.features, beside, self.imputations))

    def completions(self) -> Iterator[Matrix]:
        """The `values` of each imputation in turn, in one array that the next overwrites."""
        if not self._draws:
            yield self.values
            return
        values, cells = self.values.copy(order="F"), self.filler.gaps(self.features)
        for drawn in self._draws:
            values[:, self.features.shape[1] : -1][cells] = drawn
            yield values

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
        fits: list[CoxFit] = []
        further: list[Vector] = []
        for values in self.completions():
            design = replace(term_design(terms, values, self.outcome, cuts, beside), ties=ties)
            start = (fits[0].beta, fits[0].inverse) if fits else None
            if len(fits) < max(LEAST_WITHIN, WITHIN_ROWS // len(values)):
                fits.append(design.fit(ridge, 1e-3, start))
            else:
                beta, now, _ = design.peak(ridge, 1e-3, start)
                further.append(beta + fits[0].inverse @ (now.gradient - ridge * beta))
        return _pooled(fits, further)

    def formula(
        self, terms: Sequence[Term], ridge: Vector, cuts: Vector | None = None, slope: Vector | float = 1.0
    ) -> Formula:
        """Only the features in it fill each other's gaps. The fitted coefficients are multiplied by the `slope`. Their
        errors grow with them but never shrink, so that it makes no effect look surer."""
        fit, (pieces, loadings) = self.cox(terms, ridge, cuts, ties=Efron), term_loadings(terms)
        widened = loadings * np.maximum(slope, 1)
        used, codings = {at for term in terms for at in term.features}, self.filler.codings
        return Formula(
            codings,
            pieces,
            loadings @ (slope * fit.beta),
            widened @ fit.covariance @ widened.T,
            filler=replace(self.filler, unseen=tuple(at for at in range(len(codings)) if at not in used)),
            cuts=cuts,
            weights=np.ones(1) if cuts is None else period_weights(self.outcome, cuts),
            holds_first=True,
        )


def with_baselines(formula: Formula, features: Matrix, outcome: Outcome, strata: int) -> Formula:
    return replace(formula, baselines=baselines(formula.log_risks(features), outcome, strata, efron, formula.cuts))
