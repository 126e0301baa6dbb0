"""Make passes over a recording in blocks of rows that stay in the processor's cache.

A long recording is also divided between threads, in runs of consecutive blocks. The runs depend on
its size alone, so the number of threads does not change the order of any sum. Callers compute
products with a small result by `np.dot`, since `@` and `np.vecdot` would keep the GIL.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

Result = TypeVar("Result")

_BLOCK_VALUES = 65_536
"""The number of values in a block: 512 kB of float64."""
_MIN_BLOCK_ROWS = 512
"""With fewer rows in a block than this, the matrix products lose their speed."""
_MIN_VALUES_FOR_THREADS = 8_000_000
"""A smaller recording is done in one thread, and without loading Numba. It is a round number."""
_MAX_BLOCK_RUNS = 8
"""The most runs into which a recording is divided, and so the most threads that it can use."""


def blas_limit(values: int) -> AbstractContextManager[Any]:
    """Hold BLAS to one thread during work on a recording that our own threads will share.

    BLAS rounds a product differently on each number of threads.

    Args:
        values: the number of values in the recording.
    """
    if values < _MIN_VALUES_FOR_THREADS:
        return nullcontext()
    from ..numerics.threads import one_blas_thread  # It loads Numba, which takes a while.

    return one_blas_thread()


def map_over_blocks(
    function: Callable[[list[slice]], Result], rows: int, width: int
) -> list[Result]:
    """Call a function on runs of blocks that together cover a recording.

    Args:
        function: takes one run, as a list of slices of rows. It may be called from several threads.
        rows: the number of samples.
        width: the number of values in a sample.

    Returns:
        What the function returned for each run, in order.
    """
    block_rows = max(_BLOCK_VALUES // width, _MIN_BLOCK_ROWS)
    blocks = [slice(start, min(start + block_rows, rows)) for start in range(0, rows, block_rows)]
    if rows * width < _MIN_VALUES_FOR_THREADS:
        return [function(blocks)]
    # Imported only here, because loading Numba takes longer than most fits.
    from ..numerics.threads import in_threads

    run_length = math.ceil(len(blocks) / _MAX_BLOCK_RUNS)
    runs = [blocks[start : start + run_length] for start in range(0, len(blocks), run_length)]
    with blas_limit(rows * width):
        return list(in_threads(function, runs))
