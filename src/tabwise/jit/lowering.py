"""Teach Numba the structs and arrays of `tabwise.jit.struct`.

Numba's own arrays carry a reference count and strides, and test every signed index for
wrap-around. These are an address and a shape, which compiles faster and leaves hot loops with
nothing but their loads and stores. ``NUMBA_BOUNDSCHECK=1`` checks them like any other array.
"""

import operator
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
    signature,
)
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from tabwise.jit.struct import Layout, Struct

I32, I64 = ir.IntType(32), ir.IntType(64)
POINTER = ir.IntType(8).as_pointer()


class StructType(types.Type):
    """A pointer to the words of a `Struct`."""

    def __init__(self, struct: type[Struct]) -> None:
        self.struct = struct
        super().__init__(f"{struct.__module__}.{struct.__qualname__}")

    def field_type(self, name: str) -> Any:
        kind = self.struct.fields[name].kind
        if isinstance(kind, Layout):
            is_struct = issubclass(kind.element, Struct)
            element = StructType(kind.element) if is_struct else numba.from_dtype(kind.element)
            return ArrayType(element, kind.ndim)
        return {int: types.int64, float: types.float64}.get(kind) or StructType(kind)


class ArrayType(types.Type):
    """The address and shape of a C-ordered array, held as ``1 + ndim`` integers."""

    def __init__(self, element: Any, ndim: int) -> None:
        self.element, self.ndim = element, ndim
        super().__init__(f"{element}[{ndim}]")

    def indexed(self, n_indices: int) -> Any:
        rest = self.ndim - n_indices
        return ArrayType(self.element, rest) if rest else widened(self.element)


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, I64.as_pointer())


@register_model(ArrayType)
class _ArrayModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: ArrayType) -> None:
        super().__init__(manager, kind, ir.LiteralStructType([POINTER, *[I64] * kind.ndim]))


def widened(kind: Any) -> Any:
    """The type that an element is read as. Mixing int64 with uint64 would give floats."""
    return types.int64 if isinstance(kind, types.Integer) else kind


def load_number(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    return context.cast(builder, builder.load(address), kind, widened(kind))


def _shape(builder: Any, kind: ArrayType, array: Any) -> list[Any]:
    return [builder.extract_value(array, 1 + axis) for axis in range(kind.ndim)]


def _make_array(builder: Any, address: Any, shape: list[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, [builder.bitcast(address, POINTER), *shape])


def element_address(
    context: Any,
    builder: Any,
    kind: ArrayType,
    array: Any,
    indices: list[Any],
    checked: bool = True,
) -> Any:
    """The address of the first element under ``indices``, which may be fewer than the axes."""
    position = None
    for axis, length in enumerate(_shape(builder, kind, array)):
        if position is not None:
            position = builder.mul(position, length)
        if axis < len(indices):
            if checked and context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, indices[axis], length, axis)
            position = indices[axis] if position is None else builder.add(position, indices[axis])
    if isinstance(kind.element, StructType):
        unit, position = I64, builder.mul(position, I64(kind.element.struct.n_words))
    else:
        unit = context.get_data_type(kind.element)
    start = builder.bitcast(builder.extract_value(array, 0), unit.as_pointer())
    return builder.gep(start, [position])


@infer_getattr
class _StructAttributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        return kind.field_type(name) if name in kind.struct.fields else None


@infer_getattr
class _ArrayAttributes(AttributeTemplate):
    key = ArrayType

    def resolve_shape(self, kind: ArrayType) -> Any:
        return types.UniTuple(types.int64, kind.ndim)


def _word_address(builder: Any, kind: StructType, struct: Any, name: str, held: Any) -> Any:
    word = builder.gep(struct, [I64(kind.struct.fields[name].word)])
    return builder.bitcast(word, held.as_pointer())


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    field = kind.field_type(name)
    value = builder.load(_word_address(builder, kind, struct, name, context.get_value_type(field)))
    if not isinstance(field, types.Number):
        # Only Python assigns arrays and structs, so LLVM may hoist these loads out of loops.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, call: Any, values: Any, name: str) -> None:
    field = call.args[0].field_type(name)
    if not isinstance(field, types.Number):
        raise TypeError(f"a kernel may assign only numbers, not {name}")
    value = context.cast(builder, values[1], call.args[1], field)
    builder.store(value, _word_address(builder, call.args[0], values[0], name, value.type))


@lower_getattr_generic(ArrayType)
def _get_shape(context: Any, builder: Any, kind: ArrayType, array: Any, name: str) -> Any:
    return cgutils.pack_array(builder, _shape(builder, kind, array))


def _index_type(index: Any) -> Any:
    is_tuple = isinstance(index, types.BaseTuple)
    return types.UniTuple(types.int64, len(index)) if is_tuple else types.int64


def _count(index: Any) -> int:
    return len(index) if isinstance(index, types.BaseTuple) else 1


@infer_global(len)
class _Length(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return signature(types.int64, *arguments) if isinstance(arguments[0], ArrayType) else None


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        array, index = arguments
        if not isinstance(array, ArrayType):
            return None
        if isinstance(index, types.SliceType):
            return signature(array, array, types.slice2_type)
        return signature(array.indexed(_count(index)), array, _index_type(index))


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        array, index, value = arguments
        if not isinstance(array, ArrayType) or _count(index) != array.ndim:
            return None
        stored = value if isinstance(value, types.Number) else array.element
        return signature(types.none, array, _index_type(index), stored)


def _indices(builder: Any, kind: Any, index: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, index) if isinstance(kind, types.BaseTuple) else [index]


@lower_builtin(len, ArrayType)
def _length(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


@lower_builtin(operator.getitem, ArrayType, types.Integer)
@lower_builtin(operator.getitem, ArrayType, types.BaseTuple)
def _get_item(context: Any, builder: Any, call: Any, values: Any) -> Any:
    kind, array = call.args[0], values[0]
    indices = _indices(builder, call.args[1], values[1])
    address = element_address(context, builder, kind, array, indices)
    if len(indices) < kind.ndim:
        return _make_array(builder, address, _shape(builder, kind, array)[len(indices) :])
    if isinstance(kind.element, StructType):
        return address
    return load_number(context, builder, kind.element, address)


@lower_builtin(operator.getitem, ArrayType, types.SliceType)
def _get_slice(context: Any, builder: Any, call: Any, values: Any) -> Any:
    kind, array = call.args[0], values[0]
    bounds = context.make_helper(builder, call.args[1], values[1])
    length, *rest = _shape(builder, kind, array)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, bounds.start, builder.add(length, I64(1)), 0)
    stop = builder.select(builder.icmp_signed("<", bounds.stop, length), bounds.stop, length)
    address = element_address(context, builder, kind, array, [bounds.start], checked=False)
    return _make_array(builder, address, [builder.sub(stop, bounds.start), *rest])


@lower_builtin(operator.setitem, ArrayType, types.Any, types.Any)
def _set_item(context: Any, builder: Any, call: Any, values: Any) -> Any:
    kind, element = call.args[0], call.args[0].element
    indices = _indices(builder, call.args[1], values[1])
    address = element_address(context, builder, kind, values[0], indices)
    if isinstance(element, StructType):
        cgutils.raw_memmove(builder, address, values[2], I64(element.struct.n_words), 8)
    else:
        builder.store(context.cast(builder, values[2], call.args[2], element), address)
    return context.get_dummy_value()
