"""What a metric does for the ratings (Cloninger et al. 2016, 4.2). Each is run on the nets' and on Euclid's."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

from anchormap.arrays import Indices, Matrix, Vector, chunks
from anchormap.geometry.diffusion import fit_diffusion
from anchormap.geometry.kernel import SCALE_NEIGHBOUR, squared_distances

SCALES = (5, 10, 20, 50, 100, 200)
BANDS = 4


def neighbours(points: Matrix) -> Indices:
    """Each row's ten nearest others."""
    number, found = min(10, len(points) - 1), []
    for part in chunks(len(points), width=len(points)):
        squared = squared_distances(points[part], points)
        squared[np.arange(len(squared)), np.arange(len(points))[part]] = np.inf
        found.append(np.argpartition(squared, number - 1, axis=1)[:, :number])
    return np.vstack(found)


def _papers_kernel(ordered: Matrix, squared: Matrix, neighbour: int) -> Matrix:
    """The kernel whose eps is the square of the mean distance to the given neighbour."""
    return np.exp(-squared / max(np.sqrt(ordered[:, min(neighbour, len(ordered) - 1)]).mean() ** 2, 1e-300))


def affinity_tails(points: Matrix, rating: Vector) -> pd.DataFrame:
    """The share of pairs with affinity above each threshold, for equal and unequal first ratings (Fig. 5)."""
    squared = pdist(points, "sqeuclidean")
    affinity = _papers_kernel(np.sort(squareform(squared), axis=1), squared, SCALE_NEIGHBOUR)
    equal, thresholds = pdist(rating[:, None]) == 0, np.arange(20) / 20
    tails = {
        name: np.cumsum(np.histogram(affinity[pairs], np.r_[thresholds, 1])[0][::-1])[::-1]
        for name, pairs in (("equal", equal), ("unequal", ~equal))
    }
    shares = {name: tail / max(tail[0], 1) for name, tail in tails.items()}
    # A ratio that rests on a handful of pairs is noise.
    ratio = shares["unequal"] / np.where(tails["equal"] >= 10, shares["equal"], np.nan)
    return pd.DataFrame({"threshold": thresholds, **shares, "ratio": ratio})


def concentration(points: Matrix) -> pd.DataFrame:
    """The share of rows that holds half of a row's transition probability (eq. 12), over scales (Fig. 6)."""
    ordered = np.sort(squareform(pdist(points, "sqeuclidean")), axis=1)
    lines = []
    for neighbour in (scale for scale in SCALES if scale < len(points)):
        mass = _papers_kernel(ordered, ordered, neighbour).cumsum(axis=1)
        shares = ((mass < mass[:, -1:] / 2).sum(axis=1) + 1) / len(points)
        lines.append((neighbour, shares.mean(), shares.std()))
    return pd.DataFrame(lines, columns=["neighbour", "mean_share", "sd_share"])


def spectrum(points: Matrix) -> pd.DataFrame:
    """Eigenvalues, and their powers at the mixing time. Those above 0.01 count as dimensions."""
    landmarks = np.unique(points, axis=0)
    fit = fit_diffusion(landmarks, partial(squared_distances, landmarks=landmarks), number=40)
    return pd.DataFrame({"number": np.arange(len(fit.values)) + 1, "eigenvalue": fit.values, "power": fit.weights()})


def rating_bands(first: Vector, final: Vector) -> pd.DataFrame:
    """Rows by first and final rating, in four equal bands of the first ratings' range (Table 1)."""
    edges = np.linspace(first.min(), first.max(), BANDS + 1)
    counts = np.histogram2d(first, np.clip(final, edges[0], edges[-1]), [edges, edges])[0].astype(int)
    names = [f"{low:.3g} to {high:.3g}" for low, high in itertools.pairwise(edges)]
    return pd.DataFrame({"first_rating": names} | dict(zip(names, counts.T, strict=True)))


def separation(first: Vector, final: Vector) -> dict[str, float]:
    """Both sides of Lemma 3.3. It doesn't hold as printed, so they are reported and never compared."""
    unequal = pdist(first[:, None]) > 0
    others = len(first) - np.unique(first, return_counts=True)[1].min()
    scores, ratings = (pdist(each[:, None], "sqeuclidean")[unequal].mean() for each in (final, first))
    penalty = 2 * others * len(first) / (2 * unequal.sum()) * np.mean((first - final) ** 2)
    return {"left": float(scores), "right": float(ratings - penalty)}
