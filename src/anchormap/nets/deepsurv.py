"""DeepSurv as a scikit-learn estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from anchormap.arrays import Matrix, Vector
from anchormap.messages import InputError, require_choice, require_whole
from anchormap.models.model import Outputs
from anchormap.models.resampling import VALIDATION_SHARE, draw_share
from anchormap.models.weights import Ensemble
from anchormap.nets.embed import ensemble_outputs, log_risks
from anchormap.nets.search import GRIDS, Recipe, search_nets
from anchormap.nets.training import with_baselines
from anchormap.runtime import Runtime
from anchormap.survival.concordance import harrell
from anchormap.survival.reading import structured_outcome
from anchormap.tables.encoding import CLIP


class DeepSurv(TransformerMixin, BaseEstimator):
    """A search over small Cox nets, of which the best predict together.

    `X` holds numbers without gaps, and is standardised inside. `y` is a structured array of event and
    time, as in scikit-survival. A fifth of the rows is held out to stop and rank the nets.

    Args:
        search: "full" for the paper's 96 nets, or "quick" for 24.
        ensemble: How many of the best nets to keep.
        unit_norm: Whether each net's embedding is divided by its length.
        device: "cpu" or "cuda".
        random_state: The seed of the validation rows, the starting weights and the batches.

    Attributes:
        search_: A table of every net tried, best first.
    """

    def __init__(
        self,
        *,
        search: str = "full",
        ensemble: int = 16,
        unit_norm: bool = True,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.search = search
        self.ensemble = ensemble
        self.unit_norm = unit_norm
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _standardised(self, X: Matrix) -> Matrix:
        return np.clip((X - self._mean) / self._scale, -CLIP, CLIP)

    def fit(self, X: ArrayLike, y: object) -> Self:
        """Train on rows of shape (n_samples, n_features)."""
        require_choice("search", self.search, list(GRIDS))
        require_choice("device", self.device, ("cpu", "cuda"))
        require_whole("ensemble", self.ensemble, 1, 96)
        rows = validate_data(self, X, dtype=float, ensure_min_samples=5)
        outcome = structured_outcome(y, len(rows))
        seed, everyone = int(check_random_state(self.random_state).randint(2**31)), np.arange(len(rows))
        held = draw_share(everyone >= 0, VALIDATION_SHARE, person=everyone, stratum=outcome.event, seed=seed)
        if not outcome.event[~held].any():
            raise InputError("y holds no event to learn from.")
        self._mean, spread = rows[~held].mean(axis=0), rows[~held].std(axis=0)
        self._scale = np.where(np.ptp(rows[~held], axis=0) > 0, spread, np.inf)
        inputs, recipe = self._standardised(rows), Recipe(self.search, unit_norm=self.unit_norm, seed=seed)
        search = search_nets(inputs, outcome, everyone[~held], everyone[held], recipe, Runtime(device=self.device))
        best = Ensemble(search.ranked[: self.ensemble])
        risks = log_risks(best, inputs, self.device, everyone[~held])
        self._ensemble = with_baselines(best, risks, outcome.take(~held), outcome.strata)
        self.search_ = search.table
        return self

    def _outputs(self, X: ArrayLike) -> Outputs:
        check_is_fitted(self)
        inputs = self._standardised(validate_data(self, X, dtype=float, reset=False))
        return ensemble_outputs(self._ensemble, inputs, device=self.device)

    def predict(self, X: ArrayLike) -> Vector:
        """Each row's log risk: higher means shorter survival."""
        return np.asarray(self._outputs(X).log_risk)

    def transform(self, X: ArrayLike) -> Matrix:
        """Each row's embedding: the nets' own, side by side."""
        return self._outputs(X).embedding.astype(float)

    def predict_survival(self, X: ArrayLike, *, times: ArrayLike) -> Matrix:
        """S(t | x) of shape (n_samples, len(times)), from Efron's baseline."""
        outputs = self._outputs(X)
        assert outputs.curves is not None
        return outputs.curves.survival(np.arange(len(outputs.embedding)), np.asarray(times, float).ravel())

    def score(self, X: ArrayLike, y: object) -> float:
        """Harrell's concordance."""
        log_risk = self.predict(X)
        outcome = structured_outcome(y, len(log_risk))
        return float(harrell(log_risk[None], outcome)[0])
