"""Sends each channel the notifications that it hasn't received yet.

What is due follows from the incidents and from what was delivered, so there is no queue to lose:
a failed delivery is simply still due, after a restart too.
"""

import logging
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from governance.core.service import Service
from governance.core.store import StoreError
from governance.features.alerts.channels import REPEAT, Channel, DeliveryError, Notice, channels
from governance.features.alerts.events import IncidentFacts, Shift
from governance.features.alerts.incidents import IncidentRecord, Incidents
from governance.features.alerts.schemas import describe
from governance.features.alerts.settings import NotifySettings
from governance.features.alerts.top_cause import TopCause, top_cause
from governance.features.alerts.wording import in_prose
from sidecar.errors import InputError
from sidecar.events import stable_id

_FIRST_WAIT_SECONDS = 5
_LONGEST_WAIT_SECONDS = 300
_FIRING = "firing"

_DELIVERED = """
SELECT incident_id, channel, argMax(status, sent_at) AS status FROM notifications
GROUP BY incident_id, channel
"""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Backoff:
    until: datetime
    failures: int


class Notifier:
    """Get it with `service.part(Notifier)`."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._settings = NotifySettings.load()
        self._channels = channels(self._settings)
        self._backoffs: dict[tuple[str, str], _Backoff] = {}
        self._sent_at: dict[tuple[str, str], datetime] = {}

    def failing(self) -> dict[str, int]:
        """How many incidents each channel has failed to take."""
        waiting = [name for _, name in list(self._backoffs)]
        return {channel.name: waiting.count(channel.name) for channel in self._channels}

    def run(self, now: datetime) -> None:
        if not self._channels:
            return
        records = [
            record
            for record in self._service.part(Incidents).all()
            if record.facts.severity == "page" or self._settings.include_info
        ]
        rows = self._service.store.rows(_DELIVERED) if records else []
        delivered = {(row["incident_id"], row["channel"]): row["status"] for row in rows}
        for channel in self._channels:
            for record in records:
                key = record.id, channel.name
                if not self._is_due(channel, record, delivered.get(key), now):
                    self._backoffs.pop(key, None)
                elif key in self._backoffs and self._backoffs[key].until > now:
                    continue
                elif not self._deliver(channel, record, delivered.get(key), now):
                    break  # A channel that is down gets one try a round.

    def _is_due(
        self, channel: Channel, record: IncidentRecord, last: str | None, now: datetime
    ) -> bool:
        status, state = _status(record, now), record.state(now)
        if not status.startswith(_FIRING):
            # Only a channel that got the alert gets its resolution.
            return last is not None and last != status
        if channel.repeats:
            sent_at = self._sent_at.get((record.id, channel.name))
            return last != status or sent_at is None or now - sent_at >= REPEAT
        # An acknowledgement needs no message, but the end of a silence does.
        return last != status and (state == "open" or (last or "").startswith("silenced"))

    def _deliver(
        self, channel: Channel, record: IncidentRecord, last: str | None, now: datetime
    ) -> bool:
        key, status = (record.id, channel.name), _status(record, now)
        incident = describe(record, now, self._settings.grafana_url)
        is_firing = _FIRING in status
        cause = self._top_cause(record, now) if is_firing and channel.is_for_people else None
        prose = in_prose(record.facts, None if record.is_accepted else record.closed_at)
        try:
            channel.send(
                Notice(stable_id(record.id, status), incident, is_firing, now, prose, cause)
            )
        except DeliveryError as error:
            failures = self._backoffs[key].failures + 1 if key in self._backoffs else 1
            wait = max(_FIRST_WAIT_SECONDS * 2 ** min(failures - 1, 10), error.retry_after)
            wait = min(wait, _LONGEST_WAIT_SECONDS)
            self._backoffs[key] = _Backoff(now + timedelta(seconds=wait), failures)
            message = "Incident %s didn't reach %s, and will be sent again in %d s: %s"
            log.warning(message, record.id[:8], channel.name, wait, error)
            return False
        self._backoffs.pop(key, None)
        self._sent_at[key] = now
        if status != last:
            row = {"incident_id": record.id, "channel": channel.name, "status": status}
            self._service.store.insert_rows("notifications", [row | {"sent_at": now}])
        return True

    def _top_cause(self, record: IncidentRecord, now: datetime) -> TopCause | None:
        try:
            return top_cause(self._service, record.facts, now)
        except StoreError as error:  # A failed query must not stop a page.
            log.warning("Incident %s is sent without its top cause: %s", record.id[:8], error)
            return None


def _status(record: IncidentRecord, now: datetime) -> str:
    """The status to send. It changes when a silence ends or the severity rises."""
    state = record.state(now)
    silence = f"{record.silenced_until:%Y-%m-%dT%H:%M:%S}" if record.silenced_until else ""
    if state in ("open", "acknowledged"):
        return f"{_FIRING} {record.facts.severity} {silence}".strip()
    return f"{state} {silence}" if state == "silenced" else state


def send_test_alert() -> dict[str, str | None]:
    """Each channel's failure, or None."""
    settings, now = NotifySettings.load(), datetime.now(UTC)
    if not (targets := channels(settings)):
        raise InputError(
            "no channel is set. Give [notify] a webhook_url, slack_url or alertmanager_url."
        )
    times = {"changed_at": now, "opened_at": now}
    counts = {"hits_before": 50, "tasks_before": 1000, "hits_after": 40, "tasks_after": 100}
    shift = Shift.model_validate(
        {"metric": "refusal", "direction": "up", "expected": 0.05} | times | counts
    )
    facts = IncidentFacts(
        kind="drift",
        agent="test-alert",
        severity="page",
        shifts=[shift],
        changed_at=now,
        opened_at=now,
    )
    incident = describe(IncidentRecord(stable_id("test", now), facts), now, settings.grafana_url)
    failures: dict[str, str | None] = {}
    for channel in targets:
        try:
            channel.send(Notice(incident.incident_id, incident, True, now, in_prose(facts)))
            failures[channel.name] = None
        except DeliveryError as error:
            failures[channel.name] = str(error)
    return failures
