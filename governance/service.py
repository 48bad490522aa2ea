"""What an operation or a job works with: the settings, the store and the decision log."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

from governance.consumer.abandonment import Sweeper
from governance.consumer.drain import drain
from governance.decisions import DecisionLog
from governance.store import Store
from governance.store.embedded import open_embedded
from sidecar.delivery.spool import Spool
from sidecar.keys import stored_secret
from sidecar.settings import Settings

Part = TypeVar("Part")


class Service:
    def __init__(self, settings: Settings, store: Store, spool: Spool) -> None:
        self.settings = settings
        self.store = store
        self.spool = spool
        self.is_serving = False
        """False while a command has opened the store for itself, when no job runs."""
        self._sweeper = Sweeper(store, timedelta(seconds=settings.abandon_after_seconds))
        self._consuming = threading.RLock()
        self._parts: dict[object, Any] = {}
        self._making = threading.RLock()

    @cached_property
    def decisions(self) -> DecisionLog:
        return self.part(_decision_log)

    def part(self, make: Callable[["Service"], Part]) -> Part:
        """A feature's long-lived state, made on first use."""
        with self._making:
            if make not in self._parts:
                self._parts[make] = make(self)
            part: Part = self._parts[make]
        return part

    def drain(self) -> None:
        """Bring in what the spool holds, so that a read sees it."""
        with self._consuming:
            drain(self.spool, self.store)

    def sweep(self) -> None:
        with self._consuming:
            # A backlog may hold the very calls that continue an open one.
            self.drain()
            self._sweeper.run(datetime.now(UTC))


def _decision_log(service: Service) -> DecisionLog:
    # Not the hash key: agents that use the SDK hold that one.
    return DecisionLog(service.store, stored_secret(service.settings, "audit.key").encode())


@contextmanager
def open_service(settings: Settings) -> Iterator[Service]:
    """The caller holds the embedded store's ownership lock."""
    with closing(Spool(settings.spool_dir)) as spool, open_embedded(settings) as store:
        yield Service(settings, store, spool)
