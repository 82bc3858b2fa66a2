"""From a row's measures to its score and its place on the map. Fitted rows and new ones go the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from anchormap.arrays import Array, Matrix, Vector
from anchormap.geometry.filling import tree_fill
from anchormap.geometry.whitening import AXES, Chart
from anchormap.models.weights import Net
from anchormap.ratings.intervals import class_chances
from anchormap.ratings.preparation import group_members, own_units, weights
from anchormap.ratings.sampling_error import with_sampling_error
from anchormap.ratings.scorer import Scorer
from anchormap.ratings.scoring import Assessment
from anchormap.runtime import Runtime
from anchormap.workflows.organizing.paper_method import NOT_LINEAR, PaperMethod

BLOCK_ROWS = 1_000


@dataclass(frozen=True)
class MetaFeatures:
    """Nets, with their meta-features on leading axes and their outputs on the ratings' own scales."""

    nets: tuple[Net, ...]
    center: Vector
    axes: Matrix
    low: Vector
    span: Vector

    def read(self, inputs: Matrix, device: str) -> tuple[Matrix, Matrix]:
        """Meta-features of shape (rows, axes), and the nets' mean outputs of shape (rows, outputs)."""
        from anchormap.nets.rating_nets import run_rating_nets

        axes = self.axes.astype(float)
        parts = [(meta @ axes, outputs.mean(axis=0).T) for meta, outputs in run_rating_nets(self.nets, inputs, device)]
        meta, outputs = (np.vstack(each) for each in zip(*parts, strict=True))
        return meta - self.center @ axes, self.low + self.span * outputs[:, : len(self.low)]


@dataclass(frozen=True)
class Placement:
    """Rows' scores, with the part that each group adds; and `others`, the classes' chances and the descriptors.

    `fills` has each gap's value in its own units. Its uncertainty is a standard deviation or, from the tree,
    the height of its folder.
    """

    score: Vector
    contributions: Matrix
    others: Matrix
    coordinates: Matrix
    is_far: Array
    fills: Matrix
    fill_uncertainty: Matrix
    assessment: Assessment


def _joined(parts: Sequence[Any]) -> Any:
    """Results for blocks of rows as one: arrays are joined, and what all blocks share is kept."""
    first = parts[0]
    if isinstance(first, Placement | Assessment):
        return type(first)(*(_joined([getattr(part, each.name) for part in parts]) for each in fields(first)))
    return np.concatenate(parts) if isinstance(first, np.ndarray) else first


@dataclass(frozen=True)
class FittedMap:
    """All that places a row."""

    scorer: Scorer
    meta_features: MetaFeatures
    chart: Chart
    turn: Matrix
    others: tuple[str, ...]
    classes: tuple[str, ...]
    paper: PaperMethod | None = None

    @property
    def groups(self) -> list[str]:
        return group_members(self.scorer.measures)[0] + ([NOT_LINEAR] if self.paper else [])

    def _parts(self, assessment: Assessment, inputs: Matrix, outputs: Matrix) -> tuple[Vector, Matrix]:
        if self.paper:
            return outputs[:, 0], self.paper.contributions(inputs, outputs[:, 0], self.scorer.measures)
        score, base = self.scorer.bounded(assessment.score), self.scorer.bounded(np.array(assessment.base))
        distance = assessment.score - assessment.base
        bend = np.divide(score - base, distance, out=np.ones(len(score)), where=np.abs(distance) > 1e-9)
        return score, assessment.contributions * bend[:, None]

    def unbent(self, z: Matrix) -> Vector:
        """The score before `bent` keeps it on the scale. Only the paper's method needs the nets for it."""
        if not self.paper:
            return self.scorer.assess(z).score
        return self.meta_features.read(tree_fill(z, self.paper.tree)[0] * weights(self.scorer.measures), "cpu")[1][:, 0]

    def bent(self, score: Vector) -> Vector:
        return score if self.paper else self.scorer.bounded(score)

    def place(self, z: Matrix, runtime: Runtime, noise: Matrix | None = None) -> Placement:
        """A block of rows at a time, so that only the results are ever held for them all."""
        from anchormap.nets.trainer import one_thread

        blocks = [slice(start, start + BLOCK_ROWS) for start in range(0, len(z), BLOCK_ROWS)]
        tasks = [(z[block], None if noise is None else noise[block], runtime.device) for block in blocks]
        with one_thread():
            return _joined(runtime.map("Placing rows", self._place, tasks, share="threads"))

    def _place(self, z: Matrix, noise: Matrix | None, device: str) -> Placement:
        assessment, measures = with_sampling_error(self.scorer.assess(z), self.scorer, noise), self.scorer.measures
        scales = np.array([measure.coding.scale for measure in measures])
        filled, doubt = tree_fill(z, self.paper.tree) if self.paper else (assessment.filled, assessment.spread * scales)
        fills, uncertainty = (
            np.where(np.isnan(z), each, np.nan).astype(np.float32) for each in (own_units(filled, measures), doubt)
        )
        meta, outputs = self.meta_features.read(inputs := filled * weights(measures), device)
        coordinates, is_far = self.chart.place(meta)
        turned = np.pad(coordinates, ((0, 0), (0, AXES - coordinates.shape[1]))) @ self.turn
        score, contributions = self._parts(assessment, inputs, outputs)
        if self.classes:
            centre, classes = score if self.paper else assessment.score, len(self.classes)
            outputs[:, 1 : 1 + classes] = class_chances(centre, assessment, self.scorer.judgement, classes)
        return Placement(score, contributions, outputs[:, 1:], turned, is_far, fills, uncertainty, assessment)
