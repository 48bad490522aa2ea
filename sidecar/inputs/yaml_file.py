"""Reads the YAML that people write into plain values, with the line of each."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from sidecar.errors import InputError
from sidecar.inputs.places import Lines, Place
from sidecar.inputs.spelling import SpelledFloat, SpelledInt
from sidecar.inputs.text import as_typed, read_text
from sidecar.inputs.words import plain_word
from sidecar.parsing import well_formed
from sidecar.text import one_line

MAX_DEPTH = 50


def read_yaml(path: Path, max_bytes: int, max_values: int) -> tuple[Any, Lines]:
    text = as_typed(read_text(path, max_bytes))
    try:
        loader = _Loader(text, path, max_values)
        roots = []
        while loader.check_node():
            roots.append(loader.get_node())
        filled = [root for root in roots if root and root.value]
        if len(filled) != 1:
            raise InputError("holds several documents: keep one" if filled else "is empty", path)
        return loader.build(filled[0], ()), loader.lines
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(error, path) from None
    except yaml.reader.ReaderError as error:
        cause = f"holds the control character U+{error.character:04X}. Remove it."
        raise InputError(cause, path, text.count("\n", 0, error.position) + 1) from None


def _syntax_fault(error: yaml.MarkedYAMLError, path: Path) -> InputError:
    problem, mark = str(error.problem), error.problem_mark
    mend = "Check the indentation, and put text that holds a colon in quotes."
    if "\\t" in problem:
        mend = "Use spaces, not tabs."
    elif "escape" in problem:
        mend = "Put text that holds a backslash in single quotes."
    elif re.search("alias|anchor|tag", f"{error.context} {problem}"):
        mend = "Text that starts with *, & or ! must be in quotes."
    elif "flow" in str(error.context) or "quoted" in str(error.context):
        mend, mark = "Close the bracket or quote that opens here.", error.context_mark or mark
    return InputError(f"not valid YAML: {problem}. {mend}", path, mark.line + 1 if mark else None)


class _Loader(yaml.SafeLoader):
    """Makes plain values from YAML's nodes, and stops where YAML would lose what was meant."""

    def __init__(self, text: str, path: Path, max_values: int) -> None:
        super().__init__(text)
        self.lines: Lines = {}
        self._text, self._path, self._max_values = text, path, max_values
        self._values = self._depth = 0

    def _fault(self, cause: str, mark: Any) -> InputError:
        return InputError(cause, self._path, mark.line + 1)

    def _check_depth(self, depth: int, mark: Any) -> None:
        if depth > MAX_DEPTH:
            raise self._fault(f"is nested more than {MAX_DEPTH} deep", mark)

    def fetch_flow_collection_start(self, TokenClass: Any) -> None:  # noqa: N803
        # The scanner takes quadratic time on open brackets, long before they become nodes.
        self._check_depth(self.flow_level, self.get_mark())
        super().fetch_flow_collection_start(TokenClass)

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        self._check_depth(self._depth, event.start_mark)
        # YAML would drop the `!` of `! called("x")`, and so turn a rule around.
        if getattr(event, "tag", None):
            raise self._fault("text that starts with ! must be in quotes", event.start_mark)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def build(self, node: yaml.Node, place: Place) -> Any:
        self._values += 1
        self.lines.setdefault(place, node.start_mark.line + 1)
        self._check_depth(len(place), node.start_mark)
        if self._values > self._max_values:
            raise self._fault(f"holds more than {self._max_values:,} values", node.start_mark)
        if isinstance(node, yaml.SequenceNode):
            self._check_numbers_whole(node)
            return [self.build(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        return self._scalar(node)

    def _check_numbers_whole(self, node: yaml.SequenceNode) -> None:
        """`[0, 1,500]` is three numbers to YAML, and only its uneven spacing gives it away."""
        pairs = list(pairwise(node.value)) if node.flow_style else []
        tight = [(a, b) for a, b in pairs if b.start_mark.index == a.end_mark.index + 1]
        for one, other in tight if len(tight) < len(pairs) else ():
            typed = f"{one.value},{other.value}" if _is_plain(one) and _is_plain(other) else ""
            if re.fullmatch(r"[1-9]\d{0,2},\d{3}", typed):
                mend = f"Write {typed.replace(',', '')}, or put a space after the comma."
                raise self._fault(f"a comma cuts {typed} in two. {mend}", one.start_mark)

    def _scalar(self, node: Any) -> Any:
        text, kind = str(node.value), node.tag.rpartition(":")[2]
        # YAML 1.1 would read 010 as eight, 1:30 as ninety and `no` as false.
        if kind == "null" or (kind == "bool" and text.lower() in ("true", "false")):
            return self.construct_object(node)
        if kind in ("int", "float") and not re.search(r":|^[+-]?0\d", text):
            return self._number(node)
        after = self._text[node.end_mark.index : node.end_mark.index + 3]
        if _is_plain(node) and re.fullmatch(r" #\d", after):
            cause = f"a # cuts the text after {one_line(text[-30:], 30)!r}. Put it all in quotes."
            raise self._fault(cause, node.end_mark)
        return well_formed(text)

    def _number(self, node: yaml.ScalarNode) -> Any:
        try:
            number = self.construct_object(node)
            if str(number) == node.value:
                return number
        except ValueError:
            return node.value
        spelled = SpelledInt(number) if isinstance(number, int) else SpelledFloat(number)
        spelled.spelling = node.value
        return spelled

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            mark = key_node.start_mark
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._fault("text that starts with a brace must be in quotes", mark)
            key = well_formed(key_node.value)
            if own and ":" not in key and self._lacks_colon(key_node, value_node):
                cause = f"a comma cuts the text before {one_line(key, 40)!r}. Put it all in quotes."
                raise self._fault(cause, mark)
            if key in own:
                raise self._fault(f"{key} is given twice. Keep one.", mark)
            inner = (*place, plain_word(key))
            self.lines[inner] = mark.line + 1
            value = self.build(value_node, inner)
            shared = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(each, dict) for each in shared):
                for each in reversed(shared):
                    merged |= each
            else:
                own[key] = value
        return merged | own

    def _lacks_colon(self, key: yaml.Node, value: yaml.Node) -> bool:
        """YAML reads the rest of `{a: one, two}` as a key with no value."""
        start, end = key.end_mark.index, value.start_mark.index
        return value.value == "" and start <= end and ":" not in self._text[start:end]


def _is_plain(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style
