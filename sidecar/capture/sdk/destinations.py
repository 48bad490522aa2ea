"""Where observations go: to this machine's spool, or to a sidecar's port."""

import json
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Protocol
from urllib.parse import urlsplit

from sidecar.capture.sdk.clerk import Clerk
from sidecar.capture.sdk.observations import MAX_BATCH_BYTES, PATH, Losses, Observation
from sidecar.delivery.outlet import Outlet
from sidecar.errors import InputError
from sidecar.parsing import as_dict
from sidecar.policy import GuardSettings
from sidecar.recording import Item, Recorder
from sidecar.settings import Settings
from sidecar.text import one_line

_TIMEOUT_SECONDS = 30
_BODY_BYTES = 8 << 20


class UndeliveredError(Exception):
    def __init__(self, cause: str, *, may_pass: bool = False) -> None:
        super().__init__(cause)
        self.may_pass = may_pass


class Destination(Protocol):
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


class ToSpool:
    holds_files = True

    def __init__(self, settings: Settings, guard: GuardSettings | None = None) -> None:
        self._settings = settings
        self._guard = guard
        self._clerk: Clerk | None = None
        self._outlet: Outlet | None = None
        self._items: list[Item] = []
        self._counters: Counter[str] = Counter()

    def prepare(self, observations: list[Observation], losses: Counter[str]) -> None:
        try:
            self._clerk = self._clerk or Clerk(Recorder.load(self._settings, self._guard))
        except InputError as error:
            raise UndeliveredError(str(error)) from None
        self._items, self._counters = [], Counter()
        found: Counter[str] = Counter()
        for observation in observations:
            counters = self._counters if isinstance(observation, Losses) else found
            self._items += self._clerk.record(observation, counters)
        self._counters["sdk_calls"] = found.pop("sdk_calls", 0)
        losses.update(found)

    def deliver(self) -> None:
        try:
            self._outlet = self._outlet or Outlet(self._settings)
            self._outlet.emit(self._items)
        except InputError as error:
            raise UndeliveredError(str(error)) from None
        except ImportError as error:
            cause = f"these settings need {error.name}: install an extra of agent-sidecar-sdk"
            raise UndeliveredError(cause) from None
        except (sqlite3.Error, OSError) as error:
            raise UndeliveredError(f"{self._settings.spool_dir}: {error}") from None
        self._items = []
        with suppress(sqlite3.Error):
            self._outlet.spool.count(+self._counters)

    def release(self) -> None:
        # SQLite's locks belong to a process: a child that inherits a connection loses writes.
        outlet, self._outlet = self._outlet, None
        if outlet:
            outlet.close()


class ToUrl:
    """Connects directly, and follows no redirect: unredacted text goes only where it was told."""

    holds_files = False

    def __init__(self, url: str, token: str | None) -> None:
        self._url = urlsplit(url)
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
        url = self._url
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        try:
            with closing(connect(url.netloc, timeout=_TIMEOUT_SECONDS)) as connection:
                connection.request("POST", url.path + PATH, body, self._headers)
                response = connection.getresponse()
                answer = response.read(1 << 20)
        except (OSError, HTTPException) as error:
            raise UndeliveredError(f"no answer from {url.netloc}: {error}", may_pass=True) from None
        except ValueError:
            raise UndeliveredError("the URL or the token has characters unfit for HTTP") from None
        said = {}
        with suppress(ValueError):
            said = as_dict(json.loads(answer))
        if response.status != 200:
            cause = one_line(str(as_dict(said.get("error")).get("message", response.reason)), 300)
            may_pass = response.status in (408, 429) or response.status >= 500
            raise UndeliveredError(
                f"{url.netloc} said {response.status}: {cause}", may_pass=may_pass
            )
        if "accepted" not in said:
            raise UndeliveredError(f"{url.netloc} isn't a sidecar's agent port")
