"""The nets of the map, taught on the core rows. Importing this loads torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.models.weights import Net
from anchormap.nets.rating_nets import NetGroup, RatingLoss, descriptor_nets, pretrain, run_rating_nets, teach
from anchormap.nets.trainer import one_thread
from anchormap.organizing.paper.fitted_map import MetaFeatures
from anchormap.runtime import Runtime

META_AXES = 96
# Nets that learn the groups keep little beyond their first ten axes.
DESCRIPTOR_AXES = 24
# A descriptor's mean is taught as a half, and this many standard deviations fill the output's range.
DEVIATIONS = 8
# In the loss, the score counts twice the strongest contrast between groups.
SCORE_WEIGHT, CONTRAST_WEIGHT = 0.5, 0.25
# The score is at least so much longer than any other axis. Much longer, and its harmonics crowd out the groups.
SCORE_LENGTH = 1.5
# Groups that differ by less than this share of their variance only repeat the score, and aren't magnified further.
LEAST_CONTRAST = 0.02


def leading_axes(points: Matrix, number: int = META_AXES) -> tuple[Vector, Matrix, float]:
    """The center, the axes as columns, and the share of variance that they keep."""
    center = points.mean(axis=0)
    centered = points - center
    _, spread, axes = randomized_svd(centered, number, n_iter=3, random_state=0)
    return center, axes.T, float((spread**2).sum() / np.square(centered).sum(dtype=float))


def _first_layers(nets: Sequence[Net], inputs: Matrix, device: str) -> Matrix:
    return np.vstack([part.astype(np.float32) for part, _ in run_rating_nets(nets, inputs, device)])


def _first_outputs(nets: Sequence[Net], inputs: Matrix, device: str) -> Matrix:
    """Each net's first output, as (nets, rows)."""
    return np.hstack([outputs[:, 0] for _, outputs in run_rating_nets(nets, inputs, device)])


@dataclass(frozen=True)
class Taught:
    """Nets that have learned `wanted` from `inputs`, and the autoencoders that they began as.

    `halves` has the mean first outputs of two independent halves of the nets, as (rows, 2).
    """

    features: MetaFeatures
    inputs: Matrix
    wanted: Matrix
    variance_kept: float
    halves: Matrix
    untaught: list[NetGroup]

    @property
    def autoencoders(self) -> list[Net]:
        return [net for group in self.untaught for net in group.nets]

    def untaught_features(self, device: str) -> Matrix:
        layers = _first_layers(self.autoencoders, self.inputs, device)
        center, axes, _ = leading_axes(layers)
        return ((layers - center) @ axes).astype(float)

    def held_out(self, averaging: sparse.csr_array, fold: Indices, runtime: Runtime) -> Vector:
        """Each card's mean output from the nets of one group that never learned from the rows of its fold."""
        group = self.untaught[0]
        is_held = fold[:, None] == np.arange(len(group.nets)) % (fold.max() + 1)
        loss = RatingLoss(self.wanted, averaging.T @ is_held.astype(float) > 0)
        outputs = _first_outputs(teach([group], self.inputs, [loss], runtime)[0].nets, self.inputs, runtime.device)
        means = ((averaging @ outputs.T) * is_held).sum(axis=1) / is_held.sum(axis=1)
        return self.features.low[0] + self.features.span[0] * means


def descriptor_weights(standard: Matrix, shares: Vector) -> Vector:
    """The loss's weights for standardised columns: the score, and then groups with these shares of it.

    Shares alone won't do: those of many groups, or of groups that go together, would be lost to the weight decay.
    """
    score, groups = standard[:, :1], standard[:, 1:]
    beyond = (groups - score * (score * groups).mean(axis=0)) * np.sqrt(shares)
    contrast = np.linalg.norm(beyond, 2) ** 2 / len(beyond)
    return np.r_[SCORE_WEIGHT, CONTRAST_WEIGHT * shares / max(contrast, LEAST_CONTRAST * shares.max())]


def _score_first(meta: Matrix, score: Vector) -> Matrix:
    """New axes for centred meta-features: their prediction of the score, and then the leading axes of what is left.

    A first layer's spread follows its inputs' too, so a score that varies less than the measures would be lost.
    """
    slopes = np.linalg.lstsq(meta, score, rcond=1e-3)[0]
    predicted = meta @ slopes
    length = max(float(np.linalg.norm(predicted)), 1e-12)
    along = meta.T @ predicted / length
    rest = np.eye(len(slopes)) - np.outer(slopes / length, along)
    _, spreads, axes = np.linalg.svd(meta @ rest, full_matrices=False)
    wanted = max(float(np.linalg.norm(along)), SCORE_LENGTH * spreads[0])
    return np.column_stack([slopes * wanted / length, rest @ axes.T])


def teach_descriptors(inputs: Matrix, standard: Matrix, shares: Vector, *, seed: int, device: str) -> MetaFeatures:
    """Nets that learn standardised columns, which may have gaps: a score, and the means of groups with these shares."""
    wanted = np.clip(0.5 + standard / DEVIATIONS, 0, 1)
    loss = RatingLoss(wanted, weights=descriptor_weights(np.nan_to_num(standard), shares))
    with one_thread():
        nets = descriptor_nets(inputs, loss, seed=seed, device=device)
        layers = _first_layers(nets, inputs, device)
    center, axes, _ = leading_axes(layers, DESCRIPTOR_AXES)
    axes = axes @ _score_first((layers - center) @ axes.astype(float), np.nan_to_num(standard[:, 0]))
    span = np.full(standard.shape[1], float(DEVIATIONS))
    return MetaFeatures(nets, center, axes, -span / 2, span)


def teach_nets(inputs: Matrix, values: Matrix, *, seed: int, runtime: Runtime) -> Taught:
    """`values` are read back on their own scales."""
    low, device = np.nanmin(values, axis=0), runtime.device
    span = np.maximum(np.nanmax(values, axis=0) - low, 1e-12)
    wanted = (values - low) / span
    with runtime.stage("nets"):
        untaught = pretrain(inputs, seed=seed, runtime=runtime)
        groups = teach(untaught, inputs, [RatingLoss(wanted)] * len(untaught), runtime)
        nets = tuple(net for group in groups for net in group.nets)
        center, axes, kept = leading_axes(_first_layers(nets, inputs, device))
        means = [_first_outputs(group.nets, inputs, device).mean(axis=0) for group in groups]
    halves = low[0] + span[0] * np.column_stack([means[0] + means[3], means[1] + means[2]]) / 2
    return Taught(MetaFeatures(nets, center, axes, low, span), inputs, wanted, kept, halves, untaught)
