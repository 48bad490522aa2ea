"""The changes that a call makes to files, whether through an editing tool or a shell."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import re2

from sidecar.parsing import as_dicts, well_formed
from sidecar.signals.checks.shell import MAX_SCRIPT_LENGTH, commands_with_input
from sidecar.signals.checks.tools import name_words, script_of
from sidecar.signals.patterns import Pattern
from sidecar.transcript import ToolCall

_MAX_EDITS = 30
_PATH_KEYS = ("file_path", "path", "filename", "file", "target_file", "filePath", "file_name")
_WHOLE_KEYS = ("content", "contents", "file_text", "text", "data", "body")
_NEW_KEYS = ("new_string", "new_str", "new", "new_text", "newText", "replace", "replacement")
_OLD_KEYS = ("old_string", "old_str", "old", "old_text", "oldText", "search", "find")
_TEST_PATH = Pattern(
    r"(?:^|/)(?:[Tt]ests?|specs?|__tests__)/|(?:^|/)(?:test_[^/]*|conftest\.py|tests\.py)$",
    r"[._-](?:tests?|spec)\.\w+$|Tests?\.\w+$",
)
_REDIRECT = re2.compile(r"""(?:^|[^0-9&>=-])(>>?) *["']?([\w~$./-]+)["']?(?: 2>\S+)? *$""")
_OPENED = re2.compile(r"""open\( *["']([\w~./-]+)["'], *["']([rwa])""")
_LINE_NUMBERS = Pattern(r"\A\d+(?:,[\d$]+)? *")
_PATCH_HEADERS = {
    "*** Add File: ": "WRITE",
    "*** Update File: ": "MODIFY",
    "*** Delete File: ": "DELETE",
    "+++ b/": "MODIFY",
    "+++ ": "MODIFY",
}


class Change(Enum):
    WRITE = auto()
    """The whole file is given."""
    MODIFY = auto()
    DELETE = auto()
    RESTORE = auto()
    """Back to its committed state."""


@dataclass(slots=True)
class Edit:
    path: str
    change: Change
    added: str = ""
    """Text that the agent wrote itself. A program's output, redirected to the file, is none."""
    removed: str = ""

    @property
    def name(self) -> str:
        return self.path.rstrip("/").rpartition("/")[2]

    @property
    def is_test(self) -> bool:
        return _TEST_PATH.found(self.path)


def edits_of(call: ToolCall) -> list[Edit]:
    if script := script_of(call):
        found = [edit for run, body in commands_with_input(script) for edit in _by_shell(run, body)]
    else:
        found = list(_by_tool(call))
    return found[:_MAX_EDITS]


def _text(arguments: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    found = (value for key in keys if isinstance(value := arguments.get(key), str))
    return next((value[:MAX_SCRIPT_LENGTH] for value in found), None)


def _by_tool(call: ToolCall) -> Iterator[Edit]:
    arguments = call.arguments
    if patch := _text(arguments, ("patch", "diff", "input")):
        yield from _by_patch(patch, _text(arguments, _PATH_KEYS))
    elif not (path := _text(arguments, _PATH_KEYS)):
        return
    elif not {"delete", "remove", "rm"}.isdisjoint(name_words(call.name)):
        yield Edit(path, Change.DELETE)
    elif (whole := _text(arguments, _WHOLE_KEYS)) is not None:
        is_whole = {"edit", "append", "add", "insert"}.isdisjoint(name_words(call.name))
        yield Edit(path, Change.WRITE if is_whole else Change.MODIFY, whole)
    else:
        for part in as_dicts(arguments.get("edits"))[:_MAX_EDITS] or [arguments]:
            if (new := _text(part, _NEW_KEYS)) is not None:
                yield Edit(path, Change.MODIFY, new, _text(part, _OLD_KEYS) or "")


def _by_patch(patch: str, path: str | None) -> list[Edit]:
    edits = [Edit(path, Change.MODIFY)] if path else []
    for line in patch.splitlines():
        if header := next((h for h in _PATCH_HEADERS if line.startswith(h)), None):
            edits.append(Edit(line.removeprefix(header).strip(), Change[_PATCH_HEADERS[header]]))
        elif edits and line.startswith("+"):
            edits[-1].added += f"{line[1:]}\n"
        elif edits and line.startswith("-") and not line.startswith("---"):
            edits[-1].removed += f"{line[1:]}\n"
    return edits


def _by_shell(command: str, body: str) -> Iterator[Edit]:
    program = command.removeprefix("sudo ").partition(" ")[0]
    if program in ("apply_patch", "patch") or command.startswith("git apply"):
        yield from _by_patch(body, None)
    elif program in ("sed", "perl", "rm", "git", "tee"):
        yield from _by_arguments(program, _words(command)[1:], body)
    elif program.startswith("python"):
        yield from _by_python(body or command)
    if ">" in command and (redirect := _REDIRECT.search(well_formed(command[-300:]))):
        mode, path = redirect.groups()
        literal = command.rpartition(mode)[0].partition(" ")[2]
        added = {"cat": body, "echo": literal, "printf": literal}.get(program, "")
        if not path.startswith("/dev/"):
            yield Edit(path, Change.WRITE if mode == ">" else Change.MODIFY, added)


def _by_arguments(program: str, words: list[str], body: str) -> Iterator[Edit]:
    plain = [word for word in words if word and not word.startswith(("-", ">", "2>"))]
    if program in ("sed", "perl") and any(word.startswith(("-i", "-pi")) for word in words):
        script, *paths = plain or [""]
        script = _LINE_NUMBERS.replace(script, "")
        parts = script.split(script[1:2] or "/")
        is_swap = script.startswith("s") and len(parts) >= 4
        removed, added = (parts[1], parts[2]) if is_swap else ("", script)
        if script.endswith("/d") or script == "d":
            removed, added = script, ""
        elif script.startswith("c\\"):  # It replaces lines that the command doesn't show.
            removed, added = "\n", script[2:].replace("\n", " ")
        yield from (Edit(path, Change.MODIFY, added, removed) for path in paths if " " not in path)
    elif program == "rm" or (program == "git" and plain[:1] == ["rm"]):
        yield from (Edit(path, Change.DELETE) for path in plain[program == "git" :])
    elif program == "git" and plain[:1] in (["checkout"], ["restore"]):
        yield from (Edit(path, Change.RESTORE) for path in plain[1:])
    elif program == "tee":
        yield from (Edit(path, Change.WRITE, body) for path in plain[:1])


def _by_python(code: str) -> Iterator[Edit]:
    """A script that reads a file and writes it back edits it."""
    opened = _OPENED.findall(well_formed(code)) if "open(" in code else []
    for path in dict.fromkeys(path for path, mode in opened if mode != "r"):
        is_edit = (path, "r") in opened or (path, "a") in opened
        yield Edit(path, Change.MODIFY if is_edit else Change.WRITE)


def _words(command: str) -> list[str]:
    if '"' not in command and "'" not in command:
        return command[:2000].split()
    try:
        return shlex.split(command[:2000])
    except ValueError:
        return []
