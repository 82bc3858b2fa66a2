"""The few coefficients in which a confirmed bend, or a confirmed change with time, is written."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np

from anchormap.arrays import Matrix, Vector
from anchormap.explaining.formula.evidence import Signal, outcome_evidence
from anchormap.explaining.formula.fitting import Sample
from anchormap.explaining.formula.pieces import Factor, Feature, Term, piece_values

# In chi-squared. Akaike's cost, of a coefficient and of a knot whose place is chosen.
COST = 2.0
MOST_KNOTS = 2
# A feature's further changes with time are each the best of several, so they pay more than Akaike's cost.
MOST_CHANGES, CHANGE_COST = 3, 4.0


def _standardised(kind: str, factors: Sequence[Factor], values: Matrix) -> Term:
    """Its columns are uncorrelated and of unit variance, so a ridge weighs the whole effect wherever its knots lie."""
    pieces = tuple((each,) for each in factors)
    x, widths = piece_values(pieces, values), np.array([1 if f.is_log else f.high - f.low for f in factors])
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((x / widths).T)))
    return Term(kind, (factors[0].feature,), pieces, axes / np.sqrt(np.maximum(variances, 1e-9)) / widths[:, None])


def _spline(feature: Feature, knots: Sequence[float]) -> list[Factor]:
    """Straight between the knots."""
    first, ends = feature.segments[0], pairwise([feature.knots[0], *knots, feature.knots[-1]])
    return [replace(first, low=low, high=high, base=min(max(feature.typical, low), high)) for low, high in ends]


def _logarithm(feature: Feature) -> list[Factor]:
    """Only a positive number has one."""
    return [replace(each, is_log=True) for each in feature.whole if each.low > 0]


def _best_bend(feature: Feature, every: Term, signal: Signal) -> list[Factor]:
    """`every` has the feature's segments and its logarithm, of which each short form's pieces are sums."""
    inner = feature.knots[1:-1]
    splines = [_spline(feature, knots) for count in range(1, MOST_KNOTS + 1) for knots in combinations(inner, count)]
    scales = every.loadings.diagonal()

    def worth(form: Sequence[Factor]) -> float:
        within = [
            [own.is_log == each.is_log and each.low <= own.low < each.high for each in form] for (own,) in every.pieces
        ]
        sums = np.array(within) / scales[:, None]
        sums /= np.linalg.norm(sums, axis=0)
        score, variance = signal.score @ sums, sums.T @ signal.variance @ sums
        return round(score @ np.linalg.solve(variance + np.eye(len(form)), score) - COST * (2 * len(form) - 1), 6)

    return max(filter(None, [_logarithm(feature), *splines]), key=worth)


def bends(features: Sequence[Feature], others: Sequence[Term], planned: Collection[int], sample: Sample) -> list[Term]:
    """Each feature's whole effect, as a logarithm or a linear spline: the one that fits best for its cost, beside the
    `others` and the other features' curves. A `planned` one has its knots near the thirds, whatever the outcome."""
    if not features:
        return []
    curves, every = {each.at: [each.linear(is_bent=True), each.curve()] for each in features}, []
    for feature in features:
        factors = [*feature.segments, *_logarithm(feature)]
        every.append(Term.of("curve", feature.at, {each: 1 / (each.of(sample.values).std() or 1) for each in factors}))
    fitted = [*others, *(term for own in curves.values() for term in own)]
    evidence, found = outcome_evidence(fitted, every, sample.values, sample.outcome), []
    for feature, term in zip(features, every, strict=True):
        if feature.at in planned:
            inner = feature.knots[1:-1]
            form = _spline(feature, sorted({inner[(len(inner) - 1) // 3], inner[-1 - (len(inner) - 1) // 3]}))
        else:
            given = [each for each in fitted if each not in curves[feature.at]]
            form = _best_bend(feature, term, evidence.signals([term], given)[0])
        found.append(_standardised("curve", form, sample.values))
    return found


def changes(
    features: Sequence[Feature], terms: Sequence[Term], planned: Collection[int], sample: Sample, cuts: Vector
) -> list[Term]:
    """Further coefficients of the features' pieces among the `terms`, in the first period or the last. Each feature
    gets its best, and then those that pay. A `planned` one gets them all."""
    ways, periods = [], {"early": 0, "late": 2} if len(cuts) > 1 else {"early": 0}
    for feature in features:
        own = next(term for term in terms if term.kind in ("linear", "curve") and term.features == (feature.at,))
        for (factor,) in own.pieces:
            if factor.level is None or factor in feature.simple:
                scale = feature.whole.get(factor) or 1 / (factor.of(sample.values).std() or 1)
                ways += [Term.of(kind, feature.at, {factor: scale}).during(at) for kind, at in periods.items()]
    chosen = [term for term in ways if term.features[0] in planned]
    evidence = outcome_evidence([*terms, *ways], (), sample.values, sample.outcome, cuts)
    while True:
        used = [term.features for term in chosen]
        left = [term for term in ways if term not in chosen and used.count(term.features) < MOST_CHANGES]
        signals = zip(left, evidence.signals(left, [*terms, *chosen]), strict=True)
        gains = {term: each.score.item() ** 2 / (each.variance.item() + 1) for term, each in signals}
        if not (left := [term for term in left if gains[term] > CHANGE_COST or term.features not in used]):
            return sorted(chosen, key=ways.index)
        chosen.append(max(left, key=gains.__getitem__))
