"""A ClickHouse server, over HTTP."""

import logging
import threading
from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from governance.core.store.connection import CLIENT_SETTINGS, Store
from governance.core.store.migrate import migrate
from governance.core.store.settings import ClickHouseSettings

if TYPE_CHECKING:
    from clickhouse_connect.driver import Client

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 300
# On by default since 26.2. Ours are batched already, and a buffered one can't say which row is bad.
_SERVER_SETTINGS = CLIENT_SETTINGS | {"async_insert": 0}
# ClickHouse Cloud sends each request to any replica, and a stale read could fork the audit chain.
_SHARED_SETTINGS = _SERVER_SETTINGS | {"select_sequential_consistency": 1}
_ENGINE = "SELECT engine FROM system.tables WHERE database = currentDatabase() AND name = 'events'"


def remote_store(clickhouse: ClickHouseSettings) -> Store:
    """Connects and migrates on first use, so that a role can start while the server is down."""
    migrating = threading.Lock()
    settings: dict[str, object] = {}
    # They log each failure that they also raise.
    for library in ("clickhouse_connect", "urllib3.connectionpool"):
        logging.getLogger(library).setLevel(logging.ERROR)

    def connect() -> "Client":
        with migrating:
            if not settings:
                is_shared = _prepare(clickhouse).startswith("Shared")
                settings.update(_SHARED_SETTINGS if is_shared else _SERVER_SETTINGS)
        return _client(clickhouse, database_name(clickhouse), settings)

    return Store(connect)


def database_name(clickhouse: ClickHouseSettings) -> str:
    assert clickhouse.url
    return urlsplit(clickhouse.url.get_secret_value()).path.strip("/") or clickhouse.database


def create_database(clickhouse: ClickHouseSettings) -> str:
    """A replicated database carries each later statement to every replica by itself."""
    name = database_name(clickhouse)
    statement = f"CREATE DATABASE IF NOT EXISTS `{name}`"
    if clickhouse.replicated:
        statement += f" ON CLUSTER '{clickhouse.cluster}'" if clickhouse.cluster else ""
        statement += f" ENGINE = Replicated('/clickhouse/databases/{name}', '1', '{{replica}}')"
    return statement


def table_engine(store: Store) -> str:
    return str(store.value(_ENGINE))


def _prepare(clickhouse: ClickHouseSettings) -> str:
    """Create and migrate the database, and return its tables' engine."""
    name = database_name(clickhouse)
    with closing(Store(lambda: _client(clickhouse, None))) as server:
        # Asked first, since a user who owns one database may not create any.
        if not server.value("SELECT count() FROM system.databases WHERE name = {n:String}", n=name):
            server.command(create_database(clickhouse))
    with closing(Store(lambda: _client(clickhouse, name))) as store:
        migrate(store, replicated=clickhouse.replicated)
        return table_engine(store)


def _client(
    clickhouse: ClickHouseSettings,
    database: str | None,
    settings: Mapping[str, object] = _SERVER_SETTINGS,
) -> "Client":
    import clickhouse_connect

    assert clickhouse.url
    url = urlsplit(clickhouse.url.get_secret_value())
    files = {
        "ca_cert": clickhouse.ca_file,
        "client_cert": clickhouse.cert_file,
        "client_cert_key": clickhouse.key_file,
    }
    password = unquote(url.password or "") or clickhouse.password.get_secret_value()
    return clickhouse_connect.get_client(
        interface=url.scheme,
        host=f"[{url.hostname}]" if ":" in str(url.hostname) else url.hostname,
        port=url.port or (8443 if url.scheme == "https" else 8123),
        username=unquote(url.username or "") or clickhouse.user,
        password=password,
        database=database,
        connect_timeout=_CONNECT_SECONDS,
        send_receive_timeout=_ANSWER_SECONDS,
        # A session would tie each query to one replica, and allow one query at a time.
        autogenerate_session_id=False,
        client_name="agent-sidecar",
        settings=dict(settings),
        tls_mode="strict" if password and clickhouse.cert_file else None,
        **{name: str(path) for name, path in files.items() if path},  # type: ignore[arg-type]
    )
