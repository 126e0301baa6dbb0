"""SIMD vectors: sixteen float32 numbers, or eight float64, as one value in a kernel.

A hidden-state model has a few dozen states at most, and over loops that short Numba's vectoriser
spends longer on its checks than on the arithmetic. LLVM maps this type onto whatever vector
registers the processor has. A vector has the precision of the array that it was loaded from. Arrays
are C-contiguous and indexed flat. As for any other array, bounds are checked only under
`NUMBA_BOUNDSCHECK=1`.

The public functions at the end state each operation in NumPy. The private ones before them are the
Numba intrinsics that replace them: each returns its signature and a function that emits LLVM code.
"""

from contextlib import ExitStack
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from .arrays import Array
from .kernels import compiled_as, inline_kernel

_BYTES = 64
"""The size of a vector: one AVX-512 register, or two of AVX2. It is also a cache line."""
WIDTH = _BYTES // 4
"""The numbers in a vector of float32."""
DOUBLE_WIDTH = _BYTES // 8
"""The numbers in a vector of float64."""
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
"""LLVM's type of a float32 vector that has been widened, for sums."""


class _SimdType(types.Type):  # type: ignore[misc]
    """Numba's type of a vector of this `dtype`. The attribute `llvm` is LLVM's."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        element = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}[dtype]
        self.llvm = ir.VectorType(element, 8 * _BYTES // dtype.bitwidth)
        super().__init__(name=f"SimdVector({dtype})")


register_model(_SimdType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """Where a number or a vector lies, given an array and a place in it."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    first = arguments[1]
    if context.enable_boundscheck:
        last = builder.add(first, first.type(getattr(kind, "count", 1) - 1))
        for place in (first, last):
            cgutils.do_boundscheck(context, builder, place, array.nitems)
    return builder.bitcast(builder.gep(array.data, [first]), kind.as_pointer())


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(order))(order))


def _repeated(builder: Any, number: Any, count: int) -> Any:
    first = builder.insert_element(
        ir.VectorType(number.type, count)(None), number, ir.IntType(32)(0)
    )
    return _shuffled(builder, first, [0] * count)


def _llvm_call(builder: Any, name: str, kind: Any, result: Any, arguments: Any) -> Any:
    """Call the LLVM intrinsic whose `name` has {} in place of the vector type `kind`."""
    full_name = "llvm." + name.format(f"v{kind.count}{kind.element.intrinsic_name}")
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, full_name)
    return builder.call(function, arguments)


def _partial_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return a place's address, and how many numbers lie before `stop`, the third argument."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    place, stop = arguments[1:3]
    if context.enable_boundscheck:
        for end in (place, builder.sub(stop, stop.type(1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.gep(array.data, [place]), builder.sub(stop, place)


def _splat_as(dtype: Any) -> Any:
    vector = _SimdType(dtype)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeated(builder, arguments[0], vector.llvm.count)

    return lambda _, number: (vector(dtype), build)


def _splat_from(_: Any, array: Any, place: Any) -> Any:
    vector = _SimdType(array.dtype)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = vector.llvm.element
        address = _address(context, builder, signature, arguments, element)
        return _repeated(builder, builder.load(address, typ=element), vector.llvm.count)

    return vector(array, types.int64), build


def _load(_: Any, array: Any, place: Any) -> Any:
    vector = _SimdType(array.dtype)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, vector.llvm)
        return builder.load(address, align=4, typ=vector.llvm)

    return vector(array, types.int64), build


def _store(_: Any, array: Any, place: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, value.llvm)
        builder.store(arguments[2], address, align=4)

    return types.void(array, types.int64, _SimdType(array.dtype)), build


def _load_before(_: Any, array: Any, place: Any, stop: Any) -> Any:
    vector = _SimdType(array.dtype)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = vector.llvm
        address, count = _partial_address(context, builder, signature, arguments)
        lanes = ir.VectorType(count.type, kind.count)(list(range(kind.count)))
        mask = builder.icmp_signed("<", lanes, _repeated(builder, count, kind.count))
        address = builder.bitcast(address, kind.as_pointer())
        operands = [address, ir.IntType(32)(4), mask, kind(None)]
        return _llvm_call(builder, "masked.load.{}.p0", kind, kind, operands)

    return vector(array, types.int64, types.int64), build


def _store_before(_: Any, array: Any, place: Any, stop: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.VectorType(context.get_data_type(array.dtype), value.llvm.count)
        stored = arguments[3] if kind == value.llvm else builder.fptosi(arguments[3], kind)
        address, count = _partial_address(context, builder, signature, arguments)
        # One by one, since a masked store takes dozens of cycles on AMD processors with only AVX2.
        with builder.if_else(builder.icmp_signed("<", count, count.type(kind.count))) as branches:
            with branches[0], ExitStack() as nested:
                for lane in map(count.type, range(kind.count - 1)):
                    nested.enter_context(builder.if_then(builder.icmp_signed("<", lane, count)))
                    builder.store(
                        builder.extract_element(stored, lane), builder.gep(address, [lane])
                    )
            with branches[1]:
                builder.store(stored, builder.bitcast(address, kind.as_pointer()), align=4)

    return types.void(array, types.int64, types.int64, value), build


def _accumulate(_: Any, array: Any, place: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, _DOUBLES)
        before = builder.load(address, align=8, typ=_DOUBLES)
        builder.store(builder.fadd(before, builder.fpext(arguments[2], _DOUBLES)), address, align=8)

    return types.void(array, types.int64, _SimdType(types.float32)), build


def _multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _llvm_call(builder, "fmuladd.{}", left.llvm, left.llvm, arguments)

    return left(left, left, left), build


def _square_root(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _llvm_call(builder, "sqrt.{}", value.llvm, value.llvm, arguments)

    return value(value), build


def _arithmetic(instruction: str) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)

    return lambda _, left, right: (left(left, left), build)


def _where_greater(_: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return left(left, left, left, left), build


def _any_greater(_: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(left.llvm.count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(left, left), build


def _total(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        count = distance = value.llvm.count
        while distance := distance // 2:
            partners = _shuffled(builder, sums, [lane ^ distance for lane in range(count)])
            sums = builder.fadd(sums, partners)
        return builder.extract_element(sums, ir.IntType(32)(0))

    return value.dtype(value), build


def _keep_rolled(_: Any) -> Any:
    def build(context: Any, builder: Any, *call: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.void(), build


@compiled_as(_splat_as(types.float32))
def splat(number: Any) -> Array:
    """A float32 vector that repeats one number."""
    return np.full(WIDTH, number, np.float32)


@compiled_as(_splat_as(types.float64))
def splat_double(number: Any) -> Array:
    """A float64 vector that repeats one number."""
    return np.full(DOUBLE_WIDTH, number, np.float64)


@compiled_as(_splat_from)
def splat_from(array: Array, place: int) -> Array:
    """A vector that repeats the array's element at `place`."""
    return np.full(_BYTES // array.itemsize, array.flat[place])


@compiled_as(_load)
def load(array: Array, place: int) -> Array:
    """The vector that begins at the flat index `place` of the array."""
    return array.flat[place : place + _BYTES // array.itemsize]


@compiled_as(_store)
def store(array: Array, place: int, value: Array) -> None:
    """Write the vector `value` into the array, beginning at the flat index `place`."""
    array.flat[place : place + len(value)] = value


@compiled_as(_load_before)
def load_before(array: Array, place: int, stop: int) -> Array:
    """`load` the array at `place`, but read nothing from the index `stop` on, and give zeros."""
    vector = np.zeros(_BYTES // array.itemsize, array.dtype)
    vector[: stop - place] = array.flat[place : min(place + len(vector), stop)]
    return vector


@compiled_as(_store_before)
def store_before(array: Array, place: int, stop: int, value: Array) -> None:
    """`store` a `value` at `place`, but write nothing from `stop` on. The array may be of ints."""
    array.flat[place : min(place + len(value), stop)] = value[: stop - place]


@compiled_as(_accumulate)
def accumulate(array: Array, place: int, value: Array) -> None:
    """Add the float32 vector `value` to an array of float64 at `place`."""
    array.flat[place : place + WIDTH] += value


@compiled_as(_arithmetic("fadd"))
def add(left: Array, right: Array) -> Array:
    """`left + right`, elementwise."""
    return np.asarray(left + right)


@compiled_as(_arithmetic("fsub"))
def subtract(left: Array, right: Array) -> Array:
    """`left - right`, elementwise."""
    return np.asarray(left - right)


@compiled_as(_arithmetic("fdiv"))
def divide(left: Array, right: Array) -> Array:
    """`left / right`, elementwise."""
    return np.asarray(left / right)


@compiled_as(_arithmetic("fmul"))
def multiply(left: Array, right: Array) -> Array:
    """`left * right`, elementwise."""
    return np.asarray(left * right)


@compiled_as(_multiply_add)
def multiply_add(left: Array, right: Array, addend: Array) -> Array:
    """`left * right + addend`, in one instruction where the processor has it."""
    return np.asarray(left * right + addend)


@compiled_as(_square_root)
def square_root(value: Array) -> Array:
    """The square root of each element of the vector `value`."""
    return np.asarray(np.sqrt(value))


@compiled_as(_where_greater)
def where_greater(left: Array, right: Array, chosen: Array, otherwise: Array) -> Array:
    """The elements of `chosen` where `left > right`, and those of `otherwise` elsewhere."""
    return np.where(left > right, chosen, otherwise)


@compiled_as(_any_greater)
def any_greater(left: Array, right: Array) -> bool:
    """Whether `left > right` for some element."""
    return bool((left > right).any())


@compiled_as(_total)
def total(value: Array) -> Any:
    """The sum of the elements of the vector `value`."""
    return value.sum()


@compiled_as(_keep_rolled)
def keep_rolled() -> None:
    """An empty instruction, which keeps LLVM from unrolling or vectorising the loops around it.

    On short loops that gains nothing, and takes most of the compile time.
    """


@inline_kernel
def first_aligned(array: Array) -> int:
    """Return the first index of the array at which a vector lies within one cache line."""
    return int(-np.int64(array.ctypes.data) % _BYTES // array.itemsize)


@inline_kernel
def padded(count: int) -> int:
    """Round a `count` of float64 numbers up to whole vectors."""
    return count + -count % DOUBLE_WIDTH


@inline_kernel
def fill(array: Array, value: float) -> None:
    """Set every entry of a float64 array, which holds whole vectors, to this `value`."""
    for place in range(0, array.size, DOUBLE_WIDTH):
        keep_rolled()
        store(array, place, splat_double(value))


@inline_kernel
def weighted_sum(
    count: int, weights: Array, at: int, step: int, vectors: Array, place: int, stride: int
) -> Array:
    """Return a sum of float64 vectors, each times a number: one block of a matrix product.

    It keeps four partial sums, so that no addition waits for the one before.

    Args:
        count: how many terms there are.
        weights, at, step: the numbers' array, the first one's flat index, and their spacing.
        vectors, place, stride: the same for the vectors.
    """
    a = b = c = d = splat_double(0.0)
    while count >= 4:
        keep_rolled()
        a = multiply_add(splat_from(weights, at), load(vectors, place), a)
        b = multiply_add(splat_from(weights, at + step), load(vectors, place + stride), b)
        c = multiply_add(splat_from(weights, at + 2 * step), load(vectors, place + 2 * stride), c)
        d = multiply_add(splat_from(weights, at + 3 * step), load(vectors, place + 3 * stride), d)
        at, place, count = at + 4 * step, place + 4 * stride, count - 4
    if count >= 1:
        a = multiply_add(splat_from(weights, at), load(vectors, place), a)
    if count >= 2:
        b = multiply_add(splat_from(weights, at + step), load(vectors, place + stride), b)
    if count >= 3:
        c = multiply_add(splat_from(weights, at + 2 * step), load(vectors, place + 2 * stride), c)
    return add(add(a, b), add(c, d))
