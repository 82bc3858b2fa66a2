"""Inputs that would give a plausible wrong result if they were taken on trust."""

import copy

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.cli.checking import check
from anchormap.cli.options import CheckSettings
from anchormap.files.reader import read_table
from anchormap.survival.design import looks_like_entry
from anchormap.survival.leaks import class_leak_notices
from anchormap.survival.outcome import Outcome
from anchormap.survival.reading import _between_dates
from anchormap.tables.columns import Column
from tests.explaining.reuse.test_update import site
from tests.support import codes, explain_ready

OUTCOME = {"time": "time", "event": "event", "quiet": True}


@pytest.mark.parametrize("form", [lambda dates: dates, lambda dates: dates.map(pd.Timestamp.isoformat)])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "UTC"])
def test_summer_time_changes_no_follow_up(form, zone):
    began = pd.Series(pd.date_range("2021-01-01 00:30", periods=400, freq="23h", tz=zone))
    table = read_table(pd.DataFrame({"a": form(began), "b": form(began + pd.Timedelta(hours=726))}))
    assert _between_dates(table, "a", "b", None) == pytest.approx(726 / 24)


def test_an_offset_beside_none_is_of_the_same_place():
    table = read_table(pd.DataFrame({"a": ["2021-06-01 06:00"], "b": ["2021-06-02 18:00+02:00"]}))
    assert _between_dates(table, "a", "b", None) == pytest.approx(1.5)


def test_a_predictor_gets_no_impossible_number_and_no_word_as_a_gap(tmp_path):
    table = site(300, 0)[["id", "time", "event", "a"]].assign(age=40 + np.arange(300) * 7 % 50)
    table.loc[5, "age"], seen = 130, []

    def risk(rows):
        seen.append(rows["age"].max())
        return rows["a"] + rows["age"].fillna(60) / 50

    dictionary = pd.DataFrame({"column": ["age"], "low": [0], "high": [110]})
    options = {"id": "id", "model": am.from_predictor(risk, columns=["a", "age"]), "clusters": 2, **OUTCOME}
    result = am.explain(table, dictionary=dictionary, **options)
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    for source in (table, path):
        result.apply(source)
    assert np.nanmax(seen) == 89
    table.assign(a=table["a"].astype(object).mask(table.index == 3, "undetectable")).to_csv(path, index=False)
    for call in (lambda: result.apply(path), lambda: am.explain(path, drop="a", dictionary=dictionary, **options)):
        with pytest.raises(am.InputError, match="undetectable"):
            call()


@pytest.mark.parametrize("classes", [2, 5])
def test_only_a_near_copy_of_the_class_leaks(rng, classes):
    own = np.sort(rng.integers(classes, size=600)).astype(float)
    near = np.where(rng.random(600) < 0.02, rng.permutation(own), own)
    leaky = [near, -near + rng.random(600) / 2, np.where(near == 0, np.nan, near)]
    honest = [own + rng.normal(0, 0.5, 600), rng.integers(2, size=600) * 1.0, np.ones(600)]
    target = Column("class", "class", own, tuple("abcde"[:classes]))
    found = [bool(class_leak_notices([Column("x", "x", each)], target, np.arange(600))) for each in leaky + honest]
    assert found == [True] * 3 + [False] * 3


def test_a_copy_of_the_class_withholds():
    table = site(300, 0).drop(columns=["time", "event", "log_risk"])
    table = table.assign(kind=table["a"] > 0, copy=1 * (table["a"] > 0))
    result = am.explain(table, id="id", class_column="kind", model=am.from_arrays("emb_*"), vouch="a", quiet=True)
    assert "leak" in codes(result)
    assert result.summary["withheld"]


def test_another_net_of_the_same_width_is_refused():
    from torch import nn

    table = site(300, 0)[["id", "time", "event", "a", "b"]]
    net, other = (nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1)) for _ in range(2))

    def model(module):
        return am.from_torch(module, table[["a", "b"]].to_numpy(), head="log_hazard")

    result = am.explain(table, id="id", model=model(net), clusters=2, **OUTCOME)
    with pytest.raises(am.InputError, match="other weights"):
        result.validate(table, model=model(other))
    again = result.validate(table.assign(id="new" + table["id"]), model=model(copy.deepcopy(net).double()))
    assert again.summary["rows"] == 300


def test_repeated_ids_are_asked_about():
    eyes = site(300, 0).drop(columns="id").assign(PatientID=np.arange(300) // 2, site_id=np.arange(300) % 25)
    with pytest.raises(am.InputError, match=r"150 ids in 300 rows.*--id PatientID.*--real PatientID"):
        explain_ready(eyes, id=None, clusters=2)
    assert explain_ready(eyes, id=None, real="PatientID", clusters=2).summary["rows"]["total"] == 300


def test_a_named_entry_is_known_with_few_values_and_a_few_slips(rng):
    entry = rng.integers(4, size=500) * 1.0
    outcome = Outcome.of(entry + rng.exponential(2, 500), rng.random(500) < 0.7)
    entry[:3] = 30
    assert looks_like_entry(Column("entry_year", "", entry), outcome)
    assert not looks_like_entry(Column("grade_at_entry", "", rng.permutation(entry)), outcome)


def test_lines_after_everybodys_follow_up_are_asked_about_but_not_those_after_a_relapse(rng):
    table = pd.DataFrame({"id": range(300), "time": rng.uniform(6, 30, 300), "event": rng.integers(2, size=300)})
    lines = table.merge(pd.DataFrame({"month": range(40)}), how="cross").assign(urea=lambda d: rng.random(len(d)))
    given = {"id": "id", "time": "time", "event": "event", "history_time": "month", "landmark": 6}

    def checked(after, **more):
        history = lines.loc[lines["month"] <= lines["time"] + after, ["id", "month", "urea"]]
        return check([table], CheckSettings(history=history, **given, **more))

    with pytest.raises(am.InputError, match=r"Censored.*--real month"):
        checked(6)
    assert checked(6, real=("month",))
    assert "time_scale" in [notice.code for notice in checked(6 * lines["event"])[-1].notices]
