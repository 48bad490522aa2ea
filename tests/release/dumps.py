"""Databases as text that a reviewer can read, and back. Nothing here uses the product's code."""

import re
import sqlite3
from contextlib import closing, contextmanager
from graphlib import TopologicalSorter

import chdb
import clickhouse_connect

_ROWS = "TabSeparatedWithNames"
_SCHEMA = """
SELECT name, create_table_query, engine LIKE '%View' FROM system.tables
WHERE database = 'sidecar' ORDER BY name
"""


@contextmanager
def _engine(path, database="sidecar"):
    chdb._chdb.set_signal_handlers_enabled(False)
    client = clickhouse_connect.get_client(interface="chdb", path=str(path), database=database)
    with closing(client):
        yield client


def dump_store(path, folder):
    folder.mkdir(parents=True)
    with _engine(path) as client:
        tables = _in_order_of_need(client.query(_SCHEMA).result_rows)
        for file, wanted in (("tables.sql", False), ("views.sql", True)):
            statements = [f"{sql};\n" for _, sql, is_view in tables if is_view == wanted]
            (folder / file).write_text("".join(statements), "utf-8")
        for name, _, is_view in tables:
            if not is_view and client.command(f"SELECT count() FROM {name}"):
                rows = client.raw_query(f"SELECT * FROM {name} ORDER BY ALL", fmt=_ROWS)
                (folder / f"{name}.tsv").write_bytes(rows)


def _in_order_of_need(tables):
    needs = {
        name: sorted({*re.findall(r"sidecar\.(\w+)", sql)} - {name}) for name, sql, _ in tables
    }
    order = list(TopologicalSorter(needs).static_order())
    return sorted(tables, key=lambda table: order.index(table[0]))


def load_store(folder, path):
    """Views come after the rows, so that loading derives nothing anew."""
    with _engine(path, "default") as server:
        server.command("CREATE DATABASE sidecar")
        with _engine(path) as client:
            for statement in (folder / "tables.sql").read_text("utf-8").splitlines():
                client.command(statement)
            for file in folder.glob("*.tsv"):
                client.raw_insert(file.stem, None, file.read_bytes(), fmt=_ROWS)
            for statement in (folder / "views.sql").read_text("utf-8").splitlines():
                client.command(statement)


def dump_sqlite(path, file):
    with closing(sqlite3.connect(path)) as db:
        pragmas = [
            f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("auto_vacuum", "journal_mode", "user_version")
        ]
        script = "\n".join([*pragmas, *db.iterdump(), ""])
    file.write_text(re.sub(r"\bX'([0-9A-F]+)'", _readable_blob, script), "utf-8")


def _readable_blob(match):
    text = bytes.fromhex(match[1]).decode().replace("'", "''")
    return f"CAST('{text}' AS BLOB)"


def load_sqlite(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(file.read_text("utf-8"))
