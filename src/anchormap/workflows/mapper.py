"""From a row's measures to its score and its place on the map. Fitted rows and new ones go the same way."""

from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Array, Matrix, Vector
from anchormap.geometry.filling import GaussianModel, tree_fill
from anchormap.geometry.trees import Tree
from anchormap.geometry.whitening import AXES, Chart
from anchormap.models.weights import Net
from anchormap.ratings.judgement import Judgement
from anchormap.ratings.preparation import Measure, group_members, weights
from anchormap.ratings.scoring import Assessment, assess, on_scale

NOT_LINEAR = "(not linear)"


@dataclass(frozen=True)
class Scorer:
    """The linear judgement, and the scale that its scores stay on: (low, high, margin)."""

    measures: tuple[Measure, ...]
    gaussian: GaussianModel
    judgement: Judgement
    scale: tuple[float, float, float]

    def assess(self, z: Matrix) -> Assessment:
        return assess(z, self.judgement, self.gaussian, self.measures)

    def bounded(self, score: Vector) -> Vector:
        return on_scale(score, *self.scale)


@dataclass(frozen=True)
class Reader:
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
    """Rows' scores, with the part that each group adds; and `others`, the nets' further outputs."""

    score: Vector
    contributions: Matrix
    others: Matrix
    coordinates: Matrix
    is_far: Array
    assessment: Assessment


@dataclass(frozen=True)
class Mapper:
    """With a `tree` it is the paper's method: that fill, and the nets' score. `slopes` is then the straight
    line nearest to that score, intercept last, which is all that can be said of the groups' parts."""

    scorer: Scorer
    reader: Reader
    chart: Chart
    turn: Matrix
    others: tuple[str, ...]
    classes: tuple[str, ...]
    tree: Tree | None
    slopes: Vector | None

    @property
    def groups(self) -> list[str]:
        return group_members(self.scorer.measures)[0] + [NOT_LINEAR] * (self.slopes is not None)

    def _parts(self, assessment: Assessment, inputs: Matrix, outputs: Matrix) -> tuple[Vector, Matrix]:
        if self.slopes is not None:
            parts = (inputs * self.slopes[:-1]) @ group_members(self.scorer.measures)[1]
            return outputs[:, 0], np.column_stack([parts, outputs[:, 0] - parts.sum(axis=1) - self.slopes[-1]])
        score, base = self.scorer.bounded(assessment.score), self.scorer.bounded(np.array(assessment.base))
        distance = assessment.score - assessment.base
        bend = np.divide(score - base, distance, out=np.ones(len(score)), where=np.abs(distance) > 1e-9)
        return score, assessment.contributions * bend[:, None]

    def place(self, z: Matrix, device: str) -> Placement:
        assessment = self.scorer.assess(z)
        inputs = (assessment.filled if self.tree is None else tree_fill(z, self.tree)[0]) * weights(
            self.scorer.measures
        )
        meta, outputs = self.reader.read(inputs, device)
        coordinates, is_far = self.chart.place(meta)
        shares = outputs[:, 1 : 1 + len(self.classes)]
        shares /= shares.sum(axis=1, keepdims=True)
        padded = np.pad(coordinates, ((0, 0), (0, AXES - coordinates.shape[1])))
        return Placement(
            *self._parts(assessment, inputs, outputs), outputs[:, 1:], padded @ self.turn, is_far, assessment
        )
