"""Link a kernel's object code into this process without LLVM, on Linux for x86-64.

LLVM's library takes over 50 MB, more than a fit of half a million rows needs for its data. Kernels
use very little of a linker: Numba's large code model refers to everything by its absolute address.
Object code that needs anything more is declined, and left to LLVM.
"""

import ctypes
import mmap
import struct
import sys
from typing import NamedTuple

# Layouts and numbers are those of the System V ABI and its supplement for AMD64.
_HEADER = struct.Struct("<6s10xHH20xQ12xH2x")
_SECTION = struct.Struct("<4xIQ8xQQIIQ8x")
_SYMBOL = struct.Struct("<I2xHQ8x")
_RELOCATION = struct.Struct("<QIIq")
_ADDRESS = struct.Struct("<Q")
_RELOCATABLE_X86_64 = b"\x7fELF\x02\x01", 1, 62
_PROGRAM, _SYMBOLS, _RELOCATIONS, _UNWINDING = 1, 2, 4, 0x70000001  # Types of section.
_WRITABLE, _ALLOCATED = 1, 2  # Their flags.
_UNDEFINED = 0  # In the place of a symbol's section.
_ABSOLUTE_64 = 1  # The type of relocation.

_mappings: list[mmap.mmap] = []  # Code may run at any time, so none is ever unmapped.


class _Section(NamedTuple):
    kind: int
    flags: int
    offset: int
    size: int
    link: int  # Of a table of symbols: the section with their names.
    target: int  # Of relocations: the section that they change.
    alignment: int


class _Symbol(NamedTuple):
    name: str
    section: int
    offset: int


class _UnsupportedError(Exception):
    pass


def link(symbol: str, code: bytes) -> int | None:
    """Return the address of ``symbol``, or None if this takes a full linker."""
    *identity, table_offset, n_sections = _HEADER.unpack_from(code)
    if sys.platform != "linux" or tuple(identity) != _RELOCATABLE_X86_64:
        return None
    table = code[table_offset : table_offset + n_sections * _SECTION.size]
    sections = [_Section(*fields) for fields in _SECTION.iter_unpack(table)]
    try:
        return _load(symbol, code, sections)
    except _UnsupportedError:
        return None


def _load(entry: str, code: bytes, sections: list[_Section]) -> int:
    places, size = _lay_out(sections)
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    base, process = ctypes.addressof(ctypes.c_char.from_buffer(memory)), ctypes.CDLL(None)
    for index, place in places.items():
        memory[place : place + sections[index].size] = _content(code, sections[index])

    def address_of(symbol: _Symbol) -> int:
        if symbol.section in places:
            return base + places[symbol.section] + symbol.offset
        if symbol.section != _UNDEFINED or not hasattr(process, symbol.name):
            raise _UnsupportedError
        return ctypes.cast(process[symbol.name], ctypes.c_void_p).value or 0

    symbols = _read_symbols(code, sections)
    for section in sections:
        if section.kind == _RELOCATIONS and section.target in places:
            for offset, kind, index, addend in _RELOCATION.iter_unpack(_content(code, section)):
                if kind != _ABSOLUTE_64:
                    raise _UnsupportedError
                address = (address_of(symbols[index]) + addend) % 2**64
                _ADDRESS.pack_into(memory, places[section.target] + offset, address)
    address = address_of(next(symbol for symbol in symbols if symbol.name == entry))
    protection = mmap.PROT_READ | mmap.PROT_EXEC
    if process.mprotect(ctypes.c_void_p(base), ctypes.c_size_t(size), protection):
        raise _UnsupportedError
    _mappings.append(memory)
    return address


def _lay_out(sections: list[_Section]) -> tuple[dict[int, int], int]:
    """Where each section that is needed starts in memory, and their size in all."""
    places, size = {}, 0
    for index, section in enumerate(sections):
        # Kernels report errors by their status, so their stack is never unwound.
        if not section.flags & _ALLOCATED or section.kind == _UNWINDING:
            continue
        if section.kind != _PROGRAM or section.flags & _WRITABLE:
            raise _UnsupportedError
        places[index] = size + -size % max(section.alignment, 1)
        size = places[index] + section.size
    return places, size


def _read_symbols(code: bytes, sections: list[_Section]) -> list[_Symbol]:
    table = next(section for section in sections if section.kind == _SYMBOLS)
    names = _content(code, sections[table.link])
    return [
        _Symbol(names[start : names.index(0, start)].decode(), section, offset)
        for start, section, offset in _SYMBOL.iter_unpack(_content(code, table))
    ]


def _content(code: bytes, section: _Section) -> bytes:
    return code[section.offset : section.offset + section.size]
