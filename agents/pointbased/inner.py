"""How the solver compiles a function that only other kernels call."""

from typing import cast

from numba.extending import register_jitable

from ...models.kernels import Function


def inner_kernel(function: Function) -> Function:
    """Compile it with its caller. It may not allocate. Called from Python, it runs uncompiled.

    It gets no entry point from Python and no reference counting. For functions that take tuples of
    many arrays, those two would be most of the compile time.
    """
    return cast(Function, register_jitable(_nrt=False, error_model="numpy")(function))
