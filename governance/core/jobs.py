"""Background jobs, each repeated on a thread of its own. One of them renews the writer's lease."""

import logging
import random
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from governance.core.decisions.writer import WRONG_KEY_MESSAGE, is_signed_with
from governance.core.service import Service
from governance.core.store import StoreError
from governance.core.store.lease import RENEW_SECONDS
from sidecar.errors import InputError

_EXPECTED = (StoreError, InputError, sqlite3.Error, OSError)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """A failure is logged, and the job runs again."""

    name: str
    every_seconds: Callable[[Service], float]
    run: Callable[[Service], object]
    decides: bool = True
    """It runs only on the active writer, and never on a read-only instance."""
    runs_on_stop: bool = False
    """It runs once more after the API has answered its last request."""


@contextmanager
def running_jobs(service: Service, jobs: Sequence[Job]) -> Iterator[None]:
    stop = threading.Event()
    threads = [
        threading.Thread(
            target=_repeat, args=(service, job, job.every_seconds(service), stop), name=job.name
        )
        for job in jobs
        if not (job.decides and service.writer.read_only)
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def _repeat(service: Service, job: Job, seconds: float, stop: threading.Event) -> None:
    is_failing = False
    while not stop.is_set():
        if job.decides and not service.writer.is_active:
            stop.wait(min(seconds, 1))
            continue
        try:
            job.run(service)
        except _EXPECTED as error:
            if not is_failing:
                log.warning("The %s job failed, and will run again: %s", job.name, error)
            is_failing = True
        except Exception:
            log.exception("The %s job failed, and will run again", job.name)
        else:
            if is_failing:
                log.info("The %s job works again", job.name)
            is_failing = False
        stop.wait(seconds)
    if job.runs_on_stop:
        try:
            job.run(service)
        except _EXPECTED as error:
            log.error("The %s job failed on its last run: %s", job.name, error)


def lease_jobs(service: Service) -> list[Job]:
    if service.writer.lease is None or service.writer.read_only:
        return []
    # Jitter, so that two instances whose claims collided don't collide again.
    seconds = RENEW_SECONDS * random.uniform(0.6, 1)
    return [Job("lease", lambda _: seconds, _LeaseRenewer().renew, decides=False)]


class _LeaseRenewer:
    def __init__(self) -> None:
        self._rival: str | None = ""

    def renew(self, service: Service) -> None:
        assert service.writer.lease
        rival = service.writer.lease.claim()
        if rival == self._rival:
            return
        self._rival = rival
        if rival:
            log.warning(
                "Another `serve`, on %s, writes the decisions. This one is read-only until that"
                " one stops. Give it --read-only if it should never take over.",
                rival,
            )
            return
        log.info("This instance writes the decisions")
        if not is_signed_with(service.store, service.decisions.key):
            log.error("`audit verify` will fail: %s.", WRONG_KEY_MESSAGE)
