import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.publishing.changes import field_change
from anchormap.store.saved import write_model


def test_the_same_table_changes_nothing(atlas, hospitals):
    result = atlas.compare(hospitals[0].iloc[::-1])
    changes = result.changes.iloc[::-1]
    np.testing.assert_allclose(changes[["score_before", "score"]], atlas.scores[["score", "score"]])
    assert set(changes["verdict"]) == {"unclear"}
    assert set(result.measures["status"]) == {"steady"}
    assert result.findings[0].startswith("No score changed")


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
    assert result.changes["beyond_shift"].abs().max() < 1e-9
    assert result.findings[0].startswith("The field rose")
    assert set(result.changes["against_field"]) == {"unclear"}


def test_rows_that_stand_still_while_the_field_rises_are_behind_it_but_no_worse(atlas, hospitals):
    later, names = hospitals[0].copy(), list(hospitals[1]["column"])
    still = atlas.scores.query("observed >= 18").index[:8]
    steps = 0.1 * np.random.default_rng(0).normal(size=(len(later), 20))
    steps += np.outer(~later.index.isin(still), hospitals[1]["higher_is_better"] - 0.5)
    later[names] += steps * later[names].std().to_numpy()
    result = atlas.compare(later)
    assert list(result.changes.query("against_field != 'unclear'").index) == list(still)
    assert set(result.changes.loc[still, ["verdict", "against_field"]].agg(" ".join, axis=1)) == {"unclear behind"}
    assert any(each.startswith("8 rows moved clearly behind the field") for each in result.findings)


def test_the_fields_move_is_the_sign_tests_and_no_few_rows_make_it(rng):
    changes = rng.normal(0.5, 1, 100)
    moved, ordered = field_change(changes), np.sort(changes)
    # The binomial's tails: 41 or fewer of 100 has a chance of 0.044, and 42 or fewer of 0.067.
    assert (moved["low"], moved["high"], moved["direction"]) == pytest.approx((ordered[41], ordered[58], 1))
    assert field_change(np.r_[np.zeros(80), np.full(20, 9.0)])["direction"] == 0
    assert sum(abs(field_change(rng.standard_t(2, 30))["direction"]) for _ in range(200)) <= 4


@pytest.fixture(scope="module")
def countries():
    rng = np.random.default_rng(0)
    level = rng.normal(size=(150, 1)) + 0.4 * rng.normal(size=(150, 3))
    table = pd.DataFrame({"life": 70 + 5 * level[:, 0], "school": 9 + level[:, 1], "income": np.exp(9 + level[:, 2])})
    return table.assign(id=[f"C{at}" for at in table.index])


def declared(countries, transform, **options):
    names = ["life", "school", "income"]
    dictionary = pd.DataFrame(
        {"column": names, "group": names, "higher_is_better": 1, "transform": ["", "", transform]}
    )
    return am.organize(countries, id="id", dictionary=dictionary, map=False, quiet=True, **options)


def test_growth_by_one_factor_is_the_fields_under_a_declared_logarithm(countries):
    later = countries.assign(income=1.5 * countries["income"])
    later.loc[0, "income"] /= 4
    result = declared(countries, "log", mean="geometric").compare(later)
    assert result.summary["field"]["direction"] == 1
    before, now = np.log(countries["income"]), np.log(later["income"])
    assert list(result.measures["shift"]) == pytest.approx([0, 0, (now - before).mean() / before.std(ddof=0)], rel=0.01)
    assert result.changes["beyond_shift"][1:].abs().max() < 1e-9
    assert "behind the field: C0 (by" in result.findings[1]


def test_exact_values_get_plain_words_and_noise_gets_no_claim(countries, rng):
    later = countries.assign(life=countries["life"] + rng.normal(size=150) * (countries.index > 0))
    result = declared(countries, "log").compare(later)
    changes, step = result.changes, np.sign(later["life"] - countries["life"])
    assert list(changes["verdict"]) == list(step.map({1: "rose", -1: "fell", 0: "unchanged"}))
    assert set(changes["against_field"]) == {"above", "below"}
    assert changes["change_low"].equals(changes["change_high"])
    assert not any("clearly" in each or "told from noise" in each for each in result.findings)


@pytest.mark.parametrize("is_compared", [False, True])
def test_a_browser_that_cannot_unpack_the_rows_says_so(countries, visit, tmp_path, undrawn, is_compared):
    result = declared(countries, "log")
    am.save(result.compare(countries) if is_compared else result, tmp_path / "out", quiet=True)
    page = visit(tmp_path / "out/report.html")
    page.wait_for_selector("#search")
    assert page.locator("#outdated").is_hidden()
    page.add_init_script("delete window.DecompressionStream")
    page.reload()
    assert "too old" in page.get_by_role("alert").inner_text()


def test_a_skewed_measure_that_decides_is_named_until_it_is_transformed(countries):
    def said(*given, **options):
        return [each.message for each in declared(countries, *given, **options).warnings if each.code == "skewed"]

    (message,) = said("")
    assert "'income', decides the order at the top" in message
    assert "`log`" in message
    assert said("log") == said("", scale="rank") == []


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
