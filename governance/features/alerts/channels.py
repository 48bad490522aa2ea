"""The notification channels: webhook, Slack and Alertmanager."""

import html
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from governance.features.alerts.schemas import Incident
from governance.features.alerts.settings import NotifySettings
from governance.features.alerts.top_cause import TopCause
from sidecar.http_client import NoAnswerError, request
from sidecar.text import counted, one_line

REPEAT = timedelta(minutes=1)
"""Alertmanager forgets an alert that isn't sent again."""
_TIMEOUT_SECONDS = 5
_TITLE_LENGTH = 300
_SECTION_LENGTH = 2900


class DeliveryError(Exception):
    """Its message never holds the URL, which is often the secret."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Notice:
    id: str
    """The same on each retry."""
    incident: Incident
    is_firing: bool
    time: datetime
    prose: str
    top_cause: TopCause | None = None


@dataclass(frozen=True)
class Channel:
    name: str
    url: str = field(repr=False)
    payload: Callable[[Notice], object]
    token: str | None = field(default=None, repr=False)
    repeats: bool = False
    is_for_people: bool = False

    def send(self, notice: Notice) -> None:
        headers = {"Content-Type": "application/json", "Idempotency-Key": notice.id}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        body = json.dumps(self.payload(notice)).encode()
        try:
            response = request(self.url, body, headers, timeout=_TIMEOUT_SECONDS, max_bytes=0)
        except NoAnswerError as error:  # Less the host, which can be the secret.
            raise DeliveryError(str(error).split(": ", 1)[-1]) from None
        if response.status >= 300:
            raise DeliveryError(f"HTTP {response.status}", response.retry_after)


def channels(settings: NotifySettings) -> list[Channel]:
    found = []
    if url := settings.webhook_url:
        token = settings.webhook_token and settings.webhook_token.get_secret_value().strip()
        found.append(Channel("webhook", url.get_secret_value(), _webhook, token or None))
    if url := settings.slack_url:
        found.append(Channel("slack", url.get_secret_value(), _slack, is_for_people=True))
    if url := settings.alertmanager_url:
        base = url.get_secret_value().rstrip("/").removesuffix("/api/v2/alerts")
        found.append(Channel("alertmanager", f"{base}/api/v2/alerts", _alertmanager, repeats=True))
    return found


def _webhook(notice: Notice) -> dict[str, Any]:
    return {
        "version": 1,
        "id": notice.id,
        "status": "firing" if notice.is_firing else notice.incident.state,
        "incident": notice.incident.model_dump(mode="json"),
    }


def _slack(notice: Notice) -> dict[str, Any]:
    """Names and causes come from agents, so those go in plain text, which can't mention or link."""
    incident = notice.incident
    status = incident.severity if notice.is_firing else incident.state
    why = ""
    if cause := notice.top_cause:
        share = f"{cause.tasks:,} of {counted(cause.among, 'task')}"
        why = f" The top cause, in {share}, is “{one_line(cause.title, _TITLE_LENGTH)}”."
    # A phone's notification shows only the start of the preview, so that is the short form.
    headline, preview = (
        one_line(f"[{status.upper()}] {said}{why}", _SECTION_LENGTH)
        for said in (notice.prose, f"{incident.sentence}.")
    )
    details = [f"Owner: {incident.owner}"] if incident.owner else []
    short_id = incident.incident_id[:8]
    details.append(f"Details: sidecar alerts show {short_id}")
    if notice.is_firing and incident.shifts:
        details.append(f"Find the fix: sidecar investigate {short_id}")
    texts = [
        {"type": "plain_text", "text": t, "emoji": False} for t in (headline, "\n".join(details))
    ]
    if incident.dashboard_url and len(incident.dashboard_url) < _SECTION_LENGTH:
        texts.append(
            {
                "type": "mrkdwn",
                "text": f"<{html.escape(incident.dashboard_url, quote=False)}|Dashboard>",
            }
        )
    blocks = [{"type": "section", "text": text} for text in texts]
    as_text = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
    return {"text": html.escape(preview, quote=False), "blocks": blocks} | as_text


def _alertmanager(notice: Notice) -> list[dict[str, Any]]:
    """Alertmanager identifies an alert by its labels. The slice can change, so it isn't a label."""
    incident = notice.incident
    labels = {
        "alertname": f"Agent{incident.kind.capitalize()}",
        "incident": incident.incident_id,
        "severity": incident.severity,
        "owner": incident.owner,
        "agent": incident.agent,
        "model": incident.model,
        "metric": incident.metric,
    }
    annotations = {
        "summary": incident.sentence,
        "command": incident.command,
        "dashboard": incident.dashboard_url,
        "examples": " ".join(incident.example_task_ids),
    }
    ends_at = notice.time + 5 * REPEAT if notice.is_firing else notice.time
    alert = {
        "labels": {name: value for name, value in labels.items() if value},
        "annotations": {name: value for name, value in annotations.items() if value},
        "startsAt": min(incident.opened_at, notice.time).isoformat(),
        "endsAt": ends_at.isoformat(),
    }
    return [alert | ({"generatorURL": incident.dashboard_url} if incident.dashboard_url else {})]
