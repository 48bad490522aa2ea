"""The one place where a user's bytes become text."""

import codecs
import io
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

from sidecar.errors import InputError

UNDECODED = re.compile(r"[\udc80-\udcff]")
"""What `decode_chunks` leaves for a byte that doesn't belong to the file's encoding."""
WRONG_ENCODING = "holds a character in another encoding. Retype it, or save the file as UTF-8."

_ENCODINGS = (
    *("utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
# All but `ß“` and `é »`, which are ordinary in Windows-1252.
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xde][\x80-\xbf]|[\xe0-\xf4](?!\xa0\xbb)[\x80-\xbf]{2}")
_CHUNK_BYTES = 1 << 20
_PACKED = (b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")


def decode_chunks(chunks: Iterable[bytes]) -> Iterator[str]:
    """Text in the encoding that chardet finds in the first chunk."""
    import chardet

    decoder = None
    for chunk in chunks:
        if decoder is None:
            found = chardet.detect(
                chunk, max_bytes=len(chunk) + 1, include_encodings=_ENCODINGS, compat_names=False
            )
            encoding = found["encoding"] or "utf-8"
            decoder = _decoder(encoding)
        if encoding == "cp1252" and _UTF8_CHARACTER.search(chunk):
            # Two encodings in one file. Refuse the stray bytes rather than garble the rest.
            encoding, decoder = "utf-8", _decoder("utf-8-sig")
        yield decoder.decode(chunk)
    if decoder:
        yield decoder.decode(b"", final=True)


def _decoder(encoding: str) -> io.IncrementalNewlineDecoder:
    errors = "replace" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)


def decode_text(data: bytes) -> str:
    """Its lines end in `\\n`. `check_decoded` says whether all of it was read."""
    return "".join(decode_chunks([data]))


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
