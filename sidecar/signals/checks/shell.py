"""Splits a shell script into its commands, and finds the text of its here-documents."""

from sidecar.signals.patterns import Pattern

MAX_SCRIPT_LENGTH = 20_000
_MAX_DOCUMENTS = 20

_HERE_DOCUMENT = Pattern(r"""<<-? ?["']?[A-Za-z_]\w{0,30}["']?""")
_COMMAND = Pattern(r"""(?:'[^']*'|"(?:[^"\\]|\\(?s:.))*"|\\(?s:.)|>&|&>|[^;|&\n])+""")


def commands_in(script: str) -> list[str]:
    return [command for command, _ in commands_with_input(script)]


def commands_with_input(script: str) -> list[tuple[str, str]]:
    """Each simple command with its here-document, which is empty for most."""
    found: list[tuple[str, str]] = []
    rest = script[:MAX_SCRIPT_LENGTH]
    for _ in range(_MAX_DOCUMENTS):
        if "<<" not in rest or not (parts := _HERE_DOCUMENT.split(rest)):
            break
        before, mark, after = parts
        line_end, _, after = after.partition("\n")
        body, _, rest = f"\n{after}".partition("\n" + mark.strip("<- '\""))
        *earlier, opening = _split(before) or [""]
        opening, *later = _split(f"{opening} {line_end}") or [""]
        found += [(command, "") for command in earlier]
        found += [(opening, body), *((command, "") for command in later)]
    return found + [(command, "") for command in _split(rest)]


def _split(script: str) -> list[str]:
    is_simple = not any(mark in script for mark in ";|&\n")
    commands = map(str.strip, [script] if is_simple else _COMMAND.matches(script))
    return [command for command in commands if command and not command.startswith("#")]
