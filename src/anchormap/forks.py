"""A stage that is put off until its answer is wanted."""

from collections.abc import Callable
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")


def beside(task: Callable[[], T]) -> Callable[[], T]:
    """A function to call once for the task's answer. Its linear algebra gets one thread, so its sums never vary."""

    def answer() -> T:
        with threadpool_limits(1):
            return task()

    return answer
