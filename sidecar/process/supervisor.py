"""Keeps a worker process running, and feeds it. `worker.py` is the other end."""

import asyncio
import json
import logging
import sys
from collections import Counter, OrderedDict, deque
from contextlib import suppress
from typing import Any, ClassVar, Generic, TypeVar

from sidecar.settings import Settings

Job = TypeVar("Job")

_RESTART_SECONDS = 1
_WRITE_BYTES = 1 << 20

log = logging.getLogger(__name__)


class Supervisor(Generic[Job]):
    """Sends the worker `config` as a line of JSON, and then a frame of bytes for each job.

    The worker answers with lines of JSON, which hold counters and a result for each job in turn.
    It ends when its input does.
    """

    name: ClassVar[str]
    module: ClassVar[str]
    batch_seconds: ClassVar[float] = 0
    """How long frames wait to share a write."""
    close_seconds: ClassVar[float | None] = 30

    def __init__(self, config: dict[str, Any], counters: Counter[str]) -> None:
        self.counters = counters
        self.is_closing = False
        self._config = json.dumps(config).encode() + b"\n"
        self._unsent: OrderedDict[Job, list[bytes]] = OrderedDict()
        self._sent: deque[Job] = deque()
        self._has_work = asyncio.Event()
        self._running: asyncio.Task[None] | None = None

    def before_start(self) -> None:
        """Called before each start of the worker."""

    def on_sent(self, job: Job) -> None:
        """Called when a job leaves for the worker."""

    def on_result(self, job: Job, result: Any) -> None:
        """Called for each job that the worker has done."""

    def on_exit(self) -> None:
        """Called whenever the worker has ended. Jobs left to `take_sent` were lost with it."""

    def start(self) -> None:
        self._running = self._running or asyncio.create_task(self._keep_running())

    def send(self, frame: list[bytes], job: Job) -> None:
        """Never waits. The caller bounds what it queues."""
        self._unsent[job] = frame
        self._has_work.set()

    @property
    def unsent_count(self) -> int:
        return len(self._unsent)

    def oldest(self) -> Job | None:
        """The job that has waited longest for its result."""
        return self._sent[0] if self._sent else next(iter(self._unsent), None)

    def withdraw(self, job: Job) -> None:
        """Take back a job that hasn't left yet."""
        del self._unsent[job]

    def take_sent(self) -> list[Job]:
        jobs, self._sent = list(self._sent), deque()
        return jobs

    def take_all(self) -> list[Job]:
        """Every job without a result, which then never gets one."""
        unsent, self._unsent = self._unsent, OrderedDict()
        return [*self.take_sent(), *unsent]

    async def close(self) -> None:
        """Let the worker finish what is queued, for up to `close_seconds`."""
        self.is_closing = True
        self._has_work.set()
        if self._running:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._running, self.close_seconds)

    async def _keep_running(self) -> None:
        while True:
            self.before_start()
            try:
                await self._run_worker()
            except OSError as error:
                log.warning("The %s can't start: %s", self.name, error)
            self.on_exit()
            if self.is_closing and not self._unsent:
                return
            log.warning("The %s stopped, and will be started again", self.name)
            self.counters["worker_restarts"] += 1
            await asyncio.sleep(_RESTART_SECONDS)

    async def _run_worker(self) -> None:
        # Its own session keeps a terminal's Ctrl-C from it.
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", self.module),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        assert worker.stdin and worker.stdout
        feeding = asyncio.create_task(self._feed(worker.stdin))
        try:
            async for line in worker.stdout:
                if line.endswith(b"\n"):  # Otherwise the worker was killed in mid-line.
                    report = json.loads(line)
                    self.counters.update(report["counters"])
                    for result in report["results"]:
                        self.on_result(self._sent.popleft(), result)
            await worker.wait()
        finally:
            feeding.cancel()
            if worker.returncode is None:
                worker.kill()

    async def _feed(self, pipe: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError, RuntimeError):
            pipe.write(self._config)
            while self._unsent or not self.is_closing:
                if not self._unsent:
                    await self._has_work.wait()
                await asyncio.sleep(self.batch_seconds)
                self._has_work.clear()
                while self._unsent:
                    pipe.writelines(self._take_frames())
                    await pipe.drain()
            pipe.close()

    def _take_frames(self) -> list[bytes]:
        pieces, size = [], 0
        while self._unsent and size < _WRITE_BYTES:
            job, frame = self._unsent.popitem(last=False)
            self._sent.append(job)
            self.on_sent(job)
            size += sum(map(len, frame))
            pieces += frame
        return pieces


def settings_for_worker(settings: Settings) -> dict[str, Any]:
    """With the hash key in the clear, which a plain dump would mask."""
    secret = settings.hash_key and settings.hash_key.get_secret_value()
    return settings.model_dump(mode="json") | {"hash_key": secret}
