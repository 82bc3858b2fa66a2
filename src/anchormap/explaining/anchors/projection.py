"""Anchor directions, how far each row points along them, and how much of that is only risk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anchormap.arrays import Indices, Mask, Matrix, Vector, chunks
from anchormap.models.erasure import Eraser

# Shorter than this share of the centre's length, a difference of embeddings is rounding noise.
ROUNDING = 1e-7
LENGTH_DRAWS = 999


def mean_embedding(embedding: Matrix, rows: Indices) -> Vector:
    parts = chunks(len(rows), width=embedding.shape[1])
    return np.sum([embedding[rows[part]].sum(axis=0, dtype=float) for part in parts], axis=0) / len(rows)


def _units(vectors: Matrix, center: Vector) -> Matrix:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > ROUNDING * np.linalg.norm(center), lengths, np.nan)


def project(embeddings: Matrix, directions: Matrix, *, center: Vector, eraser: Eraser | None = None) -> Matrix:
    """Cosine between each centred embedding and each anchor, as (rows, anchors) (Chen 2023, eq. 7).

    A row at the centre, or an anchor of no length, has no angle and gives NaN.
    """
    anchors = _units(directions, center)
    cosines = np.empty((len(embeddings), len(directions)))
    for part in chunks(len(embeddings), width=embeddings.shape[1]):
        own = embeddings[part] if eraser is None else eraser(embeddings[part])
        cosines[part] = _units(own - center, center) @ anchors.T
    return np.clip(cosines, -1, 1, out=cosines)


def length_p(centred: Matrix, size: int, length: float, *, seed: int) -> float:
    """How often `size` random anchor rows give a direction at least this long, counting this one.

    `centred` holds the anchor rows' embeddings less their mean.
    """
    rng = np.random.default_rng(seed)
    longer = 0
    for part in chunks(LENGTH_DRAWS, width=len(centred) // 8):
        members = np.zeros((part.stop - part.start, len(centred)))
        for row in members:
            row[rng.choice(len(centred), size, replace=False, shuffle=False)] = 1 / size
        longer += int((np.linalg.norm(members @ centred, axis=1) >= length * (1 - 1e-9)).sum())
    return (longer + 1) / (LENGTH_DRAWS + 1)


def top_rows(projection: Vector, share: float) -> Indices:
    """Rows at or above the ceil((1 - share) n)-th smallest projection (App. G), among those with one."""
    known = np.sort(projection[~np.isnan(projection)])
    if len(known) == 0:
        return np.array([], dtype=int)
    place = int(np.ceil(round((1 - share) * len(known), 9)))
    return np.flatnonzero(projection >= known[max(place, 1) - 1])


@dataclass(frozen=True)
class Anchor:
    """A direction from the centre of the anchor rows to the centre of the `members` among them."""

    name: str
    kind: str
    members: Indices
    direction: Vector
    length_p: float = np.nan
    examples: int = 0


@dataclass(frozen=True)
class AnchorSet:
    """One embedding's anchors. They lie in what the `eraser` leaves of it, and erasing twice changes nothing more."""

    center: Vector
    anchors: tuple[Anchor, ...]
    eraser: Eraser | None = None

    @property
    def directions(self) -> Matrix:
        return np.array([anchor.direction for anchor in self.anchors]).reshape(-1, len(self.center))

    def project(self, embeddings: Matrix) -> Matrix:
        return project(embeddings, self.directions, center=self.center, eraser=self.eraser)

    def take(self, order: Sequence[int], names: Sequence[str] | None = None) -> "AnchorSet":
        """The anchors at these places, under new names if given."""
        anchors = [self.anchors[at] for at in order]
        names = [anchor.name for anchor in anchors] if names is None else names
        return replace(self, anchors=tuple(replace(a, name=n) for a, n in zip(anchors, names, strict=True)))


def beyond_risk(values: Matrix, log_risk: Vector) -> Matrix:
    """What is left of each column after a smooth function of the risk."""
    knots = np.quantile(log_risk, np.linspace(0, 1, 7))
    basis = np.column_stack([np.ones(len(log_risk)), np.clip(log_risk[:, None], knots[:-1], knots[1:])])
    return values - basis @ np.linalg.lstsq(basis, values)[0]


def risk_shares(viewed: Matrix, log_risk: Vector | None, fold: Indices) -> Vector | float:
    """For each anchor, the share of its projections' variance that the risk score gives. Each fold's score has its
    own zero and scale."""
    if log_risk is None or not viewed.size:
        return np.nan
    viewed, (left, whole) = np.nan_to_num(viewed), np.zeros((2, viewed.shape[1]))
    for own in (fold == number for number in np.unique(fold)):
        left += beyond_risk(viewed[own], log_risk[own]).var(axis=0)
        whole += viewed[own].var(axis=0)
    return 1 - left / np.maximum(whole, 1e-300)


def two_kinds(embedding: Matrix, log_risk: Vector) -> Mask:
    """Two means, started from either side of the main axis of what the risk leaves."""
    left = beyond_risk(embedding, log_risk)
    side = left @ np.linalg.eigh(left.T @ left)[1][:, -1] > 0
    for _ in range(20):
        if side.any() and not side.all():
            first, second = left[side].mean(axis=0), left[~side].mean(axis=0)
            side = (left - (first + second) / 2) @ (first - second) > 0
    return side
