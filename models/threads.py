"""Spreads compiled work over the cores. `NUMBA_NUM_THREADS` sets how many are used."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar, cast

import numba
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

COUNTING = threading.Lock()
"""Held while adding to a count that several threads share."""


def thread_count(most: int) -> int:
    return max(min(int(numba.config.NUMBA_NUM_THREADS), most), 1)


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], most: int | None = None
) -> Iterator[Result]:
    """Map a function that releases the GIL over the items, in order, on at most `most` cores."""
    threads = thread_count(len(items) if most is None else min(most, len(items)))
    if threads == 1:
        yield from map(function, items)
        return
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items)


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS's own threads spin while they wait, which takes the cores from ours."""
    return cast(AbstractContextManager[Any], _blas().limit(limits=1))


@cache
def _blas() -> Any:
    """Cached, since finding the libraries takes milliseconds."""
    return ThreadpoolController().select(user_api="blas")
