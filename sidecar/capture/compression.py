"""Decodes HTTP content encodings, within limits on the decoded size and on the work."""

import sys
import zlib
from importlib import import_module
from typing import Any

from sidecar.parsing import TooLargeError

__all__ = ["ENCODINGS", "TooLargeError", "decompress"]

ENCODINGS = ("identity", "gzip", "x-gzip", "deflate", "br", "zstd")
MAX_ENCODINGS = 2
MAX_MEMBERS = 250_000
"""Gzip members or zstd frames in a row. A server may write one for each event of a stream."""

_FIRST_SLICE, _LARGEST_SLICE = 1 << 10, 1 << 18
_SPARE_BYTES = 1 << 20


def decompress(data: bytes, content_encoding: str | None, limit: int) -> bytes:
    """Decode as much as is there, since a cut stream still counts. Raises ValueError."""
    encodings = (content_encoding or "").lower().replace(",", " ").split()
    if len(encodings) - encodings.count("identity") > MAX_ENCODINGS:
        raise TooLargeError(f"compressed more than {MAX_ENCODINGS} times over")
    for encoding in reversed(encodings):
        if encoding not in ENCODINGS:
            raise ValueError(f"unknown content encoding {encoding}")
        try:
            data = _decode(data, encoding, limit + 1)
        except TooLargeError:
            raise
        except Exception as error:  # Each library has an error class of its own.
            raise ValueError(f"not valid {encoding}") from error
        if len(data) > limit:
            raise TooLargeError(f"over {limit:,} bytes once decompressed")
    return data


def check_progress(packed_bytes: int, unpacked_bytes: int) -> None:
    """Empty members and blocks take time to decode, and no limit on the output ends them."""
    if packed_bytes > 2 * unpacked_bytes + _SPARE_BYTES:
        raise TooLargeError("mostly empty blocks of compressed data")


def _decode(data: bytes, encoding: str, most: int) -> bytes:
    if encoding == "identity":
        return data
    if encoding == "br":
        import brotli

        unpacked = bytes(brotli.Decompressor().process(data, output_buffer_limit=most))
        check_progress(len(data), len(unpacked))
        return unpacked
    view, decoded, at = memoryview(data), bytearray(), 0
    for _ in range(MAX_MEMBERS + 1):
        if at == len(data) or len(decoded) >= most:
            return bytes(decoded)
        decoder, size = _decoder(data[at], encoding), _FIRST_SLICE
        # In slices, since a decoder copies whatever it is given past its member's end.
        while not decoder.eof and at < len(data) and len(decoded) < most:
            given = view[at : at + size]
            decoded += decoder.decompress(given, most - len(decoded))
            at += len(given) - len(decoder.unused_data)
            size = min(4 * size, _LARGEST_SLICE)
            check_progress(at, len(decoded))
    raise TooLargeError(f"over {MAX_MEMBERS:,} compressed members in a row")


def zstd_module() -> Any:
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def _decoder(first_byte: int, encoding: str) -> Any:
    if encoding == "zstd":
        return zstd_module().ZstdDecompressor()
    is_bare_deflate = encoding == "deflate" and first_byte & 0x0F != 8
    return zlib.decompressobj(-zlib.MAX_WBITS if is_bare_deflate else zlib.MAX_WBITS | 32)
