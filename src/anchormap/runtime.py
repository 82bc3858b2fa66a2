"""Where work runs, and how its progress is shown and timed."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed
from tqdm.auto import tqdm

from anchormap.messages import require_choice, require_whole

T = TypeVar("T")


@dataclass(frozen=True)
class Runtime:
    """The choices that change how long a run takes, and never its result."""

    jobs: int | None = None
    device: str = "cpu"
    quiet: bool = True
    seconds: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_choice("--device", self.device, ("cpu", "cuda"))
        if self.jobs is not None:
            require_whole("--jobs", self.jobs, 1, 1024)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Add the block's time to the stage's total."""
        start = time.perf_counter()
        yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - start, 3)

    def bar(self, label: str, items: Iterable[Any] | None = None, *, total: int | None = None) -> Any:
        """A progress bar on stderr, shown only in a terminal or a notebook."""
        return tqdm(items, desc=label, total=total, leave=False, disable=True if self.quiet else None)

    def map(
        self, label: str, function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], *, share: str | None = None
    ) -> list[T]:
        """`function(*task)` for each task, in order.

        `share` is "threads" for work that lets go of Python's lock, "processes" for work long enough to
        pay for starting them, and None for the rest.
        """
        jobs = min(self.jobs or cpu_count(), len(tasks))
        if share is None or jobs <= 1:
            return [function(*task) for task in self.bar(label, tasks)]
        results = Parallel(jobs, prefer=share, return_as="generator")(delayed(function)(*task) for task in tasks)
        return list(self.bar(label, results, total=len(tasks)))
