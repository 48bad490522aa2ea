"""Spreads the assessment of stopped tasks over several processes.

A call can belong to any earlier one, as a retry, a handoff or a subagent does. So one worker groups
all calls, which is cheap. Most of the work is in assessing a task once it has stopped, and for that
a worker that falls behind starts assessors: further processes, which run this module.
"""

import logging
import os
import queue
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from sidecar.grouping.handoffs import worker_tasks
from sidecar.process.supervisor import settings_for_worker
from sidecar.process.worker import collect_garbage_rarely, log_fault, set_up_child
from sidecar.recording import RecordedStop, Recorder
from sidecar.settings import Settings
from sidecar.signals.text.batching import run_together
from sidecar.signals.text.loading import current_reader
from sidecar.signals.text.reader import Scores
from sidecar.task import CapturedTask
from sidecar.vocabulary import TaskKind

_CHUNK = 16
_CHUNKS_IN_FLIGHT = 2
_MAX_CHARACTERS = 100_000
"""A longer history costs more to send than to assess here, where its steps are known already."""
_BUSY_SECONDS = 0.3
"""A worker that assesses for this much of a second starts its assessors."""
_PATIENCE_SECONDS = 1
"""An assessor gets only idle cores, so a worker waits no longer before it does the work itself."""
_IDLE_SECONDS = 30
_RESTART_SECONDS = 5

log = logging.getLogger("sidecar.worker")


class Stop(NamedTuple):
    task: CapturedTask
    labels: dict[str, Any]
    results_from: int
    """The results of tool calls made at or after this step aren't recorded yet."""

    def record(self, recorder: Recorder) -> RecordedStop:
        task, results = self.task, []
        if task.stopped_at and self.results_from < len(task.transcript.steps) - 1:
            results = recorder.tool_results(task, self.results_from, task.stopped_at, self.labels)
        stop = recorder.stop_with_workers(task, self.labels)
        stop.items[:0] = results
        return stop


Done = Callable[[RecordedStop | None], None]
"""Gets None where assessment raised an error."""
_Chunk = list[tuple[Stop, Done]]


class Assessors:
    """`add` stops, and then `finish` them. Not thread-safe."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._waiting: deque[tuple[Stop, Done]] = deque()
        self._others: list[_Assessor] = []
        self._busy_seconds = self._second_began = self._may_start_at = 0.0

    def can_take(self, task: CapturedTask) -> bool:
        """Not one whose verdict rests on another's, or bears on one: those are assessed in turn."""
        return (
            task.origin.kind is not TaskKind.SUBAGENT
            and not self._recorder.subagents.has_any(task.id)
            and sum(len(step.text) + 100 for step in task.transcript.steps) <= _MAX_CHARACTERS
            and not any(worker_tasks(task))
        )

    def add(self, stop: Stop, done: Done) -> None:
        self._waiting.append((stop, done))
        if len(self._waiting) % _CHUNK == 0:
            self._exchange(leaving=0)

    def finish(self) -> None:
        """Call every `done` that is still open."""
        began = time.monotonic()
        while self._waiting or self._at_work():
            self._exchange(leaving=_CHUNK // 2)
            if chunk := self._take(_CHUNK):
                stops, read = _record(self._recorder, [stop for stop, _ in chunk])
                self._deliver(chunk, stops, read)
            elif (other := self._at_work()) and not other.connection.poll(_PATIENCE_SECONDS):
                self._take_back(other)
        self._note_work(began)

    def close(self) -> None:
        for other in self._others.copy():
            self._remove(other)

    def _at_work(self) -> "_Assessor | None":
        return next((other for other in self._others if any(other.chunks)), None)

    def _take_back(self, other: "_Assessor") -> None:
        """Its answers to these chunks, should they still come, are ignored."""
        for chunk in other.chunks:
            self._waiting += chunk
            chunk.clear()

    def _take(self, most: int) -> _Chunk:
        return [self._waiting.popleft() for _ in range(min(most, len(self._waiting)))]

    def _exchange(self, leaving: int) -> None:
        """Collect what the assessors have done, and give them all but `leaving` stops."""
        for other in self._others.copy():
            try:
                while other.connection.poll():
                    stops, read = other.connection.recv()
                    if other.is_ready:
                        current_reader().remember(read)
                        self._deliver(other.chunks.popleft(), stops, read, other)
                    other.is_ready = True
                while other.has_room and len(self._waiting) > leaving:
                    other.send(self._take(min(_CHUNK, len(self._waiting) - leaving)))
            except Exception as error:
                if not isinstance(error, EOFError | OSError):
                    log_fault(error)
                elif other.chunks:
                    log.warning("An assessor died. If memory is short, lower SIDECAR_WORKERS")
                self._remove(other)

    def _deliver(
        self,
        chunk: _Chunk,
        stops: list[RecordedStop | None],
        read: dict[str, Scores],
        reader: "_Assessor | None" = None,
    ) -> None:
        for other in self._others:
            if other.is_ready and other is not reader:
                other.untold |= read
        for (_, done), stop in zip(chunk, stops, strict=False):
            done(stop)

    def _remove(self, other: "_Assessor") -> None:
        """One that died loses nothing: its stops are assessed again."""
        self._others.remove(other)
        self._take_back(other)
        other.connection.close()
        other.process.kill()
        other.process.wait()
        self._may_start_at = time.monotonic() + _RESTART_SECONDS

    def _note_work(self, began: float) -> None:
        now, settings = time.monotonic(), self._recorder.settings
        self._busy_seconds += now - began
        if (elapsed := now - self._second_began) < 1:
            return
        is_busy = self._busy_seconds > _BUSY_SECONDS * elapsed and now > self._may_start_at
        self._busy_seconds, self._second_began = 0, now
        try:
            while is_busy and len(self._others) < settings.workers - 1:
                self._others.append(other := _Assessor(settings))
                if sys.platform == "linux":  # It then never holds up the relay or the agent.
                    os.sched_setscheduler(other.process.pid, os.SCHED_IDLE, os.sched_param(0))
        except OSError as error:
            log.warning("An assessor can't be set up: %s", error)
            self._may_start_at = now + _RESTART_SECONDS


class _Assessor:
    def __init__(self, settings: Settings) -> None:
        self.chunks: deque[_Chunk] = deque()
        self.is_ready = False
        self.untold: dict[str, Scores] = {}
        """What the encoder has read in other processes, and needn't read again in this one."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            command = [sys.executable, "-P", "-m", __name__]
            self.process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=2)
            self.connection = Connection(ours.detach())
        self.connection.send(settings_for_worker(settings))

    @property
    def has_room(self) -> bool:
        return self.is_ready and len(self.chunks) < _CHUNKS_IN_FLIGHT

    def send(self, chunk: _Chunk) -> None:
        self.chunks.append(chunk)
        untold, self.untold = self.untold, {}
        self.connection.send(([tuple(stop) for stop, _ in chunk], untold))


def _record(
    recorder: Recorder, stops: list[Stop]
) -> tuple[list[RecordedStop | None], dict[str, Scores]]:
    def record(stop: Stop) -> RecordedStop | None:
        try:
            return stop.record(recorder)
        except Exception as error:
            log_fault(error)
            return None

    return run_together(current_reader(), [partial(record, stop) for stop in stops])


def _serve(connection: Connection) -> None:
    """Ends with its worker, or when it isn't needed, which gives its memory back."""
    recorder, requests = Recorder.load(Settings(**connection.recv())), queue.SimpleQueue[Any]()

    def receive() -> None:
        """On a thread, so that the worker never waits to send while we wait to answer."""
        with suppress(EOFError, OSError):
            while True:
                requests.put(connection.recv())
        requests.put(None)

    current_reader()
    collect_garbage_rarely()
    threading.Thread(target=receive, daemon=True).start()
    connection.send(([], {}))
    while request := requests.get(timeout=_IDLE_SECONDS):
        stops, read_elsewhere = request
        current_reader().remember(read_elsewhere)
        connection.send(_record(recorder, [Stop(*each) for each in stops]))


if __name__ == "__main__":
    set_up_child()
    with suppress(EOFError, ConnectionError, queue.Empty):
        _serve(Connection(0))
