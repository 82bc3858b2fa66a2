"""What is taken from a library's model is what the library itself predicts, from any kind of table."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from lifelines import AalenAdditiveFitter, CoxPHFitter, CoxTimeVaryingFitter, LogNormalAFTFitter
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sksurv import ensemble, linear_model, preprocessing, svm
from sksurv.metrics import as_concordance_index_ipcw_scorer, concordance_index_censored
from sksurv.util import Surv

import anchormap as am
from anchormap.files.reader import read_table, stack
from anchormap.models import brought as vetting
from anchormap.models.model import Score
from anchormap.models.predictor import model_frame
from anchormap.models.ready import read_curves
from anchormap.settings import Reading
from anchormap.survival.outcome import Outcome
from anchormap.tables.conditions import chosen_rows
from tests.support import codes

ROWS = np.arange(300)
NUMBERS, MIXED = ["age", "dose"], ["age", "dose", "smoker", "site", "grade", "drug"]
OUTCOME = {"time": "time", "event": "event", "clusters": 2, "quiet": True}


@pytest.fixture(scope="module")
def rows():
    rng, size = np.random.default_rng(0), len(ROWS)
    rows = pd.DataFrame(
        {
            "age": rng.normal(size=size).round(3),
            "dose": rng.integers(0, 9, size),
            "smoker": rng.random(size) < 0.4,
            "site": rng.choice(["01", "02", "10"], size),
            "grade": pd.Categorical(rng.choice(["low", "mid", "high"], size), ["low", "mid", "high"]),
            "drug": rng.choice(["None", "Old", "New"], size),
        }
    )
    truth = rows["age"] + rows["smoker"] + (rows["site"] == "01") + rows["grade"].cat.codes / 2 - 1.2
    time = (10 * rng.exponential(np.exp(-truth)) + 0.01).round(4)
    return rows.assign(truth=truth, time=time, event=rng.random(size) < 0.8)


def target(rows):
    return Surv.from_dataframe("event", "time", rows)


def saved(rows, kind, path):
    if kind in ("frame", "polars", "arrow"):
        return {"frame": pd.DataFrame, "polars": pl.from_pandas, "arrow": pa.table}[kind](rows)
    path = path.with_suffix(f".{kind}")
    options = {"feather": {}, "dta": {"write_index": False}}.get(kind, {"index": False})
    getattr(rows.reset_index(drop=True), {"xlsx": "to_excel", "dta": "to_stata"}.get(kind, f"to_{kind}"))(
        path, **options
    )
    return path


def first_frame(predictor, *sources, names=MIXED):
    return predictor.first_frame(sources, stack([read_table(each) for each in sources]), predictor.names or names)


@pytest.fixture(scope="module")
def encoding(rows):
    """Models that encode for themselves, each with its own log risks."""
    x, y, cox = rows[MIXED], target(rows), linear_model.CoxPHSurvivalAnalysis
    hot = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer(
        (hot, ["site", "grade", "drug"]), (OneHotEncoder(handle_unknown="ignore"), ["smoker"]), remainder="passthrough"
    )
    pipeline = make_pipeline(columns.set_params(sparse_threshold=0), cox(alpha=1)).fit(x, y)
    typed = x.astype({"site": "category", "drug": "category"})
    own = make_pipeline(preprocessing.OneHotEncoder(), cox(alpha=1)).fit(typed, y)
    trees = xgboost.XGBRegressor(objective="survival:cox", n_estimators=5, enable_categorical=True)
    trees.fit(typed, rows["time"].where(rows["event"], -rows["time"]))
    formula = CoxPHFitter().fit(rows, "time", "event", formula="age + smoker + C(site) + grade + drug")
    return [
        (pipeline, pipeline.predict(x)),
        (own, own.predict(typed)),
        (trees, trees.predict(typed, output_margin=True)),
        (formula, formula.predict_log_partial_hazard(rows).to_numpy()),
    ]


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_model_reads_untyped_files_by_the_levels_that_it_knows(rows, encoding, kind, tmp_path):
    path = saved(rows, kind, tmp_path / "rows")
    for model, expected in encoding:
        predictor = am.from_predictor(model)
        assert predictor.checked_predictions(first_frame(predictor, path)).log_risk == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", ["parquet", "feather", "dta", "polars", "arrow"])
def test_a_typed_table_reaches_the_model_as_pandas_reads_it(rows, kind, tmp_path):
    source, predictor = saved(rows, kind, tmp_path / "rows"), am.from_predictor(len)
    read = {"parquet": pd.read_parquet, "feather": pd.read_feather, "dta": pd.read_stata}.get(kind)
    expected = (read(source) if read else source.to_pandas())[MIXED]
    pd.testing.assert_frame_equal(first_frame(predictor, source), expected)


@pytest.mark.parametrize("kind", ["frame", "parquet", "dta", "csv", "xlsx"])
def test_later_and_test_tables_take_the_types_of_the_first(rows, kind, tmp_path):
    later = rows[rows["grade"] != "mid"].astype({"grade": str}).astype({"grade": "category"})
    source, expected = saved(later, kind, tmp_path / "later"), rows.loc[later.index, MIXED].reset_index(drop=True)
    same = {"check_dtype": kind != "dta"}
    pd.testing.assert_frame_equal(model_frame(source, read_table(source), MIXED, rows), expected, **same)
    both = pd.concat([rows[MIXED], expected], ignore_index=True)
    pd.testing.assert_frame_equal(first_frame(am.from_predictor(len), rows, source), both, **same)


def test_text_with_two_readings_is_asked_about(rows, tmp_path):
    path, plain = saved(rows, "csv", tmp_path / "rows"), ["age", "dose", "smoker", "grade"]
    pd.testing.assert_frame_equal(first_frame(am.from_predictor(len, columns=plain), path), pd.read_csv(path)[plain])
    for name in ("site", "drug"):
        with pytest.raises(am.InputError, match=f"whether column '{name}' holds text"):
            first_frame(am.from_predictor(len, columns=[name]), path)


def test_a_declared_code_is_a_gap_from_a_frame_as_from_a_file(rows, tmp_path):
    for source in (rows, saved(rows, "csv", tmp_path / "rows")):
        found = am.from_predictor(len).first_frame([source], read_table(source).declaring(["dose=8"]), ["dose"])
        pd.testing.assert_series_equal(found["dose"], rows["dose"].mask(rows["dose"] == 8))
        ranged = read_table(source).declaring(["dose=outside 0 to 6"])
        found = am.from_predictor(len).first_frame([source], ranged, ["dose"])
        pd.testing.assert_series_equal(found["dose"], rows["dose"].mask(rows["dose"] > 6))


def test_a_word_among_later_numbers_is_asked_about(rows):
    later = pd.DataFrame({"age": ["0.5", "undetectable"]})
    with pytest.raises(am.InputError, match="undetectable"):
        model_frame(later, read_table(later), ["age"], rows)


def test_chosen_rows_keep_their_types(rows):
    table, expected = chosen_rows(stack([read_table(rows)] * 2), "dose > 4"), pd.concat([rows[rows["dose"] > 4]] * 2)
    found = am.from_predictor(len).first_frame([rows, rows], table, MIXED)
    pd.testing.assert_frame_equal(found, expected[MIXED].reset_index(drop=True))


@pytest.mark.parametrize("function", [lambda x: x["age"].rank(), lambda x: x.sort_values("dose")["age"]])
def test_answers_that_depend_on_the_other_rows_are_refused(rows, function):
    with pytest.raises(am.InputError, match="asked about alone"):
        am.from_predictor(function).checked_predictions(rows)


@pytest.mark.filterwarnings("ignore:::lifelines")
@pytest.mark.parametrize(
    ("model", "strata", "has_log_risk"),
    [
        (CoxPHFitter(), ["grade"], False),
        (CoxPHFitter(baseline_estimation_method="spline", n_baseline_knots=2), None, True),
        (CoxPHFitter(baseline_estimation_method="piecewise", breakpoints=[5]), None, True),
        (CoxPHFitter(baseline_estimation_method="piecewise", breakpoints=[5]), ["site"], False),
        (LogNormalAFTFitter(), None, False),
        (AalenAdditiveFitter(), None, False),
    ],
)
def test_lifelines_curves_are_its_own_row_by_row(rows, model, strata, has_log_risk):
    model.fit(
        rows[[*NUMBERS, *(strata or ()), "time", "event"]], "time", "event", **({"strata": strata} if strata else {})
    )
    found = am.from_predictor(model).checked_predictions(rows)
    assert (found.log_risk is not None) == has_log_risk
    for row in (0, 1, 2, 299):
        own = model.predict_survival_function(rows.iloc[[row]].astype({"grade": str})).iloc[:, 0].clip(upper=1)
        assert found.curves.survival(np.array([row]), own.index.to_numpy())[0] == pytest.approx(own, abs=1e-6)


def test_a_model_of_changing_features_is_refused():
    with pytest.raises(am.InputError, match="change over time"):
        am.from_predictor(CoxTimeVaryingFitter())


@pytest.mark.parametrize(
    ("model", "score"),
    [
        (ensemble.RandomSurvivalForest(5, min_samples_leaf=20, low_memory=True, random_state=0), Score.ORDER),
        (ensemble.GradientBoostingSurvivalAnalysis(loss="squared", n_estimators=5), Score.ORDER),
        (svm.FastSurvivalSVM(random_state=0), Score.ORDER),
        (svm.FastSurvivalSVM(rank_ratio=0, fit_intercept=True, random_state=0), Score.ORDER),
        (linear_model.CoxnetSurvivalAnalysis(), Score.LOG_HAZARD),
    ],
)
def test_a_score_without_curves_orders_as_the_library_does(rows, model, score):
    predictor = am.from_predictor(model.fit(rows[NUMBERS], target(rows)))
    found = predictor.checked_predictions(rows[NUMBERS])
    assert (predictor.score, found.curves) == (score, None)
    ours = concordance_index_censored(rows["event"], rows["time"], found.log_risk)[0]
    assert ours == pytest.approx(model.score(rows[NUMBERS], target(rows)))


def test_a_search_gives_the_curves_of_its_best_model(rows):
    inner = make_pipeline(StandardScaler(), linear_model.CoxnetSurvivalAnalysis(fit_baseline_model=True, n_alphas=5))
    search = GridSearchCV(as_concordance_index_ipcw_scorer(inner, tau=10), {"tau": [10]}, cv=2)
    found = am.from_predictor(search.fit(rows[NUMBERS], target(rows))).checked_predictions(rows[NUMBERS])
    expected = [curve(5) for curve in search.best_estimator_.predict_survival_function(rows[NUMBERS])]
    assert found.curves.survival(ROWS, np.array([5.0]))[:, 0] == pytest.approx(expected)


def test_xgboost_in_a_pipeline_stops_where_it_stopped(rows):
    x, y = rows[NUMBERS], rows["time"].where(rows["event"], -rows["time"])
    scaler, trees = StandardScaler().fit(x), xgboost.XGBRegressor(objective="survival:cox", early_stopping_rounds=3)
    trees.fit(scaler.transform(x[:200]), y[:200], eval_set=[(scaler.transform(x[200:]), y[200:])], verbose=False)
    model = make_pipeline(scaler, trees)
    assert np.exp(am.from_predictor(model).predict(x).log_risk) == pytest.approx(model.predict(x), rel=1e-5)


@pytest.mark.parametrize("errors", ["normal", "logistic", "extreme"])
def test_xgboost_aft_curves_give_its_own_likelihood(rows, errors):
    """A row censored at t has the loss -log S(t)."""
    x, time = rows[NUMBERS], rows["time"]
    options = {"objective": "survival:aft", "aft_loss_distribution": errors, "aft_loss_distribution_scale": 1.3}
    # Unless it is named, the metric takes the scale to be 1.
    options["eval_metric"] = "aft-nloglik"
    training = xgboost.DMatrix(x, label_lower_bound=time, label_upper_bound=time)
    censored, losses = xgboost.DMatrix(x, label_lower_bound=0 * time + 4, label_upper_bound=time + np.inf), {}
    booster = xgboost.train(options, training, 5, evals=[(censored, "at")], evals_result=losses, verbose_eval=False)
    free = am.from_predictor(booster).checked_predictions(x).curves.survival(ROWS, np.array([4.0]))
    assert -np.log(free).mean() == pytest.approx(losses["at"]["aft-nloglik"][-1], rel=1e-4)


@pytest.mark.parametrize(
    ("scale", "is_order"),
    [
        (lambda x: x, False),
        (lambda x: x + 10, True),
        (lambda x: (x - x.min()).round(), True),
        (lambda x: 3 * x, False),
        (np.exp, True),
        (stats.logistic.cdf, True),
        (lambda x: 100 + 20 * x, True),
    ],
)
def test_a_claimed_log_risk_on_another_scale_is_an_order(rows, scale, is_order):
    model = am.from_arrays(log_risk=scale(rows["truth"].to_numpy()))
    outcome = Outcome(rows["time"].to_numpy(), rows["event"].to_numpy(), np.zeros(len(rows), bool))
    assert vetting.is_order(model, model.outputs(read_table(rows)), outcome) == is_order


def test_answers_the_wrong_way_round_or_exponentiated_are_refused(rows):
    truth, baseline = rows["truth"].to_numpy(), {"time": [1, 500], "cumulative_hazard": [0.1, 50]}
    for given, cause in (
        ({"log_risk": np.exp(-truth)}, "predicts a time"),
        ({"curves": stats.logistic.cdf(truth), "times": [10]}, "hold risks"),
        ({"log_risk": np.exp(truth), "baseline": baseline}, "as with hazard ratios"),
    ):
        with pytest.raises(am.InputError, match=cause):
            am.explain(rows, model=am.from_arrays(**given), categorical="site", **OUTCOME)


def test_an_order_gives_no_risks_and_fitted_rows_are_recognised(rows):
    table = rows[[*NUMBERS, "time", "event"]]
    forest = ensemble.RandomSurvivalForest(5, min_samples_leaf=20, low_memory=True, random_state=0)
    result = am.explain(table, model=am.from_predictor(forest.fit(table[NUMBERS], target(table))), **OUTCOME)
    assert result.fitted.reader.is_order
    assert "not_new" in codes(result)
    assert [name for name in result.apply(table) if "risk" in name] == ["log_risk"]


def test_files_of_answers_may_end_in_commas_and_share_the_encoding(tmp_path):
    table = read_table({"x": [1, 2]}, Reading(encoding="utf-16-le"))
    (tmp_path / "curves.csv").write_text("1,2,\n0.9,0.8,\n0.7,0.6,\n", "utf-16-le")
    assert read_curves(tmp_path / "curves.csv", None, table).values.tolist() == [[0.9, 0.8], [0.7, 0.6]]
    (tmp_path / "baseline.csv").write_text("time,cumulative_hazard\n1,0.5\n2,1\n", "utf-16-le")
    outputs = am.from_arrays(log_risk=np.zeros(2), baseline=tmp_path / "baseline.csv").outputs(table)
    assert outputs.curves.survival(np.arange(1), np.array([2.0])).item() == pytest.approx(np.exp(-1))
