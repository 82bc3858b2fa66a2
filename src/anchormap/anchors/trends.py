"""Whether the hazard changes along a score: over all of follow-up, or one way early and another way late."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import chdtrc, chdtri

from anchormap.arrays import Indices, Vector
from anchormap.survival.cox import Likelihood, hazard_ratio
from anchormap.survival.estimates import NO_ESTIMATE, Estimate, named
from anchormap.survival.outcome import Outcome
from anchormap.survival.periods import episodes, period_cuts

# Each fold's nets learned from the other folds' outcomes. With nothing to learn, that doubles the variance of a
# statistic over all the folds.
POOLED_VARIANCE = 2.0
# Most trends keep their sign, so the test by periods gets only this share of the level.
PERIODS_SHARE = 0.2
# The usual rule for a chi-squared test: a period counts if the rarer end of the score can expect so many events.
LEAST_EXPECTED = 5
TREND_COLUMNS = (
    *(f"{when}hazard_ratio{end}" for when in ("", "early_", "late_") for end in ("", "_low", "_high")),
    "trend_p",
)


def pooled_p(p_value: float, inflation: float) -> float:
    """That of a test with one degree of freedom, if its statistic's variance is `inflation` times the stated one."""
    return p_value if inflation == 1 else float(chdtrc(1, chdtri(1, p_value) / inflation))


def telling_period(line: Mapping[str, Any]) -> str:
    """The prefix of the ratio that shows a trend: none, unless its interval holds 1 and a period's doesn't."""
    clear = {
        when: abs(np.log(line[f"{when}hazard_ratio"]))
        for when in ("", "early_", "late_")
        if line.get(f"{when}hazard_ratio_low", np.nan) > 1 or line.get(f"{when}hazard_ratio_high", np.nan) < 1
    }
    return "" if "" in clear else max(clear, key=clear.__getitem__, default="")


@dataclass(frozen=True)
class Trends:
    """Tests of any score of the rows of an `outcome`, whose variances are multiplied by `inflation`."""

    outcome: Outcome
    inflation: float = 1.0

    @cached_property
    def cuts(self) -> Vector:
        return period_cuts(self.outcome) if self.outcome.event.any() else np.zeros(0)

    @cached_property
    def ends(self) -> list[tuple[Indices, Outcome]]:
        """The rows at risk in the first period and in the last, with what happened to them there."""
        rows, period, within = episodes(self.outcome, self.cuts)
        return [(rows[period == at], within.take(period == at)) for at in (0, len(self.cuts))]

    def by_periods(self, x: Vector) -> float:
        """The p-value of Cox's score test with a coefficient for each period."""
        if not len(self.cuts) or not x.std() > 1e-12:
            return 1.0
        null, z = Likelihood(np.zeros(len(x)), self.outcome), ((x - x.mean()) / x.std())[:, None]
        within = 1.0 * (np.searchsorted(self.cuts, null.sets.times) == np.arange(len(self.cuts) + 1)[:, None])
        information = np.array([null.cross_information(z, z, each).item() for each in within])
        if not (counts := information >= LEAST_EXPECTED * (z**2).max() * self.outcome.weights.mean()).any():
            return 1.0
        scores = np.hstack([null.scores(z, each) for each in within[counts]])
        total, variance = scores.sum(axis=0), np.diag(information[counts])
        variance = scores.T @ scores if self.outcome.is_robust else variance
        return float(chdtrc(counts.sum(), total @ np.linalg.pinv(variance) @ total / self.inflation))

    def _ratio(self, x: Vector, outcome: Outcome, per: float) -> tuple[Estimate, float]:
        ratio, *ends, p_value = astuple(hazard_ratio(x, outcome, per=per))
        if self.inflation != 1 and 0 < ratio < np.inf:
            ends = [ratio * (end / ratio) ** np.sqrt(self.inflation) for end in ends]
        return (ratio, ends[0], ends[1]), pooled_p(p_value, self.inflation)

    def overall(self, x: Vector, *, per: float) -> tuple[Estimate, float]:
        """The hazard ratio for a step of `per`, and a p-value for any change: the two tests' by Bonferroni's rule."""
        ratio, p_value = self._ratio(x, self.outcome, per)
        return ratio, min(1.0, p_value / (1 - PERIODS_SHARE), self.by_periods(x) / PERIODS_SHARE)

    def of(self, x: Vector) -> dict[str, float]:
        """Hazard ratios for one standard deviation of all the rows, and the p-value. Rows with NaN are left out."""
        if (gaps := np.isnan(x)).any():
            return Trends(self.outcome.take(~gaps), self.inflation).of(x[~gaps])
        spread = float(np.sqrt(np.cov(x, aweights=self.outcome.weight, bias=True))) if len(x) > 1 else 1.0
        (ratio, p_value), early, late = self.overall(x, per=spread), NO_ESTIMATE, NO_ESTIMATE
        if len(self.cuts):
            early, late = (self._ratio(x[rows], within, spread)[0] for rows, within in self.ends)
        by_period = named("early_hazard_ratio", early) | named("late_hazard_ratio", late)
        return named("hazard_ratio", ratio) | {"trend_p": p_value} | by_period
