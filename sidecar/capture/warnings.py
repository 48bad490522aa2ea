"""Says what arrived and became no task: whose it was, the likely cause, and what mends it."""

import logging
from collections.abc import Iterable
from datetime import datetime

from cachetools import TTLCache
from pydantic import BaseModel, Field

from sidecar.delivery.recent_counts import RecentCount

_LOG_AGAIN_SECONDS = 3600
_SEE_THE_LOG = "The log of `up` or `proxy` names the place."
_ROOM_IN_THE_SPOOL = "Fix the store or Kafka, free disk space, or raise SIDECAR_SPOOL_MAX_BYTES."

# For each counter: the noun that it counts, what happened, and the fix.
_CAUSES = {
    "unassessed_too_large": (
        "call",
        "went unassessed, as the request or the reply was over the size limit",
        "Raise SIDECAR_PROXY_MAX_BODY_BYTES. docs/operations.md lists the limits that are fixed.",
    ),
    "unassessed_unparsed": (
        "call",
        "went unassessed, as the request or the reply wasn't in the API's format",
        "Check that --upstream names the API itself, and no page that redirects or asks for a"
        " login. On Bedrock, call a model that takes a bare prompt with Converse.",
    ),
    "unassessed_queue_full": (
        "call",
        "went unassessed, as assessment had fallen behind",
        "Raise SIDECAR_PROXY_QUEUE_BYTES for bursts. For a steady load, add CPU or sidecars.",
    ),
    "unassessed_repeated": (
        "call",
        "had to be skipped, as assessment had fallen behind. Later calls repeated their steps",
        "Raise SIDECAR_PROXY_QUEUE_BYTES for bursts. For a steady load, add CPU or sidecars.",
    ),
    "unassessed_spool_error": (
        "call",
        "went unrecorded, as the spool was full",
        _ROOM_IN_THE_SPOOL,
    ),
    "unassessed_websocket": (
        "WebSocket connection",
        "went unassessed, as only HTTP calls are read",
        "Turn off the client's WebSocket transport, or send its spans by OTLP.",
    ),
    "unassessed_fault": ("record", "went unassessed, as assessment raised an error", _SEE_THE_LOG),
    "unassessed_worker_died": (
        "call",
        "went unassessed, as the worker died, most likely for lack of memory",
        "Give the sidecar more memory, or lower SIDECAR_PROXY_MAX_BODY_BYTES.",
    ),
    "unassessed_at_shutdown": (
        "call",
        "went unassessed, as assessment was still behind at a shutdown",
        "Give the sidecar more CPU, or stop the agent first.",
    ),
    "unknown_api_requests": (
        "POST request",
        "went unassessed, most likely as the agent uses a model API that the proxy doesn't read",
        "Switch the client to an API in docs/proxy.md, or send its spans by OTLP.",
    ),
    "relayed_unsigned": (
        "request",
        "went to Bedrock signed for the wrong host, as the sidecar has no AWS credentials",
        "Give the sidecar a role or AWS_PROFILE, or give the agent AWS_BEARER_TOKEN_BEDROCK.",
    ),
    "refused_no_upstream": (
        "POST request",
        "got 404, as no upstream serves the path",
        "Give --upstream URL, or check /upstreams/NAME in the base URL. Spans go to /v1/traces.",
    ),
    "refused_no_token": (
        "request",
        "got 401, for a missing or wrong token",
        "Have the agent send SIDECAR_PROXY_TOKEN as the header x-sidecar-token.",
    ),
    "otlp_received": (
        "OTLP record",
        "came without one model call, most likely as the model's client isn't instrumented",
        "Turn on an instrumentation in docs/ways-in.md. Filter out a service that is no agent.",
    ),
    "otlp_requests_refused": (
        "OTLP request",
        "couldn't be read, or went over the size limit",
        "The exporter's log has the cause. Check OTEL_EXPORTER_OTLP_PROTOCOL, or raise"
        " SIDECAR_OTLP_MAX_BODY_BYTES.",
    ),
    "otlp_requests_shed": (
        "OTLP request",
        "got 503, as the receiver was behind or its disk full",
        "Exporters retry for a while. Raise SIDECAR_OTLP_QUEUE_BYTES, or free disk space.",
    ),
    "otlp_records_rejected": (
        "span",
        "had no valid trace id or span id",
        "Check the exporter: in JSON, ids are hexadecimal.",
    ),
    "spool_repairs": (
        "time",
        "the spool was found damaged and was repaired, and records that waited in it may be lost",
        "Check the disk. To fill the gap, `sidecar import` the agents' own logs of that time.",
    ),
    "staging_repairs": (
        "time",
        "the file of staged spans was found damaged and was repaired, and spans may be lost",
        "Check the disk.",
    ),
    "dropped_spool_error": ("record", "didn't fit in the spool", _ROOM_IN_THE_SPOOL),
    "dropped_sdk_invalid": (
        "record",
        "from the SDK couldn't be read",
        "Give the sidecar a version at least as new as the SDK's. The agent's log has the cause.",
    ),
    "dropped_sdk_queue_full": (
        "record",
        "didn't fit in the SDK's queue",
        "Raise SIDECAR_SDK_QUEUE_BYTES, and check that the SDK's destination is up.",
    ),
    "dropped_sdk_undelivered": (
        "record",
        "from the SDK couldn't be delivered",
        "Check SIDECAR_SDK_URL and SIDECAR_SDK_TOKEN. The agent's log has the cause.",
    ),
}

log = logging.getLogger(__name__)


class CaptureWarning(BaseModel):
    """Traffic that the rates leave out, or can't judge."""

    reason: str
    agent: str | None = Field(description="Null where it isn't known.")
    count: int
    last_at: datetime
    detail: str = Field(description="What happened and the likely cause, for people.")
    fix: str

    @property
    def summary(self) -> str:
        return self.detail if self.agent is None else f"Agent {self.agent}: {self.detail}"


def may_warn(counters: Iterable[str]) -> bool:
    return not _CAUSES.keys().isdisjoint(counters)


def counter_warnings(counts: list[RecentCount]) -> list[CaptureWarning]:
    values = {(each.name, each.agent): each.value for each in counts}

    def is_ordinary(count: RecentCount) -> bool:
        """Agents also send other requests and spans, beside those that are read."""
        if count.name == "unknown_api_requests":
            # A relayed call counts as assessed only later, once the worker has got to it.
            calls = (values.get((n, count.agent), 0) for n in ("relayed_calls", "assessed_calls"))
            return max(calls) >= count.value
        return count.name == "otlp_received" and (
            count.agent is None or ("otlp_model_records", count.agent) in values
        )

    warnings = []
    for count in counts:
        if count.name in _CAUSES and not is_ordinary(count):
            noun, cause, fix = _CAUSES[count.name]
            warnings.append(
                CaptureWarning(
                    reason=count.name,
                    agent=count.agent,
                    count=count.value,
                    last_at=count.last_at,
                    detail=f"{count.value:,} {noun}{'s' * (count.value != 1)} {cause}.",
                    fix=fix,
                )
            )
    return warnings


class WarningLog:
    """Logs a warning once an hour at most, and only about what happened since `since`."""

    def __init__(self, since: datetime) -> None:
        self._since = since
        self._logged: TTLCache[object, None] = TTLCache(10_000, _LOG_AGAIN_SECONDS)
        self._last_at: dict[object, datetime] = {}

    def write(self, warnings: Iterable[CaptureWarning]) -> None:
        last_at: dict[object, datetime] = {}
        for warning in warnings:
            key = warning.reason, warning.agent
            last_at[key] = self._last_at.get(key, self._since)
            if warning.last_at > last_at[key] and key not in self._logged:
                self._logged[key], last_at[key] = None, warning.last_at
                log.warning("%s %s", warning.summary, warning.fix)
        self._last_at = last_at
