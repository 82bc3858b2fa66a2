"""`model/` can be sent to another hospital."""

import shutil

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.store.legacy import upgrade
from anchormap.store.saved import write_model
from anchormap.tables.stand_ins import made_up, similar_groups
from tests.support import ROOT, codes, save_undrawn

pytestmark = pytest.mark.filterwarnings("ignore:.*missing values")


def by_kidney(frame):
    return np.log(frame["creatinine"]) + 1.5 * (frame["cancer"] == "metastatic")


def sent(result, folder):
    write_model(result, folder)
    return shutil.copytree(folder / "model", folder.parent / f"{folder.name}-sent")


@pytest.fixture(scope="module", params=["nets", "predictor"])
def case(request, cohort, tmp_path_factory):
    """Every patient has a creatinine of their own."""
    table = cohort.head(500).assign(creatinine=lambda d: d["creatinine"] + np.random.default_rng(0).random(500) / 100)
    more = {"model": am.from_predictor(by_kidney)} if request.param == "predictor" else {"folds": 2}
    result = am.explain(table, id="id", time="time", event="event", search="quick", clusters=2, quiet=True, **more)
    return table, result, sent(result, tmp_path_factory.mktemp("whole")), {} if "folds" in more else more


def test_it_holds_no_id_and_no_patients_values(case):
    table, result, folder, _ = case
    assert not any(b"sim0" in path.read_bytes() for path in folder.iterdir())
    with np.load(folder / "arrays.npz") as stored:
        numbers = np.concatenate([each.ravel() for each in stored.values() if each.dtype == float])
    assert np.isin(table["creatinine"], numbers).sum() <= 15, "only knots and quartiles may be somebody's"
    assert not np.isin([table["creatinine"].min(), table["creatinine"].max()], numbers).any()
    assert np.isin(result.rows["cluster 1"], numbers).mean() < 0.1


def test_it_predicts_validates_and_explains_as_the_whole_folder_does(case, tmp_path):
    table, result, folder, more = case
    alone, new = am.load(folder), am.datasets.simulate_cohort(400, seed=5)
    pd.testing.assert_frame_equal(alone.apply(new, **more), result.apply(new))
    for ask in (lambda r: r.validate(new, **more), lambda r: r.why(new.head(1), set="creatinine=2", **more)):
        for ours, theirs in zip(ask(alone).tables.values(), ask(result).tables.values(), strict=True):
            pd.testing.assert_frame_equal(ours, theirs)
    assert "not_new" in codes(alone.validate(table, **more))
    with pytest.raises(am.InputError, match="Give the table that has the row"):
        alone.why(row="sim00001", **more)


def test_the_patients_rows_lie_under_a_name_that_says_so(trained, tmp_path):
    save_undrawn(trained, tmp_path / "out")
    assert [path.parent.name for path in tmp_path.rglob("point_features.csv")] == ["private-patient-rows"]
    shutil.rmtree(tmp_path / "out" / "private-patient-rows")
    assert save_undrawn(am.load(tmp_path / "out"), tmp_path / "again").exists()


@pytest.mark.parametrize("name", ["format-1/deepsurv", "format-2/deepsurv"])
def test_an_older_folder_saved_again_can_be_sent_too(name, tmp_path):
    old = am.load(home := ROOT / "tests/store/saved" / name)
    (tmp_path / "again").mkdir()
    folder = sent(old, tmp_path / "again")
    assert b"sim0" not in (folder / "model.json").read_bytes()
    pd.testing.assert_frame_equal(
        am.load(folder).why(home / "new.csv").attributions, old.why(home / "new.csv").attributions
    )


def test_stand_ins_keep_the_spread_and_the_links_between_features(rng):
    x = rng.normal(size=2_000)
    real = np.column_stack([x, np.exp(x + rng.normal(size=2_000) / 2), x + rng.normal(size=2_000) > 0])
    group = similar_groups(real - real.mean(axis=0))
    made = np.column_stack([made_up(values, str(at), group, are_levels=False) for at, values in enumerate(real.T)])
    assert made.mean(axis=0) == pytest.approx(real.mean(axis=0), abs=0.01)
    assert np.corrcoef(made.T) == pytest.approx(np.corrcoef(real.T), abs=0.1)
    assert not np.isin(real[:, :2], made).any()


def test_only_a_field_that_is_named_as_retired_is_dropped(monkeypatch):
    old = {"Old": {"spent": 1, "was": {"Gone": {}}, "unknown": 3}}
    monkeypatch.setitem(upgrade.RETIRED_FIELDS, "Old", {"spent"})
    monkeypatch.setitem(upgrade.RENAMED_FIELDS, "Old", {"was": "now"})
    for name, today in (("Old", "New"), ("Gone", None)):
        monkeypatch.setitem(upgrade.RENAMED_RECORDS, name, today)
    assert upgrade.upgrade(old, 3) == {"New": {"now": None, "unknown": 3}}
    assert upgrade.upgrade(old, 4) == old
