"""The figures that judge a model, worked out again from the table that it came in."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import concordance_index

import anchormap as am
from tests.support import save_undrawn


@pytest.fixture(scope="module")
def table(embedded):
    columns = ["id", "time", "event", "age", "albumin", *embedded.filter(like="emb_")]
    risk = embedded["log_risk"] + embedded["age"] / 50 + embedded["emb_3"]
    complete = embedded[columns].fillna({"albumin": embedded["albumin"].median()})
    return complete.assign(log_risk=risk, split=np.resize(["train", "view", "anchor", "view"], 600))


@pytest.fixture(scope="module")
def baseline(table):
    times = np.unique(table["time"])
    return pd.DataFrame({"time": times, "cumulative_hazard": 0.1 * times / table["time"].median()})


@pytest.fixture(scope="module")
def result(table, baseline):
    model = am.from_arrays("emb_*", log_risk="log_risk", baseline=baseline)
    return am.explain(table, id="id", time="time", event="event", split="split", model=model, clusters=2, quiet=True)


def test_concordances_and_their_intervals_agree_with_r(result, table, r):
    script = """
        for (name in c("age", "albumin")) {
            taught <- sort(d[d$split == "train", name])
            d[[name]] <- pmin(pmax(d[[name]], taught[5]), rev(taught)[5])
        }
        tested <- d[d$split != "train", ]
        tested$linear <- predict(coxph(Surv(time, event) ~ age + albumin, d[d$split == "train", ]), tested)
        net <- coxph(Surv(time, event) ~ log_risk, tested)
        linear <- coxph(Surv(time, event) ~ linear, tested)
        both <- concordance(net, linear)
        contrasts <- rbind(diag(2), c(1, -1))
        cat(contrasts %*% both$concordance, sqrt(diag(contrasts %*% both$var %*% t(contrasts))))
    """
    values, errors = r(script, table).reshape(2, 3)
    figures = result.summary["concordance"]
    assert figures["test"] == pytest.approx(values[0])
    # Our linear model has a slight ridge, and a jackknife over 50 groups knows its error to about a tenth.
    for name, value, error in zip(["test", "linear", "gain"], values, errors, strict=True):
        low, high = figures[f"{name}_interval"]
        assert [figures[name], (low + high) / 2] == pytest.approx([value, value], abs=0.002)
        assert (high - low) / 2 == pytest.approx(1.96 * error, rel=0.25)


def test_the_calibration_table_equals_lifelines_and_a_direct_sum(result, table, baseline):
    viewed = table.query("split != 'train'").astype({"event": bool})
    moment = result.summary["horizons"][0]
    hazard = baseline.set_index("time")["cumulative_hazard"].asof(moment)
    viewed = viewed.assign(predicted=np.exp(-hazard * np.exp(viewed["log_risk"]))).sort_values("predicted")
    # Events leave before censorings at a tied time.
    reached = ~viewed["event"] & (viewed["time"] == moment)
    left = viewed["time"] - 1e-6 * viewed["event"] + 1e-6 * reached
    followed = KaplanMeierFitter().fit(left, ~viewed["event"]).survival_function_at_times
    died, alive = viewed["event"] & (viewed["time"] <= moment), left > moment
    viewed["brier"] = died * viewed["predicted"] ** 2 / followed(left.clip(upper=moment)).to_numpy()
    viewed["brier"] += alive * (1 - viewed["predicted"]) ** 2 / followed(moment).item()
    expected = []
    for _, own in viewed.groupby(np.arange(450) // 50):
        fit = KaplanMeierFitter().fit(own["time"], own["event"])
        observed = [fit.predict(moment), *fit.confidence_interval_.loc[:moment].iloc[-1]]
        expected.append([50, own["event"].sum(), moment, own["predicted"].mean(), *observed, own["brier"].mean()])
    columns = ["rows", "events", "time", "predicted", "observed", "observed_low", "observed_high", "brier"]
    assert result.tables["calibration"][columns].to_numpy() == pytest.approx(np.array(expected), rel=1e-5)
    assert result.summary["brier"]["score"] == pytest.approx(viewed["brier"].mean(), rel=1e-5)
    performance = result.tables["performance"].set_index(["measure", "horizon"])["value"]
    assert result.summary["brier"]["score"] == pytest.approx(performance["brier", moment])
    assert list(result.tables["calibration"]["observed_risk"]) == pytest.approx(1 - np.array(expected)[:, 4])


@pytest.mark.parametrize(("times", "save"), [((36, 60), partial(am.save, quiet=True)), ((12, 36, 60), save_undrawn)])
def test_curves_at_a_few_times_are_judged_at_those_alone(table, times, save, tmp_path):
    curves = pd.DataFrame({time: np.exp(-time / 200 * np.exp(table["log_risk"])) for time in times})
    given = {"time": "time", "event": "event", "drop": ["log_risk", "split"], "clusters": 2, "quiet": True}
    result = am.explain(table, model=am.from_arrays("emb_*", curves=curves), **given)
    expected = concordance_index(table["time"], -table["log_risk"], table["event"])
    assert result.summary["concordance"]["test"] == pytest.approx(expected, abs=1e-5)
    assert set(result.tables["performance"]["horizon"].dropna()) == set(result.horizons()) <= set(times)
    assert result.anchors["median_survival"].isna().all()
    assert list(result.apply(table, curves=curves)["risk_36"]) == pytest.approx(list(1 - curves[36]))
    save(result, tmp_path)
    with pytest.raises(am.InputError, match="no value at 30"):
        result.apply(table, curves=curves, horizon=30)
