"""The bounded queue between the agent's threads and ours, and its life across fork and exit."""

import atexit
import logging
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext, suppress
from datetime import UTC, datetime, timedelta
from queue import Empty, SimpleQueue
from weakref import WeakSet

from cachetools import LRUCache
from tenacity import Retrying, retry_if_exception, stop_after_delay

from sidecar.capture.compression import TooLargeError
from sidecar.capture.sdk.exporters import Exporter, UndeliveredError
from sidecar.capture.sdk.observations import (
    MAX_AGENTS,
    MAX_BATCH_LINES,
    Losses,
    Observation,
    TaskUpdate,
    UngroupedCall,
)
from sidecar.errors import describe_fault
from sidecar.retrying import backoff

Job = Callable[[], Observation | None]
"""Work on a snapshot, for the background thread. Raises ValueError on what it can't read."""

_JOB_BYTES = 1024
"""What a job counts for beside its snapshot."""
_RESERVE_BYTES = 1 << 20
_BATCH_BYTES = 8 << 20
_BATCH_DELAY_SECONDS = 0.1
_RETRY_SECONDS = 300
_FORK_SECONDS = 10
_WARN_EVERY_SECONDS = 60

log = logging.getLogger("sidecar")


class ExportQueue:
    def __init__(
        self, exporter: Callable[[], Exporter], queue_bytes: int, exit_seconds: float
    ) -> None:
        self._new_exporter = exporter
        self._queue_bytes = queue_bytes
        self.exit_seconds = exit_seconds
        self._is_closed = False
        self._is_exiting = False
        self._exited_in: int | None = None
        self._begin()
        _queues.add(self)
        self._start()

    def _begin(self) -> None:
        """Also runs in a forked child, which leaves the queued jobs to its parent."""
        self._exporter = self._new_exporter()
        # Finalizers hand over abandoned streams at any moment, so both of these are reentrant.
        self._jobs: SimpleQueue[tuple[Job, int] | threading.Event | None] = SimpleQueue()
        self._lock = threading.RLock()
        self._working = threading.RLock()
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._held_bytes = 0
        self._losses: Counter[str] = Counter()
        self._reported_losses: Counter[str] = Counter()
        self._lost_since: datetime | None = None
        self._agents: LRUCache[str | None, None] = LRUCache(MAX_AGENTS)
        self._lost_at_last_flush = 0
        self._warned_at: dict[str, float] = {}
        self.unfinished: set[Callable[[], None]] = set()
        """Ends each call that is still open. They run at exit."""

    def put(self, job: Job, size: int = 0, *, is_ending: bool = False) -> bool:
        """False where the job was dropped. A task's ending may use a small reserve."""
        size += _JOB_BYTES
        with self._lock:
            room = self._queue_bytes + is_ending * _RESERVE_BYTES - self._held_bytes
            if fits := size <= room and not self._is_closed:
                self._held_bytes += size
                self._jobs.put((job, size))
        if self._is_closed and not fits:
            self.lose("dropped_sdk_undelivered", "this Sidecar is closed")
        elif not fits:
            self.lose("dropped_sdk_queue_full", "the queue is full (SIDECAR_SDK_QUEUE_BYTES)")
        elif self._is_exiting and threading.current_thread() is not self._thread:
            self._is_exiting = self.flush(self.exit_seconds)
        elif self._thread is None:
            self._start()
        return fits

    def lose(self, reason: str, cause: str, count: int = 1) -> None:
        with self._lock:
            if self._losses == self._reported_losses:
                # A batch is given up only after its retries.
                waited = _RETRY_SECONDS * (reason == "dropped_sdk_undelivered")
                self._lost_since = datetime.now(UTC) - timedelta(seconds=waited)
            self._losses[reason] += count
        self._warn(reason, f"Agent Sidecar lost a record: {cause}")

    def losses(self) -> dict[str, int]:
        with self._lock:
            return dict(self._losses)

    def flush(self, seconds: float) -> bool:
        """Whether all was stored in time, with nothing lost since the last flush."""
        is_drained = self._held_bytes == 0 and self._losses == self._reported_losses
        if not is_drained and not self._is_closed:
            done = threading.Event()
            self._jobs.put(done)
            self._wake.set()
            self._start()
            if self._thread is None:
                self._work(wait=False)
            is_drained = done.wait(min(seconds, threading.TIMEOUT_MAX))
        with self._lock:
            before, self._lost_at_last_flush = self._lost_at_last_flush, self._losses.total()
            return is_drained and before == self._lost_at_last_flush

    def close(self) -> None:
        deadline = time.monotonic() + self.exit_seconds
        self._end_and_flush()
        self.stop()
        if self._thread:
            self._thread.join(max(0, deadline - time.monotonic()))

    def stop(self) -> None:
        """Let the thread end once it has worked through the queue."""
        self._is_closed = True
        self._jobs.put(None)
        self._wake.set()

    def _end_and_flush(self) -> None:
        for end in self.unfinished.copy():
            end()
        if not self._is_closed:
            self.flush(self.exit_seconds)
        elif self._thread:
            self._thread.join(self.exit_seconds)
        if self._held_bytes:
            log.warning("Agent Sidecar stopped waiting for records that aren't stored yet")

    def _at_exit(self) -> None:
        if self._exited_in != os.getpid():
            self._exited_in = os.getpid()
            self._end_and_flush()
            # Exit handlers that run after ours may still record.
            self._is_exiting = self._held_bytes == 0
            # Closing the publisher is what sends the rest on to Kafka and OpenTelemetry.
            if self._is_exiting:
                with self._working, suppress(Exception):
                    self._exporter.release()

    def _start(self) -> None:
        with self._lock, suppress(RuntimeError):  # No thread can start during shutdown.
            if self._thread is None:
                thread = threading.Thread(target=self._work, name="sidecar-sdk", daemon=True)
                thread.start()
                self._thread = thread
                # A multiprocessing child runs these finalizers, and no `atexit` handler.
                if util := sys.modules.get("multiprocessing.util"):
                    _flush_when_child_ends(util.Finalize)

    def _work(self, wait: bool = True) -> None:
        goes_on = True
        while goes_on and (wait or not self._jobs.empty()):
            goes_on = self._work_on_batch()
        with self._working, suppress(Exception):
            self._exporter.release()

    def _work_on_batch(self) -> bool:
        """False once told to stop."""
        entry = self._jobs.get()
        if self._held_bytes < _BATCH_BYTES and self._jobs.qsize() < MAX_BATCH_LINES:
            # So that records share a commit, and the agent's thread has the interpreter meanwhile.
            self._wake.wait(_BATCH_DELAY_SECONDS)
        jobs: list[Job] = []
        size = 0
        with suppress(Empty):
            while isinstance(entry, tuple):
                jobs.append(entry[0])
                size += entry[1]
                if size >= _BATCH_BYTES or len(jobs) == MAX_BATCH_LINES - 1:
                    break
                entry = self._jobs.get_nowait()
        self._store(jobs)
        with self._lock:
            self._held_bytes -= size
        if isinstance(entry, threading.Event):
            self._wake.clear()
            entry.set()
        return entry is not None

    def _store(self, jobs: list[Job]) -> None:
        observations: list[Observation] = []
        unreported: Counter[str] = Counter()
        unreadable: Counter[str] = Counter()
        try:
            with self._working:
                observations = [seen for job in jobs if (seen := self._run(job))]
                unreported = Counter(self.losses()) - self._reported_losses
                if not observations and not unreported:
                    return
                for each in observations:
                    if isinstance(each, UngroupedCall | TaskUpdate):
                        self._agents[each.labels.agent] = None
                told = {"time": datetime.now(UTC), "counts": unreported}
                told |= {"since": self._lost_since, "agents": list(self._agents)}
                news = [Losses.model_validate(told)] if unreported else []
                self._exporter.prepare([*observations, *news], unreadable)
            for reason, count in unreadable.items():
                self.lose(reason, "a call can't be assessed", count)
            self._deliver()
            self._reported_losses += unreported
        except Exception as error:
            cause = str(error) if isinstance(error, UndeliveredError) else describe_fault(error)
            if observations:
                self.lose("dropped_sdk_undelivered", cause, len(observations))

    def _run(self, job: Job) -> Observation | None:
        try:
            return job()
        except TooLargeError as error:
            self.lose("unassessed_too_large", str(error))
        except ValueError as error:
            self.lose("unassessed_unparsed", f"it can't be read ({describe_fault(error)})")
        except Exception as error:
            self.lose("unassessed_fault", describe_fault(error))
        return None

    def _deliver(self) -> None:
        def may_retry(error: BaseException) -> bool:
            is_transient = isinstance(error, UndeliveredError) and error.is_transient
            if is_transient and not self._is_closed:
                self._warn("retry", f"Agent Sidecar will try again: {error}")
                return True
            return False

        for attempt in Retrying(
            retry=retry_if_exception(may_retry),
            wait=backoff(0.1, 2),
            stop=stop_after_delay(_RETRY_SECONDS),
            reraise=True,
        ):
            with attempt, self._working if self._exporter.holds_files else nullcontext():
                self._exporter.deliver()

    def _warn(self, topic: str, message: str) -> None:
        now = time.monotonic()
        if now >= self._warned_at.get(topic, now - _WARN_EVERY_SECONDS) + _WARN_EVERY_SECONDS:
            self._warned_at[topic] = now
            log.warning("%s", message)


_queues: WeakSet[ExportQueue] = WeakSet()
_forking = threading.local()
_finalized_in: set[int] = set()


def _at_exit() -> None:
    for queue in list(_queues):
        queue._at_exit()


def _flush_when_child_ends(finalize: Callable[..., object]) -> None:
    if os.getpid() not in _finalized_in:
        _finalized_in.add(os.getpid())
        finalize(None, _at_exit, exitpriority=0)


def _before_fork() -> None:
    """Wait until no thread of ours is inside a library, whose locks the child would inherit."""
    _forking.held = []
    for queue in sorted(_queues, key=id):
        if queue._working.acquire(timeout=_FORK_SECONDS):
            _forking.held.append(queue._working)
            with suppress(Exception):
                queue._exporter.release()


def _after_fork_in_parent() -> None:
    while _forking.held:
        _forking.held.pop().release()


def _after_fork_in_child() -> None:
    for queue in list(_queues):
        queue._begin()


atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
