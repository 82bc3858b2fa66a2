"""Every claim of a term's sentence, read back from its words and held to the plotted values."""

import re

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from anchormap.explaining.formula import terms as wording
from anchormap.explaining.formula.effects import curve_shape

STEPS = st.lists(st.tuples(st.integers(1, 30), st.floats(-0.8, 0.8)), min_size=2, max_size=7)
RATIOS = st.lists(st.tuples(st.floats(0.2, 5), st.floats(1.01, 3)), min_size=2, max_size=3)


def with_intervals(ratios, margins):
    return np.column_stack([ratios, ratios / margins, ratios * margins])


def curve_sentence(grid, ratios, typical):
    shape = curve_shape(grid, np.log(ratios))
    return wording.curve("x", [str(each) for each in grid], with_intervals(ratios, 1.3), typical, shape)


@settings(max_examples=400)
@given(STEPS, st.integers(0, 2))
@example([(5, -0.05), (3, -0.05), (9, 0.6), (9, 0.7)], 1)
@example([(2, 2.5), (3, 0.35), (9, 0.35)], 1)
def test_a_curves_sentence_is_true_of_every_plotted_point(steps, typical):
    grid, heights = (np.r_[0, np.cumsum(each)] for each in zip(*steps, strict=True))
    ratios = np.exp(heights - heights[typical])
    claims, _, figures = curve_sentence(grid, ratios, typical).partition(":")
    places = [list(grid).index(int(each)) for each in re.findall(r"about (\d+)", claims)]
    sides = {"below": ratios[: places[0] + 1], "above": ratios[places[0] :]}
    rises, falls = ({side for side, own in sides.items() if (sign * np.diff(own) > 0).all()} for sign in (1, -1))
    spans = {side: np.ptp(np.log(own)) for side, own in sides.items()}
    slopes = {"below": spans["below"] / grid[places[0]] if places[0] else 0}
    slopes["above"] = spans["above"] / max(grid[-1] - grid[places[0]], 1)
    truths = {
        "Risk rises as x falls below about N": "below" in falls,
        "Risk rises with x up to about N": "below" in rises,
        "Risk rises with x above about N": "above" in rises,
        "Risk falls with x above about N": "above" in falls,
        "Risk rises with x": len(rises) == 2,
        "Risk falls with x": len(falls) == 2,
        "Risk is lowest where x is about N": ratios[places[0]] == ratios.min(),
        "Risk is highest where x is about N": ratios[places[0]] == ratios.max(),
        "and highest at about N": ratios[places[-1]] == ratios.max(),
    }
    for side, other in (("below", "above"), ("above", "below")):
        truths[f"and changes little {side} it"] = spans[side] < min(np.log(1.2), spans[other] / 3)
        truths[f"and varies less {side} it"] = spans[side] < spans[other] / 2
        truths[f"more steeply {side} about N"] = slopes[side] >= slopes[other]
    assert [claim for claim in re.sub(r"\d+", "N", claims).split(", ") if not truths[claim]] == []
    quoted = dict(re.findall(r"([\d.]+) \([^)]*\) at (\d+)", figures))
    assert figures.startswith(f" against {grid[typical]},")
    assert quoted
    assert all(text == f"{ratios[list(grid).index(int(value))]:.2f}" for text, value in quoted.items())


@pytest.mark.parametrize(
    ("ratios", "said"),
    [
        ([1.1, 1.04, 1, 1.8, 3.5], "Risk rises with x above about 3, and changes little below it"),
        ([0.1, 0.4, 1, 1.4, 2], "Risk rises with x, more steeply below about 3"),
        ([2, 1.4, 1, 1.5, 2.5], "Risk is lowest where x is about 3"),
        ([2, 0.5, 1, 3, 0.7], "Risk is lowest where x is about 2, and highest at about 4"),
    ],
)
def test_a_plain_shape_gets_its_plain_words(ratios, said):
    assert curve_sentence(np.arange(1, 6), np.array(ratios), 2).startswith(said + ":")


@settings(max_examples=400)
@given(RATIOS)
@example([(0.76, 1.5), (1.27, 1.5)])
def test_an_interactions_or_a_changes_sentence_is_true_of_its_ratios(figures):
    ratios = with_intervals(*np.array(figures).T)
    heights = np.log(ratios[:, 0])
    if len(ratios) == 2:
        sentence = wording.interaction(["x", "z"], [["1", "2"], ["3", "4"]], ratios, is_number=True)
    else:
        sentence = wording.over_time("x", ["1", "2"], ratios, ["early", "then", "late"])
    first, last = heights[[0, -1]]
    is_steady = all(min(first, last) - np.log(1.2) <= each <= max(first, last) + np.log(1.2) for each in heights)
    is_one_way = first * last >= 0 or min(abs(first), abs(last)) < min(np.log(1.2), max(abs(first), abs(last)) / 3)
    truths = {
        "matters more": is_steady and is_one_way and abs(last) > abs(first),
        "matters less": is_steady and is_one_way and abs(last) < abs(first),
        "may act the other way": first * last < 0,
        "acts the other way": first * last < 0 and all(low > 1 or high < 1 for _, low, high in ratios[[0, -1]]),
        "acts differently": len(ratios) == 3 or abs(ratios[0, 0] - ratios[1, 0]) < 0.01,
    }
    assert truths[re.match(r"x (.*?) (with higher|as time)", sentence)[1]]
    assert sorted(re.findall(r"([\d.]+) \(", sentence)) == sorted(f"{each:.2f}" for each in ratios[:, 0])
