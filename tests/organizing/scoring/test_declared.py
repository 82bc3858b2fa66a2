"""The declared index, against the same worked out in pandas and scipy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean

import anchormap as am
from anchormap.organizing.regions import aspect_means, aspects
from anchormap.organizing.scoring.declared import alternatives
from anchormap.organizing.scoring.field import inner_bounds
from anchormap.organizing.scoring.hierarchy import group_tree, stated_shares
from anchormap.organizing.scoring.measures import Measure, own_units, standardise
from anchormap.organizing.scoring.table import Rows
from anchormap.runtime import Runtime
from anchormap.store.saved import write_model
from anchormap.tables.encoding import Coding
from tests.support import codes

LINES = pd.DataFrame(
    {
        "column": list("abcdef"),
        "group": ["Care/Safety", "care / safety", "care / Speed", "Money/Income", "Money/Cost", "Staff"],
        "higher_is_better": [1, 0, 1, 1, 0, 1],
        "weight": [3, 1, 1, 1, 1, 1],
        "transform": [None, None, None, "Log", None, None],
    }
)
WEIGHTS = {"Care": 2, "Money": 1, "Staff": 1, "Safety": 3, "Care/Speed": 1}


def simulated(rows, seed):
    rng = np.random.default_rng(seed)
    values = 10 + (rng.normal(size=(rows, 1)) + rng.normal(size=(rows, 6))) * (2 * LINES["higher_is_better"].values - 1)
    table = pd.DataFrame(values, columns=LINES["column"].tolist())
    return table.assign(c=table["c"].round(), d=np.exp(table["d"] - 10))


def with_gaps(table):
    return table.mask(np.random.default_rng(1).random(table.shape) < 0.15)


TABLE = with_gaps(simulated(60, 0))


def organized(table=TABLE, lines=LINES, **options):
    options = {"group_weights": WEIGHTS, "map": False, "quiet": True} | options
    return am.organize(table.assign(id=[f"r{at}" for at in table.index]), id="id", dictionary=lines, **options)


def by_hand(scale, mean, weights=(2, 1, 1), safety=3):
    signed = TABLE.assign(d=np.log(TABLE["d"]), b=-TABLE["b"], e=-TABLE["e"])
    x = {
        "z": (signed - signed.mean()) / signed.std(ddof=0),
        "range": (signed - signed.min()) / (signed.max() - signed.min()),
        "rank": (signed.rank() - 1) / (signed.count() - 1),
        "none": signed,
    }[scale]

    def average(columns, weights):
        return np.ma.average(np.ma.masked_invalid(np.column_stack(columns)), 1, weights).filled(np.nan)

    top = [average([average([x.a, x.b], [3, 1]), x.c], [safety, 1]), average([x.d, x.e], [1, 1]), x.f]
    if mean == "arithmetic":
        return average(top, weights)
    with np.errstate(divide="ignore"):
        return [gmean(row[row >= 0], weights=np.array(weights)[row >= 0]) for row in np.column_stack(top)]


METHODS = [(scale, "arithmetic") for scale in ("z", "rank", "none")] + [("range", "geometric")]


@pytest.fixture(scope="module", params=METHODS, ids="-".join)
def declared(request):
    return request.param, organized(scale=request.param[0], mean=request.param[1])


def test_the_score_is_the_declared_one_and_its_parts_add_up(declared):
    method, atlas = declared
    np.testing.assert_allclose(atlas.scores["score"], by_hand(*method), atol=1e-12)
    parts = atlas.contributions.drop(columns="id").sum(axis=1)
    np.testing.assert_allclose(atlas.fitted.base + parts, atlas.scores["score"], atol=1e-9)


def test_a_better_value_never_lowers_the_score(declared):
    index = declared[1].fitted
    for own in (index, replace(index, gap_treatment="fill")):
        for step in np.eye(6) * [1, -1, 1, 1, -1, 1]:
            assert (own.index(TABLE.to_numpy() + step) >= own.index(TABLE.to_numpy()) - 1e-12).all()


def test_intervals_hold_the_score_without_gaps_and_are_points_where_there_are_none(declared):
    index, whole = declared[1].fitted, simulated(1_500, 2)
    rows = Rows(whole.index.to_numpy(), with_gaps(whole).to_numpy(), {}, None)
    scored, truth = index.score(rows, Runtime()), index.index(whole.to_numpy())
    low, high = inner_bounds(index.sampler(rows, scored.score)(scored, slice(None))).T
    has_gaps = np.isnan(rows.values).any(axis=1)
    covered = ((low <= truth) & (truth <= high))[has_gaps].mean()
    assert covered > 0.85
    # Among unlike units a gap's bias outweighs its variance, and an interval that is even on both sides is too wide.
    assert covered < 0.96 or index.scale == "none"
    np.testing.assert_allclose(low[~has_gaps], high[~has_gaps], atol=1e-12)


def test_later_rows_are_scored_on_the_saved_scale(declared):
    atlas = declared[1]
    later = atlas.apply(TABLE.dropna().assign(id=lambda own: [f"new{at}" for at in own.index]))
    np.testing.assert_allclose(later["score"], atlas.scores["score"][TABLE.dropna().index], atol=1e-12)


def test_sensitivity_moves_a_weight_among_its_siblings(declared):
    method, atlas = declared
    tried = {
        own[1:3] if own[1] else own[0]: own[3]
        for own in alternatives(atlas.fitted, TABLE.to_numpy(), None, None, Runtime())
    }
    np.testing.assert_allclose(tried["Care", 1.25], by_hand(*method, weights=(2.5, 1, 1)), atol=1e-12)
    np.testing.assert_allclose(tried["Care/Safety", 0.75], by_hand(*method, safety=2.25), atol=1e-12)


def test_goalposts_give_the_direction_and_hold_values_through_a_save(tmp_path):
    lines = pd.DataFrame({"column": ["b", "d"], "transform": [None, "ln"], "worst": [12, 0.1], "best": [9, 10]})
    table = simulated(40, 3)[["b", "d"]]
    table.loc[0, "d"] = 0
    atlas = organized(table, lines, group_weights=None, mean="geometric")
    write_model(atlas, tmp_path)
    wanted = np.sqrt((12 - table["b"].clip(9, 12)) / 3 * (np.log10(table["d"].clip(0.1, 10)) + 1) / 2)
    np.testing.assert_allclose(am.load(tmp_path).fitted.index(table.to_numpy()), wanted, atol=1e-12)
    assert "declared" in codes(atlas)


def test_learned_weights_take_the_transform_and_refuse_another_scale():
    table = simulated(60, 4)
    labels = pd.DataFrame({"id": [f"r{at}" for at in table.index], "label": np.log(table["d"])})
    atlas = organized(table, labels=labels, group_weights=None)
    assert atlas.scores["score"].corr(labels["label"]) > 0.99
    with pytest.raises(am.InputError, match="--scale rank is for stated weights alone"):
        organized(table, labels=labels, scale="rank")


@pytest.mark.parametrize(
    ("fields", "options", "said"),
    [
        ({"transform": "sqrt"}, {}, "Write log"),
        ({"worst value": 1}, {}, "'worst' may be meant"),
        ({"transform": "log", "worst": 0}, {}, "a number above 0"),
        ({"worst": 1, "best": 20}, {}, "a number below its worst"),
        ({"higher_is_better": 1, "worst": 100, "best": 200}, {}, "beyond one of its goalposts"),
        ({"higher_is_better": None, "worst": 1}, {}, "one goalpost"),
        ({}, {"table": TABLE.assign(d=TABLE["d"] - 1)}, "has no logarithm"),
        ({}, {"scale": "z", "mean": "geometric"}, "z-scores are not"),
        ({}, {"scale": "none", "mean": "geometric"}, "below 0"),
    ],
)
def test_a_method_that_has_no_meaning_is_refused(fields, options, said):
    with pytest.raises(am.InputError, match=said):
        organized(lines=LINES.assign(**fields), **options)


def measures(*groups):
    return [Measure(Coding(group, None, marks_gaps=False), group, "", group, 1, 1.0) for group in groups]


def test_a_logged_measure_comes_back_in_its_own_unit():
    own = [replace(measures("a")[0], transform="log", direction=-1), *measures("b")]
    np.testing.assert_allclose(own_units(standardise(np.array([[5.0, -2]]), own), own), [[5, -2]])


@pytest.mark.parametrize(
    ("lines", "wanted", "implied"),
    [
        ({}, [3, 3, 2, 2, 2], set()),
        ({"A": 3, "B": 1}, [9, 9, 2, 2, 2], set()),
        ({"A": 0.75}, [9, 9, 2, 2, 2], {"B"}),
        ({"a/X": 2}, [4, 2, 2, 2, 2], {"A", "B", "A/y"}),
        ({"A": 0, "z": 0}, [0, 0, 1, 0, 1], {"B", "B/x", "B/w"}),
    ],
)
def test_siblings_without_a_line_are_equal(lines, wanted, implied):
    shares, said = stated_shares(measures("A/x", "A/y", "B/x", "B/z", "B/w"), list(lines.items()))
    np.testing.assert_allclose(shares, np.divide(wanted, sum(wanted)))
    assert set(said) == implied


def test_a_slash_nests_only_groups_that_share_a_parent():
    assert not group_tree(measures("Heart/Lung", "Cost")).is_nested
    assert [top.name for top in group_tree(measures("All/A/x", "All/A/y", "All/B")).children] == ["All/A", "All/B"]
    with pytest.raises(am.InputError, match="several have"):
        stated_shares(measures("A/x", "B/x"), [("x", 1)])
    with pytest.raises(am.InputError, match="measures of its own"):
        group_tree(measures("A", "A/x"))


def test_weights_may_be_fractions_but_not_beside_percentages():
    typed = pd.DataFrame({"group": list(WEIGHTS), "weight": ["1/2", "0.25", "1 / 4", "3/4", "1/4"]})
    lines = LINES.assign(weight=["3/4", "1/4", "1", "1", "1", "1"])
    np.testing.assert_allclose(organized(lines=lines, group_weights=typed).scores["score"], organized().scores["score"])
    with pytest.raises(am.InputError, match="the weight '1/2'"):
        organized(group_weights=typed.replace("0.25", "25%"))


def test_goalposts_in_another_unit_are_named():
    def said(worst, best):
        lines = pd.DataFrame({"column": ["a", "c"], "worst": [worst, 0], "best": [best, 20]})
        warnings = organized(TABLE[["a", "c"]].dropna(), lines, group_weights=None).warnings
        return any("beyond one goalpost of 'a'" in each.message for each in warnings)

    assert said(11, 1100)
    assert not said(9, 11)


def test_the_map_weighs_a_groups_measures_as_the_dictionary_does():
    index = organized(scale="range").fitted
    z = np.array([[1.0, -1, 0, 0, 0, 0], [np.nan, 2, 0, 0, 0, 0], [np.nan, np.nan, 0, 0, 0, 0]])
    np.testing.assert_allclose(aspect_means(z, aspects(index.measures, index.counts))[:, 0], [0.5, 2, np.nan])


def test_a_sheet_gives_a_probability_only_where_there_is_doubt():
    atlas = organized(scale="range")
    scores = atlas.scores.dropna(subset="rank").set_index("id")
    exact, doubtful = (
        atlas.why(row=row).findings[0] for row in (scores["observed"].idxmax(), scores["band_probability"].idxmin())
    )
    assert "probability" not in exact
    assert "probability" in doubtful
