"""Validates every YAML file: policies, specs, suites, probes and scenarios.

A file's schema is a tree of `Part`s. A fault is reported with its line and how to mend it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from sidecar.errors import InputError
from sidecar.inputs.places import Lines, Place, line_of
from sidecar.inputs.spelling import without_spelling
from sidecar.inputs.words import plain_word, suggest

MAX_BYTES = 32 << 20
MAX_VALUES = 2_000_000

Item = TypeVar("Item")
Shape = TypeVar("Shape", bound=BaseModel)

Many = Annotated[
    list[Item], BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]
"""A list, where one value needs no brackets."""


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
        spellings: dict[str, object] = {}
        for key in value:
            if spellings.setdefault(plain_word(key), key) != key:
                raise PydanticCustomError("repeated_key", "is given twice. Keep one.", {"key": key})
            if plain_word(key) not in known:
                hint = suggest(plain_word(key), known)
                if ":" in str(key):
                    hint = "Put a space after the colon."
                is_near = bool(get_close_matches(plain_word(key), known, cutoff=0.8))
                context = {"key": key, "hint": hint, "is_near": is_near}
                raise PydanticCustomError("unknown_key", "unknown key. {hint}", context)
        given = {plain_word(key): item for key, item in value.items() if item is not None}
        for key, spec in zip(known, cls.model_fields.values(), strict=True):
            if key in given and _holds_data(spec.annotation):
                given[key] = without_spelling(given[key])
        return given

    @classmethod
    def expand(cls, value: object) -> object:
        """Turn a short form into the mapping that it stands for."""
        return value


@dataclass
class Document:
    path: Path | None = None
    value: Any = None
    lines: Lines = field(default_factory=dict)
    within: Place = ()
    """Where `value` stands in the file."""

    def inner(self, value: object, *place: str | int) -> "Document":
        """A part that has a schema of its own, such as a scenario's policy."""
        return Document(self.path, value, self.lines, (*self.within, *place))

    def fault(self, cause: str, *place: str | int) -> InputError:
        place = (*self.within, *place)
        name = ".".join(str(part) for part in place if not isinstance(part, int))
        return InputError(
            f"{name}: {cause}" if name else cause, self.path, line_of(place, self.lines)
        )

    def read_as(self, shape: type[Shape]) -> Shape:
        try:
            return shape.model_validate(self.value)
        except ValidationError as error:
            # A misspelt key also shows as a missing one, and the spelling is what to mend.
            first = min(error.errors(), key=lambda fault: fault["type"] == "missing")
            place = [part for part in first["loc"] if part != "[key]"]
            if first["type"] in ("unknown_key", "repeated_key"):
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
    "list_type": "must be a list, with a dash before each item.",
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


def _holds_data(annotation: Any) -> bool:
    """Free values, in which 12.50 is the number 12.5."""
    return annotation is Any or any(map(_holds_data, get_args(annotation)))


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


def read_document(path: Path, max_bytes: int = MAX_BYTES, max_values: int = MAX_VALUES) -> Document:
    from sidecar.inputs.yaml_file import read_yaml  # The SDK runs without PyYAML.

    return Document(path, *read_yaml(path, max_bytes, max_values))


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
