"""The diffusion map as an estimator of scikit-learn, which is slow to import."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from anchormap.arrays import Matrix, sample
from anchormap.diffusion import EIGENVECTORS, NEIGHBOURS, fit_diffusion, independent_axes, squared_distances
from anchormap.messages import InputError, require_whole


class DiffusionMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Diffusion coordinates from a sparse kernel, with Nyström's extension to new rows.

    Equal rows count once, and the rows' order doesn't matter.

    Args:
        n_components: The number of coordinates.
        n_neighbors: Two rows are joined if either is among this many nearest to the other, itself included.
        epsilon: The kernel is exp(-squared distance / epsilon). By default each row has its own scale,
            from its tenth neighbour.
        t: Coordinates are eigenvectors times eigenvalues to this power. None takes 1 / (1 - lambda_1).
        skip_harmonics: Whether to pass over eigenvectors that the earlier ones predict.
        max_landmarks: Beyond this many distinct rows a sample is fitted, and the rest are placed.
        random_state: The seed of that sample.

    Attributes:
        embedding_: The fitted rows' coordinates, of shape (n_samples, n_components).
        eigenvalues_: The Markov matrix's eigenvalue for each coordinate.
        n_pieces_: The number of pieces in the graph. Several are joined by a small uniform jump.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int = NEIGHBOURS,
        epsilon: float | None = None,
        t: float | None = 1.0,
        skip_harmonics: bool = False,
        max_landmarks: int = 5_000,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.epsilon = epsilon
        self.t = t
        self.skip_harmonics = skip_harmonics
        self.max_landmarks = max_landmarks
        self.random_state = random_state

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit to rows of shape (n_samples, n_features); `y` is ignored."""
        X = validate_data(self, X, dtype=float, ensure_min_samples=2)
        distinct, seed = np.unique(X, axis=0), int(check_random_state(self.random_state).randint(2**31))
        self._landmarks = distinct[sample(np.arange(len(distinct)), self.max_landmarks, seed=seed)]
        require_whole("n_neighbors", self.n_neighbors, 2, 10**6)
        require_whole(
            "n_components, which is less than the distinct rows,", self.n_components, 1, len(self._landmarks) - 1
        )
        if self.epsilon is not None and not self.epsilon > 0:
            raise InputError(f"epsilon is {self.epsilon}. Give a number above 0, or None.")
        number = self.n_components + EIGENVECTORS * self.skip_harmonics
        distances = partial(squared_distances, landmarks=self._landmarks)
        fit = fit_diffusion(
            self._landmarks, distances, neighbours=self.n_neighbors, epsilon=self.epsilon, number=number
        )
        self._axes = independent_axes(fit.vectors, self.n_components) if self.skip_harmonics else list(range(number))
        self._diffusion, self._n_features_out = fit, self.n_components
        self.eigenvalues_, self.n_pieces_ = fit.values[self._axes], fit.pieces
        self.embedding_ = self._place(X)
        return self

    def _place(self, points: Matrix) -> Matrix:
        vectors, _ = self._diffusion.extend(points, partial(squared_distances, landmarks=self._landmarks))
        return (vectors * self._diffusion.weights(self.t))[:, self._axes]

    def transform(self, X: Any) -> Matrix:
        """Coordinates of any rows. The fitted rows get their fitted values."""
        check_is_fitted(self)
        return self._place(validate_data(self, X, dtype=float, reset=False))
