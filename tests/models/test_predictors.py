"""Models without an embedding."""

import numpy as np
import pytest
import xgboost
from lifelines import CoxPHFitter, WeibullAFTFitter
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis, IPCRidge
from sksurv.util import Surv

import anchormap as am
from anchormap.models.predictions import log_risk_of
from tests.support import codes, save_undrawn

pytestmark = pytest.mark.filterwarnings("ignore:.*missing values")
OUTCOME = {"id": "id", "time": "time", "event": "event", "clusters": 2, "quiet": True}


@pytest.fixture(scope="module")
def fitted(cohort):
    x = cohort[["age", "creatinine"]].assign(spread=1.0 * (cohort["cancer"] == "metastatic")).head(400)
    time, event = cohort["time"].head(400) + 0.1, cohort["event"].head(400) == 1
    y, whole = Surv.from_arrays(event, time), x.assign(time=time, event=event)
    aft = xgboost.DMatrix(x, label_lower_bound=time, label_upper_bound=time.where(event, np.inf))
    return x, {
        "pipeline": make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis()).fit(x, y),
        "forest": RandomSurvivalForest(10, min_samples_leaf=20, random_state=0).fit(x, y),
        "boosting": GradientBoostingSurvivalAnalysis(n_estimators=20, random_state=0).fit(x, y),
        "ridge": IPCRidge().fit(x, y),
        "cox": CoxPHFitter().fit(whole, "time", "event"),
        "weibull": WeibullAFTFitter().fit(whole, "time", "event"),
        "xgboost": xgboost.XGBRegressor(objective="survival:cox", n_estimators=10, max_depth=2).fit(
            x, time.where(event, -time)
        ),
        "xgboost aft": xgboost.train({"objective": "survival:aft", "max_depth": 2}, aft, 10),
    }


def test_every_library_gives_its_own_curves_and_a_risk_the_right_way_round(fitted):
    x, models = fitted
    for name, model in models.items():
        found = am.from_predictor(model).predict(x)
        assert np.corrcoef(log_risk_of(found, np.arange(400)), x["spread"])[0, 1] > 0.4, name
        if name in ("cox", "weibull"):
            expected = model.predict_survival_function(x, times=[20]).to_numpy()[0]
        elif name in ("pipeline", "forest", "boosting"):
            expected = [curve(20) for curve in model.predict_survival_function(x)]
        else:
            continue
        assert found.curves.survival(np.arange(400), np.array([20.0]))[:, 0] == pytest.approx(expected, abs=1e-6), name


def by_kidney(frame):
    return 1.5 * np.log(frame["creatinine"]) + 0.3 * (frame["sex"] == "male")


@pytest.fixture(scope="module")
def imitated(cohort):
    return am.explain(cohort.head(700), model=am.from_predictor(by_kidney), **OUTCOME)


def test_anchors_follow_the_features_that_each_model_uses(imitated, cohort, command, tmp_path, undrawn):
    table = cohort.head(700).assign(score=lambda d: 1.6 * (d["cancer"] == "metastatic") + d["age"] / 50)
    table.to_csv(path := tmp_path / "table.csv", index=False)
    outcome = ("--id", "id", "--time", "time", "--event", "event")
    command("explain", path, *outcome, "--log-risk", "score", "--clusters", 2, "--out", tmp_path / "o")
    other = am.load(tmp_path / "o")
    for result, used in ((imitated, {"creatinine", "sex"}), (other, {"cancer", "age"})):
        assert set(result.features.query("effect > 0.3")["feature"]) <= used
        assert result.summary["fidelity"] > 0.97
    sheet = other.why(row=table["id"][0], set={"age": table["age"][0] + 10})
    assert sheet.attributions["contribution"].sum() == pytest.approx(table["score"][0])
    assert sheet.tables["what_if"]["log_risk"].item() - table["score"][0] == pytest.approx(0.2, abs=0.08)


def test_a_model_of_something_else_is_warned_of(cohort, rng):
    result = am.explain(cohort.head(300), model=am.from_arrays(log_risk=rng.normal(size=300)), **OUTCOME)
    assert "unfaithful" in codes(result)


def test_a_function_is_explained_itself_and_is_needed_again_after_loading(imitated, cohort, tmp_path):
    row = cohort.query("sex == 'female'").head(1)
    sheet = imitated.why(row=row["id"].item(), set="sex=male")
    parts = sheet.attributions.set_index("feature")["contribution"]
    logs = 1.5 * np.log(cohort["creatinine"].head(700))
    assert parts["creatinine"] == pytest.approx(logs[row.index[0]] - logs.mean(), abs=0.01)
    assert not parts.drop(["(base)", "creatinine", "sex"]).any()
    assert sheet.tables["what_if"]["log_risk"].item() == pytest.approx(by_kidney(row).item() + 0.3)
    loaded = am.load(save_undrawn(imitated, tmp_path).parent)
    with pytest.warns(UserWarning, match="pass it again"):
        assert "log_risk" not in loaded.apply(row)
    for ask in (lambda **more: loaded.why(row, **more), lambda **more: loaded.validate(cohort.tail(500), **more)):
        with pytest.raises(am.InputError, match="pass it again"):
            ask()
        assert ask(model=am.from_predictor(by_kidney)).findings


def test_a_file_reaches_the_model_in_the_types_that_it_knows(cohort, tmp_path):
    table = cohort.head(300).assign(
        smoker=lambda d: d["smoker"] == "yes", grade=lambda d: (d["age"] // 30).astype(int).astype("category")
    )

    def typed(frame):
        return 1.0 * ~frame["smoker"] + frame["grade"].cat.codes

    result = am.explain(table, model=am.from_predictor(typed, columns=["smoker", "grade"]), **OUTCOME)
    table.head(3).to_csv(path := tmp_path / "new.csv", index=False)
    assert list(result.apply(path)["log_risk"]) == list(typed(table.head(3)))
    with pytest.raises(am.InputError, match="other risks"):
        result.apply(path, model=lambda frame: 2 * typed(frame))
