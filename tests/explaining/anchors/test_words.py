"""An anchor's words, and the numbers in its rules."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from anchormap.attribution.association import FeatureTests, feature_levels, projection_bins
from anchormap.explaining.anchors.projection import top_rows
from anchormap.explaining.anchors.views import shares_outlook, true_words, word, words_table
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.printing import print_cut, print_numbers


@pytest.mark.parametrize("fitting", [11, 13, 15, 18])
def test_a_word_needs_fishers_test_with_allowance_for_what_was_tried(fitting):
    arm = np.r_[[0] * fitting, [1] * (21 - fitting), np.resize([0, 1, 2], 189)].astype(float)
    levels = feature_levels([Column("arm", "arm", arm, ("Lev", "Obs", "Both"))], np.arange(210))
    p_value = stats.fisher_exact([[fitting, 21 - fitting], [63, 126]], "greater").pvalue
    assert bool(word(levels, 0, np.arange(21), "chi2", features=11)) == (p_value * 3 * 11 <= 0.05) == (fitting >= 15)


def test_an_outlook_is_not_named_for_a_feature_without_one_and_shares_are_of_the_cohort(rng):
    sick, coin = (rng.random((2, 1_500)) < [[0.3], [0.4]]) * 1.0
    columns, rows = [Column("sick", "sick", sick), Column("coin", "coin", coin)], np.arange(400)
    outcome = Outcome.of(rng.exponential(np.exp(-1.5 * sick)), np.ones(1_500, bool))
    levels, projection = feature_levels(columns, rows), (sick + 0.8 * coin + rng.normal(0, 0.1, 1_500))[rows]
    ranked = FeatureTests(levels, "rank").run(projection, levels.totals(projection_bins(projection, 7)[0], 7))
    top = top_rows(projection, 0.1)
    assert {each.text for each in true_words(levels, ranked, top)} == {"sick", "coin"}
    named = words_table(
        true_words(levels, ranked, top, shares_outlook(outcome, levels, projection)), top, levels.everybody
    )
    assert named[["word", "cohort_share"]].to_numpy().tolist() == [["sick", sick.mean()]]


@pytest.mark.parametrize(
    ("name", "values", "said"),
    [
        ("highest bili", np.arange(200.0), "highest bili over 99"),
        ("last bili", np.arange(200.0), "higher last bili"),
        ("last ascites", 1.0 * (np.arange(200) >= 150), "ascites at the last reading"),
    ],
)
def test_a_historys_summaries_are_named_in_plain_words(name, values, said):
    levels = feature_levels([Column(name, name, values, measure=name.split()[1])], np.arange(200))
    assert word(levels, 0, np.arange(170, 200), "chi2", features=1).text == said


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=20), st.sampled_from([1, -1]))
def test_a_printed_cut_parts_the_rows_as_the_real_one(values, side):
    values = np.array(values)
    printed = float(print_cut(values[0], values, side=side))
    assert list(side * values > side * printed) == list(side * values > side * values[0])


def test_numbers_are_printed_finely_enough_for_their_spread():
    assert print_numbers([62.0, 71.25], spread=10) == ["62", "71.2"]
    assert print_numbers([37.012], spread=0.01) == ["37.012"]
    assert print_numbers([7.35, 7.4, 7.4], spread=0.05) == ["7.35", "7.4", "7.4"]
