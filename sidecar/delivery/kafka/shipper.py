"""Moves the spool to Kafka. A record leaves the spool only once Kafka has acknowledged it."""

import logging
import sqlite3
import threading
import time
from contextlib import closing, suppress
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from filelock import Timeout
from tenacity import Retrying, retry_if_result

from sidecar.delivery.kafka.cluster import Cluster, KafkaUnavailableError, cause_of
from sidecar.delivery.kafka.settings import CLIENT_LOG
from sidecar.delivery.spool import Spool, Spooled, Topic
from sidecar.errors import InputError
from sidecar.retrying import backoff

_IDLE_SECONDS = 0.1
_BACKOFF = backoff(0.25, 5)
_RETRY_REFUSED_SECONDS = 300
_SCRUB_SECONDS = 2
_REFUSALS = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)

log = logging.getLogger(__name__)


class Shipper:
    """Every process on a spool runs one. They take turns: the holder of the lock ships."""

    def __init__(self, spool: Spool, is_dedicated: bool) -> None:
        self._spool = spool
        self._kafka = spool.kafka
        self._is_dedicated = is_dedicated
        self._lock = spool.shipper_lock()
        self._stop = threading.Event()
        self._shipped_through = 0
        self._refused: set[int] = set()
        self._retry_refused_at = 0.0
        self._scrub_at: float | None = None
        self._problem: str | None = None
        self._thread = threading.Thread(target=self._run, name="shipper", daemon=True)
        self._thread.start()

    def close(self, own_position: int = 0) -> None:
        """Wait while records leave: up to `own_position`, or all of them where we hold the lock."""
        if not self._thread.is_alive():  # As in a forked child.
            return
        with suppress(sqlite3.Error):
            self._flush(self._spool.last_position() if self._has_turn() else own_position)
        self._stop.set()
        self._thread.join()
        if self._scrub_at:
            self._scrub()
        self._lock.release(force=True)

    def _flush(self, through: int) -> None:
        left, deadline = None, 0.0
        while waiting := self._spool.backlog(after=self._shipped_through, through=through):
            if waiting != left:
                left, deadline = waiting, time.monotonic() + self._kafka.flush_seconds
            if time.monotonic() >= deadline:
                log.warning(
                    "Kafka hasn't taken %d records. They stay in %s, and the next sidecar process"
                    " there ships them.",
                    waiting,
                    self._spool.path.parent,
                )
                return
            time.sleep(_IDLE_SECONDS / 2)

    def _has_turn(self) -> bool:
        with suppress(Timeout, OSError):
            if not self._lock.is_locked:
                if not self._is_dedicated:  # Leave it to a dedicated shipper, where one runs.
                    with self._spool.dedication_lock().acquire(blocking=False):
                        pass
                self._lock.acquire(blocking=False)
        return self._lock.is_locked

    def _run(self) -> None:
        while not self._has_turn():
            if self._stop.wait(2 * _IDLE_SECONDS):
                return
        while not self._stop.is_set():
            # The pause starts afresh after each attempt that shipped something.
            Retrying(
                retry=retry_if_result(lambda shipped: not (shipped or self._stop.is_set())),
                wait=_BACKOFF,
                sleep=self._pause,
            )(self._attempt)
            self._stop.wait(_IDLE_SECONDS)

    def _pause(self, seconds: float) -> None:
        self._stop.wait(seconds)

    def _attempt(self) -> bool:
        """Ship until a fault or the stop. Return whether any record left."""
        before = self._shipped_through
        try:
            if not self._stop.is_set():
                self._ship_until_stopped()
        except (KafkaUnavailableError, InputError, sqlite3.Error) as error:
            self._report(str(error))
        except KafkaException as error:
            self._report(error.args[0].str())
        except Exception:
            log.exception("The shipper failed, and will go on")
        return before != self._shipped_through

    def _ship_until_stopped(self) -> None:
        with closing(Cluster(self._kafka)) as cluster:
            cluster.ensure_topics()
        del cluster
        producer = Producer(
            # Every client reads gzip. Many need another library for zstd.
            {"compression.type": "gzip", "compression.level": 1}
            | {"linger.ms": 10, "queue.buffering.max.kbytes": 2 << 20}
            | self._kafka.client_config()
            | {
                "enable.idempotence": True,
                "acks": "all",
                "message.max.bytes": self._kafka.max_record_bytes,
                # No record times out, so none overtakes another.
                "message.timeout.ms": 0,
                "partitioner": "murmur2_random",
                "logger": CLIENT_LOG,
                "error_cb": self._note_client_error,
            }
        )
        try:
            while not self._stop.is_set():
                if self._refused and time.monotonic() > self._retry_refused_at:
                    self._refused, self._shipped_through = set(), 0
                if batch := self._spool.read(after=self._shipped_through, max_bytes=8 << 20):
                    self._ship(producer, batch)
                else:
                    producer.poll(0)
                if self._scrub_at and time.monotonic() > self._scrub_at:
                    self._scrub()
                if len(batch) < 1000:
                    self._stop.wait(_IDLE_SECONDS)
        finally:
            producer.purge()
            producer.flush(0)

    def _ship(self, producer: Producer, batch: list[Spooled]) -> None:
        failures: dict[int, KafkaError] = {}

        def note(position: int, error: KafkaError | None, message: Message | None = None) -> None:
            if error:
                failures[position] = error

        events, content = self._kafka.events_topic, self._kafka.content_topic
        for record in batch:
            topic = content if record.topic == Topic.CONTENT else events
            noting = partial(note, record.position)
            try:
                producer.produce(topic, record.payload, record.key, on_delivery=noting)
            except KafkaException as error:
                noting(error.args[0])
        while producer.flush(_IDLE_SECONDS):
            if self._stop.is_set():
                return
        if error_ := next((e for e in failures.values() if e.code() not in _REFUSALS), None):
            # The whole batch goes again. Repeats count once.
            raise KafkaUnavailableError(error_.str())
        self._set_aside(set(failures))
        self._spool.trim(batch[-1].position, keeping=self._refused)
        self._shipped_through = batch[-1].position
        if not self._scrub_at and any(record.topic == Topic.CONTENT for record in batch):
            self._scrub_at = time.monotonic() + _SCRUB_SECONDS
        self._report(None)

    def _scrub(self) -> None:
        """`forget` runs on another machine, so shipped content must not linger on this one."""
        self._scrub_at = None if self._spool.empty_log() else time.monotonic() + _IDLE_SECONDS

    def _set_aside(self, positions: set[int]) -> None:
        """A record that is too large stays in the spool, and holds no other back."""
        if positions:
            self._refused |= positions
            self._retry_refused_at = time.monotonic() + _RETRY_REFUSED_SECONDS
            log.error(
                "Kafka refused %d records as too large. They stay in the spool until the topic's"
                " max.message.bytes allows them: see `sidecar doctor`.",
                len(positions),
            )

    def _note_client_error(self, error: KafkaError) -> None:
        if cause := cause_of(error):
            self._report(cause)

    def _report(self, problem: str | None) -> None:
        if problem and not self._problem:
            log.warning("Records wait in the spool, as they can't be shipped: %s", problem)
        elif self._problem and not problem:
            log.info("Records are shipped again")
        self._problem = problem
