"""Anchor directions, and how far each row points along them."""

import numpy as np

from anchormap.arrays import Indices, Matrix, Vector, chunks

# Shorter than this share of the centre's length, a difference of embeddings is rounding noise.
ROUNDING = 1e-7
LENGTH_DRAWS = 999


def mean_embedding(embedding: Matrix, rows: Indices) -> Vector:
    parts = chunks(len(rows), width=embedding.shape[1])
    return np.sum([embedding[rows[part]].sum(axis=0, dtype=float) for part in parts], axis=0) / len(rows)


def _units(vectors: Matrix, center: Vector) -> Matrix:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > ROUNDING * np.linalg.norm(center), lengths, np.nan)


def project(embeddings: Matrix, directions: Matrix, *, center: Vector) -> Matrix:
    """Cosine between each centred embedding and each anchor, as (rows, anchors) (Chen 2023, eq. 7).

    A row at the centre, or an anchor of no length, has no angle and gives NaN.
    """
    anchors = _units(directions, center)
    cosines = np.empty((len(embeddings), len(directions)))
    for part in chunks(len(embeddings), width=embeddings.shape[1]):
        cosines[part] = _units(embeddings[part] - center, center) @ anchors.T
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
