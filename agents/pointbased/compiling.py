"""Two more ways to compile, which together take a quarter off the solver's first call.

Numba optimises a function's code again in each of its callers, so every level of calls costs as
much as all those below it. It also compiles an inner kernel again for each set of callers' options.
"""

from typing import cast

import numba

from ...models.kernels import Function


def entry_kernel(function: Function) -> Function:
    """Compile a function that Python calls. It may not allocate, and releases the GIL."""
    options = {"cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(nogil=True, _nrt=False, **options)(function))


def merged_kernel(function: Function) -> Function:
    """Paste a function into its callers. For one that has few of them, and large callees."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
