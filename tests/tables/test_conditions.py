import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchormap import InputError
from anchormap.files.reader import read_table
from anchormap.tables.columns import typed_column
from anchormap.tables.conditions import rows_meeting

TABLE = read_table(
    {
        "age": [50, 70, 80, None],
        "cancer": ["no", "Metastatic", "no", "stage and grade"],
        "heart rate": [60, 90, 120, 70],
        "diabetes": ["yes", "no", "yes", None],
    }
)


def meeting(condition):
    return list(np.flatnonzero(rows_meeting(condition, lambda name: typed_column(TABLE, TABLE.find(name, "")))))


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("age >= 70 and cancer == metastatic", [1]),
        ("age<60 or age>75 and cancer != no", [0]),
        ("(age<60 or age>75) AND heart rate > 100", [2]),
        ("not age >= 70", [0]),
        ("age > 75 or cancer = 'stage and grade'", [2, 3]),
        ("not diabetes", [1]),
    ],
)
def test_conditions(condition, rows):
    assert meeting(condition) == rows


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        ("agee > 3", "Did you mean 'age'"),
        ("cancer == maybe", "never 'maybe'"),
        ("cancer > no", "== or !="),
        ("60 < age < 70", "no column '60'"),
        ("age > old", "not one"),
        ("(age > 3", "never closed"),
        ("__import__('os').getcwd()", "no column"),
        ("not " * 5000 + "diabetes", "limit"),
    ],
)
def test_refusals_name_the_cause(condition, said):
    with pytest.raises(InputError, match=said):
        meeting(condition)


PIECES = [
    "age",
    "cancer",
    "diabetes",
    "no",
    "70",
    "nan",
    "and",
    "or",
    "not",
    "(",
    ")",
    ">=",
    "==",
    "!",
    "'",
    "''",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=9))
def test_any_text_gives_rows_or_our_own_error(pieces):
    try:
        assert set(meeting(" ".join(pieces))) <= {0, 1, 2, 3}
    except InputError as error:
        assert str(error).startswith("In the condition")  # noqa: PT017
