"""Decodes HTTP content encodings, within a limit on the decoded size."""

import sys
import zlib
from typing import Any

ENCODINGS = ("identity", "gzip", "x-gzip", "deflate", "br", "zstd")


class TooLargeError(ValueError):
    pass


def decompress(data: bytes, content_encoding: str | None, limit: int) -> bytes:
    """Decode as much as is there, since a cut stream still counts. Raises ValueError."""
    for encoding in reversed((content_encoding or "").lower().replace(",", " ").split()):
        if encoding not in ENCODINGS:
            raise ValueError(f"unknown content encoding {encoding}")
        try:
            data = _decode(data, encoding, limit + 1)
        except Exception as error:  # Each library has an error class of its own.
            raise ValueError(f"not valid {encoding}") from error
        if len(data) > limit:
            raise TooLargeError(f"over {limit:,} bytes once decompressed")
    return data


def _decode(data: bytes, encoding: str, most: int) -> bytes:
    if encoding == "identity":
        return data
    if encoding == "br":
        import brotli

        return bytes(brotli.Decompressor().process(data, output_buffer_limit=most))
    # A stream can be several gzip members or zstd frames in a row.
    decoded = bytearray()
    while data and len(decoded) < most:
        decoder = _decoder(data, encoding)
        decoded += decoder.decompress(data, most - len(decoded))
        data = decoder.unused_data
    return bytes(decoded)


def _decoder(data: bytes, encoding: str) -> Any:
    if encoding == "zstd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        return zstd.ZstdDecompressor()
    is_bare_deflate = encoding == "deflate" and data[0] & 0x0F != 8
    return zlib.decompressobj(-zlib.MAX_WBITS if is_bare_deflate else zlib.MAX_WBITS | 32)
