"""The von Mises-Fisher mixture as a scikit-learn estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from anchormap.arrays import Indices, Matrix, Vector, unit_rows
from anchormap.explaining.anchors.mixture import RESTARTS, STEPS, TOLERANCE, VonMisesFisher, fit_mixture
from anchormap.messages import require_whole


class VonMisesFisherMixture(DensityMixin, BaseEstimator):
    """A mixture of von Mises-Fisher distributions on the sphere. Rows are scaled to unit length.

    Args:
        n_components: The number of clusters.
        n_init: The number of restarts, which run as one batch.
        max_iter: The most EM steps of one restart.
        tol: EM stops when the log-likelihood changes by less than this share of itself.
        random_state: The seed of the restarts.

    Attributes:
        weights_: The components' shares, of shape (n_components,).
        means_: Their unit mean directions, of shape (n_components, n_features).
        concentrations_: Their kappas, of shape (n_components,).
        log_likelihood_: The total log-likelihood of the fitted rows.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        n_init: int = RESTARTS,
        max_iter: int = STEPS,
        tol: float = TOLERANCE,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_components = n_components
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to rows of shape (n_samples, n_features); `y` is ignored."""
        points = unit_rows(validate_data(self, X, dtype=float, ensure_min_samples=2, ensure_min_features=2))
        require_whole("n_components", self.n_components, 1, len(points))
        require_whole("n_init", self.n_init, 1, 100_000)
        seed = int(check_random_state(self.random_state).randint(2**31))
        options = {"restarts": self.n_init, "steps": self.max_iter}
        fit = fit_mixture(VonMisesFisher(), points, self.n_components, seed=seed, tolerance=self.tol, **options)
        self._mixture = fit
        self.weights_, self.log_likelihood_, self.n_iter_ = fit.weights, fit.log_likelihood, fit.steps
        self.means_ = unit_rows(fit.natural[:, :-1])
        self.concentrations_ = np.linalg.norm(fit.natural[:, :-1], axis=1)
        return self

    def _log_joint(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        points = unit_rows(validate_data(self, X, dtype=float, reset=False))
        return self._mixture.log_joint(VonMisesFisher().statistics(points))

    def predict(self, X: ArrayLike) -> Indices:
        """Each row's likeliest component, weights included."""
        return self._log_joint(X).argmax(axis=1)

    def fit_predict(self, X: ArrayLike, y: object = None) -> Indices:
        """Fit, and give each row's likeliest component."""
        return self.fit(X).predict(X)

    def predict_proba(self, X: ArrayLike) -> Matrix:
        """Posterior probabilities, of shape (n_samples, n_components)."""
        return softmax(self._log_joint(X), axis=1)

    def score_samples(self, X: ArrayLike) -> Vector:
        """Each row's log density."""
        return logsumexp(self._log_joint(X), axis=1)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The rows' mean log density."""
        return float(self.score_samples(X).mean())
