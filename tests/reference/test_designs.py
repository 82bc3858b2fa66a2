"""Every figure that R's survival package gives for the real studies, read as `explain` reads them."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.files.reader import read_table
from anchormap.settings import OutcomeColumns
from anchormap.survival.concordance import concordance_statistic
from anchormap.survival.cox import fit_cox
from anchormap.survival.curves import Observed
from anchormap.survival.reading import read_outcome


def read(data, name, **columns):
    table = read_table(data / "designs" / f"{name}.csv")
    return read_outcome(table, OutcomeColumns(**columns), table.text("id")).outcome


def cox(data, name, features, **columns):
    frame, outcome = pd.read_csv(data / "designs" / f"{name}.csv"), read(data, name, **columns)
    x = pd.get_dummies(frame[features]).drop(columns="arm_Obs", errors="ignore").to_numpy(float)
    fit = fit_cox(x, outcome)
    c = concordance_statistic((x @ fit.beta).round(12), outcome).value
    return [*zip(fit.beta, np.sqrt(fit.covariance.diagonal()), strict=True), (c, np.nan)]


def curve(data, name, times, **columns):
    observed, times = Observed(read(data, name, **columns)), np.array(times, float)
    return list(zip(observed.curve.at(times), observed.errors(times), strict=True))


def test_every_expected_figure(data):
    late = {"time": "exit_age", "event": "death", "entry": "entry_age"}
    sampled, tumour = {"time": "days", "event": "relapse", "weights": "weight"}, ["unfavourable", "stage", "age_months"]
    causes = [{"time": "months", "event": "cause", "event_value": cause} for cause in (1, 2)]
    free = zip(*(curve(data, "competing", [60, 120, 240], **cause) for cause in causes), strict=True)
    ours = [
        *cox(data, "late-entry", ["male", "kappa", "lambda"], **late),
        *curve(data, "late-entry", [70, 80, 90], **late),
        *cox(data, "case-cohort", tumour, **sampled),
        *curve(data, "case-cohort", [365, 1826], **sampled),
        *cox(data, "case-cohort", tumour, **sampled, strata="study"),
        *((1 - value, error) for pair in free for value, error in pair),
        *(line for cause in causes for line in cox(data, "competing", ["age", "male"], **cause)),
        *cox(data, "two-eyes", ["treated", "risk"], time="months", event="blind"),
        *cox(data, "trial", ["arm"], time="days", event="death"),
    ]
    expected = pd.read_csv(data / "designs" / "expected.csv")[["value", "standard_error"]].to_numpy()
    assert np.array(ours) == pytest.approx(expected, rel=1e-5, nan_ok=True)


@pytest.mark.parametrize("options", [{"id": "id"}, {}, {"id": "id", "entry": "t0"}, {"drop": "t0"}])
def test_the_heart_transplant_rows_are_refused(data, options):
    with pytest.raises(am.InputError, match="start-stop rows: 't0'"):
        am.explain(data / "designs" / "start-stop.csv", time="t1", event="death", **options)
