"""The embedded engine. It allows one process to a directory, so one process owns it at a time."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from governance.core.store.connection import CLIENT_SETTINGS, DamagedStoreError, Store, StoreError
from governance.core.store.damage import set_aside, unreadable_parts
from governance.core.store.migrate import migrate
from sidecar.errors import disk_remedy, disk_words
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
    chdb = _import_engine()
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
        raise _unopened(path, error) from error
    store = Store(connect, is_embedded=True)
    with closing(first), _private_temporary_files(settings), closing(store):
        try:
            first.query(f"CREATE DATABASE IF NOT EXISTS {DATABASE}")
        except Exception as error:
            raise _unopened(path, error) from error
        try:
            migrate(store)
        except DamagedStoreError:  # Or not even `rebuild` could open it. Each can run twice.
            for part in list(unreadable_parts(store, "migrations")):
                set_aside(store, part)
            migrate(store)
        yield store


def _unopened(path: str, error: Exception) -> StoreError:
    fix = disk_remedy(str(error)) or (
        "If its files are damaged, copy the folder from a backup, or move it away and"
        " `sidecar restore` an export."
    )
    return StoreError(f"{path} can't be opened: {disk_words(str(error)).rstrip('.')}. {fix}")


def _import_engine() -> Any:
    """Without PyArrow and NumPy, which it would load for formats that we never ask it for."""
    if "pyarrow" in sys.modules:
        return import_module("chdb")
    sys.modules["pyarrow"] = None  # type: ignore[assignment]
    try:
        return import_module("chdb")
    finally:
        del sys.modules["pyarrow"]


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
