import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.cli.checking import check
from anchormap.cli.options import CheckSettings
from benchmarks.sampling_error import FEW_CASES, Registry


@pytest.fixture(scope="module")
def registry():
    return Registry(600, seed=7)


@pytest.fixture(scope="module")
def table(registry):
    return registry.period()


@pytest.fixture(scope="module")
def counted(registry, table):
    deck = am.make_cards(table, id="id", dictionary=registry.counted, quiet=True)
    return am.organize(deck, am.datasets.simulate_ratings(deck, registry.quality, noise=0.5), map=False, quiet=True)


def test_intervals_cover_small_rows_and_apply_agrees(registry, table, counted, tmp_path):
    scores, few = counted.scores, registry.size < FEW_CASES
    truth = registry.quality.reset_index(drop=True).where(scores["rank"].notna())
    inside = truth.rank(ascending=False).between(scores["rank_low"], scores["rank_high"])
    width = scores["rank_high"] - scores["rank_low"]
    assert 0.83 < inside[few].mean() < 0.97
    assert width[few].median() > 1.3 * width[registry.size > 500].median()
    assert [measure.name for measure in counted.deck.prepared.layout.measures] == registry.names
    am.save(counted.deck, tmp_path, quiet=True)
    assert np.array_equal(am.load(tmp_path).prepared.z, counted.deck.prepared.z, equal_nan=True)
    pd.testing.assert_frame_equal(counted.apply(table)[["score", "rank_low"]], scores[["score", "rank_low"]])


def test_only_a_result_without_cases_says_what_its_intervals_leave_out(atlas, counted):
    assert ["sampling_error" in [each.code for each in result.warnings] for result in (atlas, counted)] == [True, False]


def test_improving_a_noisy_measure_never_lowers_a_score(counted):
    prepared, scorer = counted.deck.prepared, counted.fitted
    z, noise = prepared.reported[:150], prepared.rows.noise[:150]
    before = scorer.assess(z, noise).score
    for step in np.eye(20):
        assert (scorer.assess(z + step, noise).score >= before - 1e-9).all()


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("mortality_1", 140, "from 0 to 100"),
        ("mortality_1", -0.5, "from 0 to 100"),
        ("mortality_1_n", 0, "at least one case"),
    ],
)
def test_an_impossible_rate_is_refused(registry, table, counted, column, value, words):
    wrong = table.copy()
    wrong.loc[table["mortality_1"].first_valid_index(), column] = value
    with pytest.raises(am.InputError, match=words):
        am.make_cards(wrong, id="id", dictionary=registry.counted, quiet=True)
    with pytest.raises(am.InputError, match=words):
        counted.apply(wrong)


def test_a_draft_keeps_cases_and_a_long_file_gives_the_same_deck(registry, table, counted):
    draft = check([table], CheckSettings())[0].draft.set_index("column")
    assert set(draft.loc[registry.counted["cases"], "type"]) == {"describe"}
    draft = check([table], CheckSettings(dictionary=registry.counted))[0].draft.set_index("column")
    assert list(draft.loc[registry.names, "cases"]) == list(registry.counted["cases"])
    parts = [
        pd.DataFrame({"id": table["id"], "what": name, "rate": table[name], "Denominator": table[f"{name}_n"]})
        for name in registry.names
    ]
    long, how = pd.concat(parts, ignore_index=True), {"id": ("id",), "long": (("what", "rate"),)}
    draft = check([long], CheckSettings(dictionary=registry.dictionary.assign(cases="Denominator"), **how))[0].draft
    assert dict(zip(draft["column"], draft["cases"], strict=True)) == dict.fromkeys(registry.names, "Denominator")
    deck = am.make_cards(long, dictionary=registry.dictionary.assign(cases="Denominator"), quiet=True, **how)
    np.testing.assert_allclose(deck.prepared.z, counted.deck.prepared.z)


def test_a_standard_error_is_taken_as_given(registry, table):
    dictionary = registry.dictionary.assign(standard_error=["error"] + [None] * 19)
    rows = am.make_cards(
        table[["id", *registry.names]].assign(error=2.0), id="id", dictionary=dictionary, quiet=True
    ).prepared.rows
    assert np.nanmax(rows.noise, axis=0) == pytest.approx([4 / np.nanvar(rows.values[:, 0])] + [0] * 19, rel=0.01)


def test_compare_calls_few_rows_changed_by_chance_and_finds_true_changes(registry, counted):
    noise = counted.compare(registry.period())
    assert (noise.changes["verdict"] == "unclear").all()
    assert noise.findings[0].startswith("The field as a whole shows no clear move")
    assert set(noise.changes["against_field"]) == {"unclear"}
    assert 0.02 < (noise.changes["change_low"] * noise.changes["change_high"] > 0).mean() < 0.13
    improved = (np.arange(600) % 5 == 0) & (registry.size > 200)
    assert (counted.compare(registry.period(1.0 * improved)).changes["verdict"][improved] == "better").mean() > 0.9


def test_small_rows_that_truly_differ_more_get_no_more_than_binomial_noise(registry, table):
    spread = np.where(registry.size < FEW_CASES, 3.0, 1.0)
    wider = table.assign(mortality_1=(15 + spread * (table["mortality_1"] - 15)).clip(0, 100))
    deck, rate = am.make_cards(wider, id="id", dictionary=registry.counted, quiet=True), wider["mortality_1"].mean()
    assert deck.prepared.layout.measures[0].precision.per_case == pytest.approx(rate * (100 - rate))
