"""Applies the numbered SQL files in `migrations/`.

Every statement can run twice, so a migration that was cut short is simply run again.
"""

from importlib.resources import files

from governance.store.connection import Store
from sidecar.errors import InputError

_LEDGER = """
CREATE TABLE IF NOT EXISTS migrations (
    version UInt32, name String, applied_at DateTime('UTC') DEFAULT now()
) ENGINE = ReplacingMergeTree ORDER BY version
"""


def migrations() -> dict[int, tuple[str, list[str]]]:
    """Each migration's name and statements, by version."""
    found = {}
    for file in sorted((files("governance.store") / "migrations").iterdir(), key=str):
        version, _, name = file.name.removesuffix(".sql").partition("_")
        statements = [sql for sql in file.read_text().split(";\n") if sql.strip()]
        found[int(version)] = name, statements
    return found


def migrate(store: Store) -> None:
    store.command(_LEDGER)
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
                store.command(statement)
            store.insert_rows("migrations", [{"version": version, "name": name}])
