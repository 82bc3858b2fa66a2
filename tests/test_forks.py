"""The command draws figures in copies of its process, and they come out as the library's do."""

import multiprocessing
import os
import sys
import time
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


@pytest.mark.parametrize(("jobs", "cells", "is_here"), [(1, 1, True), (2, 1, False), (2, 10**8, True)])
def test_a_stage_runs_beside_others_only_on_a_small_table(jobs, cells, is_here):
    def refuse(_):
        raise InputError("No.")

    with forking(jobs):
        with Runtime().beside("Audit", lambda _: (os.getpid(), bytes(10**6)), cells=cells) as answer:
            process, long = answer()
        assert (process == os.getpid(), len(long)) == (is_here, 10**6)
        with Runtime().beside("Audit", refuse, cells=cells) as answer, pytest.raises(InputError) as refused:
            answer()
    assert str(refused.value) == "No."


def test_a_stage_beside_others_ends_with_them_and_is_named_if_killed():
    with forking(2):
        others = set(multiprocessing.active_children())
        with Runtime().beside("Audit", lambda _: time.sleep(600), cells=1):
            (copy,) = set(multiprocessing.active_children()) - others
        assert not copy.is_alive()
        killed = Runtime().beside("Audit", lambda _: os._exit(1), cells=1)
        with killed as answer, pytest.raises(InputError, match="killed during 'Audit'"):
            answer()
