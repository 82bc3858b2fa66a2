"""Where work runs, and how its progress is shown and timed."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from multiprocessing.connection import Connection
from typing import Any, TypeVar, cast
from uuid import uuid4

from joblib import Parallel, cpu_count, delayed
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from anchormap.effort import FULL, Effort
from anchormap.messages import InputError, import_extra
from anchormap.settings import Running

T = TypeVar("T")
CONNECT_SECONDS = 10
# Fewer figures than this don't pay for a process of their own.
TASKS_PER_FORK = 3
# Stages that work at once each hold their own copies of a table. Of up to so many cells, those are small.
FORKED_CELLS = 2_000_000

_forks = ContextVar("forks", default=1)
_inherited: list[Callable[[], Any]] = []


@contextmanager
def forking(jobs: int | None = None) -> Iterator[None]:
    """Let the block fork. Only the command does: a program that calls the library may have threads, whose locks a
    copy would inherit. Windows has no fork, and macOS's own libraries don't survive one."""
    is_safe = sys.platform == "linux" and not multiprocessing.current_process().daemon
    token = _forks.set((jobs or cpu_count()) if is_safe else 1)
    try:
        yield
    finally:
        _forks.reset(token)


@lru_cache(1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import brings a new one."""
    return ThreadpoolController()


def single_threaded() -> AbstractContextManager[object]:
    """Linear algebra gets one thread, so that its sums come out the same on any machine."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@contextmanager
def within_memory() -> Iterator[None]:
    """torch reports a want of memory as a RuntimeError, which on the processor has no class of its own."""
    try:
        yield
    except RuntimeError as error:
        if "DefaultCPUAllocator" in str(error) or "bad_alloc" in str(error):
            raise MemoryError("The memory ran out. Try fewer rows or columns, or --jobs 1.") from error
        if "out of memory" in str(error):
            raise InputError("The GPU's memory ran out. Free some of it, or run the nets on the processor.") from error
        raise


_is_quiet: ContextVar[bool] = ContextVar("is_quiet", default=True)


def progress(label: str, items: Iterable[T]) -> Iterable[T]:
    """A bar as the latest run would show it, for a reader that is called through a model, without the runtime."""
    return cast(Iterable[T], Runtime(quiet=_is_quiet.get()).bar(label, items))


@dataclass(frozen=True)
class Runtime:
    """The workers of one run, and the time that its stages have taken."""

    jobs: int | None = None
    device: str = "cpu"
    quiet: bool = True
    scheduler: str | None = None
    effort: Effort = FULL
    seconds: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.scheduler is not None:
            self._connect().close()

    @classmethod
    def of(cls, settings: Running, effort: Effort = FULL) -> "Runtime":
        _is_quiet.set(settings.quiet)
        return cls(settings.jobs, settings.device, settings.quiet, settings.scheduler, effort)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Add the block's time to the stage's total."""
        start = time.perf_counter()
        with within_memory():
            yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - start, 3)

    def bar(self, label: str, items: Iterable[object] | None = None, *, total: int | None = None) -> tqdm:
        """A progress bar on stderr, shown only in a terminal or a notebook."""
        return tqdm(items, desc=label, total=total, leave=False, disable=True if self.quiet else None)

    def map(
        self, label: str, function: Callable[..., T], tasks: Sequence[tuple[object, ...]], *, share: str | None = None
    ) -> list[T]:
        """`function(*task)` for each task, in order, on the cluster if there is one.

        Here, `share` is "threads" for work that lets go of Python's lock, "processes" for work long enough to
        pay for starting them, "forks" as in `forked`, and None for the rest. Each task's linear algebra gets one
        thread wherever it runs, so that its sums come out the same.
        """
        if self.scheduler is not None:
            return self._on_cluster(label, function, tasks)
        if share == "forks":
            return self.forked(label, [partial(_alone, function, None, *task) for task in tasks], per_fork=1)
        jobs = min(self.jobs or cpu_count(), len(tasks)) if self.is_shared(share, len(tasks)) else 1
        pool = Parallel(jobs, prefer=share, return_as="generator")
        alone = partial(_alone, function, None if share == "processes" else _thread_pools(len(sys.modules)))
        with single_threaded(), _naming_kills(label):
            return list(self.bar(label, pool(delayed(alone)(*task) for task in tasks), total=len(tasks)))

    def forked(self, label: str, tasks: Sequence[Callable[[], T]], *, per_fork: int = TASKS_PER_FORK) -> list[T]:
        """Each task's answer, in order, for work too short to pay for joblib's new interpreters. Where `forking`
        allows, copies of this process inherit the tasks. torch's threads don't survive, so it must keep to one."""
        if (workers := min(_forks.get(), len(tasks) // per_fork)) <= 1:
            return [task() for task in self.bar(label, tasks)]
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _inherit, (tasks,))
        with pool, _naming_kills(label):
            return list(self.bar(label, pool.map(_run_inherited, range(len(tasks))), total=len(tasks)))

    @property
    def can_fork(self) -> bool:
        return _forks.get() > 1 and self.scheduler is None and self.device == "cpu"

    @contextmanager
    def beside(self, label: str, task: Callable[["Runtime"], T], *, cells: int = 0) -> Iterator[Callable[[], T]]:
        """What gives the answer of `task(runtime)`, or raises its error, when it is called in the block, once.

        Where `forking` allows, and the task's table has few `cells`, a copy of this process works on it meanwhile.
        """
        if not self.can_fork or cells > FORKED_CELLS:
            yield partial(task, self)
            return
        context, spare = multiprocessing.get_context("fork"), replace(self, jobs=_forks.get() - 1, quiet=True)
        received, sent = context.Pipe(duplex=False)
        with sent:
            (copy := context.Process(target=_send, args=(partial(task, spare), sent))).start()
        try:
            yield partial(_receive, label, received)
        finally:
            copy.kill()
            copy.join()
            received.close()

    def is_shared(self, share: str | None, tasks: int) -> bool:
        """Whether `map` would run these tasks anywhere but in this thread. One GPU takes them in turn."""
        is_local = share is None or self.device == "cuda" or min(self.jobs or cpu_count(), tasks) <= 1
        return self.scheduler is not None or not is_local

    def _connect(self) -> Any:
        distributed = import_extra("distributed", "dask")
        try:
            return distributed.Client(self.scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at '{self.scheduler}': {error}") from error

    def _on_cluster(self, label: str, function: Callable[..., T], tasks: Sequence[tuple[object, ...]]) -> list[T]:
        """Each task travels whole, so that the scheduler can rerun it if its worker dies. Not through joblib's Dask
        back end: it waits for ever on a task that kills its workers, and runs a cluster of one thread here."""
        with self._connect() as client, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = [
                client.submit(partial(_alone, function, None, *task), key=f"{label}-{uuid4()}") for task in tasks
            ]
            try:
                return [future.result() for future in self.bar(label, futures)]
            except import_extra("distributed", "dask").KilledWorker as error:
                raise InputError(
                    f"Every worker that took a task of '{label}' was killed, most likely for want of memory. "
                    "Give the workers more, or run without --scheduler."
                ) from error
            except CancelledError as error:
                raise InputError(f"The scheduler at '{self.scheduler}' dropped '{label}'. Run again.") from error


@contextmanager
def _naming_kills(label: str) -> Iterator[None]:
    try:
        yield
    except BrokenExecutor as error:
        raise InputError(
            f"A worker was killed during '{label}', most likely for want of memory. Run again with --jobs 1."
        ) from error


def _alone(function: Callable[..., T], pools: ThreadpoolController | None, *arguments: object) -> T:
    """OpenMP's limit holds only in the thread that sets it, so each task sets its own. A thread is given the `pools`,
    since a search for them while another thread imports could deadlock."""
    with pools.limit(limits=1) if pools else single_threaded(), within_memory():
        return function(*arguments)


def _inherit(tasks: Sequence[Callable[[], object]]) -> None:
    """A copy leaves Ctrl-C to its parent, and never outlives it."""
    _inherited[:] = tasks
    _forks.set(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    single_threaded()


def _send(task: Callable[[], object], pipe: Connection) -> None:
    """The copy gives way to its parent, and catches up whenever that leaves a core idle."""
    _inherit(())
    os.nice(5)
    try:
        pipe.send((task(), None))
    except Exception as error:
        error.add_note(traceback.format_exc())
        pipe.send((None, error))


def _receive(label: str, pipe: Connection) -> Any:
    with _naming_kills(label):
        try:
            answer, error = pipe.recv()
        except (EOFError, OSError) as lost:
            raise BrokenExecutor from lost
    if error is not None:
        raise error
    return answer


def _end_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)


def _run_inherited(at: int) -> Any:
    return _inherited[at]()
