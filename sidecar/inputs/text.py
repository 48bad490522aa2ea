"""The one place where a user's bytes become text."""

import codecs
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

from sidecar.errors import InputError

UNDECODED = re.compile(r"[\udc80-\udcff]")
"""What decoding leaves for a byte that doesn't belong to the encoding of the text around it."""
WRONG_ENCODING = "holds a character in another encoding. Retype it, or save the file as UTF-8."

# All but `ß“` and `é »`, which are ordinary in Windows-1252.
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xde][\x80-\xbf]|[\xe0-\xf4](?!\xa0\xbb)[\x80-\xbf]{2}")
_CUT_CHARACTER = re.compile(rb"[\xc2-\xf4][\x80-\xbf]{0,2}\Z")
_CHUNK_BYTES = 1 << 20
_MAX_CHUNK_LINES = 50_000
_PACKED = (b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")


def decode_text(data: bytes) -> str:
    """Its lines end in `\\n`. `check_decoded` says whether all of it was read."""
    return "".join(_decode(data, [data]))


def decode_chunks(chunks: Iterable[bytes]) -> Iterator[str]:
    """A log's text. Each line has its own encoding, since several programs may have appended."""
    chunks = iter(chunks)
    head = next(chunks, b"")
    yield from _decode(head, _lines(chain([head], chunks)))


def _decode(head: bytes, parts: Iterable[bytes]) -> Iterator[str]:
    # By the first bytes alone: chardet takes the NULs that a crash leaves for UTF-16.
    encoding = json.detect_encoding(head)
    if any(head[:4]) and encoding.startswith(("utf-16", "utf-32")):
        texts = codecs.iterdecode(parts, encoding, "replace")
    else:
        parts = (part.removeprefix(codecs.BOM_UTF8) for part in parts)
        texts = (part.decode(_encoding(part), "surrogateescape") for part in parts)
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    yield from map(newlines.decode, texts)
    yield newlines.decode("", final=True)


def _encoding(data: bytes) -> str:
    if data.isascii():
        return "utf-8"
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data), include_encodings=("utf-8", "cp1252"), compat_names=False
    )
    encoding = found["encoding"] or "cp1252"
    # With both in one text, refuse the stray bytes rather than garble the rest.
    return "utf-8" if encoding == "cp1252" and _UTF8_CHARACTER.search(data) else encoding


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A line that spans chunks comes in parts, cut between characters."""
    rest = b""
    for chunk in chunks:
        data = rest + chunk
        cut = _CUT_CHARACTER.search(data[-3:])
        rest = cut[0] if cut else b""
        data = data.removesuffix(rest)
        yield from [data] if _has_one_encoding(data) else data.splitlines(keepends=True)
    yield rest


def _has_one_encoding(data: bytes) -> bool:
    """Lines too short for a log's records are taken together, since each costs a detection."""
    return data.isascii() or max(data.count(b"\n"), data.count(b"\r")) > _MAX_CHUNK_LINES


def check_decoded(text: str, path: Path) -> str:
    if not text.isascii() and (stray := UNDECODED.search(text)):
        raise InputError(WRONG_ENCODING, path, text.count("\n", 0, stray.start()) + 1)
    return text


def read_bytes(path: Path, max_bytes: int, *, is_piped: bool = False) -> bytes:
    data = io.BytesIO()
    try:
        with nullcontext(sys.stdin.buffer) if is_piped else path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                if data.tell() + len(chunk) > max_bytes:
                    raise InputError(f"is larger than the limit of {max_bytes >> 20:,} MB", path)
                data.write(chunk)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    return data.getvalue()


def read_text(path: Path, max_bytes: int, *, is_piped: bool = False) -> str:
    data = read_bytes(path, max_bytes, is_piped=is_piped)
    if data.startswith(_PACKED):
        raise InputError("is a workbook or an archive. Save or unpack it as plain text.", path)
    text = decode_text(data).rstrip("\x1a\0")
    if "\0" in text[:4]:
        raise InputError("isn't plain text. Save it as UTF-8.", path)
    # Files that were joined keep each one's byte-order mark.
    return check_decoded(text, path).replace("\ufeff", "")


def as_typed(text: str) -> str:
    """Undo what copying from a web page adds: a fence, and no-break spaces in the layout."""
    if fenced := re.fullmatch(r"(?s)(\s*)```\w*\n(.*)\n```", text.rstrip()):
        text = f"{fenced[1]}\n{fenced[2]}\n"
    layout = r"(?m)^[ \xa0-]+|:\xa0+|\xa0?=\xa0*"
    return re.sub(layout, lambda found: found[0].replace("\xa0", " "), text)
