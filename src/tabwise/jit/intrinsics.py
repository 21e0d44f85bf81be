"""The LLVM form of each operation in `tabwise.jit.ops` and `tabwise.jit.lanes`."""

import platform
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from tabwise.jit import lanes, ops
from tabwise.jit.lowering import I32, I64, POINTER, element_address, load_number, widened

_NAP_MICROSECONDS = 100
_WINDOWS = sys.platform == "win32"
# The number of Linux's futex call. Without it, sleepers nap and look again.
_FUTEX = {"x86_64": 202, "aarch64": 98}.get(platform.machine()) if sys.platform == "linux" else None
_FUTEX_WAIT, _FUTEX_WAKE, _CLOCK_MONOTONIC = 128, 129, 1  # The first two in their private forms.
_FULL_SYSTEM = 15  # The one option that ARM's instruction barrier has.
_TIMESPEC = ir.LiteralStructType([I64, I64])  # Seconds and nanoseconds.


def _operation(declaration: Callable[..., Any], result: Any = types.none) -> Callable[..., Any]:
    """Register the decorated code generator. ``result`` is a type, or computes one."""

    @infer_global(declaration)
    class Template(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            kind = result if isinstance(result, types.Type) else result(*arguments)
            kinds = [types.int64 if isinstance(a, types.Integer) else a for a in arguments]
            return signature(kind, *kinds)

    def register(generate: Callable[..., Any]) -> None:
        @lower_builtin(declaration, types.VarArg(types.Any))
        def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
            value = generate(context, builder, call.args, *values)
            return context.get_dummy_value() if call.return_type == types.none else value

    return register


def _call_external(builder: Any, name: str, result: Any, *values: Any) -> None:
    kind = ir.FunctionType(result, [value.type for value in values])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _prefetcher(locality: int) -> Callable[..., None]:
    def generate(context: Any, builder: Any, kinds: Any, array: Any, index: Any) -> None:
        address = element_address(context, builder, kinds[0], array, [index], checked=False)
        for_reading, is_data = I32(0), I32(1)
        arguments = builder.bitcast(address, POINTER), for_reading, I32(locality), is_data
        _call_external(builder, "llvm.prefetch.p0", ir.VoidType(), *arguments)

    return generate


# The second-level cache allows more misses in flight than the first: gathers ran 20% faster.
_operation(ops.prefetch)(_prefetcher(locality=2))
_operation(ops.prefetch_near)(_prefetcher(locality=3))


@_operation(ops.load, lambda address, dtype: widened(dtype.instance_type))
def _load(context: Any, builder: Any, kinds: Any, address: Any, dtype: Any) -> Any:
    kind = kinds[1].instance_type
    pointer = builder.inttoptr(address, context.get_data_type(kind).as_pointer())
    return load_number(context, builder, kind, pointer)


@_operation(ops.load_word, types.int64)
def _load_word(context: Any, builder: Any, kinds: Any, array: Any, index: Any) -> Any:
    address = element_address(context, builder, kinds[0], array, [index])
    return builder.load(builder.bitcast(address, I64.as_pointer()), align=1)


@_operation(ops.multiply_add, lambda first, *others: first)
def _multiply_add(context: Any, builder: Any, kinds: Any, *values: Any) -> Any:
    kind, name = values[0].type, f"llvm.fmuladd.f{kinds[0].bitwidth}"
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(kind, [kind] * 3), name
    )
    return builder.call(function, values)


@_operation(ops.choose, types.int64)
def _choose(context: Any, builder: Any, kinds: Any, condition: Any, chosen: Any, other: Any) -> Any:
    result = builder.select(condition, chosen, other)
    result.set_metadata("unpredictable", builder.module.add_metadata([]))
    return result


@_operation(ops.lowest_bit, types.int64)
def _lowest_bit(context: Any, builder: Any, kinds: Any, word: Any) -> Any:
    return builder.cttz(word, cgutils.false_bit)


@_operation(ops.count_bits, types.int64)
def _count_bits(context: Any, builder: Any, kinds: Any, word: Any) -> Any:
    return builder.ctpop(word)


@_operation(ops.float_bits, types.int64)
def _float_bits(context: Any, builder: Any, kinds: Any, value: Any) -> Any:
    if kinds[0] == types.float32:
        return builder.sext(builder.bitcast(value, I32), I64)
    return builder.bitcast(value, I64)


@_operation(ops.bits_float, types.float64)
def _bits_float(context: Any, builder: Any, kinds: Any, bits: Any) -> Any:
    return builder.bitcast(bits, ir.DoubleType())


@_operation(ops.bits_single, types.float32)
def _bits_single(context: Any, builder: Any, kinds: Any, bits: Any) -> Any:
    return builder.bitcast(builder.trunc(bits, I32), ir.FloatType())


@_operation(ops.atomic_add, types.int64)
def _atomic_add(context: Any, builder: Any, kinds: Any, array: Any, index: Any, by: Any) -> Any:
    address = element_address(context, builder, kinds[0], array, [index])
    return builder.atomic_rmw("add", address, by, "seq_cst")


@_operation(ops.atomic_load, types.int64)
def _atomic_load(context: Any, builder: Any, kinds: Any, array: Any, index: Any) -> Any:
    address = element_address(context, builder, kinds[0], array, [index])
    return builder.load_atomic(address, "seq_cst", align=8)


@_operation(ops.atomic_replace, types.boolean)
def _atomic_replace(
    context: Any, builder: Any, kinds: Any, array: Any, index: Any, expected: Any, value: Any
) -> Any:
    address = element_address(context, builder, kinds[0], array, [index])
    return builder.extract_value(builder.cmpxchg(address, expected, value, "seq_cst"), 1)


@_operation(ops.address_of, types.int64)
def _address_of(context: Any, builder: Any, kinds: Any, state: Any) -> Any:
    return builder.ptrtoint(state, I64)


@_operation(ops.call)
def _call(context: Any, builder: Any, kinds: Any, address: Any, state: Any, worker: Any) -> None:
    convention, arguments = context.call_conv, [types.voidptr, types.voidptr]
    function_type = convention.get_function_type(types.none, arguments)
    function = builder.inttoptr(address, function_type.as_pointer())
    to_pointer = builder.inttoptr if kinds[1] == types.int64 else builder.bitcast
    values = [to_pointer(state, POINTER), builder.bitcast(worker, POINTER)]
    status, _ = convention.call_function(builder, function, types.none, arguments, values)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)


@_operation(ops.pause)
def _pause(context: Any, builder: Any, kinds: Any) -> None:
    emit_pause(builder)


def emit_pause(builder: Any) -> None:
    """Add this processor's instruction for a waiting loop."""
    if platform.machine().lower() in ("x86_64", "amd64"):
        _call_external(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif platform.machine().lower() in ("aarch64", "arm64"):
        # ARM's own hint, `yield`, takes no time on most cores. An instruction barrier does.
        _call_external(builder, "llvm.aarch64.isb", ir.VoidType(), I32(_FULL_SYSTEM))


@_operation(ops.yield_thread)
def _yield_thread(context: Any, builder: Any, kinds: Any) -> None:
    _call_external(builder, "SwitchToThread" if _WINDOWS else "sched_yield", I32)


def _futex(builder: Any, address: Any, operation: int, value: Any) -> None:
    """It watches 32 bits, which on both machines are the low half of the int64 at ``address``."""
    timeout = cgutils.alloca_once_value(builder, _TIMESPEC([0, 1_000_000]))
    arguments = I64(_FUTEX), address, I64(operation), value, timeout
    _call_external(builder, "syscall", I64, *arguments)


@_operation(ops.sleep_while)
def _sleep_while(
    context: Any, builder: Any, kinds: Any, array: Any, index: Any, value: Any
) -> None:
    if _FUTEX:
        address = element_address(context, builder, kinds[0], array, [index])
        _futex(builder, address, _FUTEX_WAIT, value)
    elif _WINDOWS:
        _call_external(builder, "Sleep", ir.VoidType(), I32(1))
    else:
        _call_external(builder, "usleep", I32, I32(_NAP_MICROSECONDS))


@_operation(ops.wake)
def _wake(context: Any, builder: Any, kinds: Any, array: Any, index: Any) -> None:
    if _FUTEX:
        address = element_address(context, builder, kinds[0], array, [index])
        _futex(builder, address, _FUTEX_WAKE, I64(2**31 - 1))


@_operation(ops.microseconds, types.int64)
def _microseconds(context: Any, builder: Any, kinds: Any) -> Any:
    if not _FUTEX:
        return I64(0)
    slot = cgutils.alloca_once(builder, _TIMESPEC)
    _call_external(builder, "clock_gettime", I32, I32(_CLOCK_MONOTONIC), slot)
    seconds, nanoseconds = (builder.extract_value(builder.load(slot), i) for i in range(2))
    return builder.add(builder.mul(seconds, I64(10**6)), builder.udiv(nanoseconds, I64(1000)))


class _LanesType(types.Type):
    """A value of `tabwise.jit.lanes`."""


_LANES = _LanesType("lanes")
_VECTOR = ir.VectorType(ir.IntType(8), lanes.N_LANES)
_BITS = ir.VectorType(ir.IntType(1), lanes.N_LANES)
_WORDS = ir.VectorType(I64, lanes.N_LANES // I64.width)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _VECTOR)


def _lanes_address(context: Any, builder: Any, kind: Any, array: Any, held: Any = _VECTOR) -> Any:
    element_address(context, builder, kind, array, [I64(held.count - 1)])  # Checks the bound.
    first = element_address(context, builder, kind, array, [I64(0)])
    return builder.bitcast(first, held.as_pointer())


def _in_every_lane(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), builder.trunc(value, _VECTOR.element), I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes.N_LANES)(None))


@_operation(lanes.splat, _LANES)
def _splat(context: Any, builder: Any, kinds: Any, value: Any) -> Any:
    return _in_every_lane(builder, value)


@_operation(lanes.load, _LANES)
def _load_lanes(context: Any, builder: Any, kinds: Any, array: Any) -> Any:
    return builder.load(_lanes_address(context, builder, kinds[0], array), align=1)


@_operation(lanes.store)
def _store_lanes(context: Any, builder: Any, kinds: Any, array: Any, vector: Any) -> None:
    builder.store(vector, _lanes_address(context, builder, kinds[0], array), align=1)


@_operation(lanes.load_bits, _LANES)
def _load_bits(context: Any, builder: Any, kinds: Any, array: Any) -> Any:
    """Each lane tests its own byte. Widening a vector of bits would go lane by lane on AVX2."""
    words = builder.load(_lanes_address(context, builder, kinds[0], array, _WORDS), align=8)
    packed = builder.bitcast(words, ir.VectorType(_VECTOR.element, lanes.N_LANES // 8))
    sources = ir.VectorType(I32, lanes.N_LANES)([lane // 8 for lane in range(lanes.N_LANES)])
    bits = _VECTOR([1 << lane % 8 for lane in range(lanes.N_LANES)])
    tested = builder.and_(builder.shuffle_vector(packed, packed, sources), bits)
    return builder.sext(builder.icmp_unsigned("==", tested, bits), _VECTOR)


@_operation(lanes.store_bits)
def _store_bits(context: Any, builder: Any, kinds: Any, array: Any, condition: Any) -> None:
    words = builder.bitcast(builder.trunc(condition, _BITS), _WORDS)
    builder.store(words, _lanes_address(context, builder, kinds[0], array, _WORDS), align=8)


@_operation(lanes.both, _LANES)
def _both(context: Any, builder: Any, kinds: Any, first: Any, second: Any) -> Any:
    return builder.and_(first, second)


@_operation(lanes.equal, _LANES)
def _equal(context: Any, builder: Any, kinds: Any, first: Any, second: Any) -> Any:
    return builder.sext(builder.icmp_unsigned("==", first, second), _VECTOR)


@_operation(lanes.greater, _LANES)
def _greater(context: Any, builder: Any, kinds: Any, first: Any, second: Any) -> Any:
    return builder.sext(builder.icmp_unsigned(">", first, second), _VECTOR)


@_operation(lanes.within, _LANES)
def _within(context: Any, builder: Any, kinds: Any, vector: Any, low: Any, high: Any) -> Any:
    above_low = builder.sub(vector, _in_every_lane(builder, low))  # Lower ones wrap around.
    width = _in_every_lane(builder, builder.sub(high, low))
    return builder.sext(builder.icmp_unsigned("<=", above_low, width), _VECTOR)


@_operation(lanes.minus, _LANES)
def _minus(context: Any, builder: Any, kinds: Any, first: Any, second: Any) -> Any:
    return builder.sub(first, second)


@_operation(lanes.least, _LANES)
def _least(context: Any, builder: Any, kinds: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_unsigned("<", first, second), first, second)


@_operation(lanes.where, _LANES)
def _where(context: Any, builder: Any, kinds: Any, condition: Any, chosen: Any, other: Any) -> Any:
    # Through one bit a lane, which LLVM folds back into the comparisons that made the condition.
    return builder.select(builder.trunc(condition, _BITS), chosen, other)
