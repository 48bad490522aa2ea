"""The proxy's queue to its worker, which is bounded in bytes."""

from collections import Counter

from sidecar.capture.proxy.capture import Capture
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.delivery.recent_counts import count_for
from sidecar.process.supervisor import Supervisor, settings_for_worker
from sidecar.settings import Settings


class ProxySupervisor(Supervisor[int]):
    """A job is the size of a call."""

    name = "assessment worker"
    module = "sidecar.capture.proxy.worker"
    batch_seconds = 0.02  # The agent gets its reply first, and calls share the worker's waking.

    def __init__(self, settings: Settings, proxy: ProxySettings, counters: Counter[str]) -> None:
        config = {"settings": settings_for_worker(settings), "max_body_bytes": proxy.max_body_bytes}
        super().__init__(config, counters)
        self.queued_bytes = 0
        self._limit = proxy.queue_bytes
        self.start()

    def submit(self, capture: Capture) -> None:
        """Never waits: a call that doesn't fit is counted and dropped."""
        frame = capture.frame()
        size = sum(map(len, frame))
        if self.queued_bytes + size > self._limit:
            count_for(self.counters, "unassessed_queue_full", capture.agent)
        else:
            self.queued_bytes += size
            self.send(frame, size)

    def on_result(self, job: int, result: None) -> None:
        self.queued_bytes -= job

    def on_exit(self) -> None:
        # Not sent again: one of them may be what killed it.
        if lost := self.take_sent():
            self.counters["unassessed_worker_died"] += len(lost)
            self.queued_bytes -= sum(lost)

    async def close(self) -> None:
        await super().close()
        if left := self.take_all():
            self.counters["unassessed_at_shutdown"] += len(left)
