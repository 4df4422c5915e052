"""A vector of float64 or int64 lanes that kernels use like a number.

LLVM vectorises neither an arg-max nor a table look-up from plain loops, and keeps running sums in memory.
These vectors stay in registers, and LLVM splits them to fit whatever CPU it compiles for.

A `Width` is a tuple of zeros. Its length is part of its type, so `len(width)` is known when compiling.
An operator takes a scalar on either side. `>>` shifts in zeros, and `a * b + c` may be fused.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from hmmcos.kernels.compiler import inlined

Width = tuple[int, ...]
Vector = Any
_Typed = tuple[Any, Callable[..., Any]]
_I32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, lane: Any, count: int) -> None:
        self.lane, self.count = lane, count
        super().__init__(f"Vector({lane} x {count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.lane).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.count))


def _holding(scalar: Any, count: int) -> VectorType:
    return VectorType(types.float64 if isinstance(scalar, types.Float) else types.int64, count)


def _spread(context: Any, builder: Any, value: Any, given: Any, vector: VectorType) -> Any:
    """The value itself if it is a vector; a scalar is copied to every lane."""
    if isinstance(given, VectorType):
        return value
    blank = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, vector.lane), _I32(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_I32, vector.count)(None))


def _address(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    """A pointer to `count` elements, from a call's first two arguments: an array and an index tuple."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    indices = zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    index = [context.cast(builder, value, given, types.intp) for value, given in indices]
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(count - 1))]
        cgutils.get_item_pointer(context, builder, array_type, array, last, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, ir.VectorType(context.get_data_type(array_type.dtype), count).as_pointer())


@intrinsic
def splat(_: Any, value: Any, width: Any) -> _Typed:
    """`value` in every lane."""
    vector = _holding(value, len(width))
    return vector(value, width), lambda context, builder, _, args: _spread(context, builder, args[0], value, vector)


@intrinsic
def load(_: Any, array: Any, index: Any, width: Any) -> _Typed:
    """The elements from `array[index]` on, along the last axis."""
    vector = _holding(array.dtype, len(width))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = builder.load(_address(context, builder, signature, args, vector.count), align=1)
        widen = builder.sext if array.dtype in types.signed_domain else builder.zext
        return widen(loaded, context.get_value_type(vector))

    return vector(array, index, width), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> _Typed:
    """The reverse of `load`. Whole numbers are narrowed, or made floats, to suit the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _address(context, builder, signature, args, vector.count)
        narrow = ir.VectorType(context.get_data_type(array.dtype), vector.count)
        converts = vector.lane == types.int64 and array.dtype == types.float64
        builder.store((builder.sitofp if converts else builder.trunc)(args[2], narrow), pointer, align=1)

    return types.void(array, index, vector), emit


def _gathered(context: Any, builder: Any, signature: Any, args: Any, steps: list[Any]) -> Any:
    (array, index), result = signature.args[:2], context.get_value_type(signature.return_type)(ir.Undefined)
    origin = builder.bitcast(_address(context, builder, signature, args, 1), result.type.element.as_pointer())
    for k, step in enumerate(steps):
        if context.enable_boundscheck:
            shape = cgutils.unpack_tuple(builder, context.make_array(array)(context, builder, args[0]).shape)
            first = context.cast(builder, cgutils.unpack_tuple(builder, args[1])[-1], index[-1], types.intp)
            cgutils.do_boundscheck(context, builder, builder.add(first, step), shape[-1])
        result = builder.insert_element(result, builder.load(builder.gep(origin, [step])), _I32(k))
    return result


@intrinsic
def gather(_: Any, array: Any, index: Any, steps: Any) -> _Typed:
    """For each lane, the 8-byte element that lies `steps` elements after `array[index]`."""
    vector = _holding(array.dtype, steps.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        each = [builder.extract_element(args[2], _I32(k)) for k in range(vector.count)]
        return _gathered(context, builder, signature, args, each)

    return vector(array, index, steps), emit


@intrinsic
def look_up(_: Any, array: Any, index: Any, steps: Any, at: Any, width: Any) -> _Typed:
    """`gather` by the steps from `steps[at]` on. Reading them one by one beats taking them out of a vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        listed = _address(context, builder, signature.replace(args=signature.args[2:]), args[2:], len(width))
        listed = builder.bitcast(listed, context.get_data_type(steps.dtype).as_pointer())
        each = [builder.zext(builder.load(builder.gep(listed, [_I32(k)])), ir.IntType(64)) for k in range(len(width))]
        return _gathered(context, builder, signature, args, each)

    return _holding(array.dtype, len(width))(array, index, steps, at, width), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> _Typed:
    return vector.lane(vector, index), lambda context, builder, _, args: builder.extract_element(*args)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> _Typed:
    """Each lane from `chosen` or `otherwise`, as the mask says. Either may be a scalar."""
    vector = next((given for given in (chosen, otherwise) if isinstance(given, VectorType)), None)
    vector = vector or _holding(chosen, mask.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sides = (_spread(context, builder, args[i], signature.args[i], vector) for i in (1, 2))
        return builder.select(args[0], *sides)

    return vector(mask, chosen, otherwise), emit


def _in_halves(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """A function from a vector of floats, whose count is a power of two, to one float."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while half := value.type.count // 2:
            picks = (ir.VectorType(_I32, half)(list(range(first, first + half))) for first in (0, half))
            value = combine(builder, *(builder.shuffle_vector(value, value.type(None), pick) for pick in picks))
        return builder.extract_element(value, _I32(0))

    return intrinsic(lambda _, vector: (vector.lane(vector), emit))


add_lanes = _in_halves(lambda builder, low, high: builder.fadd(low, high))
max_lanes = _in_halves(lambda builder, low, high: builder.select(builder.fcmp_ordered(">", low, high), low, high))


@intrinsic
def any_lane(_: Any, mask: Any) -> _Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(mask.count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), emit


def _conversion(instruction: str, to: Any) -> Any:
    """A function to a vector of this type of lane, which leaves one that is already so."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = context.get_value_type(signature.return_type)
        return args[0] if args[0].type == wanted else getattr(builder, instruction)(args[0], wanted)

    return intrinsic(lambda _, vector: (VectorType(to, vector.count)(vector), emit))


to_float, to_int = _conversion("sitofp", types.float64), _conversion("fptosi", types.int64)
from_bits, bits_of = _conversion("bitcast", types.float64), _conversion("bitcast", types.int64)


@intrinsic
def sqrt(_: Any, vector: Any) -> _Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{vector.count}f64"), args)

    return vector(vector), emit


@inlined
def maximum(a: Vector, b: Vector) -> Vector:
    return where(a > b, a, b)


@inlined
def minimum(a: Vector, b: Vector) -> Vector:
    return where(a < b, a, b)


def _define(operation: Any, on_ints: str, on_floats: str = "") -> None:
    """Give vectors an operator, from the names of its LLVM instructions or its comparison sign."""
    compares = not on_ints.isidentifier() and bool(on_ints)

    def vector_among(*operands: Any) -> Any:
        return next((given for given in operands if isinstance(given, VectorType)), None)

    def result_type(left: Any, right: Any) -> Any:
        vector = vector_among(left, right)
        return VectorType(types.boolean, vector.count) if vector and compares else vector

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = vector_among(*signature.args)
        sides = [_spread(context, builder, args[i], signature.args[i], vector) for i in (0, 1)]
        floats = vector.lane == types.float64
        if compares:
            return (builder.fcmp_ordered if floats else builder.icmp_signed)(on_ints, *sides)
        return getattr(builder, on_floats)(*sides, flags=["contract"]) if floats else getattr(builder, on_ints)(*sides)

    type_callable(operation)(lambda _: result_type)
    for operands in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(operation, *operands)(emit)


_define(operator.add, "add", "fadd")
_define(operator.iadd, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.imul, "mul", "fmul")
_define(operator.truediv, "", "fdiv")
_define(operator.and_, "and_")
_define(operator.lshift, "shl")
_define(operator.xor, "xor")
_define(operator.rshift, "lshr")
_define(operator.lt, "<")
_define(operator.gt, ">")
_define(operator.eq, "==")


# exp, log and sin, right to a few units in the last place. The C library takes one number at a time.
MANTISSA_BITS = 52
# Adding this rounds a float to a whole number, which its lowest bits then hold.
ROUNDER = 1.5 * 2**MANTISSA_BITS
# log 2 in two parts, of which the first is short enough for its multiples to be exact.
LOG_2_HEAD, LOG_2_TAIL = 0.693359375, -2.1219444005469057e-4
SMALLEST_LOG = math.log(1e-300)
ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))

# Taylor series, highest power first.
EXP_SERIES = tuple(1 / math.factorial(k) for k in reversed(range(13)))
SIN_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(11)))
ATANH_SERIES = tuple(1 / (2 * k + 1) for k in reversed(range(10)))


@inlined
def polynomial(coefficients: tuple[float, ...], x: Vector) -> Vector:
    total = coefficients[0] * x + coefficients[1]
    for k in range(2, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@inlined
def exp(x: Vector) -> Vector:
    """For x <= 0. Only -inf gives 0: all else gives at least 1e-300, so that unlikely is not taken for impossible."""
    bounded = where(x > SMALLEST_LOG, x, SMALLEST_LOG)
    rounded = bounded * (1 / math.log(2)) + ROUNDER
    twos = rounded - ROUNDER
    rest = bounded - twos * LOG_2_HEAD - twos * LOG_2_TAIL
    power = from_bits(bits_of(polynomial(EXP_SERIES, rest)) + (bits_of(rounded) << MANTISSA_BITS))
    return where(x > -np.inf, power, 0.0)


@inlined
def log(x: Vector) -> Vector:
    """For a normal x > 0, as 2^twos m with m within a factor of sqrt 2 from 1; log m = 2 atanh((m - 1) / (m + 1))."""
    twos = ((bits_of(x) - ROOT_HALF_BITS + (1023 << MANTISSA_BITS)) >> MANTISSA_BITS) - 1023
    m = from_bits(bits_of(x) - (twos << MANTISSA_BITS))
    s = (m - 1.0) / (m + 1.0)
    return 2.0 * s * polynomial(ATANH_SERIES, s * s) + to_float(twos) * math.log(2)


@inlined
def sin(x: Vector) -> Vector:
    """For x within pi / 2 of 0."""
    return x * polynomial(SIN_SERIES, x * x)
