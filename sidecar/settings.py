"""Settings come from flags, then `SIDECAR_*` variables, then `sidecar.toml`.

Each part of the product declares its own `Section`. The field `url` of the section `clickhouse`
is the variable `SIDECAR_CLICKHOUSE_URL`, and the key `url` in the file's `[clickhouse]` table.
"""

import os
import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from platformdirs import user_data_path
from pydantic import BeforeValidator, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from sidecar.errors import InputError, describe_invalid
from sidecar.inputs.text import as_typed, read_text
from sidecar.inputs.words import plain_word, suggest

MAX_BYTES = 1 << 20

TABLES = (
    "api",
    "cases",
    "clickhouse",
    "drift",
    "guard",
    "judge",
    "kafka",
    "log",
    "notify",
    "otlp",
    "proxy",
    "reader",
    "retention",
    "sdk",
    "signals",
    "spool",
)


def split_commas(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if type(value) is int else value


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(split_commas)]
"""A list in the file, and comma-separated in a variable."""


class Section(BaseSettings):
    """A group of settings. `load` reads every source; the constructor reads none."""

    model_config = SettingsConfigDict(frozen=True, extra="forbid", defer_build=True)
    table: ClassVar[str] = ""
    prose: ClassVar[tuple[str, ...]] = ()
    """Lists whose items may hold commas, so that the file must give them in brackets."""

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Read the section. A flag that is None was not given."""
        prefix = f"SIDECAR_{cls.table.upper()}_" if cls.table else "SIDECAR_"
        path, from_file = cls._read_table()
        try:
            from_variables = EnvSettingsSource(cls, env_prefix=prefix, env_ignore_empty=True)()
        except SettingsError as error:
            variable = prefix + str(error).partition('"')[2].partition('"')[0].upper()
            raise InputError(f"must hold a JSON object: {error.__cause__}", variable) from None
        from_flags = {name: value for name, value in flags.items() if value is not None}
        try:
            return cls(**(from_file | from_variables | from_flags))
        except ValidationError as error:
            name = str(next(iter(error.errors()[0]["loc"]), ""))
            place = None
            if name in from_variables and name not in from_flags:
                place = prefix + name.upper()
            elif name in from_file and name not in from_flags:
                place = f"{path} [{cls.table}]" if cls.table else str(path)
            raise InputError(describe_invalid(error), place) from None

    @classmethod
    def _read_table(cls) -> tuple[Path, dict[str, Any]]:
        path, document = _read_file()
        if cls.table:
            table = document.get(cls.table, {})
            _check_known(table, cls.model_fields, path, f" in [{cls.table}]")
        else:
            table = {key: value for key, value in document.items() if key not in TABLES}
        for key, value in table.items():
            if not isinstance(value, str):
                continue
            if key in cls.prose and "," in value:
                raise InputError(f'{key} must be a list: ["one, with a comma", "another"]', path)
            if re.match(r"[A-Za-z]:.*[\b\t\n\f\r]", value):
                raise InputError(f"{key}: {_BACKSLASH}", path)
        return path, table


_BACKSLASH = "put text that holds a backslash in single quotes."


def _read_file() -> tuple[Path, dict[str, Any]]:
    """Its layout is checked whole, since a misplaced key would reach no section's own check."""
    named = os.environ.get("SIDECAR_CONFIG")
    path = Path(named or "sidecar.toml")
    if not named and not path.exists():
        return path, {}
    document = _with_plain_keys(_parse(as_typed(read_text(path, MAX_BYTES)), path), path)
    _check_known(document, [*Settings.model_fields, *TABLES], path)
    for name in sorted(document.keys() & TABLES):
        if not isinstance(document[name], dict):
            raise InputError(f"{name} must be a table: write [{name}] above its keys", path)
        document[name] = _with_plain_keys(document[name], path)
        for key in sorted(document[name].keys() & Settings.model_fields):
            raise InputError(f"{key} stands under [{name}]. Move it above every table.", path)
    return path, document


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError("is nested too deeply", path) from None
    except ValueError as error:
        cause = f"not valid TOML: {error}"
        if re.search(r"hex value|Unescaped|Unicode scalar", cause):
            cause += f". {_BACKSLASH.capitalize()}"
        elif "Invalid value" in cause:
            cause += ". Put text in straight quotes, and write true and false in lower case."
        raise InputError(cause, path) from None


def _with_plain_keys(table: dict[str, Any], path: Path) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for key, value in table.items():
        if plain_word(key) in plain:
            raise InputError(f"{key} is given twice. Keep one.", path)
        plain[plain_word(key)] = value
    return plain


def _check_known(
    table: dict[str, Any], known: Collection[str], path: Path, where: str = ""
) -> None:
    for key in sorted(table.keys() - known):
        raise InputError(f"unknown setting {key}{where}. {suggest(key, known)}", path)


class Settings(Section):
    """The settings that every part shares: the top level of the file."""

    data_dir: Path = Field(default_factory=lambda: user_data_path("agent-sidecar"))
    hash_key: Annotated[SecretStr, Field(min_length=1)] | None = None
    keep_content: bool = True
    keep_share: float = Field(0.1, ge=0, le=1)
    """The share of unflagged live tasks whose transcripts are kept."""
    hold_hours: int = Field(24, ge=0, le=24 * 365)
    """How long the other transcripts are held, in case a complaint names them."""
    abandon_after_seconds: float = Field(1800, gt=0)
    workers: int = Field(default_factory=lambda: min(2, os.cpu_count() or 1), ge=1, le=64)
    """The most processes that assess the proxy's tasks, and as many for OTLP."""
    context_buckets: Annotated[tuple[int, ...], NoDecode, BeforeValidator(split_commas)] = (
        8_000,
        32_000,
        64_000,
        100_000,
        200_000,
    )

    @field_validator("context_buckets")
    @classmethod
    def _in_order(cls, edges: tuple[int, ...]) -> tuple[int, ...]:
        if not edges or min(edges) < 1:
            raise ValueError("give one or more token counts above zero")
        return tuple(sorted(set(edges)))

    @property
    def holds_content(self) -> bool:
        return self.keep_content and self.hold_hours > 0

    @property
    def spool_dir(self) -> Path:
        """The one folder that an agent may be given."""
        return self.data_dir.expanduser() / "spool"

    @property
    def private_dir(self) -> Path:
        """Keys, tokens and the embedded store."""
        return self.data_dir.expanduser() / "private"
