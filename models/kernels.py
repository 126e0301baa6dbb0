"""The ways in which the package compiles a function with Numba.

All cache the machine code on disk. Numba rebuilds a kernel when its own file changes, but not
when a kernel that it calls in another file does: after such an edit, delete the `__pycache__`
folders.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"cache": True, "error_model": "numpy"}
LEAN_OPTIONS = {"_nrt": False, "error_model": "numpy", "forceinline": True}


def kernel(function: Function) -> Function:
    """Compile a function that may allocate arrays. It releases the GIL, so threads can share it."""
    return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def lean_kernel(function: Function) -> Function:
    """Compile a function that neither allocates nor returns arrays.

    It does no reference counting, which otherwise costs more than a whole simulated step.
    """
    return cast(Function, numba.njit(**_OPTIONS | LEAN_OPTIONS)(function))


def summing_kernel(function: Function) -> Function:
    """Compile a lean kernel whose sums may be reordered, which lets them use vector registers."""
    return cast(Function, numba.njit(fastmath={"reassoc"}, _nrt=False, **_OPTIONS)(function))


def specialised(function: Function, *example: object) -> Function:
    """Return a kernel's machine code for arguments of the example's types.

    Calling it skips Numba's dispatch, about a microsecond, and with it every type check: pass only
    arrays of the example's dtype, layout and number of dimensions.
    """
    signature = tuple(numba.typeof(argument) for argument in example)
    return cast(Function, cast(Any, function).compile(signature))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Logs each compilation that the disk cache could not spare, so a command can explain it."""

    def on_start(self, started: Any) -> None:
        function = started.data["dispatcher"].py_func
        if str(function.__module__).startswith("beliefgym."):
            logging.getLogger("beliefgym.compiling").info(function.__qualname__)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
