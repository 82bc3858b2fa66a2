import os
import signal
import sys
from functools import partial

import pytest

from anchormap.forks import beside, forking, shared
from anchormap.messages import InputError
from anchormap.report.figures import drawing_together, picture
from anchormap.runtime import Runtime

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")


def test_the_library_and_one_job_never_fork():
    assert {*shared([os.getpid] * 9), beside(os.getpid)()} == {os.getpid()}
    with forking(1):
        assert {*shared([os.getpid] * 9), beside(os.getpid)()} == {os.getpid()}


def test_answers_come_in_order_from_other_processes():
    with forking(2):
        assert os.getpid() not in {*shared([os.getpid] * 9), beside(os.getpid)()}
        assert list(shared([partial(pow, at, 2) for at in range(9)])) == [at**2 for at in range(9)]


def test_a_task_raises_its_own_error():
    with forking(2):
        with pytest.raises(ZeroDivisionError):
            beside(lambda: 1 / 0)()
        with pytest.raises(ZeroDivisionError):
            list(shared([lambda: 1 / 0] * 9))


def test_a_killed_worker_is_made_good_or_named():
    parent = os.getpid()

    def task():
        return "done" if os.getpid() == parent else signal.raise_signal(signal.SIGKILL)

    with forking(2):
        assert beside(task)() == "done"
        with pytest.raises(InputError, match="--jobs 1"):
            Runtime().forked("Figures", [task] * 9)


def test_figures_are_the_same_wherever_they_are_drawn():
    def bars(number, ax):
        ax.bar(range(number), 1)

    def drawn():
        pictures = [picture(f"p{at}", "", "", partial(bars, at)) for at in range(1, 7)]
        return [each.svg for each in pictures]

    with forking(2), drawing_together(Runtime()):
        together = drawn()
    assert together == drawn()
    assert len(set(together)) == 6
