"""Which features act together along each anchor (Chen 2023, App. D)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, chunks, correlations, sample
from anchormap.attribution.association import Levels
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.directions import RankedAnchors
from anchormap.explaining.anchors.trees import cross_validated_tree, leaf_of, make_questions
from anchormap.explaining.anchors.views import AnchorViews
from anchormap.messages import listing
from anchormap.models.resampling import Fit
from anchormap.results import by_anchor, stacked
from anchormap.tables.dictionary import Dictionary

TOP_PAIRS = 3
LEAST_STRENGTH = 0.01
"""A pair interacts only if its squared mixed difference is at least this share of the function's variance."""


@dataclass(frozen=True)
class Hybrids:
    """A function with several outputs, on mixtures of `rows` and a `baseline`. A feature is a set of columns."""

    function: Callable[[Matrix], Matrix]
    rows: Matrix
    baseline: Vector
    features: Sequence[slice]

    def __call__(self, chosen: Mask, *, others: bool) -> Array:
        """For each line of `chosen` (sets, features): those features from the row and the rest from the
        baseline or, with `others`, the reverse. Gives (sets, rows, outputs)."""
        values = []
        for part in chunks(len(chosen), width=self.rows.size):
            columns = np.zeros((len(chosen[part]), 1, len(self.baseline)), bool)
            for feature, own in enumerate(self.features):
                columns[:, 0, own] = chosen[part, feature, None]
            mixed = np.where(columns != others, self.rows, self.baseline)
            values.append(self.function(mixed.reshape(-1, len(self.baseline))).reshape(*mixed.shape[:2], -1))
        return np.nan_to_num(np.concatenate(values))


def pair_strengths(hybrids: Hybrids) -> tuple[Indices, Indices, Matrix]:
    """Each pair of features, and its squared mixed difference as (pairs, outputs).

    It is averaged over the rows and over two contexts: all else from the row, and all else from the baseline.
    """
    size = len(hybrids.features)
    (first, second), single = np.triu_indices(size, 1), np.eye(size, dtype=bool)
    sets = np.vstack([np.zeros(size, bool), single, single[first] | single[second]])
    strengths = []
    for others in (False, True):
        none, one, both = np.split(hybrids(sets, others=others), [1, size + 1])
        strengths.append(((both - one[first] - one[second] + none) ** 2).mean(axis=1))
    return first, second, np.mean(strengths, axis=0)


def islands(size: int, first: Indices, second: Indices, strength: Vector, variance: float) -> list[Indices]:
    """The sets that the strongest pairs merge into."""
    top = np.argsort(-strength, kind="stable")[:TOP_PAIRS]
    top = top[strength[top] > LEAST_STRENGTH * variance]
    labels = connected_components(coo_array((np.ones(len(top)), (first[top], second[top])), (size, size)), False)[1]
    return [np.flatnonzero(labels == label) for label in dict.fromkeys(labels[first[top]])]


def credit(hybrids: Hybrids, members: Indices) -> Matrix:
    """f(the baseline with this set from the row) - f(the baseline), as (rows, outputs)."""
    sets = np.zeros((2, len(hybrids.features)), bool)
    sets[1, members] = True
    return np.diff(hybrids(sets, others=False), axis=0)[0]


SCREENED = 30
# Eight leaves are well fixed by so many rows.
TREE_ROWS = 2_500
HYBRID_CELLS = 100_000_000
PAIRS_KEPT = 20


def _tree_table(levels: Levels, features: Sequence[str], projection: Vector, *, seed: int) -> pd.DataFrame:
    """The leaves of the optimal tree from the first of the ranked `features` to the view rows' projection."""
    columns = {column.name: column for column in levels.columns}
    is_counted = np.isin(levels.rows, levels.one_each(levels.rows))
    chosen = sample(np.flatnonzero(is_counted & ~np.isnan(projection)), TREE_ROWS, seed=seed)
    questions = make_questions([columns[name] for name in features[:SCREENED]], levels.rows[chosen])
    leaves, explained = cross_validated_tree(questions.answers, projection[chosen], seed=seed)
    leaf = leaf_of(questions.answers, leaves)
    sizes = np.bincount(leaf)
    table = pd.DataFrame(
        {
            "rule": map(questions.rule, leaves),
            "rows": sizes,
            "mean_projection": np.bincount(leaf, projection[chosen]) / sizes,
        }
    )
    table = table.assign(depth=max(map(len, leaves)), held_out_r_squared=explained)
    return table.sort_values("mean_projection", ascending=False, kind="stable")


def _typical(inputs: Matrix, features: Sequence[slice]) -> Vector:
    """The baseline: each number's median, and the commonest pattern of a feature that has several columns."""
    baseline = np.quantile(inputs, 0.5, axis=0, method="lower")
    for own in (own for own in features if own.stop - own.start > 1):
        patterns, firsts, sizes = np.unique(inputs[:, own], axis=0, return_index=True, return_counts=True)
        if sizes.max() > len(inputs) / 20 or np.isin(inputs[:, own], (0, 1)).all():
            baseline[own] = patterns[np.lexsort((firsts, -sizes))[0]]
    return baseline


def interaction_tables(
    ranked: RankedAnchors, fit: Fit, dictionary: Dictionary, *, seed: int
) -> dict[str, pd.DataFrame]:
    """Archipelago for the anchors that are shown, if the model can embed altered rows."""
    if not (places := list(ranked.shown.values())) or (net_inputs := fit.outputs.net_inputs) is None:
        return {}
    rows, anchor_set = fit.part.view_rows, ranked.sets[0].take(places)
    projections = ranked.projections[rows][:, places]
    some = sample(np.arange(len(rows)), 1_000, seed=seed)
    inputs = net_inputs.inputs[rows[some]]
    relevance = np.abs(correlations(inputs, np.nan_to_num(projections[some]))).max(axis=1)
    names = sorted(net_inputs.features, key=lambda name: -relevance[net_inputs.features[name]].max(initial=0))[
        :SCREENED
    ]
    if len(names) < 2:
        return {}
    features = [net_inputs.features[name] for name in names]
    budget = int(np.clip(HYBRID_CELLS // (len(names) ** 2 * (inputs.shape[1] + 10 * len(anchor_set.center))), 8, 100))
    chosen = inputs[sample(np.arange(len(inputs)), budget, seed=seed)]
    hybrids = Hybrids(
        lambda mixed: anchor_set.project(net_inputs.embed(mixed)), chosen, _typical(inputs, features), features
    )
    first, second, strengths = pair_strengths(hybrids)
    labels = np.array([dictionary.label(name) for name in names], dtype=object)
    parts: dict[str, dict[str, pd.DataFrame]] = {}
    for at, anchor in enumerate(anchor_set.anchors):
        variance = max(float(np.nanvar(projections[:, at])), 1e-12)
        pairs = pd.DataFrame(
            {
                "feature": np.array(names, object)[first],
                "other": np.array(names, object)[second],
                "strength": strengths[:, at] / variance,
            }
        )
        sets = [
            (listing(labels[members], quote=False), float(np.abs(credit(hybrids, members)[:, at]).mean()), len(chosen))
            for members in islands(len(names), first, second, strengths[:, at], variance)
        ]
        table = pd.DataFrame(sets, columns=["features", "mean_absolute_credit", "rows"]).astype(
            {"mean_absolute_credit": float, "rows": int}
        )
        strongest = pairs.nlargest(PAIRS_KEPT, "strength")
        parts[anchor.name] = {Tables.INTERACTIONS: strongest, Tables.INTERACTION_SETS: table}
    return by_anchor(parts)


def tree_tables(
    ranked: RankedAnchors, views: AnchorViews, features: pd.DataFrame, *, seed: int
) -> dict[str, pd.DataFrame]:
    """Trees for the anchors that are shown."""
    if (tests := views.tests) is None:
        return {}
    leading, viewed = features.groupby("anchor")["feature"].agg(list), ranked.projections[views.rows]
    trees = {
        name: _tree_table(tests.levels, leading[name], viewed[:, at], seed=seed) for name, at in ranked.shown.items()
    }
    return {Tables.TREES: stacked(trees, "anchor")} if trees else {}
