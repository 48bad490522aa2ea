"""`/healthz`, `/readyz` and `/metrics`, which every port of ours answers without a token."""

import asyncio
import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from aiohttp import web

from sidecar.delivery.recent_counts import totals
from sidecar.delivery.spool import Spool
from sidecar.process.serving import healthy

if TYPE_CHECKING:
    from prometheus_client import Metric

PATHS = ("/healthz", "/readyz", "/metrics")

_CHECK_SECONDS = 300


@dataclass(frozen=True, slots=True)
class MetricValue:
    name: str
    kind: Literal["counter", "gauge"]
    description: str
    values: float | Mapping[str, float]
    """One number, or one for each value of the label."""
    label: str = ""


@dataclass
class Monitor:
    """Checks and sources run on a thread, so they may wait."""

    checks: dict[str, Callable[[], bool]] = field(default_factory=dict)
    sources: list[Callable[[], list[MetricValue]]] = field(default_factory=list)

    def add_routes(self, app: web.Application) -> None:
        for path, handler in zip(PATHS, (healthy, self._ready, self._metrics), strict=True):
            app.router.add_get(path, handler)

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client import ProcessCollector
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        yield from ProcessCollector(registry=None).collect()
        for reading in (reading for source in self.sources for reading in source()):
            family = CounterMetricFamily if reading.kind == "counter" else GaugeMetricFamily
            labels = [reading.label] if reading.label else []
            metric = family(f"sidecar_{reading.name}", reading.description, labels=labels)
            if isinstance(reading.values, Mapping):
                for label, value in sorted(reading.values.items()):
                    metric.add_metric([label], value)
            else:
                metric.add_metric([], reading.values)
            yield metric

    async def _ready(self, request: web.Request) -> web.Response:
        checks = {name: await asyncio.to_thread(check) for name, check in self.checks.items()}
        is_ready = all(checks.values())
        return web.json_response(
            {"status": "ready" if is_ready else "not ready", "checks": checks},
            status=200 if is_ready else 503,
        )

    async def _metrics(self, request: web.Request) -> web.Response:
        def render() -> bytes:
            from prometheus_client import generate_latest

            return generate_latest(self)

        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=await asyncio.to_thread(render), headers=headers)


class SpoolCheck:
    """Whether the spool is sound, after a repair if need be.

    A check reads the whole file, so its answer stands for a hundred times as long as it took.
    """

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._is_sound, self._next_at = True, 0.0

    def __call__(self) -> bool:
        if (began := time.monotonic()) >= self._next_at:
            self._next_at = float("inf")  # One at a time.
            try:
                self._spool.repair()
                self._is_sound = True
            except sqlite3.Error as error:
                if self._is_sound:
                    logging.getLogger(__name__).error("%s", error)
                self._is_sound = False
            finally:
                self._next_at = began + min(100 * (time.monotonic() - began), _CHECK_SECONDS)
        return self._is_sound


def spool_readings(spool: Spool, unsaved: Mapping[str, int] | None = None) -> list[MetricValue]:
    """The counters live in the spool, so they cover every process on it and outlast restarts."""
    counters = Counter(spool.counters()) + Counter(totals(unsaved or {}))
    # Present from the start, so that an alert on their increase sees the first one.
    losses = {
        "dropped": {"spool_error": 0, "content_spool_full": 0},
        "unassessed": {"queue_full": 0, "too_large": 0, "worker_died": 0},
    }
    others = {}
    for name, value in counters.items():
        first, _, reason = name.partition("_")
        if first in losses:
            losses[first][reason] = value
        else:
            others[name] = value
    return [
        MetricValue(
            "accepted_records", "counter", "Records that the spool took.", spool.accepted()
        ),
        MetricValue("dropped_records", "counter", "Records given up.", losses["dropped"], "reason"),
        MetricValue(
            "unassessed_calls", "counter", "Calls only relayed.", losses["unassessed"], "reason"
        ),
        MetricValue("activity", "counter", "The other counts that `status` shows.", others, "what"),
        MetricValue("spool_backlog_records", "gauge", "Records that wait.", spool.backlog()),
        MetricValue("spool_bytes", "gauge", "The room that they take.", spool.used_bytes()),
        MetricValue(
            "spool_limit_bytes", "gauge", "The room that they may take.", spool.limit_bytes()
        ),
    ]
