"""The proxy's queue to its worker, which is bounded in bytes."""

from collections import Counter

from sidecar.capture.proxy.capture import ASSESSED, Capture
from sidecar.capture.proxy.gaps import GapLog
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.capture.proxy.shedding import QueuedCall, Shedder, packed
from sidecar.delivery.recent_counts import count_for
from sidecar.process.memory import map_large_blocks
from sidecar.process.supervisor import Supervisor, settings_for_worker
from sidecar.settings import Settings
from sidecar.signals import SignalSettings

_PRESSURE = 0.25
"""From this share of the queue on, each call is looked at, in case one must be given up."""
_KEPT_FREE = 0.5
"""Calls that a later one repeats aren't worth this last share of the queue's memory."""


class ProxySupervisor(Supervisor[QueuedCall]):
    name = "assessment worker"
    module = "sidecar.capture.proxy.worker"
    batch_seconds = 0.02  # The agent gets its reply first, and calls share the worker's waking.

    def __init__(
        self, settings: Settings, proxy: ProxySettings, counters: Counter[str], gaps: GapLog
    ) -> None:
        config = {"settings": settings_for_worker(settings), "max_body_bytes": proxy.max_body_bytes}
        super().__init__(config, counters)
        map_large_blocks()
        self.queued_bytes = 0
        self._limit = proxy.queue_bytes
        self._shedder = Shedder(SignalSettings.load().finishing_tools)
        self._gaps = gaps
        gaps.oldest_waiting = lambda: call.since if (call := self.oldest()) else None
        self.start()

    def submit(self, capture: Capture) -> None:
        """Never waits: what doesn't fit is counted and dropped."""
        frame = capture.frame()
        call = QueuedCall(capture.agent, sum(map(len, frame)), capture.ended_at, capture.ended_at)
        if self.queued_bytes + call.size > self._limit * _PRESSURE:
            is_mid_task = self._shedder.is_mid_task(call, capture)
            earlier = self._shedder.repeated_by(call, capture)
            if not is_mid_task and self.queued_bytes + call.size > self._limit / 2:
                frame = packed(capture).frame()
                call.size = sum(map(len, frame))
            if not self._admit(call, earlier, is_mid_task=is_mid_task):
                self._lose("unassessed_queue_full", call)
                return
        self.queued_bytes += call.size
        self.send(frame, call)

    def lose(self, reason: str, agent: str, time: float) -> None:
        self._lose(reason, QueuedCall(agent, 0, time, time))

    def _admit(self, call: QueuedCall, earlier: QueuedCall | None, *, is_mid_task: bool) -> bool:
        """Make room, where other calls matter less than this one, which repeats `earlier`."""
        shedder = self._shedder
        while self._excess(call) > -self._limit * _KEPT_FREE and shedder.repeated:
            self._skip(next(iter(shedder.repeated)))
        spare = (earlier.size if earlier else 0) if is_mid_task else shedder.mid_task_bytes
        # One call may always wait, however small the queue.
        if self._excess(call) > spare and self.unsent_count > (
            bool(earlier) if is_mid_task else len(shedder.mid_task)
        ):
            return False
        if earlier:
            call.since = earlier.since
            shedder.forget(earlier)
            shedder.repeated[earlier] = None
            if self._excess(call) > 0:
                self._skip(earlier)
        while self._excess(call) > 0 and shedder.mid_task:
            oldest = next(iter(shedder.mid_task))
            self._take_back(oldest)
            self._lose("unassessed_queue_full", oldest)
        if is_mid_task:
            shedder.add(call)
        return True

    def _excess(self, call: QueuedCall) -> int:
        return self.queued_bytes + call.size - self._limit

    def _skip(self, repeated: QueuedCall) -> None:
        self._take_back(repeated)
        count_for(self.counters, "unassessed_repeated", repeated.agent)

    def _take_back(self, call: QueuedCall) -> None:
        self.withdraw(call)
        self._shedder.forget(call)
        self.queued_bytes -= call.size

    def _lose(self, reason: str, call: QueuedCall) -> None:
        count_for(self.counters, reason, call.agent)
        self._gaps.note(call.agent, reason, call.since, call.ended_at)

    def on_sent(self, job: QueuedCall) -> None:
        self._shedder.forget(job)

    def on_result(self, job: QueuedCall, result: str) -> None:
        """`result` is the counter that the call falls under."""
        self.queued_bytes -= job.size
        if result == ASSESSED:
            count_for(self.counters, ASSESSED, job.agent)
        else:
            self._lose(result, job)

    def on_exit(self) -> None:
        # Not sent again: one of them may be what killed it.
        for call in self.take_sent():
            self.on_result(call, "unassessed_worker_died")

    async def close(self) -> None:
        await super().close()
        for call in self.take_all():
            self.on_result(call, "unassessed_at_shutdown")
