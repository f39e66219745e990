"""Puts an object file's code in this process.

Importing LLVM takes about half as long as importing NumPy. The objects that it writes for x86-64
Linux need only a few kinds of relocation, so code that is already compiled is linked here.
"""

from __future__ import annotations

import ctypes
import mmap
import struct
from typing import NamedTuple, Protocol

from tunewright.backends.cpu.host import PRINT_ADDRESS, PRINT_SYMBOL, provide_print
from tunewright.support import system

_ELF64_FOR_X86_64 = b"\x7fELF\x02\x01", b"\x01\x00\x3e\x00"
_SYMBOLS, _RELOCATIONS, _ZEROS = 2, 4, 8  # Kinds of section.
_WRITABLE, _ALLOCATED = 1, 2  # Their flags.
_ABSOLUTE, _RELATIVE, _CALL, _BY_TABLE = 1, 2, 4, (9, 41, 42)  # Kinds of relocation.
_JUMP = b"\xff\x25\x02\x00\x00\x00\xcc\xcc"  # To the address in the word that follows.
_STUB = len(_JUMP) + 8


class Code(Protocol):
    """It stays mapped for as long as this object lives."""

    def address(self, symbol: str) -> int:
        """0 if there is no such symbol."""


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    target: int
    alignment: int
    entry_size: int


def link(payload: bytes) -> Code:
    """Without LLVM where that is possible."""
    # For Windows, LLVM writes ELF too, but memory is mapped and symbols are found in other ways.
    if system.NAME == "linux" and (payload[:6], payload[16:20]) == _ELF64_FOR_X86_64:
        return _Image(payload)
    provide_print()
    return link_with_llvm(payload)


def link_with_llvm(payload: bytes) -> Code:
    from tunewright.backends.cpu.llvm.toolchain import LoadedObject

    return LoadedObject(payload)


class _Image:
    """Code, constants and a stub for each symbol, and then writable data on pages of its own."""

    def __init__(self, payload: bytes) -> None:
        (table,), (count,) = (
            struct.unpack_from(f, payload, at) for f, at in (("<Q", 40), ("<H", 60))
        )
        headers = struct.iter_unpack("<IIQQQQIIQQ", payload[table : table + 64 * count])
        sections = [_Section(*header) for header in headers]
        contents = [b"" if s.kind == _ZEROS else payload[s.offset :][: s.size] for s in sections]
        (number,) = (n for n, section in enumerate(sections) if section.kind == _SYMBOLS)
        symbols = list(struct.iter_unpack("<IBBHQQ", contents[number]))
        names = contents[sections[number].link]

        places: dict[int, int] = {}
        protected = _place(sections, 0, _STUB * len(symbols), places)
        size = _place(sections, _WRITABLE, protected, places)
        self._memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        for number, place in places.items():
            self._memory[place : place + len(contents[number])] = contents[number]

        self._symbols: dict[str, int] = {}
        addresses = []
        for number, (name_at, _, _, home, value, _) in enumerate(symbols):
            name = names[name_at : names.index(0, name_at)].decode()
            if home in places:
                address = self._symbols[name] = self._base + places[home] + value
            else:
                address = _imported(name) if name and not home else 0
            addresses.append(address)
            struct.pack_into("<8sQ", self._memory, _STUB * number, _JUMP, address)
        for section, content in zip(sections, contents, strict=True):
            if section.kind == _RELOCATIONS and section.target in places:
                for at, kind, symbol, addend in struct.iter_unpack("<QIIq", content):
                    self._relocate(places[section.target] + at, kind, symbol, addend, addresses)
        self._make_executable(protected)

    def address(self, symbol: str) -> int:
        return self._symbols.get(symbol, 0)

    def _relocate(self, at: int, kind: int, symbol: int, addend: int, addresses: list[int]) -> None:
        if kind == _ABSOLUTE:
            struct.pack_into("<Q", self._memory, at, addresses[symbol] + addend)
            return
        target = addresses[symbol] - self._base
        if kind in _BY_TABLE:
            target = _STUB * symbol + len(_JUMP)
        elif kind == _CALL and not 0 <= target < len(self._memory):
            target = _STUB * symbol
        elif kind not in (_RELATIVE, _CALL):
            raise ValueError(f"the code has a relocation of the unknown kind {kind}")
        struct.pack_into("<i", self._memory, at, target + addend - at)

    def _make_executable(self, size: int) -> None:
        protect = ctypes.CDLL(None, use_errno=True).mprotect
        protect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
        if protect(self._base, size, mmap.PROT_READ | mmap.PROT_EXEC):
            raise OSError(ctypes.get_errno(), "the system refuses to make memory executable")


def _place(sections: list[_Section], writable: int, end: int, places: dict[int, int]) -> int:
    """Lays out one class of sections from `end` on, and gives the end of their last page."""
    for number, section in enumerate(sections):
        if section.flags & (_ALLOCATED | _WRITABLE) == _ALLOCATED | writable:
            places[number] = end + -end % max(section.alignment, 64)
            end = places[number] + section.size
    return end + -end % mmap.PAGESIZE


def _imported(name: str) -> int:
    if name == PRINT_SYMBOL:
        return PRINT_ADDRESS
    if not (address := system.c_symbol(name)):
        raise ValueError(f"the code calls {name}, which this system lacks")
    return address
