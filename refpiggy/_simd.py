"""Short vectors for Numba kernels.

Numba's automatic vectorisation needs long loops and fixed tap counts. Image rows are short and
stencils vary, so kernels work on explicit vectors, which LLVM maps to whatever the CPU has.
Each function's Python body is its meaning, and runs under NUMBA_DISABLE_JIT=1.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from ._arguments import Array

WIDTH = 8
Vector = Any


def zeros(width: int) -> Vector:
    """A vector of zeros; the width must be a constant."""
    return np.zeros(width)


def load(array: Array, at: int) -> Vector:
    """WIDTH entries from flat position `at` of a contiguous array, with no bounds check."""
    return array.reshape(-1)[at : at + WIDTH].copy()


def load_like(vector: Vector, array: Array, at: int) -> Vector:
    return array.reshape(-1)[at : at + len(vector)].copy()


def store(array: Array, at: int, vector: Vector) -> None:
    array.reshape(-1)[at : at + len(vector)] = vector


def prefetch(vector: Vector, array: Array, at: int) -> None:
    """Ask for a vector's worth of entries to be cached. Any position is harmless."""


def shifted(vector: Vector, incoming: float) -> Vector:
    """Entry j + 1 moved to j, with `incoming` at the end."""
    return np.append(vector[1:], incoming)


def first(vector: Vector) -> float:
    return float(vector[0])


def leading(vector: Vector, count: int) -> Vector:
    """The mask of the first `count` entries."""
    return np.arange(len(vector)) < count


def where(mask: Vector, chosen: Vector, other: Vector) -> Vector:
    return np.where(mask, chosen, other)


def any_of(mask: Vector) -> bool:
    return bool(mask.any())


def sqrt(vector: Vector) -> Vector:
    return np.sqrt(vector)


def total(vector: Vector) -> float:
    return float(sum(vector))


class _VectorType(types.Type):
    def __init__(self, width: int, is_mask: bool = False) -> None:
        self.width, self.is_mask = width, is_mask
        super().__init__(f"{'Mask' if is_mask else 'Vector'}{width}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        entry = ir.IntType(1) if kind.is_mask else ir.DoubleType()
        super().__init__(manager, kind, ir.VectorType(entry, kind.width))


def _define(function: Any, typer: Callable[..., Any], *signatures: tuple[Any, ...]) -> Any:
    """Register `function` with Numba: `typer` gives its result type, the decorated one its code."""

    def register(emit: Callable[..., Any]) -> None:
        type_callable(function)(lambda context: typer)
        for signature in signatures:
            lower_builtin(function, *signature)(emit)

    return register


def _repeat(builder: Any, scalar: Any, width: int) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, width), None)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(
        first, blank, ir.Constant(ir.VectorType(ir.IntType(32), width), None)
    )


def _broadcast(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        value
        if isinstance(kind, _VectorType)
        else _repeat(
            builder, context.cast(builder, value, kind, types.float64), signature.return_type.width
        )
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, vector_type: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), vector_type.as_pointer())


def _call(builder: Any, name: str, result_type: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result_type, [value.type for value in values])
    full_name = f"llvm.{name}.v{values[-1].type.count}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), values)


def _define_binary(function: Any, instruction: Callable[..., Any], gives_mask: bool) -> None:
    def typer(left: Any, right: Any) -> _VectorType | None:
        vectors = [kind for kind in (left, right) if isinstance(kind, _VectorType)]
        return _VectorType(vectors[0].width, gives_mask) if vectors else None

    pairs = (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)

    @_define(function, typer, *pairs)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return instruction(builder, *_broadcast(context, builder, signature, values))


for _functions, _instruction in [
    ((operator.add, operator.iadd), ir.IRBuilder.fadd),
    ((operator.sub, operator.isub), ir.IRBuilder.fsub),
    ((operator.mul, operator.imul), ir.IRBuilder.fmul),
    ((operator.truediv,), ir.IRBuilder.fdiv),
]:
    for _function in _functions:
        _define_binary(_function, _instruction, gives_mask=False)
_define_binary(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), gives_mask=True)
_define_binary(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), gives_mask=True)
_define_binary(operator.or_, ir.IRBuilder.or_, gives_mask=True)
_define_binary(operator.and_, ir.IRBuilder.and_, gives_mask=True)


def _literal_width(width: Any) -> _VectorType | None:
    return _VectorType(width.literal_value) if isinstance(width, types.Literal) else None


@_define(zeros, _literal_width, (types.Integer,))
def _zeros(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return ir.Constant(context.get_value_type(signature.return_type), None)


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector_type = context.get_value_type(signature.return_type)
    pointer = _pointer(context, builder, signature.args[-2], values[-2], values[-1], vector_type)
    return builder.load(pointer, align=8, typ=vector_type)


_PLACE = (types.Array, types.Integer)
_define(load, lambda array, at: _VectorType(WIDTH), _PLACE)(_load)
_define(load_like, lambda vector, array, at: vector, (_VectorType, *_PLACE))(_load)


@_define(store, lambda array, at, vector: types.none, (*_PLACE, _VectorType))
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, at, vector = values
    pointer = _pointer(context, builder, signature.args[0], array, at, vector.type)
    builder.store(vector, pointer, align=8)
    return context.get_dummy_value()


@_define(prefetch, lambda vector, array, at: types.none, (_VectorType, *_PLACE))
def _prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = _pointer(context, builder, signature.args[1], values[1], values[2], ir.IntType(8))
    for_reading_into_l2 = [ir.IntType(32)(flag) for flag in (0, 2, 1)]
    kind = ir.FunctionType(ir.VoidType(), [start.type, *[ir.IntType(32)] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for byte in range(0, signature.args[0].width // WIDTH * 64, 64):
        builder.call(function, [builder.gep(start, [ir.IntType(64)(byte)]), *for_reading_into_l2])
    return context.get_dummy_value()


@_define(
    leading, lambda vector, count: _VectorType(vector.width, True), (_VectorType, types.Integer)
)
def _leading(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    width, count = signature.return_type.width, values[1]
    positions = ir.Constant(ir.VectorType(count.type, width), list(range(width)))
    return builder.icmp_signed("<", positions, _repeat(builder, count, width))


@_define(
    where, lambda mask, chosen, other: _VectorType(mask.width), (_VectorType, types.Any, types.Any)
)
def _where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.select(*_broadcast(context, builder, signature, values))


@_define(any_of, lambda mask: types.boolean, (_VectorType,))
def _any_of(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    bits = ir.IntType(signature.args[0].width)
    return builder.icmp_unsigned("!=", builder.bitcast(values[0], bits), bits(0))


@_define(sqrt, lambda vector: vector, (_VectorType,))
def _sqrt(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _call(builder, "sqrt", values[0].type, values[0])


@_define(total, lambda vector: types.float64, (_VectorType,))
def _total(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _call(builder, "vector.reduce.fadd", ir.DoubleType(), ir.DoubleType()(0), values[0])


@_define(shifted, lambda vector, incoming: vector, (_VectorType, types.Float))
def _shifted(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    width = signature.return_type.width
    order = ir.Constant(ir.VectorType(ir.IntType(32), width), list(range(1, width + 1)))
    return builder.shuffle_vector(*_broadcast(context, builder, signature, values), order)


@_define(first, lambda vector: types.float64, (_VectorType,))
def _first(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(values[0], ir.IntType(32)(0))
