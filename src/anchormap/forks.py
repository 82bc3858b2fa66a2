"""Work that holds Python's lock and is too short to pay for new interpreters, shared among copies of this one.

Only the command forks. A program that calls the library may have threads, whose locks a copy would inherit.
Tasks are inherited and answers pickled. A task must not use torch, whose threads don't survive a fork.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

T = TypeVar("T")
TASKS_PER_FORK = 3

_jobs = ContextVar("jobs", default=1)
_inherited: list[Callable[[], Any]] = []


@contextmanager
def forking(jobs: int | None = None) -> Iterator[None]:
    """Let the block use this many processes. Windows has no fork, and macOS's own libraries don't survive one."""
    is_safe = sys.platform == "linux" and not multiprocessing.current_process().daemon
    token = _jobs.set((jobs or cpu_count()) if is_safe else 1)
    try:
        yield
    finally:
        _jobs.reset(token)


def _end_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)


def _start(tasks: Sequence[Callable[[], object]]) -> None:
    _inherited[:] = tasks
    _jobs.set(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    threadpool_limits(1)


def _run(at: int) -> Any:
    return _inherited[at]()


def shared(tasks: Sequence[Callable[[], T]]) -> Iterator[T]:
    """Each task's answer, in order."""
    if (workers := min(_jobs.get(), len(tasks) // TASKS_PER_FORK)) <= 1:
        yield from (task() for task in tasks)
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (tasks,)) as pool:
        yield from pool.map(_run, range(len(tasks)))


def _on_one_thread(task: Callable[[], T]) -> T:
    with threadpool_limits(1):
        return task()


def _send(task: Callable[[], object], pipe: Connection) -> None:
    _start(())
    with suppress(Exception):
        pipe.send(task())


def beside(task: Callable[[], T]) -> Callable[[], T]:
    """Start the task on another core if there is one, and give a function to call once for its answer.

    Its linear algebra gets one thread wherever it runs, so that its sums come out the same.
    """
    if _jobs.get() == 1:
        return partial(_on_one_thread, task)
    ours, theirs = multiprocessing.Pipe(duplex=False)
    worker = multiprocessing.get_context("fork").Process(target=_send, args=(task, theirs), daemon=True)
    with theirs:
        worker.start()

    def answer() -> T:
        with ours, suppress(EOFError, OSError):
            return ours.recv()
        # The worker failed or was killed. Here the task either succeeds or raises its own error.
        return _on_one_thread(task)

    return answer
