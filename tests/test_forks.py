"""The command draws figures in copies of its process, and they come out as the library's do."""

import os
import sys
from functools import partial

import pytest

from anchormap.messages import InputError
from anchormap.pages.drawing import picture, with_figures
from anchormap.runtime import Runtime, forking

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")


def traces():
    """What nine tasks leave behind, which a copy of the process would take with it."""
    left = []
    Runtime().forked("Figures", [partial(left.append, at) for at in range(9)])
    return left


def test_the_library_and_one_job_work_in_place():
    assert traces() == list(range(9))
    with forking(1):
        assert traces() == list(range(9))
    with forking(2):
        assert traces() == []
    assert traces() == list(range(9))


@pytest.mark.parametrize("jobs", [1, 2])
def test_answers_come_in_order_and_errors_as_they_are(jobs):
    with forking(jobs):
        assert Runtime().forked("Figures", [partial(pow, at, 2) for at in range(9)]) == [at**2 for at in range(9)]
        with pytest.raises(ZeroDivisionError):
            Runtime().forked("Figures", [lambda: 1 / 0] * 9)


def test_a_killed_worker_is_named():
    with forking(2), pytest.raises(InputError, match=r"killed during 'Figures'.*--jobs 1"):
        Runtime().forked("Figures", [partial(os._exit, 1)] * 9)


def test_figures_are_the_same_wherever_they_are_drawn():
    def bars(number, ax):
        ax.bar(range(number), 1)

    tasks = [picture(f"p{at}", "", "", partial(bars, at)).draw for at in range(1, 7)]
    with forking(2):
        together = Runtime().forked("Figures", tasks)
    assert together == Runtime().forked("Figures", tasks)
    assert len(set(together)) == 6


def test_each_figure_takes_its_own_place_in_a_page():
    first, second = (picture(name, "", "", lambda ax, text=name: ax.set_title(f"{text} שלום")) for name in "ab")
    page = with_figures(f"{second.inline}<hr>{first.inline}", {"a": first.draw(), "b": second.draw()})
    for name, part in zip("ba", page.split("<hr>"), strict=True):
        assert part.startswith(f'<svg role="img" aria-labelledby="caption-{name}"')
        assert f">{name} \u2067שלום\u2069<" in part
