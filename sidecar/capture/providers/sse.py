"""Server-sent events."""

from collections.abc import Iterator


def event_data(stream: bytes) -> Iterator[bytes]:
    """The data of each event in a whole stream. The last one counts even without its blank line."""
    lines: list[bytes] = []
    for line in [*stream.removeprefix(b"\xef\xbb\xbf").splitlines(), b""]:
        if line.startswith(b"data:"):
            lines.append(line[5:].removeprefix(b" "))
        elif not line and lines:
            yield b"\n".join(lines)
            lines = []
