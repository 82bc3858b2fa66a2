from dataclasses import replace

import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.scoring.method import Method


class OnlyAMethod:
    """Answers as the scorer does, but to nothing beyond the interface."""

    def __init__(self, scorer):
        self._scorer = scorer

    def __getattr__(self, name):
        assert name in vars(Method), f"{name} is no part of a Method"
        return getattr(self._scorer, name)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_result_asks_its_method_for_nothing_beyond_the_interface(deck, hospitals):
    atlas = am.organize(
        deck, group_weights={"mortality": 2, "readmission": 1, "experience": 1, "waiting": 1}, map=False
    )
    other, table = replace(atlas, fitted=OnlyAMethod(atlas.fitted)), hospitals[0]
    row = atlas.scores.query("band == '2'")["id"].iloc[0]
    pd.testing.assert_frame_equal(other.apply(table), atlas.apply(table))
    pd.testing.assert_frame_equal(other.compare(table).changes, atlas.compare(table).changes)
    assert other.why(row=row).findings == atlas.why(row=row).findings
