"""Explicit vector operations for compiled code.

A vector is one LLVM vector value, which LLVM maps to the registers of whatever processor it compiles for.
Indices count array elements and must not be negative. Loads and stores are checked when Numba checks bounds.
"""

import platform
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

Operation = Callable[..., Any]

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_FLUSH_DENORMALS = 0x8040  # the flush-to-zero and denormals-are-zero bits of MXCSR
_WORD = ir.IntType(32)


def _register_bytes() -> int:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 64 if "+avx512f" in features.split(",") else 32


REGISTER_BYTES = _register_bytes()


class Vector(types.Type):
    """Numba's type for `lanes` values of one scalar type."""

    def __init__(self, scalar: Any, lanes: int) -> None:
        self.scalar, self.lanes = scalar, lanes
        super().__init__(name=f"Vector({scalar}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.scalar).get_value_type(), vector.lanes))


def _operation(typer: Operation) -> Operation:
    result: Operation = intrinsic(typer)
    return result


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: Any) -> Any:
    """The address of array[index], where `count` elements are about to be touched."""
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        past = builder.icmp_signed(">", builder.add(index, count), fields.nitems)
        with builder.if_then(builder.or_(past, builder.icmp_signed("<", index, index.type(0))), likely=False):
            context.call_conv.return_user_exc(builder, IndexError, ("vector access is out of bounds",))
    return builder.gep(fields.data, [index])


def _load(array: Any, lanes: int, widened: Any = None) -> Any:
    result = Vector(widened or array.dtype, lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = context.get_value_type(Vector(array.dtype, lanes))
        address = _address(context, builder, array, args[0], args[1], args[1].type(lanes))
        value = builder.load(builder.bitcast(address, stored.as_pointer()), align=1)
        return builder.zext(value, context.get_value_type(result)) if result.scalar != array.dtype else value

    return result(array, types.intp), emit


def loader(scalar: Any, lanes: int) -> Operation:
    """An operation (array, index) that loads `lanes` elements, widening unsigned ones to `scalar`."""

    def load_lanes(_: Any, array: Any, index: Any) -> Any:
        return _load(array, lanes, scalar)

    return _operation(load_lanes)


@_operation
def load(_: Any, array: Any, index: Any) -> Any:
    """A full register of the array's elements."""
    return _load(array, REGISTER_BYTES * 8 // array.dtype.bitwidth)


@_operation
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write the vector's bytes from array[index] on."""
    count = vector.lanes * vector.scalar.bitwidth // array.dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], args[1].type(count))
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, vector), emit


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_WORD, len(lanes)), lanes))


@_operation
def splat(_: Any, like: Any, value: Any) -> Any:
    """A vector of the same type as `like`, with `value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        single = builder.insert_element(args[0], context.cast(builder, args[1], value, like.scalar), _WORD(0))
        return _shuffle(builder, single, single, [0] * like.lanes)

    return like(like, value), emit


@_operation
def splat_last(_: Any, vector: Any) -> Any:
    """The last lane, in every lane."""
    last = [vector.lanes - 1] * vector.lanes
    return vector(vector), lambda c, builder, s, args: _shuffle(builder, args[0], args[0], last)


def shifter(places: int) -> Operation:
    """An operation (low, high): `high` moved up by `places` lanes, the top of `low` entering from below."""

    def shift(_: Any, low: Any, high: Any) -> Any:
        lanes = list(range(low.lanes - places, 2 * low.lanes - places))
        return low(low, high), lambda c, builder, s, args: _shuffle(builder, args[0], args[1], lanes)

    return _operation(shift)


def reinterpret(scalar: Any) -> Operation:
    """An operation that takes a vector's bytes as lanes of another type."""

    def cast(_: Any, vector: Any) -> Any:
        result = Vector(scalar, vector.lanes * vector.scalar.bitwidth // scalar.bitwidth)
        return result(vector), lambda context, builder, s, args: builder.bitcast(
            args[0], context.get_value_type(result)
        )

    return _operation(cast)


def _lanewise(integer: str, floating: str = "") -> Operation:
    def apply(_: Any, x: Any, y: Any) -> Any:
        name = floating if isinstance(x.scalar, types.Float) else integer
        return x(x, x), lambda c, builder, s, args: getattr(builder, name)(*args)

    return _operation(apply)


add = _lanewise("add", "fadd")
subtract = _lanewise("sub", "fsub")
multiply = _lanewise("mul", "fmul")
divide = _lanewise("sdiv", "fdiv")
bit_and = _lanewise("and_")
bit_or = _lanewise("or_")
shift_left = _lanewise("shl")
shift_right = _lanewise("lshr")


@_operation
def multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z, rounded once where the processor can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type] * 3)
        name = f"llvm.fmuladd.v{x.lanes}f{x.scalar.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return x(x, x, x), emit


def _compare(builder: Any, scalar: Any, relation: str, x: Any, y: Any) -> Any:
    if isinstance(scalar, types.Float):
        return builder.fcmp_ordered(relation, x, y)
    return (builder.icmp_signed if scalar.signed else builder.icmp_unsigned)(relation, x, y)


@_operation
def maximum(_: Any, x: Any, y: Any) -> Any:
    return x(x, x), lambda c, builder, s, args: builder.select(_compare(builder, x.scalar, ">", *args), *args)


@_operation
def minimum(_: Any, x: Any, y: Any) -> Any:
    return x(x, x), lambda c, builder, s, args: builder.select(_compare(builder, x.scalar, "<", *args), *args)


@_operation
def where_equal(_: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then` if x equals y, else `otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(_compare(builder, x.scalar, "==", args[0], args[1]), args[2], args[3])

    return then(x, x, then, then), emit


def _lane_bits(relation: str) -> Operation:
    """An operation (x, y) giving an integer whose bit i tells whether the relation holds in lane i."""

    def compare(_: Any, x: Any, y: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            bits = builder.bitcast(_compare(builder, x.scalar, relation, *args), ir.IntType(x.lanes))
            return builder.zext(bits, ir.IntType(64))

        return types.int64(x, x), emit

    return _operation(compare)


equal_bits = _lane_bits("==")
unequal_bits = _lane_bits("!=")
less_bits = _lane_bits("<")


@_operation
def lowest_bit(_: Any, bits: Any) -> Any:
    """The index of the lowest set bit of an integer that is not 0."""
    return types.int64(types.int64), lambda c, builder, s, args: builder.cttz(args[0], cgutils.true_bit)


@_operation
def copy(_: Any, target: Any, at: Any, source: Any, start: Any, count: Any) -> Any:
    """target[at:at + count] = source[start:start + count], which compiles far sooner than the slices would."""
    assert target.dtype == source.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        to = _address(context, builder, target, args[0], args[1], args[4])
        origin = _address(context, builder, source, args[2], args[3], args[4])
        cgutils.raw_memmove(builder, to, origin, args[4], context.get_abi_sizeof(to.type.pointee))

    return types.void(target, types.intp, source, types.intp, types.intp), emit


@_operation
def clear(_: Any, target: Any, at: Any, count: Any) -> Any:
    """target[at:at + count] = 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        size = builder.mul(args[2], args[2].type(target.dtype.bitwidth // 8))
        cgutils.memset(builder, _address(context, builder, target, *args), size, 0)

    return types.void(target, types.intp, types.intp), emit


def _control_register(builder: Any, instruction: str, slot: Any) -> None:
    pointer = builder.bitcast(slot, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{instruction}"), [pointer])


@_operation
def flush_denormals(_: Any) -> Any:
    """Treat denormal floats as zero, on x86, where they are slow. Returns the mode for `restore_float_mode`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not IS_X86:
            return _WORD(0)
        slot = cgutils.alloca_once(builder, _WORD)
        _control_register(builder, "stmxcsr", slot)
        mode = builder.load(slot)
        builder.store(builder.or_(mode, _WORD(_FLUSH_DENORMALS)), slot)
        _control_register(builder, "ldmxcsr", slot)
        return mode

    return types.int32(), emit


@_operation
def restore_float_mode(_: Any, mode: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if IS_X86:
            _control_register(builder, "ldmxcsr", cgutils.alloca_once_value(builder, args[0]))

    return types.void(types.int32), emit
