"""From paths to bytes: folders and gzip."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sidecar.capture.compression import check_progress
from sidecar.errors import InputError
from sidecar.parsing import TooLargeError

MAX_RECORD_BYTES = 256 << 20
MAX_EXPANSION = 500
"""How many times its size a gzip file may unpack to, once it is past MAX_RECORD_BYTES."""
READ_FAULTS = (OSError, EOFError, zlib.error)

Paths = Iterable[Path | str]
OnBytes = Callable[[int], object]

_CHUNK_BYTES = 1 << 20
_TOOL_FOLDERS = ("node_modules", "__pycache__", "__MACOSX")


@dataclass(frozen=True, slots=True)
class LogFile:
    path: Path
    size: int
    named: bool
    """The user named it, so it must be a log. A file that was found in a folder needn't be."""

    @property
    def suffix(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz")).suffix


def find_files(paths: Paths) -> Iterator[LogFile | InputError]:
    """Each file once, a folder's own files before its subfolders, without hidden ones."""
    seen = set()
    for given in map(Path, paths):
        for path in _walk(given):
            try:
                if isinstance(path, OSError):
                    raise path
                size, real_path = path.stat().st_size, path.resolve()
            except OSError as error:
                yield InputError(describe_read_fault(error), error.filename)
                continue
            if real_path not in seen:
                seen.add(real_path)
                yield LogFile(path, size, named=path == given)


def _walk(given: Path) -> Iterator[Path | OSError]:
    faults: list[OSError] = []
    if not os.path.isdir(given):  # noqa: PTH112 (Path.is_dir raises where it may not look)
        yield given
        return
    for folder, folders, names in os.walk(given, onerror=faults.append):
        folders[:] = sorted(n for n in folders if n[0] != "." and n not in _TOOL_FOLDERS)
        found = (Path(folder, name) for name in sorted(names) if name[0] != ".")
        yield from filter(os.path.isfile, found)
    yield from faults


def total_bytes(paths: Paths) -> int:
    """What the counts passed to `on_bytes` will add up to."""
    return sum(file.size for file in find_files(paths) if isinstance(file, LogFile))


def describe_read_fault(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, EOFError):
        return "the compressed data ends too early"
    return f"can't be unpacked: {error}"


class CountedFile(io.FileIO):
    """Reports how much of the file has been read, and the remainder when it is closed."""

    def __init__(self, file: LogFile, on_bytes: OnBytes | None) -> None:
        self.bytes_read = 0
        self.unpacked_bytes: int | None = None
        """What has come of those, where the file is compressed."""
        self._unreported = file.size
        self._on_bytes = on_bytes
        super().__init__(file.path)

    def readinto(self, buffer: Any) -> int:
        if self.unpacked_bytes is not None:
            try:  # Here, because GzipFile reads on until it has something to return.
                check_progress(self.bytes_read, self.unpacked_bytes)
            except TooLargeError as error:
                raise OSError(f"it is {error}") from None
        count = super().readinto(buffer) or 0
        self.bytes_read += count
        self._report(min(count, self._unreported))
        return count

    def close(self) -> None:
        self._report(self._unreported)
        super().close()

    def _report(self, count: int) -> None:
        self._unreported -= count
        if self._on_bytes and count:
            self._on_bytes(count)


def unpacked_chunks(stream: "io.BufferedReader[CountedFile]") -> Iterator[bytes]:
    """The file's bytes. All that precedes a fault in gzip data comes out before it is raised."""
    if not stream.peek(2).startswith(b"\x1f\x8b"):
        yield from iter(lambda: stream.read(_CHUNK_BYTES), b"")
        return
    stream.raw.unpacked_bytes = 0
    with gzip.GzipFile(fileobj=stream) as inner:
        while chunk := inner.read1(_CHUNK_BYTES):
            unpacked = stream.raw.unpacked_bytes = stream.raw.unpacked_bytes + len(chunk)
            if unpacked > max(MAX_RECORD_BYTES, MAX_EXPANSION * stream.raw.bytes_read):
                raise OSError(f"it expands more than {MAX_EXPANSION} times")
            yield chunk


def whole_file(chunks: Iterable[bytes], path: Path) -> bytes:
    whole = bytearray()
    for chunk in chunks:
        whole += chunk
        if len(whole) > MAX_RECORD_BYTES:
            raise InputError(f"larger than {MAX_RECORD_BYTES >> 20} MB: split it into files", path)
    return bytes(whole)
