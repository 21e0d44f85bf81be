"""Named state that Python and kernels share by pointer.

A `Struct` subclass lists its fields as annotations: ``int``, ``float``, another struct, or one
of the array types below. They are laid out as 8-byte words, so a kernel takes one pointer
however many arrays it needs. Arrays are checked when assigned, because kernels check nothing.

In a kernel, an array supports ``len``, ``.shape``, integer indexing and slices of its first axis.
Negative indices do not wrap around. Integers of every width are read as int64, and are cut to
the array's width when stored.
"""

import ctypes
import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, Self, get_args

import numpy as np


@dataclass(frozen=True)
class Layout:
    """The element type (a NumPy type, or a struct of numbers) and rank of a C-ordered array."""

    element: type
    ndim: int = 1

    @cached_property
    def dtype(self) -> np.dtype:
        return self.element.dtype() if issubclass(self.element, Struct) else np.dtype(self.element)


Bytes = Annotated[np.ndarray, Layout(np.uint8)]
Bytes2 = Annotated[np.ndarray, Layout(np.uint8, 2)]
Bytes3 = Annotated[np.ndarray, Layout(np.uint8, 3)]
Ints = Annotated[np.ndarray, Layout(np.int32)]
Ints2 = Annotated[np.ndarray, Layout(np.int32, 2)]
Longs = Annotated[np.ndarray, Layout(np.int64)]
Longs2 = Annotated[np.ndarray, Layout(np.int64, 2)]
Longs3 = Annotated[np.ndarray, Layout(np.int64, 3)]
Floats = Annotated[np.ndarray, Layout(np.float32)]
Floats2 = Annotated[np.ndarray, Layout(np.float32, 2)]
Doubles = Annotated[np.ndarray, Layout(np.float64)]
Doubles2 = Annotated[np.ndarray, Layout(np.float64, 2)]
Doubles3 = Annotated[np.ndarray, Layout(np.float64, 3)]


@dataclass(frozen=True)
class Field:
    """A struct's field: its kind (int, float, a `Layout` or a struct class) and first word."""

    kind: Any
    word: int


class Struct:
    """Base of kernel state. A field that was never assigned is zero, or an empty array."""

    fields: ClassVar[dict[str, Field]] = {}
    n_words: ClassVar[int] = 0
    address: int

    def __init_subclass__(cls) -> None:
        cls.fields = dict(cls.fields)
        for name, annotation in cls.__annotations__.items():
            kind = get_args(annotation)[1] if get_args(annotation) else annotation
            cls.fields[name] = Field(kind, cls.n_words)
            # An array is its address followed by its shape.
            cls.n_words += 1 + kind.ndim if isinstance(kind, Layout) else 1

    def __init__(self, **values: Any) -> None:
        words = memoryview(bytearray(8 * max(self.n_words, 1)))
        self.__dict__.update(
            address=_address(words), _ints=words.cast("q"), _floats=words.cast("d")
        )
        for name, value in values.items():
            self.__setattr__(name, value)

    @classmethod
    def array(cls, *shape: int) -> np.ndarray:
        """Make a zeroed array of these structs; Python reads it as ``array["field"]``."""
        return np.zeros(shape, cls.dtype())

    @classmethod
    @cache
    def dtype(cls) -> np.dtype:
        """The NumPy form of a struct whose fields are all numbers."""
        numbers = {int: np.int64, float: np.float64}
        return np.dtype([(name, numbers[field.kind]) for name, field in cls.fields.items()])

    def __setattr__(self, name: str, value: Any) -> None:
        field = self.fields[name]
        kind, word = field.kind, field.word
        if kind is int:
            self._ints[word] = int(value)
        elif kind is float:
            self._floats[word] = float(value)
        elif value is None or value is not self.__dict__.get(name):  # Loops often repeat an array.
            if type(kind) is Layout:
                self._ints[word] = _checked_address(name, value, kind)
                for word, length in enumerate(value.shape, field.word + 1):
                    self._ints[word] = length
            elif isinstance(value, kind):
                self._ints[word] = value.address
            else:
                raise TypeError(f"{name} must be a {kind.__name__}")
            self.__dict__[name] = value  # Keeps alive the memory that the words point to.

    def __getattr__(self, name: str) -> Any:
        field = self.fields.get(name)
        if field is not None and field.kind in (int, float):
            return (self._ints if field.kind is int else self._floats)[field.word]
        raise AttributeError(f"{type(self).__name__}.{name} is not set")

    def length_of(self, name: str) -> np.ndarray:
        """An array's length as kernels see it. Through this view, a kernel can shorten it."""
        word = self.fields[name].word + 1
        return np.frombuffer(self._ints, np.int64)[word : word + 1]

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing in a copy, so it is rebuilt from the fields' values.
        values = {name: getattr(self, name) for name in self.fields if hasattr(self, name)}
        return self._rebuild, (values,)

    @classmethod
    def _rebuild(cls, values: dict[str, Any]) -> Self:
        return cls(**values)


def _address(memory: Any) -> int:
    """Of writable memory that is not empty. NumPy's own way takes several times as long."""
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def _checked_address(name: str, array: np.ndarray, layout: Layout) -> int:
    flags = array.flags
    if array.dtype != layout.dtype or array.ndim != layout.ndim or not flags.c_contiguous:
        raise TypeError(
            f"{name} must be a C-ordered {layout.ndim}-D array of {layout.element.__name__}, "
            f"not {array.dtype} of shape {array.shape} and strides {array.strides}"
        )
    if not flags.aligned:
        raise TypeError(f"{name} must be aligned")
    # A buffer describes a struct's fields in text, which is slow.
    is_plain = flags.writeable and array.size and layout.dtype.names is None
    return _address(array) if is_plain else array.ctypes.data


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """Make zeros that start on a cache line, so that no vector or padded row straddles two."""
    line = 64
    n_items = math.prod(shape) if isinstance(shape, tuple) else shape
    memory = np.zeros(n_items * np.dtype(dtype).itemsize + line, np.uint8)
    return np.ndarray(shape, dtype, memory, -_address(memory) % line)
