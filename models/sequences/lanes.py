"""Sixteen float32 numbers as one value in a kernel.

A hidden-state model has a few dozen states at most, and over loops that short Numba's vectoriser
spends longer on its checks than on the arithmetic. LLVM maps this type onto whatever vector
registers the processor has. Arrays are C-contiguous float32, indexed flat, with no bounds check.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), WIDTH)(order))


def _load(_: Any, array: Any, place: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_VECTOR)

    return _LANES(array, types.int64), build


def _store(_: Any, array: Any, place: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.int64, _LANES), build


def _splat(_: Any, number: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return _shuffled(builder, first, [0] * WIDTH)

    return _LANES(types.float32), build


def _multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f32")
        return builder.call(fused, arguments)

    return _LANES(_LANES, _LANES, _LANES), build


def _add(_: Any, left: Any, right: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda context, builder, signature, pair: builder.fadd(*pair)


def _multiply(_: Any, left: Any, right: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda context, builder, signature, pair: builder.fmul(*pair)


def _total(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for distance in (8, 4, 2, 1):
            partners = _shuffled(builder, sums, [lane ^ distance for lane in range(WIDTH)])
            sums = builder.fadd(sums, partners)
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(_LANES), build


load, store, splat = intrinsic(_load), intrinsic(_store), intrinsic(_splat)
add, multiply, total = intrinsic(_add), intrinsic(_multiply), intrinsic(_total)
multiply_add = intrinsic(_multiply_add)
