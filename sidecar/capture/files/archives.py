"""Inspect's `.eval` files: a zip archive of a header and one JSON file for each sample."""

import io
import sys
import zipfile
from collections.abc import Iterator
from typing import Any

from sidecar.capture.files import opening
from sidecar.capture.files.scanning import Scanned
from sidecar.parsing import as_dict, parse_json

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ZSTANDARD = 93
_HEADERS = ("header.json", "_journal/start.json")
# zipfile reports damage, encryption and unknown methods in all these ways.
_FAULTS = (
    *opening.READ_FAULTS,
    zipfile.BadZipFile,
    zstd.ZstdError,
    ValueError,
    RuntimeError,
    OverflowError,
)


def archived_samples(stream: io.BufferedIOBase) -> Iterator[Scanned]:
    """The header and then each sample. Any other archive has no records."""
    try:
        archive = zipfile.ZipFile(stream)
        # A sample that was run again is appended under the same name: the last one counts.
        members = {member.filename: member for member in archive.infolist()}
        name = next((name for name in _HEADERS if name in members), None)
        if name is None:
            return
        header = as_dict(_read_member(archive, members[name]))
    except _FAULTS as error:
        yield Scanned(None, fault=f"the archive can't be read: {error}")
        return
    samples = [name for name in members if name.startswith("samples/") and name.endswith(".json")]
    if not samples:
        yield Scanned(None, header)
    for name in samples:
        scanned = Scanned(None, in_array=True, header=header)
        try:
            scanned.value = _read_member(archive, members[name])
        except _FAULTS as error:
            scanned.fault = f"{name} can't be read: {error}"
        yield scanned


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    if max(member.file_size, member.compress_size) > opening.MAX_RECORD_BYTES:
        raise ValueError(f"it is larger than {opening.MAX_RECORD_BYTES >> 20} MB")
    if member.compress_type == _ZSTANDARD:
        # zipfile reads Zstandard only from Python 3.14 on, and then only a member's first frame.
        stored = zipfile.ZipInfo(member.orig_filename)
        stored.header_offset, stored.flag_bits = member.header_offset, member.flag_bits
        stored.file_size = stored.compress_size = member.compress_size
        with archive.open(stored) as frames, zstd.ZstdFile(frames) as packed:
            return parse_json(packed.read(member.file_size))
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("its compression is neither deflate nor Zstandard")
    with archive.open(member) as packed_member:
        return parse_json(packed_member.read(member.file_size))
