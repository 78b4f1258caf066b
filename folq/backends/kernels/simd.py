"""A numba type for 16 floats side by side, so that kernels are vectorised by construction.

LLVM maps it to whatever the processor has. Its own vectoriser gives up on loops that touch many rows.
Arithmetic, `abs`, `where_less` and `with_sign_of` work alike on SIMD vectors and on torch tensors, so one
formula serves as both the plain definition and the kernel's inner loop.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_FUSED = ("contract",)  # Allows fused multiply-add, and keeps NaN.


class _SimdType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="SimdVector")


@register_model(_SimdType)
class _SimdModel(models.PrimitiveModel):
    def __init__(self, manager: Any, simd_type: Any) -> None:
        super().__init__(manager, simd_type, _VECTOR)


_SIMD = _SimdType()


def where_less(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return torch.where(a < b, then, otherwise)


def with_sign_of(value: Any, signed: Any) -> Any:
    """`value` times the sign of `signed`, which is 0 at 0 as in the gradient of `abs`."""
    return value * torch.sign(signed)


def _broadcast(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _SIMD:
        return value
    single = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Teach numba `function` on SIMD vectors, mixed with plain numbers. `emit(builder, *vectors)` writes the IR."""

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, _: Any) -> Any:
            return _SIMD(*kinds) if _SIMD in kinds else None

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, value, kind) for value, kind in values))

    for kinds in product([_SimdType, types.Number], repeat=emit.__code__.co_argcount - 1):
        if _SimdType in kinds:
            lower_builtin(function, *kinds)(codegen)


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **options)


def _emit_with_sign_of(builder: Any, value: Any, signed: Any) -> Any:
    integers = ir.VectorType(ir.IntType(32), WIDTH)
    sign = builder.and_(builder.bitcast(signed, integers), integers([-(1 << 31)] * WIDTH))
    flipped = builder.bitcast(builder.xor(builder.bitcast(value, integers), sign), _VECTOR)
    return builder.select(builder.fcmp_ordered("==", signed, _VECTOR(None)), _VECTOR(None), flipped)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_define(operator.neg, lambda builder, a: builder.fneg(a))
_define(abs, lambda builder, a: _call(builder, f"llvm.fabs.v{WIDTH}f32", _VECTOR, a))
_define(where_less, lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y))
_define(with_sign_of, _emit_with_sign_of)


@intrinsic
def zeros(_: Any) -> Any:
    return _SIMD(), lambda *_: _VECTOR(None)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
        return _call(builder, name, ir.FloatType(), ir.FloatType()(-0.0), arguments[0], fastmath=("reassoc",))

    return types.float32(vector), codegen


def _pointers(context: Any, builder: Any, signature: Any, arguments: Any, channels: int) -> list[Any]:
    """Where `array[row, channel, start]` is, for each channel. The arguments begin with those three."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row, start = (context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2))
    width = builder.extract_value(array.shape, 2)
    first = builder.mul(row, row.type(channels))
    offsets = [builder.add(builder.mul(builder.add(first, row.type(c)), width), start) for c in range(channels)]
    return [builder.bitcast(builder.gep(array.data, [offset]), _VECTOR.as_pointer()) for offset in offsets]


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, row: Any, start: Any, channels: Any) -> Any:
    """`array[row, :, start : start + WIDTH]` as a tuple of vectors. `channels` is a compile-time constant."""
    result = types.UniTuple(_SIMD, channels.literal_value)

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _pointers(context, builder, signature, arguments, len(result))
        return context.make_tuple(builder, result, [builder.load(p, align=4, typ=_VECTOR) for p in pointers])

    return result(array, row, start, channels), codegen


@intrinsic
def load_flat(_: Any, array: Any, start: Any) -> Any:
    """`array[start : start + WIDTH]`, of a contiguous fp32 array with one axis."""
    if array != types.Array(types.float32, 1, "C", readonly=not array.mutable):
        return None

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer = builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())
        return builder.load(pointer, align=4, typ=_VECTOR)

    return _SIMD(array, types.intp), codegen


@intrinsic
def accumulate(_: Any, array: Any, row: Any, start: Any, values: Any) -> Any:
    """`array[row, :, start : start + WIDTH] += values`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = _pointers(context, builder, signature, arguments, len(values))
        for pointer, value in zip(pointers, cgutils.unpack_tuple(builder, arguments[3]), strict=True):
            before = builder.load(pointer, align=4, typ=_VECTOR)
            builder.store(builder.fadd(before, value, flags=_FUSED), pointer, align=4)

    return types.none(array, row, start, values), codegen
