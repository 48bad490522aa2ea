"""Queries and inserts, with a client for each thread."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from sidecar.errors import disk_remedy, disk_words

if TYPE_CHECKING:
    from clickhouse_connect.driver import Client

CLIENT_SETTINGS = {
    "date_time_output_format": "iso",
    "output_format_json_quote_64bit_integers": 0,
    "do_not_merge_across_partitions_select_final": 1,
}
"""Set once on each client. Sent with a query, they cost the embedded engine seven extra queries."""
# Old logs can span any number of months.
_INSERT_SETTINGS = {"max_partitions_per_insert_block": 0, "date_time_input_format": "best_effort"}
_PARAMETER_BYTES = 100_000
"""A server takes 131,072 in one parameter (`http_max_field_value_size`)."""
# A short read, a bad checksum, size or codec, or a missing file.
_DAMAGE_CODES = {32, 33, 39, 40, 107, 117, 128, 226, 230, 231, 246, 271, 432, 626}
_PART = re.compile(r"\bpart (\S+)")


class StoreError(Exception):
    """The store is unreachable, or it refused a statement."""

    @property
    def code(self) -> int | None:
        """ClickHouse's own error code, where the server answered."""
        found = re.search(r"\b[Cc]ode:? (\d+)", str(self))
        return int(found[1]) if found else None


class DamagedStoreError(StoreError):
    """A statement met a part whose bytes are damaged."""


class Store:
    """Values always travel as `{name:Type}` parameters, never inside the SQL."""

    def __init__(self, connect: Callable[[], "Client"], *, is_embedded: bool = False) -> None:
        self.is_embedded = is_embedded
        self._connect = connect
        self._clients: dict[int, Client] = {}

    def rows(self, sql: str, /, **parameters: Any) -> list[dict[str, Any]]:
        """The result as JSON values. Times are ISO 8601 text."""
        with self._client() as client:
            lines = client.raw_query(*_bound(sql, parameters), fmt="JSONEachRow")
        return [json.loads(line) for line in lines.splitlines()]

    def rows_among(self, sql: str, among: Iterable[str], /, **others: Any) -> list[dict[str, Any]]:
        """Run a query on `{among:Array(String)}` in slices that fit the server's limits."""
        return [row for part in _slices(among) for row in self.rows(sql, among=part, **others)]

    def value(self, sql: str, /, **parameters: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, **parameters)
        return next(iter(rows[0].values())) if rows else None

    def command(self, sql: str, /, **parameters: Any) -> None:
        with self._client() as client:
            client.command(*_bound(sql, parameters))

    def insert_raw(self, table: str, documents: Sequence[bytes]) -> None:
        """Insert one-line JSON documents, as they are, into a table's `raw` column."""
        self._insert(table, ["raw"], documents, "LineAsString")

    def insert_rows(self, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
        self._insert(table, None, [to_json(row) for row in rows], "JSONEachRow")

    def close(self) -> None:
        while self._clients:
            self._clients.popitem()[1].close()

    def _insert(
        self, table: str, columns: list[str] | None, lines: Sequence[bytes], encoding: str
    ) -> None:
        if lines:
            with self._client() as client:
                block = b"\n".join([*lines, b""])
                client.raw_insert(table, columns, block, dict(_INSERT_SETTINGS), encoding)

    @contextmanager
    def _client(self) -> Iterator["Client"]:
        from clickhouse_connect.driver.exceptions import ClickHouseError
        from urllib3.exceptions import HTTPError

        thread = threading.get_ident()
        try:
            if thread not in self._clients:
                self._clients[thread] = self._connect()
            yield self._clients[thread]
        except (ClickHouseError, HTTPError, OSError) as error:
            raise self._failure(error) from error

    def _failure(self, error: BaseException) -> StoreError:
        failure = StoreError(_describe(error))
        if failure.code in _DAMAGE_CODES and (part := _PART.search(str(error))):
            fix = "Run `sidecar rebuild`." if self.is_embedded else "See its CHECK TABLE."
            return DamagedStoreError(f"the store's part {part[1]} is damaged. {fix}")
        if self.is_embedded and (remedy := disk_remedy(str(error))):
            return StoreError(f"the store can't be written: {disk_words(str(error))}. {remedy}")
        return failure


def _describe(error: BaseException) -> str:
    """The root cause of a failed connection, without the messages of the libraries around it."""
    cause: BaseException | None = error
    while cause and not (isinstance(cause, OSError) and cause.strerror):
        cause = cause.__cause__
    if cause and cause is not error:
        return f"ClickHouse can't be reached: {cause}"
    return str(error)


def _bound(sql: str, parameters: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Times go as UTC text, or the client would drop their fraction. A long list goes in pieces."""
    bound: dict[str, Any] = {}
    for name, value in parameters.items():
        placeholder = f"{{{name}:Array(String)}}"
        if isinstance(value, datetime):
            bound[name] = value.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
        elif placeholder in sql and len(slices := list(_slices(value))) > 1:
            pieces = {f"{name}__{number}": each for number, each in enumerate(slices)}
            joined = ", ".join(f"{{{piece}:Array(String)}}" for piece in pieces)
            sql, bound = sql.replace(placeholder, f"arrayConcat({joined})"), bound | pieces
        else:
            bound[name] = value
    return sql, bound


def _slices(values: Iterable[str]) -> Iterator[list[str]]:
    piece: list[str] = []
    size = 0
    for value in values:
        # With its quotes and comma, and as if each character were escaped where any may be.
        length = 4 + len(value.encode(errors="replace")) * (1 if value.isalnum() else 2)
        if piece and size + length > _PARAMETER_BYTES:
            yield piece
            piece, size = [], 0
        piece.append(value)
        size += length
    if piece:
        yield piece
