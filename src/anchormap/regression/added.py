"""Whether some markers add anything to a Cox model of the other features."""

from collections.abc import Collection

import numpy as np
from scipy import special

from anchormap.regression.pieces import term_columns
from anchormap.regression.selection import Regression
from anchormap.survival.cox import fit_cox


def likelihood_ratio(regression: Regression, markers: Collection[str]) -> dict[str, object]:
    """The markers' lines, and their terms that were named beforehand, beside the others' lines, bends and pairs; none
    of them shrunk. Under weights or repeated ids the ratio has no chi-squared law, so the p-value is a robust
    Wald's."""
    own = {at for at, coding in enumerate(regression.codings) if coding.name in markers}
    lines = [feature.linear() for feature in regression.catalogue.features if feature.whole]
    shaped = [term for term in regression.terms if term.kind in ("curve", "interaction")]
    planned = [each.term for each in regression.suggestions if each.is_planned]
    base = [term for term in (*lines, *shaped) if not own & set(term.features)]
    more = [term for term in (*lines, *(each for each in shaped if each in planned)) if own & set(term.features)]
    values, outcome = regression.sample.values, regression.sample.outcome
    small, large = (fit_cox(term_columns(terms, values), outcome, ridge=1e-4) for terms in (base, [*base, *more]))
    statistic, new = 2 * (large.log_likelihood - small.log_likelihood), slice(len(small.beta), None)
    beta = large.beta[new]
    tested = beta @ np.linalg.pinv(large.covariance[new, new]) @ beta if outcome.is_robust else statistic
    figures = {"without": small.log_likelihood, "with": large.log_likelihood, "gain": statistic}
    return {
        "measure": "likelihood_ratio",
        **figures,
        "p_value": float(special.chdtrc(len(beta), max(tested, 0))) if len(beta) else 1.0,
    }
