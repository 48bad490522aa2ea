"""What an operation or a job works with: the settings, the store and the decision log."""

import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, TypeVar

from governance.core.api_settings import ApiSettings
from governance.core.decisions import DecisionLog
from governance.core.decisions.writer import SoleWriterLog, Writer, audit_key
from governance.core.store import Store, StoreError
from governance.core.store.embedded import open_embedded
from governance.core.store.lease import Lease
from governance.core.store.remote import remote_store
from governance.core.store.settings import ClickHouseSettings
from sidecar.delivery.spool import Spool
from sidecar.events import stable_id
from sidecar.keys import stored_secret
from sidecar.settings import Settings

Part = TypeVar("Part")


class Service:
    def __init__(
        self, settings: Settings, store: Store, spool: Spool, writer: Writer | None = None
    ) -> None:
        self.settings = settings
        self.store = store
        self.spool = spool
        self.writer = writer or Writer()
        self.is_serving = False
        """False while a command has opened the store for itself, when no job runs."""
        self._parts: dict[object, Any] = {}
        self._making = threading.RLock()

    @property
    def decisions(self) -> DecisionLog:
        return self.part(_decision_log)

    def part(self, make: Callable[["Service"], Part]) -> Part:
        """A feature's long-lived state: `make(service)` is called once, and its result is kept."""
        with self._making:
            if make not in self._parts:
                self._parts[make] = make(self)
            part: Part = self._parts[make]
        return part


def _decision_log(service: Service) -> DecisionLog:
    key = audit_key(service.settings, ApiSettings.load())
    # A command on somebody's laptop must not sign a shared chain with a key of its own.
    is_guest = service.writer.lease is not None and not service.is_serving
    return SoleWriterLog(service.store, key, service.writer, checks_key=is_guest)


@contextmanager
def open_service(
    settings: Settings, *, read_only: bool = False, owns_folder: bool = False
) -> Iterator[Service]:
    """For the embedded store, the caller holds the ownership lock."""
    clickhouse = ClickHouseSettings.load()
    with ExitStack() as stack:
        spool = stack.enter_context(closing(Spool(settings.spool_dir)))
        if spool.kafka.brokers and spool.last_position():
            spool.start_shipping()
        lease = None
        if clickhouse.url:
            store = stack.enter_context(closing(remote_store(clickhouse)))
            lease = Lease(store, _writer_id(settings, owns_folder), socket.gethostname())
            stack.callback(_release, lease)
        else:
            store = stack.enter_context(open_embedded(settings))
        yield Service(settings, store, spool, Writer(lease, read_only=read_only))


def _writer_id(settings: Settings, owns_folder: bool) -> str:
    """A folder has one owner at a time, so after a crash the next one takes over at once."""
    if not owns_folder:
        return secrets.token_hex(12)
    folder = settings.private_dir.resolve()
    return stable_id(socket.gethostname(), folder, stored_secret(settings, "writer.id"))


def _release(lease: Lease) -> None:
    with suppress(StoreError):  # It lapses by itself.
        lease.release()
