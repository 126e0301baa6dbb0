"""The decorators with which the package compiles a function, a "kernel", with Numba.

| decorator                  | use it for                                                       |
| -------------------------- | ---------------------------------------------------------------- |
| `@kernel`                  | a loop that Python calls. It releases the GIL, for threads.      |
| `@kernel(allocates=False)` | the same, where it creates and returns no array and passes many. |
| `@inline_kernel`           | a few lines that run in hot loops, and that Python may call too. |
| `@inner_kernel`            | a larger part of a kernel, which only other kernels call.        |
| `@view_kernel`             | a line or two that return a view of an array, for other kernels. |

Only a plain `@kernel` may allocate arrays. The others are compiled without reference counting,
which otherwise costs more than a whole simulated step.

`kernel_compiler.py` makes the machine code, and `kernel_cache.py` keeps it on disk. Under
`NUMBA_DISABLE_JIT=1` every kernel runs as plain Python, for a debugger.
"""

import gc
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic

from .kernel_cache import enable_caching
from .kernel_compiler import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False, "fastmath": False, "forceinline": False}
"""Numba's options for a kernel. `_nrt` is its runtime for reference counting. Each of these must
be given, or a kernel would take it from whichever caller happened to be compiled first."""
INLINE_OPTIONS = _OPTIONS | {"forceinline": True}
"""Those for an inline kernel."""


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, allocates: bool, reorder_sums: bool = False) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, allocates: bool = True, reorder_sums: bool = False) -> Any:
    """Compile a function that Python calls. It releases the GIL, which costs 40 ns a call.

    Args:
        function: the function, where the decorator is used with no options.
        allocates: whether it may create and return arrays.
        reorder_sums: whether its sums may be added up in any order, which lets them use vector
            registers.

    Returns:
        The compiled function or, given only options, a decorator.
    """
    options = {"nogil": True, "_nrt": allocates, "fastmath": reorder_sums and {"reassoc"}}
    if function is None:
        return lambda function: _compiled(function, **options)
    return _compiled(function, **options)


def inline_kernel(function: Function) -> Function:
    """Compile a short function, which allocates nothing, so that it is inlined into its callers.

    Args:
        function: the function. Called from Python, it keeps the GIL, which is the cheapest call.

    Returns:
        The compiled function.
    """
    return _compiled(function, **INLINE_OPTIONS)


def inner_kernel(function: Function) -> Function:
    """Compile a function, which allocates nothing, as a part of the kernels that call it.

    Args:
        function: the function. LLVM decides whether to inline it.

    Returns:
        A function that kernels can call.
    """
    return function if numba.config.DISABLE_JIT else _dispatcher(function, {})


def view_kernel(function: Function) -> Function:
    """Have Numba paste a function that returns a view of an array into the kernels that call it.

    Without reference counting, a compiled function cannot return a view. Pasting is slow to
    compile, so keep the function short.

    Args:
        function: the function.

    Returns:
        A function that kernels can call.
    """
    return cast(Function, numba.njit(inline="always")(function))


def _compiled(function: Function, **options: Any) -> Function:
    if numba.config.DISABLE_JIT:
        # Machine code overflows and divides by zero without a warning, and kernels rely on that.
        return np.errstate(all="ignore")(function)
    dispatcher = _dispatcher(function, options)
    enable_caching(dispatcher)
    return dispatcher


def _dispatcher(function: Function, options: dict[str, Any]) -> Function:
    required = {"nopython": True, "no_cfunc_wrapper": True}
    return cast(Function, Kernel(function, {}, required | _OPTIONS | options))


def compiled_as(emit: Callable[..., Any]) -> Callable[[Function], Function]:
    """Replace a function, inside kernels, by hand-chosen LLVM instructions.

    Args:
        emit: the definition of a Numba `intrinsic`. The decorated function must compute the same
            thing in Python: it is what runs under `NUMBA_DISABLE_JIT=1`.
    """
    return lambda function: function if numba.config.DISABLE_JIT else intrinsic(emit)


def specialised(function: Function, *example: object) -> Function:
    """Return a kernel's machine code for arguments of the example's types.

    Calling it skips Numba's dispatch, about a microsecond, and with it every type check: pass only
    arrays of the example's dtype, layout and number of dimensions.

    Use it wherever an argument may be a user's NamedTuple. Numba's dispatch tells such classes
    apart by name alone, so it would run the old methods of a class that a notebook has redefined.

    Args:
        function: a kernel.
        example: arguments like those that it will be given.
    """
    if numba.config.DISABLE_JIT:
        return function
    signature = tuple(numba.typeof(argument) for argument in example)
    return cast(Function, cast(Any, function).compile(signature))


class _WhileCompiling(event.Listener):  # type: ignore[misc]
    """Logs each compilation that the disk cache could not spare, so a command can explain it.

    It also pauses the garbage collector, which would otherwise add a tenth to the wait.
    """

    _paused_for: object = None

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        if str(dispatcher.py_func.__module__).startswith("beliefgym."):
            logging.getLogger("beliefgym.compiling").info(dispatcher.py_func.__qualname__)
            if gc.isenabled():
                gc.disable()
                self._paused_for = dispatcher

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] is self._paused_for:
            self._paused_for = None
            gc.enable()


event.register("numba:compile", _WhileCompiling())
