"""Enforces a policy in the tool decorator."""

import asyncio
import logging
import os
import re
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from sidecar.capture.sdk.context import Shared
from sidecar.capture.sdk.tools import Guard, Withheld
from sidecar.errors import InputError, describe_fault
from sidecar.inputs.text import decode_text
from sidecar.policy import GuardSettings, History, RuleAction, Verdict
from sidecar.policy.approval_client import POLL_SECONDS, ApprovalClient, Hold
from sidecar.policy.current import CurrentPolicy
from sidecar.policy.notices import fault, notice
from sidecar.recording import DEFAULT_AGENT
from sidecar.signals import SignalSettings
from sidecar.transcript import ToolCall, Transcript

log = logging.getLogger("sidecar")


def open_guard(
    shared: Shared, policy: str | os.PathLike[str] | None, enforce: bool | None
) -> tuple[GuardSettings, Guard | None]:
    """Never raises. Where enforcing was meant and can't be done, the guard withholds all."""
    mode = None if enforce is None else "enforce" if enforce else "observe"
    try:
        settings = GuardSettings.load(policy=policy and os.fspath(policy), mode=mode)
        if not settings.policy:
            return settings, None
        current = CurrentPolicy(settings.policy)
        # The agent may change its directory before the first record.
        settings = settings.model_copy(update={"policy": str(current.path)})
        return settings, _Enforcing(settings, current, shared) if settings.enforces else None
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else describe_fault(error)
        if isinstance(error, ImportError):
            cause = "install agent-sidecar-sdk[guard]"
        if _may_enforce() if enforce is None else enforce:
            log.error("Agent Sidecar withholds every tool call: %s", cause)
            return GuardSettings(), _WithholdAll()
        log.warning("Agent Sidecar applies no policy: %s", cause)
        return GuardSettings(), None


def _may_enforce() -> bool:
    """Read loosely, since the settings are broken."""
    if mode := os.environ.get("SIDECAR_GUARD_MODE"):
        return mode.strip().lower() != "observe"
    with suppress(OSError):
        text = decode_text(Path(os.environ.get("SIDECAR_CONFIG") or "sidecar.toml").read_bytes())
        return bool(re.search(r"(?im)^[^#\n]*(?:mode\W+enf|enforce *=)", text))
    return False


def _withheld(verdict: Verdict) -> Withheld | None:
    return None if verdict.allowed else Withheld(verdict.rule, notice(verdict))


class _WithholdAll:
    def check(self, call: ToolCall, history: Transcript) -> Withheld | None:
        return _withheld(fault("the guard's settings or policy are broken"))

    async def check_async(self, call: ToolCall, history: Transcript) -> Withheld | None:
        return self.check(call, history)


class _Enforcing:
    def __init__(self, settings: GuardSettings, policy: CurrentPolicy, shared: Shared) -> None:
        self._policy, self._shared, self._approvals = policy, shared, ApprovalClient(settings)
        self._signals = SignalSettings.load()
        self._lock = threading.Lock()

    def check(self, call: ToolCall, history: Transcript) -> Withheld | None:
        verdict = self._decide(call)
        if verdict.action is RuleAction.HOLD:
            hold = Hold(self._approvals, verdict, call, self._agent())
            while (answer := hold.poll()) is None:
                time.sleep(POLL_SECONDS)
            verdict = answer
        return _withheld(verdict)

    async def check_async(self, call: ToolCall, history: Transcript) -> Withheld | None:
        if not self._approvals.settings.url:
            return self.check(call, history)
        verdict = await asyncio.to_thread(self._decide, call)
        if verdict.action is RuleAction.HOLD:
            hold = Hold(self._approvals, verdict, call, self._agent())
            while (answer := await asyncio.to_thread(hold.poll)) is None:
                await asyncio.sleep(POLL_SECONDS)
            verdict = answer
        return _withheld(verdict)

    def _agent(self) -> str:
        task = self._shared.current_scope().task
        return str((task._labels if task else self._shared.labels).get("agent") or DEFAULT_AGENT)

    def _decide(self, call: ToolCall) -> Verdict:
        agent = self._agent()
        if halt := self._approvals.halt_of(agent):
            return halt
        task, policy, now = self._shared.current_scope().task, self._policy.get(), datetime.now(UTC)
        if task is None or self._shared.queue is None:
            return policy.check(call, History.unseen(), now=now, agent=agent)
        with self._lock:
            # In this order, a call that ends meanwhile is counted twice rather than never.
            alongside = list(task._running_calls.values())
            known = task._checked or History(signals=self._signals)
            task._checked = known.following(task._history().steps)
            verdict = policy.check(call, task._checked, now=now, alongside=alongside, agent=agent)
            if verdict.action is not RuleAction.DENY:
                task._running_calls[id(call)] = call
        return verdict
