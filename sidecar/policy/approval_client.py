"""Asks `serve` for approvals and halts. A held call is denied when `serve` can't be reached."""

import json
import logging
import secrets
import threading
import time
from dataclasses import replace
from typing import Any

from sidecar.http_client import NoAnswerError, request
from sidecar.policy.engine import RuleAction, Verdict
from sidecar.policy.notices import HALTED
from sidecar.policy.settings import GuardSettings
from sidecar.transcript import ToolCall

POLL_SECONDS = 0.25
EVERY_AGENT = "*"
_TIMEOUT_SECONDS = 5
_START_SECONDS = 60
_HALTS_SECONDS = 1
_HALTS_RETRY_SECONDS = 10
_REASONS = {
    "denied": "A person denied it.",
    "expired": "Nobody approved it in time.",
    "spent": "Its approval is used up.",
}

log = logging.getLogger("sidecar")


class ApprovalClient:
    """Its methods block for one short request at most."""

    def __init__(self, settings: GuardSettings, *, serve_is_starting: bool = False) -> None:
        self.settings = settings
        self._awaited_until = time.monotonic() + _START_SECONDS * serve_is_starting
        self._halted: list[Any] = []
        self._halts_due = float("-inf")
        self._asking = threading.Lock()

    @property
    def is_awaited(self) -> bool:
        """Whether the `serve` of this process, which knows the halts, has yet to open."""
        return not self.settings.url and time.monotonic() < self._awaited_until

    def halt_of(self, agent: str) -> Verdict | None:
        """While `serve` doesn't answer, its last answer applies."""
        with self._asking:
            if self.settings.url and time.monotonic() >= self._halts_due:
                try:
                    self._halted, wait = self.send("/halts")["agents"], _HALTS_SECONDS
                except (NoAnswerError, KeyError) as error:
                    log.warning("The guard can't learn of halts: %s", error)
                    wait = _HALTS_RETRY_SECONDS
                self._halts_due = time.monotonic() + wait
        if agent in self._halted or EVERY_AGENT in self._halted:
            return Verdict(RuleAction.DENY, (HALTED,), "An administrator has halted this agent.")
        return None

    def send(self, path: str, body: object = None) -> dict[str, Any]:
        url, token = self.settings.url, self.settings.token
        if not (url and token):
            raise NoAnswerError("SIDECAR_GUARD_URL isn't set")
        headers = {"Authorization": f"Bearer {token.get_secret_value().strip()}"}
        data = None if body is None else json.dumps(body).encode()
        response = request(
            f"{url}/api/v1/guard{path}", data, headers, timeout=_TIMEOUT_SECONDS, is_ours=True
        )
        if response.status != 200:
            raise NoAnswerError(f"{url} answered with HTTP {response.status}")
        if not (fields := response.fields()):
            raise NoAnswerError(f"{url} isn't a sidecar's API")
        return fields


class Hold:
    """One call that waits for a person."""

    def __init__(
        self, approvals: ApprovalClient, verdict: Verdict, call: ToolCall, agent: str
    ) -> None:
        self._approvals, self._verdict, self._agent = approvals, verdict, agent
        seconds = approvals.settings.hold_seconds
        self._deadline = time.monotonic() + seconds
        self._request = {
            "hold_id": secrets.token_hex(12),
            "agent": agent,
            "rules": verdict.rules,
            "tool": call.name,
            "arguments": call.arguments,
            "wait_seconds": seconds,
        }

    def poll(self) -> Verdict | None:
        """None while it still waits. An allowing verdict has spent the approval."""
        if halt := self._approvals.halt_of(self._agent):
            return halt
        try:
            state = self._approvals.send("/holds", self._request).get("state")
        except NoAnswerError as error:
            log.warning("A held call is denied: %s", error)
            return self._denied("Nobody could be asked to approve it.")
        if state == "released":
            return Verdict()
        if state == "waiting" and time.monotonic() < self._deadline:
            return None
        return self._denied(_REASONS.get(str(state), _REASONS["expired"]))

    def _denied(self, reason: str) -> Verdict:
        message = f"{self._verdict.message} {reason}"
        return replace(self._verdict, action=RuleAction.DENY, message=message)
