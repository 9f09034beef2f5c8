"""Moves ELF libraries from the system's libstdc++ or libgcc to a private copy of a newer one.

conda-forge's libraries need a newer libstdc++ than old systems have, and auditwheel bundles none.
NumPy loads the system's into the same process. A new file name alone would let the loader mix
the two, so the private copy's symbol versions get new names too. No edit changes a length.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

CXX, GCC = "libstdc++.so.6", "libgcc_s.so.1"
PRIVATE_NAMES = {CXX: "libownc++.so.6", GCC: "libgcc_p.so.1"}
_SYMBOLS, _DEFINED_VERSIONS, _NEEDED_VERSIONS = 11, 0x6FFFFFFD, 0x6FFFFFFE
_SYMBOL_BYTES, _GLOBAL, _UNIQUE = 24, 1, 10


class _Section(NamedTuple):
    kind: int
    start: int
    size: int
    link: int


def convert(library: Path, runtime: str) -> None:
    """Edit a 64-bit, little-endian library in place: the copy of `runtime` itself, or any other."""
    private = PRIVATE_NAMES[runtime]
    data = bytearray(library.read_bytes())
    table, entry_bytes, count = struct.unpack_from("<Q10xHH", data, 0x28)
    sections = [
        _Section(*struct.unpack_from("<4xI16xQQI", data, table + index * entry_bytes))
        for index in range(count)
    ]
    by_kind = {section.kind: section for section in sections}
    strings = sections[by_kind[_SYMBOLS].link]

    def text_at(field: int) -> slice:
        start = strings.start + _word(data, field)
        return slice(start, data.index(0, start))

    def rename_version(name_field: int, hash_field: int) -> None:
        name = data[text_at(name_field)] = data[text_at(name_field)].lower()
        struct.pack_into("<I", data, hash_field, _elf_hash(name))

    if needed := by_kind.get(_NEEDED_VERSIONS):
        for file in _chain(data, needed.start, 12):
            if data[text_at(file + 4)] == runtime.encode():
                for version in _chain(data, file + _word(data, file + 8), 12):
                    rename_version(version + 8, version)
    if library.name == private:
        for version in _chain(data, by_kind[_DEFINED_VERSIONS].start, 16):
            rename_version(version + _word(data, version + 12), version + 8)
        _end_uniqueness(data, by_kind[_SYMBOLS])
    texts = slice(strings.start, strings.start + strings.size)
    data[texts] = data[texts].replace(f"{runtime}\0".encode(), f"{private}\0".encode())
    library.write_bytes(data)


def _end_uniqueness(data: bytearray, symbols: _Section) -> None:
    """The loader shares a unique symbol by its name alone, such as the index of a locale facet."""
    for info in range(symbols.start + 4, symbols.start + symbols.size, _SYMBOL_BYTES):
        if data[info] >> 4 == _UNIQUE:
            data[info] = _GLOBAL << 4 | data[info] & 15


def _word(data: bytearray, at: int) -> int:
    return int.from_bytes(data[at : at + 4], "little")


def _chain(data: bytearray, at: int, link_field: int) -> Iterator[int]:
    yield at
    while step := _word(data, at + link_field):
        at += step
        yield at


def _elf_hash(name: bytearray) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ value >> 24 & 0xF0) & 0x0FFFFFFF
    return value
