import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import anchormap as am


class SurvivalFromNumbers(am.DeepSurv):
    """scikit-learn's checks pass plain numbers as y. This reads them as event times, so that they apply."""

    def fit(self, X, y):
        return super().fit(X, _as_outcome(y))

    def score(self, X, y):
        return super().score(X, _as_outcome(y))


def _as_outcome(y):
    if y is None:
        return y
    times = np.abs(np.asarray(y, dtype=float)).ravel()
    return np.rec.fromarrays([np.ones(len(times), bool), times], names=["event", "time"])


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [am.VonMisesFisherMixture(2, n_init=5), am.DiffusionMap(1), SurvivalFromNumbers(search="quick", ensemble=2)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_pipelines_and_grid_searches(cohort):
    X = cohort[["age", "albumin", "creatinine"]].assign(sick=cohort["cancer"] == "metastatic")
    y = np.rec.fromarrays([cohort["event"] == 1, cohort["time"]], names=["event", "time"])
    search = GridSearchCV(
        make_pipeline(SimpleImputer(), am.DeepSurv(search="quick")), {"deepsurv__ensemble": [1, 8]}, cv=2
    ).fit(X, y)
    assert search.best_score_ > 0.68
    survival = search.best_estimator_[-1].predict_survival(X.dropna().to_numpy(float), times=[0, 12, 60])
    assert (np.diff(survival, axis=1) < 0).all()
    mapped = make_pipeline(SimpleImputer(), am.DiffusionMap(3), am.VonMisesFisherMixture(n_init=5))
    grid = {"diffusionmap__n_neighbors": [20, 40], "vonmisesfishermixture__n_components": [1, 4]}
    assert GridSearchCV(mapped, grid, cv=2).fit(X[:300]).best_params_["vonmisesfishermixture__n_components"] == 4
