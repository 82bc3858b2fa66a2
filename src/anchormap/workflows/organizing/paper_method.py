"""`--method paper`: gaps are filled from the tree, the nets learn the first ratings, and theirs is the score."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from anchormap.arrays import Matrix, Vector
from anchormap.geometry.filling import tree_fill
from anchormap.geometry.trees import Tree
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.judgement import (
    holdouts,
    membership,
)
from anchormap.ratings.preparation import Measure, group_members, weights
from anchormap.ratings.scorer import Scorer
from anchormap.runtime import Runtime
from anchormap.workflows.organizing.deck import PreparedTable
from anchormap.workflows.organizing.targets import NetTargets, first_outputs, net_targets

if TYPE_CHECKING:
    from anchormap.nets.rating_nets import NetGroup

NET_FOLDS = 8
NOT_LINEAR = "(not linear)"


@dataclass(frozen=True)
class PaperMethod:
    """Once the nets are taught, `slopes` is the straight line nearest to their score, intercept last. That is
    all that can be said of the groups' parts."""

    tree: Tree
    slopes: Vector = field(default_factory=lambda: np.zeros(0))

    def targets(self, z: Matrix, scorer: Scorer, first: Matrix) -> NetTargets:
        return net_targets(tree_fill(z, self.tree)[0] * weights(scorer.measures), first)

    def fitted_to(self, inputs: Matrix, score: Vector) -> "PaperMethod":
        from sklearn.linear_model import Ridge

        line = Ridge(alpha=1.0).fit(inputs.astype(float), score)
        return replace(self, slopes=np.append(line.coef_, line.intercept_))

    def contributions(self, inputs: Matrix, score: Vector, measures: Sequence[Measure]) -> Matrix:
        """Each group's part of the line, and last what the line leaves."""
        parts = (inputs * self.slopes[:-1]) @ group_members(measures)[1]
        return np.column_stack([parts, score - parts.sum(axis=1) - self.slopes[-1]])


def held_out_by_nets(
    prepared: PreparedTable, evidence: Evidence, targets: NetTargets, group: "NetGroup", seed: int, runtime: Runtime
) -> Vector:
    """Each card's mean output from the nets of one group that never learned from its rows."""
    from anchormap.nets.rating_nets import RatingLoss, teach

    averaging, folds = (
        membership(evidence.cards, len(prepared.z))[:, prepared.core],
        min(NET_FOLDS, len(evidence.cards)),
    )
    is_held = holdouts(averaging, folds, seed=seed)[0][:, None] == np.arange(len(group.nets)) % folds
    loss = RatingLoss(targets.wanted, averaging.T @ is_held.astype(float) > 0)
    outputs = first_outputs(teach([group], targets.inputs, [loss], runtime)[0].nets, targets.inputs, runtime.device)
    return targets.low[0] + targets.span[0] * ((averaging @ outputs.T) * is_held).sum(axis=1) / is_held.sum(axis=1)
