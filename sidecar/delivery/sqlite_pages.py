"""Reads the rows on a SQLite file's pages, without the tree above them, which may be damaged.

SQL can't get past a bad page, and Python's SQLite has neither `.recover` nor `sqlite_dbpage`.
The layout is in https://www.sqlite.org/fileformat2.html.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

Value = int | float | str | bytes | None

_TABLE_LEAF = 0x0D
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_REAL = 7
_UNREADABLE = (ValueError, IndexError, struct.error)


def rows_on_pages(file: BinaryIO, page_size: int) -> Iterator[tuple[int, list[Value]]]:
    """Each whole row of every table, with its rowid."""
    pages = _Pages(file, page_size)
    for number in range(2, pages.count + 1):
        page = pages.read(number)
        if page[0] != _TABLE_LEAF:
            continue
        for place in range(8, min(8 + 2 * int.from_bytes(page[3:5]), page_size), 2):
            with suppress(*_UNREADABLE):
                rowid, record = pages.cell(page, int.from_bytes(page[place : place + 2]))
                yield rowid, _values(record)


class _Pages:
    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._size = file, size
        self.count = file.seek(0, 2) // size

    def read(self, number: int) -> bytes:
        if not 0 < number <= self.count:
            raise ValueError("no such page")
        self._file.seek((number - 1) * self._size)
        return self._file.read(self._size)

    def cell(self, page: bytes, at: int) -> tuple[int, bytes]:
        length, at = _varint(page, at)
        rowid, at = _varint(page, at)
        if length > self.count * self._size:
            raise ValueError("longer than the file")
        local = self._local_bytes(length)
        pieces, link = [page[at : at + local]], page[at + local : at + local + 4]
        for _ in range(local, length, self._size - 4):
            overflow = self.read(int.from_bytes(link))
            if not any(overflow):
                raise ValueError("a zeroed page")
            link = overflow[:4]
            pieces.append(overflow[4:])
        return rowid, b"".join(pieces)[:length]

    def _local_bytes(self, length: int) -> int:
        """How much of a record lies on its own page."""
        most, least = self._size - 35, (self._size - 12) * 32 // 255 - 23
        if length <= most:
            return length
        filling = least + (length - least) % (self._size - 4)
        return filling if filling <= most else least


def _values(record: bytes) -> list[Value]:
    header_end, at = _varint(record, 0)
    values: list[Value] = []
    start = header_end
    while at < header_end:
        kind, at = _varint(record, at)
        if kind in _CONSTANTS:
            values.append(_CONSTANTS[kind])
            continue
        size = 8 if kind == _REAL else _INTEGER_BYTES.get(kind, (kind - 12) // 2)
        data, start = record[start : start + size], start + size
        if kind in _INTEGER_BYTES:
            values.append(int.from_bytes(data, signed=True))
        elif kind == _REAL:
            values.append(struct.unpack(">d", data)[0])
        else:
            values.append(data.decode() if kind % 2 else data)
    if start != len(record):
        raise ValueError("the record's lengths disagree")
    return values


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | data[place] & 0x7F
        if data[place] < 0x80:
            return value, place + 1
    return value << 8 | data[at + 8], at + 9
