"""Reads the YAML that people write, and says on which line a fault is and how to mend it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from sidecar.errors import InputError
from sidecar.parsing import decode_text, well_formed
from sidecar.text import one_line

MAX_BYTES = 32 << 20
MAX_VALUES = 2_000_000
MAX_DEPTH = 50

Place = tuple[str | int, ...]
Item = TypeVar("Item")
Shape = TypeVar("Shape", bound=BaseModel)

Many = Annotated[
    list[Item], BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]
"""A list, where one value needs no brackets."""


def plain_word(word: object) -> str:
    return str(word).strip().lower().replace("-", "_").replace(" ", "_")


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    guess = get_close_matches(word, known, n=1)
    return f"Did you mean {guess[0]}?" if guess else f"Choose from: {', '.join(known)}."


def one_of(*words: str, **synonyms: str) -> BeforeValidator:
    def check(value: object) -> str:
        word = synonyms.get(plain_word(value), plain_word(value))
        if word not in words:
            raise ValueError(f"{value!r} isn't known. {suggest(word, words)}")
        return word

    return BeforeValidator(check)


class Part(BaseModel):
    """A mapping in a document. Keys may be in any letter case, and an empty value is no value."""

    model_config = ConfigDict(
        extra="forbid", defer_build=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: object) -> object:
        value = cls.expand(value)
        if not isinstance(value, dict):
            return value
        known = _keys(cls)
        for key in value:
            if plain_word(key) not in known:
                hint = suggest(plain_word(key), known)
                if ":" in str(key):
                    hint = "Put a space after the colon."
                is_near = bool(get_close_matches(plain_word(key), known, cutoff=0.8))
                context = {"key": key, "hint": hint, "is_near": is_near}
                raise PydanticCustomError("unknown_key", "unknown key. {hint}", context)
        return {plain_word(key): item for key, item in value.items() if item is not None}

    @classmethod
    def expand(cls, value: object) -> object:
        """Turn a short form into the mapping that it stands for."""
        return value


@dataclass
class Document:
    path: Path | None = None
    value: Any = None
    lines: dict[Place, int] = field(default_factory=dict)

    def fault(self, cause: str, *place: str | int) -> InputError:
        # A part may be absent: a missing key, or the index of a list of one without brackets.
        found: Place = ()
        for part in place:
            deeper = (*found, part if isinstance(part, int) else plain_word(part))
            found = deeper if deeper in self.lines else found
        line = self.lines.get(found)
        name = ".".join(str(part) for part in place if not isinstance(part, int))
        return InputError(f"{name}: {cause}" if name else cause, self.path, line)

    def read_as(self, shape: type[Shape]) -> Shape:
        try:
            return shape.model_validate(self.value)
        except ValidationError as error:
            # A misspelt key also shows as a missing one, and the spelling is what to mend.
            first = min(error.errors(), key=lambda fault: fault["type"] == "missing")
            place = [part for part in first["loc"] if part != "[key]"]
            if first["type"] == "unknown_key":
                place.append(str(first["ctx"]["key"]))
            raise self.fault(_mend(first, shape), *place) from None

    def check_distinct(self, ids: list[str], *place: str) -> None:
        seen: set[str] = set()
        for index, each in enumerate(ids):
            if each in seen:
                raise self.fault(f"{each} is used twice. Rename one.", *place, index, "id")
            seen.add(each)

    def find(self, name: str | Path, *place: str | int) -> Path:
        """A file that the document names: beside it, or else in the working folder."""
        named = Path(name).expanduser()
        beside = self.path.parent / named if self.path else named
        for candidate in (beside, named):
            try:
                if candidate.exists():
                    return candidate
            except OSError as error:
                raise self.fault(f"{name}: {error.strerror}", *place) from None
        raise self.fault(f"{beside} doesn't exist. Paths start at this file's folder.", *place)


_MENDS = {
    "missing": "is missing. Add it.",
    "dict_type": "must be a mapping: write `{name: value}`, or indent its keys below it.",
    "string_type": "must be text. Put it in quotes.",
    "too_short": "is empty. Give at least one value.",
    "string_too_short": "is empty. Give a value.",
    "int_parsing": "must be a whole number, such as 3.",
    "int_from_float": "must be a whole number, such as 3.",
    "float_parsing": "must be a plain number, with no unit: 0.05, not 5%.",
}


def _parts(annotation: Any, place: str = "") -> Iterator[tuple[str, type[BaseModel]]]:
    """Every mapping that a document of this shape may hold, with its dotted place."""
    if isinstance(annotation, type) and issubclass(annotation, Part):
        yield place, annotation
        for name, spec in annotation.model_fields.items():
            if name not in place.split("."):
                yield from _parts(spec.annotation, f"{place}.{name}".lstrip("."))
    else:
        for inner in get_args(annotation):
            yield from _parts(inner, place)


def _keys(part: type[BaseModel]) -> list[str]:
    return [spec.alias or name for name, spec in part.model_fields.items()]


def _mend(fault: Mapping[str, Any], shape: type[BaseModel]) -> str:
    context = fault.get("ctx", {})
    if fault["type"] == "unknown_key" and not context["is_near"]:
        homes = [
            place for place, part in _parts(shape) if plain_word(context["key"]) in _keys(part)
        ]
        if homes:
            home = min(homes, key=lambda place: place.count(".") if place else -1)
            return (
                f"doesn't belong here. Move it {f'under {home}' if home else 'to the top level'}."
            )
    if fault["type"] == "model_type":
        parts = (part for _, part in _parts(shape) if part.__name__ == context["class_name"])
        keys = ", ".join(_keys(next(parts, shape)))
        return f"must be a mapping: write `{{key: value}}`. Its keys are: {keys}."
    message: str = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return _MENDS.get(fault["type"], message)


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    if len(data) > max_bytes:
        raise InputError(f"is larger than the limit of {max_bytes >> 20} MB", path)
    return decode_text(data)


class _Loader(yaml.SafeLoader):
    def fetch_flow_collection_start(self, TokenClass: Any) -> None:  # noqa: N803
        # The scanner takes quadratic time on open brackets, long before the builder could count.
        if self.flow_level > MAX_DEPTH:
            raise RecursionError
        super().fetch_flow_collection_start(TokenClass)


def _as_typed(text: str) -> str:
    """Undo what copying from a web page adds: a fence, and no-break spaces in the layout."""
    if fenced := re.fullmatch(r"(?s)```\w*\r?\n(.*)\n```", text.strip()):
        text = f"\n{fenced[1]}\n"
    layout = r"(?m)^[ \xa0-]+|:\xa0+"
    return re.sub(layout, lambda found: found[0].replace("\xa0", " "), text.rstrip("\x1a\x00"))


def read_document(path: Path) -> Document:
    text = _as_typed(read_text(path))
    document = Document(path)
    try:
        loader = _Loader(text)
        roots = []
        while loader.check_node():
            roots.append(loader.get_node())
        filled = [root for root in roots if root and root.value]
        if len(filled) != 1:
            raise InputError("holds several documents: keep one" if filled else "is empty", path)
        document.value = _Builder(document, loader).build(filled[0], ())
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(error, path) from None
    except yaml.YAMLError:
        raise InputError("isn't a text file: save it as UTF-8 YAML", path) from None
    except RecursionError:
        raise InputError(f"is nested more than {MAX_DEPTH} deep", path) from None
    return document


def read_named(name: str, shipped: Path, naming: Document, *place: str) -> Document:
    """Read one of the documents that ship in a folder, or else the user's own file."""
    known = {path.stem: path for path in sorted(shipped.glob("*.yaml"))}
    if plain_word(name) in known:
        return read_document(known[plain_word(name)])
    try:
        path = naming.find(name, *place)
    except InputError:
        if Path(name).suffix:
            raise
        cause = f"{name} is neither built in nor a file. {suggest(name, known)}"
        raise naming.fault(cause, *place) from None
    return read_document(path)


def _syntax_fault(error: yaml.MarkedYAMLError, path: Path) -> InputError:
    problem, mark = str(error.problem), error.problem_mark
    mend = "Check the indentation, and put text that holds a colon in quotes."
    if "\\t" in problem:
        mend = "Indent with spaces, not tabs."
    elif "escape" in problem:
        mend = "Put text that holds a backslash in single quotes."
    elif "flow" in str(error.context) or "quoted" in str(error.context):
        mend, mark = "Close the bracket or quote that opens here.", error.context_mark
    return InputError(f"not valid YAML: {problem}. {mend}", path, mark.line + 1 if mark else None)


class _Builder:
    """Makes plain values from YAML's nodes, noting each one's line."""

    def __init__(self, document: Document, loader: yaml.SafeLoader) -> None:
        self._document = document
        self._loader = loader
        self._values = 0

    def build(self, node: yaml.Node, place: Place) -> Any:
        self._values += 1
        self._document.lines.setdefault(place, node.start_mark.line + 1)
        if len(place) > MAX_DEPTH:
            raise RecursionError
        if self._values > MAX_VALUES:
            raise InputError(f"holds more than {MAX_VALUES:,} values", self._document.path)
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
                line = one.start_mark.line + 1
                raise InputError(f"a comma cuts {typed} in two. {mend}", self._document.path, line)

    def _scalar(self, node: yaml.Node) -> Any:
        text, kind = str(node.value), node.tag.rpartition(":")[2]
        # YAML 1.1 would read 010 as eight, 1:30 as ninety and `no` as false.
        is_number = kind in ("int", "float") and ":" not in text and not _has_leading_zero(text)
        if is_number or kind == "null" or (kind == "bool" and text.lower() in ("true", "false")):
            try:
                return self._loader.construct_object(node)
            except ValueError:
                return text
        return well_formed(text)

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, yaml.ScalarNode):
                cause = "a key must be a word. Put text that starts with a brace in quotes."
                raise InputError(cause, self._document.path, line)
            key = well_formed(key_node.value)
            if own and ":" not in key and _lacks_colon(key_node, value_node):
                cause = f"a comma cuts the text before {one_line(key, 40)!r}. Put it all in quotes."
                raise InputError(cause, self._document.path, line)
            if key in own:
                raise InputError(f"{key} is given twice. Keep one.", self._document.path, line)
            inner = (*place, plain_word(key))
            self._document.lines[inner] = line
            value = self.build(value_node, inner)
            if key == "<<" and isinstance(value, dict):
                merged |= value
            else:
                own[key] = value
        return merged | own


def _is_plain(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style


def _lacks_colon(key: yaml.Node, value: yaml.Node) -> bool:
    """YAML reads the rest of `{a: one, two}` as a key with no value."""
    start, end = key.end_mark, value.start_mark
    return value.value == "" and ":" not in (start.buffer or ":")[start.pointer : end.pointer]


def _has_leading_zero(number: str) -> bool:
    return number.startswith("0") and number[1:2].isdigit()
