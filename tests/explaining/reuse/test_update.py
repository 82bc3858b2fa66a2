"""`validate --update`."""

import shutil

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from tests.support import codes, contents, explain_ready, message

OPTIONS = {"clusters": 2, "horizon": 10}


def site(rows, seed, *, rate=1.0, slope=1.0, centres="AB"):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 2)).round(4), columns=["a", "b"])
    hazard = rate * 0.04 * np.exp(slope * (0.9 * frame["a"] + 0.4 * frame["b"]))
    ends, lost = rng.exponential(1 / hazard), rng.uniform(5, 30, rows)
    return frame.assign(
        id=[f"subject-{seed}-{at}" for at in range(rows)],
        time=np.minimum(ends, lost),
        event=1 * (ends <= lost),
        centre=rng.choice(list(centres), rows),
        emb_0=frame["a"],
        emb_1=frame["b"],
        emb_2=1.0,
        log_risk=0.9 * frame["a"] + 0.4 * frame["b"],
    )


def true_risk(frame):
    return 1 - np.exp(-0.8 * np.exp(0.6 * frame["log_risk"]))


@pytest.fixture(scope="module")
def first():
    return explain_ready(site(900, 0), strata="centre", **OPTIONS)


@pytest.fixture(scope="module")
def sicker():
    return site(900, 1, rate=2, slope=0.6)


@pytest.fixture(scope="module")
def updated(first, sicker):
    return first.validate(sicker, update=True, formula=True)


@pytest.mark.parametrize("choice", [{}, {"formula": True}])
def test_an_update_comes_near_the_true_risks(first, sicker, choice):
    found, later = first.validate(sicker, update=True, **choice), site(300, 2)
    before = np.abs(first.apply(later, formula=True)["risk_10"] - true_risk(later)).mean()
    assert np.abs(found.apply(later)["risk_10"] - true_risk(later)).mean() < 0.04 < 0.1 < before
    assert found.summary["update"]["slope"] == pytest.approx(0.6, abs=0.12)


def test_the_gain_is_stated_beside_both_scores(updated):
    assert "The update helps" in updated.findings[1]
    line = updated.tables["update"].set_index("measure").loc["brier"]
    assert 0 < line["gain_low"] < line["gain"] == pytest.approx(line["before"] - line["after"])


def test_a_harmful_update_is_refused_and_a_needless_one_says_so_then_and_later(first):
    with pytest.raises(am.InputError, match="predicts worse"):
        first.validate(site(150, 3), update=True, formula=True)
    found = first.validate(site(300, 7), update=True, formula=True)
    assert "idle_update" in codes(found)
    with pytest.warns(UserWarning, match="didn't see"):
        found.apply(site(100, 4))


def test_a_new_centre_gets_risks_and_a_sheet_and_an_old_one_none(first):
    found, later = (
        first.validate(site(900, 5, rate=2, slope=0.6, centres="C"), update=True, formula=True),
        site(200, 6, centres="C"),
    )
    assert np.abs(found.apply(later)["risk_10"] - true_risk(later)).mean() < 0.04
    sheets = found.why(later, row="subject-6-0", set={"a": 0})
    assert "the formula as updated on" in sheets.findings[0]
    parts = sheets.tables["risk_attributions"].query("time == 10")["contribution"]
    assert parts.sum() == pytest.approx(found.apply(later)["risk_10"][0])
    with pytest.warns(UserWarning, match="baseline hazard only"):
        assert found.apply(later.assign(centre="A"))["risk_10"].isna().all()


def test_late_entry_and_other_causes(first, sicker):
    late = sicker.assign(entry=np.random.default_rng(0).uniform(-3, 6, 900).clip(0)).query("entry < time")
    found = first.validate(late, update=True, entry="entry", formula=True)
    assert found.summary["update"]["score"] == "log_score"
    assert found.summary["update"]["gain"][1] > 0
    causes = sicker.assign(event=sicker["event"] * (1 + (sicker.index % 3 == 0)))
    found = first.validate(causes, update=True, event_value="1", censored_value="0")
    assert found.tables["update"].set_index("measure")["after"]["observed_expected"] == pytest.approx(1, abs=0.05)


def test_rows_that_taught_the_model_or_its_update_are_known_again(updated, sicker):
    again = updated.validate(pd.concat([sicker.head(300), site(900, 0).head(200), site(400, 7, rate=2, slope=0.6)]))
    assert "500 patients" in message(again, "not_new")
    assert again.summary["rows"] == 400
    with pytest.raises(am.InputError, match="hasn't learned from"):
        updated.validate(sicker, update=True)
    with pytest.raises(am.InputError, match="Omit --net"):
        updated.apply(sicker, net=True)


def test_the_folder_is_a_model_that_holds_no_patient_and_is_not_overwritten(updated, sicker, command, tmp_path):
    folder, table = tmp_path / "updated", tmp_path / "later.csv"
    assert "What the update changed" in am.save(updated, folder, quiet=True).read_text(encoding="utf-8")
    written = contents(folder)
    held = b"".join(content for name, content in written.items() if name.startswith("model/"))
    assert b"subject-" not in held
    assert sicker["a"].to_numpy()[:3].tobytes() not in held
    alone = am.load(shutil.copytree(folder / "model", tmp_path / "alone"))
    pd.testing.assert_frame_equal(alone.apply(sicker), updated.apply(sicker))
    assert "900 patients" in message(alone.validate(sicker), "not_new")
    site(300, 8, rate=2).to_csv(table, index=False)
    assert "as updated on" in command("apply", folder, table, "--out", tmp_path / "risks.csv").output
    assert "earlier model" in command("validate", folder, table, "--update", "--out", folder, code=2).output
    assert contents(folder) == written
