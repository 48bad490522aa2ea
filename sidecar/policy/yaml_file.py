"""Reads a policy's file into lists, mappings and text, with the line of each."""

from pathlib import Path
from typing import Any

import yaml

from sidecar.errors import InputError
from sidecar.parsing import decode_text, well_formed

MAX_BYTES = 1 << 20
MAX_DEPTH = 10
MAX_VALUES = 100_000

Lines = dict[tuple[str | int, ...], int]


def read_yaml(path: Path) -> tuple[object, Lines]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    if len(data) > MAX_BYTES:
        raise InputError(f"is larger than a policy's limit of {MAX_BYTES >> 20} MB", path)
    text = decode_text(data).rstrip("\x1a\x00")
    lines: Lines = {}
    try:
        _check_events(text, path)
        roots = [root for root in yaml.compose_all(text, yaml.BaseLoader) if root.value]
    except yaml.MarkedYAMLError as error:
        is_unclosed = any(word in str(error.context) for word in ("flow", "quoted"))
        mark = error.context_mark if is_unclosed else error.problem_mark
        cause = f"not valid YAML: {error.problem}. Indent with spaces, and quote each condition."
        raise InputError(cause, path, mark.line + 1 if mark else None) from None
    except yaml.YAMLError:
        raise InputError("isn't text: save the policy as UTF-8 YAML", path) from None
    if len(roots) != 1:
        raise InputError("holds several policies: keep one" if roots else "is empty", path)
    return _plain(roots[0], (), lines, path), lines


def _check_events(text: str, path: Path) -> None:
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        line = event.start_mark.line + 1 if event.start_mark else None
        if depth > MAX_DEPTH:
            raise InputError(f"is nested more than {MAX_DEPTH} deep", path, line)
        # YAML would drop the `!` of `! called("x")`, and so turn the rule around.
        if getattr(event, "tag", None):
            raise InputError("a condition that starts with ! must be in quotes", path, line)


def _plain(node: yaml.Node, place: tuple[str | int, ...], lines: Lines, path: Path) -> Any:
    line = lines.setdefault(place, node.start_mark.line + 1)
    if len(place) > MAX_DEPTH or len(lines) > MAX_VALUES:
        raise InputError("its aliases repeat too much, or refer to themselves", path, line)
    if isinstance(node, yaml.ScalarNode):
        is_null = node.style is None and node.value in ("~", "null")
        return "" if is_null else well_formed(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*place, i), lines, path) for i, item in enumerate(node.value)]
    mapping: dict[str, Any] = {}
    for key, item in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise InputError("text that starts with a brace must be in quotes", path, line)
        if key.value in mapping:
            raise InputError(
                f"{key.value} is given twice. Keep one.", path, key.start_mark.line + 1
            )
        lines[*place, key.value] = key.start_mark.line + 1
        mapping[key.value] = _plain(item, (*place, key.value), lines, path)
    shared = mapping.pop("<<", {})
    return (shared if isinstance(shared, dict) else {"<<": shared}) | mapping
