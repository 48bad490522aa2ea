"""A whole file as text, or the reason why it isn't."""

import io
import re
import sys
from contextlib import nullcontext
from pathlib import Path

from sidecar.errors import InputError
from sidecar.parsing import decode_text

_CHUNK_BYTES = 1 << 20
_PACKED = (b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")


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
    """Its lines end in `\\n`, whatever saved it."""
    data = read_bytes(path, max_bytes, is_piped=is_piped)
    if data.startswith(_PACKED):
        raise InputError("is a workbook or an archive. Save or unpack it as plain text.", path)
    text = decode_text(data).rstrip("\x1a\0").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text[:4]:
        raise InputError("isn't plain text. Save it as UTF-8.", path)
    # Files that were joined keep each one's byte-order mark.
    return text.replace("\ufeff", "")


def as_typed(text: str) -> str:
    """Undo what copying from a web page adds: a fence, and no-break spaces in the layout."""
    if fenced := re.fullmatch(r"(?s)(\s*)```\w*\n(.*)\n```", text.rstrip()):
        text = f"{fenced[1]}\n{fenced[2]}\n"
    layout = r"(?m)^[ \xa0-]+|:\xa0+|\xa0?=\xa0*"
    return re.sub(layout, lambda found: found[0].replace("\xa0", " "), text)
