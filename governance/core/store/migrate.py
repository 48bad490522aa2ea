"""Applies the numbered SQL files in `migrations/`.

Every statement can run twice, so a migration that was cut short is simply run again.
"""

import re
from importlib.resources import files

from tenacity import retry, retry_if_exception, stop_after_attempt

from governance.core.store.connection import Store
from sidecar.errors import InputError
from sidecar.retrying import backoff

_MIGRATIONS_TABLE = """
CREATE TABLE IF NOT EXISTS migrations (
    version UInt32, name String, applied_at DateTime('UTC') DEFAULT now()
) ENGINE = ReplacingMergeTree ORDER BY version
"""
# What a statement meets while another instance runs the same one: a table or replica that exists
# already, and a replica whose metadata is a step behind.
_RACES = {57, 253, 517}
_ATTEMPTS = 5


def migrations() -> dict[int, tuple[str, list[str]]]:
    """Each migration's name and statements, by version."""
    found = {}
    for file in sorted((files("governance.core.store") / "migrations").iterdir(), key=str):
        version, _, name = file.name.removesuffix(".sql").partition("_")
        statements = [sql for sql in file.read_text("utf-8").split(";\n") if sql.strip()]
        found[int(version)] = name, statements
    return found


def with_replicated_engine(statement: str) -> str:
    return re.sub(r"(ENGINE\s*=\s*)(?!Replicated)(\w*MergeTree)\b", r"\1Replicated\2", statement)


def migrate(store: Store, *, replicated: bool = False) -> None:
    """Several instances can migrate at once: each runs whatever it doesn't find recorded."""

    @retry(
        retry=retry_if_exception(lambda error: getattr(error, "code", None) in _RACES),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=backoff(0.2, 1),
        reraise=True,
    )
    def apply(statement: str) -> None:
        store.command(with_replicated_engine(statement) if replicated else statement)

    apply(_MIGRATIONS_TABLE)
    applied = {row["version"] for row in store.rows("SELECT version FROM migrations")}
    known = migrations()
    if newer := applied - known.keys():
        raise InputError(
            f"the store has schema version {max(newer)}, and this program knows up to"
            f" {max(known)}. Upgrade agent-sidecar to open it."
        )
    for version, (name, statements) in known.items():
        if version not in applied:
            for statement in statements:
                apply(statement)
            store.insert_rows("migrations", [{"version": version, "name": name}])
