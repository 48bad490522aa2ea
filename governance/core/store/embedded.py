"""The embedded engine. It allows one process to a directory, so one process owns it at a time."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from filelock import FileLock

from governance.core.store.connection import CLIENT_SETTINGS, Store, StoreError
from governance.core.store.migrate import migrate
from sidecar.keys import private_folder
from sidecar.settings import Settings

if TYPE_CHECKING:
    from clickhouse_connect.driver import Client

DATABASE = "sidecar"


def ownership_lock(settings: Settings) -> FileLock:
    """Hold it while the embedded store is open. The system frees it when its holder dies."""
    return FileLock(private_folder(settings.private_dir) / "store.lock", thread_local=False)


def server_lock(settings: Settings) -> FileLock:
    """`up` or `serve` holds it from before it opens the embedded store until after it closes it."""
    return FileLock(private_folder(settings.private_dir) / "server.lock", thread_local=False)


@contextmanager
def open_embedded(settings: Settings) -> Iterator[Store]:
    """Open and migrate the store. The caller holds the ownership lock."""
    import chdb
    import clickhouse_connect

    # Otherwise the engine installs crash handlers and swallows Ctrl-Z.
    chdb._chdb.set_signal_handlers_enabled(False)
    path = str(settings.private_dir.resolve() / "store")

    def connect() -> "Client":
        return clickhouse_connect.get_client(
            interface="chdb", path=path, database=DATABASE, settings=dict(CLIENT_SETTINGS)
        )

    try:
        first = chdb.connect(path)
    except Exception as error:
        raise StoreError(f"{path} can't be opened: {error}") from error
    with _private_temporary_files(settings), closing(first), closing(Store(connect)) as store:
        first.query(f"CREATE DATABASE IF NOT EXISTS {DATABASE}")
        migrate(store)
        yield store


@contextmanager
def _private_temporary_files(settings: Settings) -> Iterator[None]:
    """Inserts pass through temporary files, which a killed process would leave in /tmp."""
    folder = settings.private_dir.resolve() / "inserts"
    shutil.rmtree(folder, ignore_errors=True)
    previous, tempfile.tempdir = tempfile.tempdir, str(private_folder(folder))
    try:
        yield
    finally:
        tempfile.tempdir = previous
