"""Tells the store when the proxy may have lost calls, so that no task is abandoned on our account.

A killed process can't say what it held. So a file beside the spool always says from when calls are
unaccounted for, and the next start reports that time as a gap.
"""

import asyncio
import sqlite3
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from sidecar.capture.proxy.capture import ASSESSED
from sidecar.delivery.spool import Spool
from sidecar.parsing import well_formed
from sidecar.recording import gap_event
from sidecar.vocabulary import Via

_FILE = "unrecorded"
_TIMES = struct.Struct("<dd")
_MARGIN_SECONDS = 2
"""The file is written twice a second, and calls go on in between."""
_MAX_GAPS = 400

_Gaps = dict[tuple[str | None, str], tuple[float, float]]
"""The first and the last time, by agent and reason."""


class GapLog:
    """`label` redacts an agent's name."""

    def __init__(self, spool: Spool, label: Callable[[str], str]) -> None:
        self.oldest_waiting: Callable[[], float | None] = lambda: None
        """The time of the oldest call that waits for the worker."""
        self._spool = spool
        self._label = label
        self._path = spool.path.with_name(_FILE)
        self._unsaved: _Gaps = {}
        self._note_restart()

    def note(self, agent: str | None, reason: str, since: float, until: float) -> None:
        if (agent, reason) not in self._unsaved and len(self._unsaved) >= _MAX_GAPS:
            agent = None
        first, last = self._unsaved.get((agent, reason), (since, until))
        self._unsaved[agent, reason] = min(first, since), max(last, until)

    async def save(self) -> None:
        """What a full spool refuses is offered again next time."""
        gaps, self._unsaved = self._unsaved, {}
        if not await asyncio.to_thread(self._write, gaps, self.oldest_waiting()):
            for (agent, reason), times in gaps.items():
                self.note(agent, reason, *times)

    def _write(self, gaps: _Gaps, oldest_waiting: float | None) -> bool:
        now = time.time()
        since, is_saved = oldest_waiting or now, True
        try:
            self._spool.append(
                [
                    gap_event(Via.PROXY, self._name(agent), reason, *map(_moment, times))
                    for (agent, reason), times in gaps.items()
                ]
            )
        except (sqlite3.Error, OSError):
            since, is_saved = min(since, *(first for first, _ in gaps.values())), False
        # In place, which needs no room on the disk.
        with suppress(OSError):
            self._path.touch(0o660)
            with self._path.open("r+b") as file:
                file.write(_TIMES.pack(since, now))
        return is_saved

    def _name(self, agent: str | None) -> str | None:
        return agent and self._label(well_formed(agent))

    def _note_restart(self) -> None:
        """Also after an orderly stop, since the agent's calls were refused meanwhile."""
        with suppress(OSError, struct.error, sqlite3.Error):
            # Neither may lie ahead, as they do after a clock was wrong.
            since, alive_at = (min(t, time.time()) for t in _TIMES.unpack(self._path.read_bytes()))
            counts = self._spool.recent_counts()
            for agent in {each.agent for each in counts if each.name == ASSESSED} or {None}:
                self.note(agent, "restart", since, min(alive_at + _MARGIN_SECONDS, time.time()))


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
