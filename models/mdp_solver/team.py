"""Threads that stay for a whole solve, since starting them can take as long as a sweep."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from ..threads import thread_count

Part = TypeVar("Part")
Result = TypeVar("Result")


class Team(Generic[Part]):
    """Does one job after another on the same parts. Its threads end when it is dropped."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self._parts = list(parts)
        threads = thread_count(len(self._parts))
        self._own = -(-len(self._parts) // threads)
        self._pool = ThreadPoolExecutor(threads - 1) if threads > 1 else None

    def map(self, job: Callable[[Part], Result]) -> list[Result]:
        """The job's result for each part. The calling thread takes its share."""
        if self._pool is None:
            return list(map(job, self._parts))
        others = self._pool.map(job, self._parts[self._own :])
        return [*map(job, self._parts[: self._own]), *others]
