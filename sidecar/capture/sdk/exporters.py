"""Where observations go: to this machine's spool, or to a sidecar's port."""

import sqlite3
from collections import Counter
from contextlib import suppress
from typing import Protocol
from urllib.parse import urlsplit

from sidecar.capture.sdk.event_builder import EventBuilder
from sidecar.capture.sdk.observations import MAX_BATCH_BYTES, PATH, Losses, Observation
from sidecar.delivery.publisher import Publisher
from sidecar.errors import InputError
from sidecar.http_client import NoAnswerError, is_transient_status, request
from sidecar.parsing import as_dict
from sidecar.policy import GuardSettings
from sidecar.recording import Item, Recorder
from sidecar.settings import Settings
from sidecar.text import one_line

_TIMEOUT_SECONDS = 30
_BODY_BYTES = 8 << 20


class UndeliveredError(Exception):
    def __init__(self, cause: str, *, is_transient: bool = False) -> None:
        super().__init__(cause)
        self.is_transient = is_transient


class Exporter(Protocol):
    """`prepare` and `deliver` raise UndeliveredError."""

    def prepare(self, observations: list[Observation], losses: Counter[str]) -> None:
        """Take a batch in place of the last one. What can't be taken is added to `losses`."""

    def deliver(self) -> None:
        """Store the batch. After a failure this can be called again, and nothing counts twice."""

    def release(self) -> None:
        """Close what a forked child mustn't inherit. It is opened again when needed."""

    @property
    def holds_files(self) -> bool:
        """Whether a fork has to wait for `deliver`."""


class SpoolExporter:
    holds_files = True

    def __init__(self, settings: Settings, guard: GuardSettings | None = None) -> None:
        self._settings = settings
        self._guard = guard
        self._builder: EventBuilder | None = None
        self._publisher: Publisher | None = None
        self._items: list[Item] = []
        self._counters: Counter[str] = Counter()

    def prepare(self, observations: list[Observation], losses: Counter[str]) -> None:
        try:
            self._builder = self._builder or EventBuilder(
                Recorder.load(self._settings, self._guard)
            )
        except InputError as error:
            raise UndeliveredError(str(error)) from None
        self._items, self._counters = [], Counter()
        found: Counter[str] = Counter()
        for observation in observations:
            counters = self._counters if isinstance(observation, Losses) else found
            self._items += self._builder.record(observation, counters)
        self._counters["sdk_calls"] = found.pop("sdk_calls", 0)
        losses.update(found)

    def deliver(self) -> None:
        try:
            self._publisher = self._publisher or Publisher(self._settings)
            self._publisher.emit(self._items)
        except InputError as error:
            raise UndeliveredError(str(error)) from None
        except ImportError as error:
            cause = f"these settings need {error.name}: install an extra of agent-sidecar-sdk"
            raise UndeliveredError(cause) from None
        except (sqlite3.Error, OSError) as error:
            raise UndeliveredError(f"{self._settings.spool_dir}: {error}") from None
        self._items = []
        with suppress(sqlite3.Error):
            self._publisher.spool.count(+self._counters)

    def release(self) -> None:
        # SQLite's locks belong to a process: a child that inherits a connection loses writes.
        publisher, self._publisher = self._publisher, None
        if publisher:
            publisher.close()


class HttpExporter:
    """Connects directly, and follows no redirect: unredacted text goes only where it was told."""

    holds_files = False

    def __init__(self, url: str, token: str | None) -> None:
        self._url, self._host = url + PATH, urlsplit(url).netloc.rpartition("@")[2]
        self._headers = {"Content-Type": "application/x-ndjson"}
        if token:
            self._headers["x-sidecar-token"] = token.strip()
        self._bodies: list[bytearray] = []

    def prepare(self, observations: list[Observation], losses: Counter[str]) -> None:
        self._bodies = []
        for observation in observations:
            try:
                line = observation.model_dump_json().encode() + b"\n"
            except ValueError:
                losses["unassessed_unparsed"] += 1
                continue
            if len(line) > MAX_BATCH_BYTES:
                losses["unassessed_too_large"] += 1
            elif self._bodies and len(self._bodies[-1]) + len(line) <= _BODY_BYTES:
                self._bodies[-1] += line
            else:
                self._bodies.append(bytearray(line))

    def deliver(self) -> None:
        while self._bodies:
            self._post(self._bodies[0])
            del self._bodies[0]

    def release(self) -> None:
        """Each request has a connection of its own."""

    def _post(self, body: bytearray) -> None:
        try:
            response = request(
                self._url, bytes(body), self._headers, timeout=_TIMEOUT_SECONDS, is_ours=True
            )
        except NoAnswerError as error:
            raise UndeliveredError(str(error), is_transient=error.is_transient) from None
        answer = response.fields()
        if response.status != 200:
            cause = one_line(str(as_dict(answer.get("error")).get("message", response.reason)), 300)
            raise UndeliveredError(
                f"{self._host} said {response.status}: {cause}",
                is_transient=is_transient_status(response.status),
            )
        if "accepted" not in answer:
            raise UndeliveredError(f"{self._host} isn't a sidecar's agent port")
