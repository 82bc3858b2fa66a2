import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.store.saved import write_model


def test_the_same_table_changes_nothing(atlas, hospitals):
    result = atlas.compare(hospitals[0].iloc[::-1])
    changes = result.changes.iloc[::-1]
    np.testing.assert_allclose(changes[["score_before", "score"]], atlas.scores[["score", "score"]])
    assert set(changes["verdict"]) == {"unclear"}
    assert set(result.measures["status"]) == {"steady"}


def test_a_withdrawn_measure_is_no_change(atlas, hospitals):
    later = hospitals[0].drop(columns="mortality_1")
    later.loc[:99, "mortality_2"] = np.nan
    result = atlas.compare(later)
    assert (result.changes["score"] - result.changes["score_before"]).abs().max() > 0.1
    assert result.changes["change"].abs().max() < 1e-9
    assert set(result.changes["verdict"]) == {"unclear"}
    assert list(result.measures.query("status == 'withdrawn'")["measure"]) == ["mortality_1"]
    assert set(result.changes["flag"][hospitals[0]["mortality_1"].notna()]) == {"measures withdrawn"}


def test_without_cases_the_usual_movement_is_the_noise(atlas, hospitals):
    later, names = hospitals[0].copy(), list(hospitals[1]["column"])
    later[names] += 0.4 * later[names].std().to_numpy() * np.random.default_rng(0).normal(size=(len(later), 20))
    changes = atlas.compare(later).changes
    assert 0.03 < (changes["change_low"] * changes["change_high"] > 0).mean() < 0.12
    assert set(changes["verdict"]) == {"unclear"}
    later.loc[:9, names[:10]] -= 3
    assert set(atlas.compare(later).changes["verdict"][:10]) == {"better"}
    assert set(atlas.compare(later[10:13]).changes["verdict"]) == {"unclear"}


def test_a_shift_for_everyone_is_named_and_set_apart(atlas, hospitals):
    result = atlas.compare(hospitals[0].assign(mortality_1=hospitals[0]["mortality_1"] - 1))
    assert list(result.measures.query("status == 'shifted'")["measure"]) == ["mortality_1"]
    assert result.changes["beyond_shift"].abs().mean() < 0.1 * result.changes["change"].mean()


def test_other_rows_altogether_are_refused(atlas, hospitals):
    with pytest.raises(am.InputError, match="needs the same rows"):
        atlas.compare(hospitals[0].assign(id="X" + hospitals[0]["id"]))


def test_the_command_lists_who_came_and_went_without_torch(atlas, hospitals, tmp_path):
    write_model(atlas, tmp_path)
    hospitals[0][1:].replace({"id": {"H00002": "<i>new"}}).to_csv(tmp_path / "later.csv", index=False)
    script = (
        "import sys; from anchormap.cli.main import main; "
        "main(['compare', '.', 'later.csv', '--out', 'out'], standalone_mode=False); assert 'torch' not in "
        "sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    flags = pd.read_csv(tmp_path / "out/tables/changes.csv").set_index("id")["flag"].dropna()
    assert flags.to_dict() == {"<i>new": "new", "H00001": "gone", "H00002": "gone"}
    assert "&lt;i&gt;new" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert len(am.load(tmp_path / "out").changes) == len(hospitals[0]) + 1
