"""An index as it is published: normalise each measure, average up the groups, and join the top level.

Nothing is learned, and a value counts as it was reported. Gaps and sampling error only widen the intervals.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import exprel

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector
from anchormap.catalogue.codes import Code
from anchormap.catalogue.tables import Tables
from anchormap.messages import InputError, Notice, count, listing
from anchormap.organizing.scoring.evidence import Evidence
from anchormap.organizing.scoring.fitting import as_scorer, exact_judgement
from anchormap.organizing.scoring.hierarchy import Group, group_tree, stated_shares
from anchormap.organizing.scoring.judgement import stated_table, weight_tables
from anchormap.organizing.scoring.linear import MOST_GROUPS
from anchormap.organizing.scoring.measures import (
    CLIP,
    Measure,
    beyond_goalposts,
    group_means,
    group_members,
    own_units,
    standardise,
    transformed,
    weighted_mean,
)
from anchormap.organizing.scoring.method import Choice, Learned, Tried
from anchormap.organizing.scoring.population import Population
from anchormap.organizing.scoring.scorer import Assessment, Sampler, Scored, Scorer, quadratic, score_draws
from anchormap.organizing.scoring.table import Fill, Rows, in_blocks, trust_in
from anchormap.results import beside
from anchormap.runtime import Runtime

ENDS = {"z": (-CLIP, CLIP), "range": (0.0, 1.0), "rank": (0.0, 1.0), "none": (-np.inf, np.inf)}
"""Where each scale holds its values."""
MOST_RANKED = 1_000_000
"""A sheet holds little more than this many lines."""
STEP = 0.25
"""A gradient is taken over so many standard deviations each way: ranks rise in steps, and a root is steep at 0."""


def geometric_mean(values: Matrix, weights: Vector) -> Vector:
    """Of what each row has, or NaN. One zero makes it zero."""
    mean = np.exp(weighted_mean(np.log(np.where(values == 0, 1, values)), weights))
    return np.where((values == 0) @ weights > 0, 0, mean)


def percentile_rank(values: Vector, ordered: Vector) -> Vector:
    """(rank - 1) / (n - 1) among `ordered`, where ties share their mean rank. A new value lies between two ranks."""
    twice = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.where(np.isnan(values), np.nan, (twice - 1) / (2 * len(ordered) - 2))


def _log_mean(first: Array, second: Array) -> Array:
    """The logarithmic mean of two numbers, from their logarithms."""
    return np.exp(np.maximum(first, second)) * exprel(-np.abs(first - second))


@dataclass(frozen=True)
class DeclaredIndex:
    """A `Method`. `weights` are the measures' shares of the whole, and `zero` and `one` the transformed values that the
    `scale` takes to those. Ranks are among the `ordered` values, which are transformed and rise from worst to best.

    `linear` is its tangent at the average row. That gives the z-scores for the map, and says which rows are sparse.
    """

    linear: Scorer
    fill: Fill
    scale: str
    mean: str
    gap_treatment: str
    weights: Vector
    zero: Vector
    one: Vector
    ordered: tuple[Vector, ...] = ()

    @property
    def measures(self) -> tuple[Measure, ...]:
        return self.linear.measures

    @property
    def counts(self) -> Mask:
        return self.weights > 0

    @property
    def average(self) -> Vector:
        return self.linear.average

    @property
    def parts(self) -> list[str]:
        return self.linear.parts

    @property
    def compared_by(self) -> Self:
        return self

    @property
    def no_workbook(self) -> str:
        if sum(map(len, self.ordered)) > MOST_RANKED:
            return f"With --scale rank the audit workbook must list every value, and there are over {MOST_RANKED:,}."
        return "A declared index has no audit workbook with --gaps fill." * (self.gap_treatment == "fill")

    @property
    def ends(self) -> tuple[float, float]:
        low, high = ENDS[self.scale]
        return 0.0 if self.mean == "geometric" else low, high

    @cached_property
    def root(self) -> Group:
        return group_tree(self.measures)

    @cached_property
    def base(self) -> float:
        """The score of the average row."""
        return float(self.index(self.average[None])[0])

    def _on_line(self, values: Matrix) -> Matrix:
        """The transformed values, moved and stretched so that `zero` and `one` are those."""
        return (transformed(values, self.measures) - self.zero) / (self.one - self.zero)

    def normalised(self, values: Matrix) -> Matrix:
        """Each value on the scale, where more is better. Gaps stay NaN."""
        scaled = self._on_line(values)
        if self.ordered:
            scaled = np.column_stack(list(map(percentile_rank, scaled.T, self.ordered)))
        if self.mean == "geometric" and self.scale == "none" and (scaled[:, self.counts] < 0).any():
            names = [
                m.name for m, own in zip(self.measures, (scaled < 0).any(axis=0) & self.counts, strict=True) if own
            ]
            raise InputError(
                f"A geometric mean needs values from 0 up, but --scale none leaves {listing(names, most=4)} below 0: "
                "a value is negative, or lower is better. Give --scale range."
            )
        return scaled.clip(*self.ends)

    def _estimates(self, z: Matrix, trust: Matrix) -> Matrix:
        """Each value as the row's reported ones suggest it, on the scale."""
        return self._near(own_units(self.fill.used(np.where(trust > 0, z, 0), trust), self.measures))

    def _near(self, values: Matrix) -> Matrix:
        """Values that nobody reported are put on the scale without being refused."""
        return replace(self, mean="arithmetic").normalised(values).clip(*self.ends)

    def used(self, values: Matrix) -> Matrix:
        """The normalised values, with fills if gaps are filled. A row that reports nothing that counts gets none."""
        scaled = self.normalised(values)
        if self.gap_treatment != "fill":
            return scaled
        is_gap = np.isnan(values)
        fills = self._estimates(standardise(values, self.measures), 1.0 - is_gap)
        return np.where(is_gap & (~is_gap & self.counts).any(axis=1, keepdims=True), fills, scaled)

    def _shares(self, groups: Sequence[Group]) -> Vector:
        return np.array([self.weights[group.columns].sum() for group in groups])

    def _levels(self, scaled: Matrix) -> dict[Group, Vector]:
        """Every group's value. A gap's weight passes to its siblings, at each level."""
        levels: dict[Group, Vector] = {}
        for group in reversed(list(self.root.walk())):
            mean = geometric_mean if group is self.root and self.mean == "geometric" else weighted_mean
            if group.children:
                levels[group] = mean(np.column_stack([levels[c] for c in group.children]), self._shares(group.children))
            else:
                levels[group] = mean(scaled[:, group.columns], self.weights[group.columns])
        return levels

    def joined(self, scaled: Matrix) -> Vector:
        return self._levels(scaled)[self.root]

    def index(self, values: Matrix) -> Vector:
        """The scores alone, with NaN where a row gets none."""
        return self.joined(self.used(values))

    def subindices(self, values: Matrix) -> dict[str, Vector]:
        levels = self._levels(self.used(values))
        return {group.name: levels[group] for group in self.root.walk() if group is not self.root}

    def _completed(self, scaled: Matrix) -> Matrix:
        """The same score without gaps: each takes the value of the nearest group above it that has one."""
        levels, whole = self._levels(scaled), scaled.copy()
        for group in reversed(list(self.root.walk())):
            own = whole[:, group.columns]
            whole[:, group.columns] = np.where(np.isnan(own), levels[group][:, None], own)
        return whole

    def _rises(self, start: Matrix, end: Matrix) -> Matrix:
        """What each measure adds to the score between two rows without gaps. The parts sum to the whole.

        A geometric mean is parted by the logarithmic mean Divisia index (Ang 2005), with a tiny number for a zero.
        """
        rises = (end - start) * self.weights
        if self.mean == "geometric":
            top, levels = self.root.children, [self._levels(each) for each in (start, end)]
            logs = [np.log(np.maximum(np.column_stack([own[group] for group in top]), 1e-300)) for own in levels]
            scores = [weighted_mean(own, self._shares(top)) for own in logs]
            for group, own in zip(top, np.nan_to_num(_log_mean(*scores)[:, None] / _log_mean(*logs)).T, strict=True):
                rises[:, group.columns] *= own[:, None]
        return rises

    def measure_contributions(self, values: Matrix) -> Matrix:
        """What each measure adds to the `base`. A gap has the part of whatever stands in for it."""
        return self._rises(self._near(self.average[None]), self._completed(self.used(values)))

    def _gradient(self, z: Matrix, scaled: Matrix) -> Matrix:
        """How the score of rows without gaps follows each z-score."""
        low, high = (self._near(own_units(z + step, self.measures)) for step in (-STEP, STEP))
        slopes = (high - low) / (2 * STEP) * self.weights
        if self.mean == "geometric":
            top, (levels, lows, highs) = self.root.children, map(self._levels, (scaled, low, high))
            means, shares = np.column_stack([levels[group] for group in top]), self._shares(top)
            for at, group in enumerate(top):
                is_own = np.arange(len(top)) == at
                ends = [geometric_mean(np.where(is_own, own[group][:, None], means), shares) for own in (lows, highs)]
                run = shares[at] * (highs[group] - lows[group])
                slopes[:, group.columns] *= ((ends[1] - ends[0]) / np.where(run > 0, run, np.inf))[:, None]
        return np.nan_to_num(slopes)

    def gradient(self, values: Matrix) -> Matrix:
        """How each row's score follows each z-score near where it is, as if no gap passed its weight on."""
        z, is_free = standardise(values, self.measures, np.inf), ~np.isnan(values) & ~self._is_held(values)
        return self._gradient(np.nan_to_num(z), self._completed(self.used(values))) * is_free

    def _mean_square_error(self, values: Matrix, score: Vector, noise: Matrix | None) -> Vector:
        """From the score that the row would have with no gaps and no sampling error, by the delta method."""
        z, gaussian = standardise(values, self.measures), self.linear.gaussian
        trust = trust_in(z, noise, gaussian)
        expected = np.where(trust < 1, self._estimates(z, trust), self.normalised(values))
        slopes = self._gradient(self.fill.used(np.nan_to_num(z), trust), expected)
        kept = self.fill.on_reported(slopes, trust)
        sampling = 0 if noise is None else np.nansum(kept**2 * noise, axis=1)
        return (self.joined(expected) - score) ** 2 + quadratic(slopes - kept, gaussian.covariance) + sampling

    def _as_z(self, scaled: Matrix) -> Matrix:
        """The z-scores of the values that have these places on the scale."""
        if self.ordered:
            ranks = (percentile_rank(own, own) for own in self.ordered)
            scaled = np.column_stack(list(map(np.interp, scaled.T, ranks, self.ordered)))
        mean, deviation = np.transpose([(m.coding.mean, (m.direction or 1) * m.coding.scale) for m in self.measures])
        return ((self.zero + scaled * (self.one - self.zero) - mean) / deviation).clip(-CLIP, CLIP)

    def _assess(self, values: Matrix, noise: Matrix | None = None) -> Assessment:
        score = np.nan_to_num(self.index(values), nan=self.base)
        parts = np.nan_to_num(self.measure_contributions(values)) @ group_members(self.measures)[1]
        own = self.linear.assess(standardise(values, self.measures))
        stand_ins = self._as_z(self._completed(self.used(values)))
        own = own._replace(filled=np.where(np.isnan(values) & ~np.isnan(stand_ins), stand_ins, own.filled))
        return own._replace(
            score=score, contributions=parts, gap_variance=self._mean_square_error(values, score, noise)
        )

    def score(self, rows: Rows, runtime: Runtime, z: Matrix | None = None) -> Scored:
        z = standardise(rows.values, self.measures) if z is None else z
        given = [rows.values] if rows.noise is None else [rows.values, rows.noise]
        own = Assessment(*in_blocks(self._assess, given, runtime))
        is_scored, is_sparse = self.linear.is_scored(z), self.linear.is_sparse(own)
        return Scored(z, own, own.score, own.contributions, is_scored, is_sparse, np.zeros(len(z), bool))

    def unbounded(self, rows: Rows) -> Vector:
        return np.nan_to_num(self.index(rows.values), nan=self.base)

    def bounded(self, score: Array) -> Array:
        return score

    def is_held(self, rows: Rows) -> Mask:
        return self._is_held(rows.values)

    def _is_held(self, values: Matrix) -> Mask:
        scaled, (low, high) = self._on_line(values), ENDS[self.scale]
        is_far = ((scaled < low) | (scaled > high)) & (not self.ordered)
        return is_far | beyond_goalposts(values, self.measures)

    def fills(self, scored: Scored) -> tuple[Matrix, Matrix]:
        return self.linear.fills(scored)

    def _draws(self, scored: Scored, rows: Indices | slice) -> Matrix:
        own = scored.assessment.take(rows)
        return score_draws(own.score, own, self.linear.judgement).clip(*self.ends)

    def sampler(self, field: Rows, scores: Vector) -> Sampler:
        return self._draws

    def class_chances(self, scored: Scored, classes: int) -> Matrix:
        return self.linear.class_chances(scored, classes)

    def group_weights(self, filled: Matrix) -> pd.DataFrame:
        """A group's weight is its stated share, and its influence its share of the spread of the contributions."""
        names, members = group_members(self.measures)
        parts = self._rises(self._near(self.average[None]), self._near(own_units(filled, self.measures))) @ members
        shares = {"weight": self.weights @ members, "influence": parts.std(axis=0) / parts.std(axis=0).sum()}
        columns = {name + end: own for name, own in shares.items() for end in ("", "_low", "_high")}
        table = pd.DataFrame({"group": names} | columns)
        return table.sort_values("weight", key=lambda own: -own.round(12), kind="stable", ignore_index=True)


def declared_scale(measures: Sequence[Measure], evidence: Evidence, scale: str | None, mean: str) -> str | None:
    """The scale of the index that was declared, or None where the linear score serves."""
    if not evidence.is_exact:
        if scale not in (None, "z") or mean == "geometric":
            given = "--mean geometric" if mean == "geometric" else f"--scale {scale}"
            raise InputError(
                f"{given} is for stated weights alone: weights that are learned from {evidence.kind} are those of a "
                "sum of z-scores. Leave it out, and the dictionary's transforms and goalposts still hold. "
                "Or give only --group-weights."
            )
        return None
    has_goalposts = any(np.isfinite(measure.limits).any() for measure in measures)
    scale = scale or ("range" if has_goalposts or mean == "geometric" else "z")
    if scale == "z" and mean == "geometric":
        raise InputError("--mean geometric needs values from 0 up, and z-scores are not. Give --scale range or rank.")
    return scale if scale != "z" or group_tree(measures).is_nested else None


def _anchors(measure: Measure, values: Vector, scale: str) -> tuple[float, float]:
    """The transformed values that the scale takes to 0 and to 1."""
    sign, coding = measure.direction or 1, measure.coding
    if scale == "z":
        return coding.mean, coding.mean + sign * coding.scale
    if scale != "range":
        return 0.0, sign
    ends = np.where(np.isfinite(measure.limits), measure.limits, [np.nanmin(values), np.nanmax(values)])
    zero, one = measure.transformed(ends)[::sign]
    return zero, one


def alternatives(
    index: DeclaredIndex, values: Matrix, scored: Scored, rated: Mask, runtime: Runtime
) -> Iterator[Tried]:
    """Each group's weight moved among its siblings, then equal weights, then the other treatment of gaps."""
    used, groups = index.used(values), list(index.root.walk())
    pairs = [(parent, child) for parent in groups for child in parent.children]
    weight = {group: index.weights[group.columns].sum() for group in groups}
    movable = [(parent, child) for parent, child in pairs if 0 < weight[child] < weight[parent] - 1e-12]
    for parent, child in sorted(movable, key=lambda pair: -weight[pair[1]].round(12))[:MOST_GROUPS]:
        for times in (1.25, 0.75, 0.0):
            moved = index.weights.copy()
            moved[child.columns] *= times
            moved[parent.columns] *= weight[parent] / moved[parent.columns].sum()
            yield (
                Choice.QUARTER if times else Choice.LEFT_OUT,
                child.name,
                times,
                replace(index, weights=moved).joined(used),
            )
    equal = group_means(index.measures) @ stated_shares(index.measures, [])[0]
    yield Choice.EQUAL, "", np.nan, replace(index, weights=equal).joined(used)
    other = replace(index, gap_treatment="fill" if index.gap_treatment == "reweight" else "reweight")
    yield Choice.GAPS, "", np.nan, in_blocks(lambda own: [other.index(own)], [values], runtime)[0]


def _notices(index: DeclaredIndex, rows: Rows, noun: str) -> Iterator[Notice]:
    for measure, values in zip(index.measures, rows.values.T, strict=True):
        (low, high), known = measure.limits, values[~np.isnan(values)]
        if (beyond := int(max((known < low).sum(), (known > high).sum()))) > len(known) / 2:
            message = (
                f"Of {count(len(known), noun)}, {beyond:,} lie beyond one goalpost of '{measure.name}', and so count "
                f"as equal in it. Its values run from {measure.printed(known.min())} to "
                f"{measure.printed(known.max())}: check that `worst` and `best` are in that unit."
            )
            yield Notice(Code.DECLARED, message)
    if index.mean == "geometric" and (zeros := int((index.index(rows.values) == 0).sum())):
        message = (
            f"The score of {count(zeros, noun)} is 0, whatever the other groups say: one group is at the foot of its "
            "scale, and the mean is geometric. With --scale range, a `worst` beyond every value avoids that."
        )
        yield Notice(Code.DECLARED, message)
    if rows.noise is not None:
        message = (
            "A declared index takes values as reported. Sampling error widens its intervals, but shrinks no value."
        )
        yield Notice(Code.DECLARED, message)


def learn_declared(population: Population, evidence: Evidence, gaps: str, scale: str, mean: str) -> Learned:
    measures, rows, stated = population.measures, population.table.rows, np.asarray(evidence.stated)
    exact, weights = exact_judgement(population, stated), group_means(measures) @ stated
    zero, one = np.transpose([_anchors(m, own, scale) for m, own in zip(measures, rows.values.T, strict=True)])
    signed = (transformed(rows.values, measures) / one).T if scale == "rank" else ()
    ordered = tuple(np.sort(own[~np.isnan(own)]) for own in signed)
    linear, fill = as_scorer(population, evidence, exact, gaps), population.table.fill.only_from(weights > 0)
    index = DeclaredIndex(linear, fill, scale, mean, gaps, weights, zero, one, ordered)
    # A measure may be flat near its mean, among ties or beyond a goalpost, and must still count.
    slopes = np.maximum(index.gradient(index.average[None]), 1e-9 * weights)
    tangent = replace(exact, intercept=np.full(2, index.base), weights=np.tile(slopes, (2, 1)))
    index = replace(index, linear=as_scorer(population, evidence, tangent, gaps))
    tables = weight_tables(tangent, measures, population.filled) | {
        Tables.GROUP_WEIGHTS: index.group_weights(population.filled),
        Tables.STATED_WEIGHTS: stated_table(measures, stated, exact),
        Tables.SUBINDICES: beside({"id": rows.ids}, index.subindices(rows.values)),
    }
    first, tried = np.full(len(population.table.core), np.nan), partial(alternatives, index, rows.values)
    notices = tuple(_notices(index, rows, population.table.layout.noun))
    return Learned(index, evidence, np.empty(0), first, tables, None, alternatives=tried, notices=notices)
