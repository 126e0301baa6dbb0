"""Kernels are compiled once for each use, and the user's own functions as Numba always does."""

import numba
import numpy as np
from numba.core import event, types

from beliefgym.models.numerics.kernels import inline_kernel, inner_kernel


def compiled_names(function, *arguments):
    with event.install_recorder("numba:compile") as recorder:
        result = function(*arguments)
    started = [each.data["dispatcher"] for _, each in recorder.buffer if each.is_start]
    return result, [dispatcher.py_func.__name__ for dispatcher in started]


def test_a_callee_is_compiled_once_for_all_constants_and_callers():
    @inner_kernel
    def scaled(number, factor=2):
        return number * factor

    first = inner_kernel(lambda n: scaled(n, 3) + scaled(n, factor=5) + scaled(7, n))
    second = numba.njit(fastmath=True)(lambda n: scaled(n, 4) + scaled(n))
    assert compiled_names(first, 10) == (150, ["<lambda>", "scaled"])
    assert compiled_names(second, 10) == (60, ["<lambda>", "scaled"])  # For the omitted factor.
    assert scaled(3, 3) == 9


def test_a_kernel_takes_no_options_from_its_first_caller():
    @inline_kernel
    def rounded(number):
        return (number + 1e17) - 1e17

    assert numba.njit(fastmath=True)(lambda number: rounded(number))(1.0) == rounded(1.0) == 0


def test_a_users_function_can_be_called_from_a_kernel_and_then_from_python():
    usual = types.Function.get_call_type
    users = numba.njit(lambda numbers: numbers[0] + numbers[-1])
    assert inner_kernel(lambda numbers: 2 * users(numbers))(np.arange(1, 4)) == 8
    assert users(np.arange(1, 4)) == 4
    assert types.Function.get_call_type is usual
