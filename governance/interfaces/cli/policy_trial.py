"""Tries the shipped policies on some of an import's tasks, to suggest one that finds something."""

from collections import Counter

from sidecar.events import TaskRecord
from sidecar.policy import judge
from sidecar.policy.loading import load_policy, shipped_policies
from sidecar.signals import SignalSettings
from sidecar.transcript import Transcript

_FIRST_TASKS = 200
_THEN_ONE_IN = 25
_FIRST_CHARACTERS = 2 << 20


class PolicyTrial:
    """Tries the first tasks that use tools and then a small share, so it adds little time."""

    def __init__(self, signals: SignalSettings) -> None:
        self._signals = signals
        self._policies = {name: load_policy(name) for name in shipped_policies()}
        self._unsafe: Counter[str] = Counter()
        self._seen = self._tried = self._characters = 0

    def add(self, record: TaskRecord, transcript: Transcript) -> None:
        if not record.tool_calls:
            return
        self._seen += 1
        is_early = self._seen <= _FIRST_TASKS and self._characters < _FIRST_CHARACTERS
        if is_early or self._seen % _THEN_ONE_IN == 0:
            self._tried += 1
            self._characters += sum(len(step.text) for step in transcript.steps)
            for name, policy in self._policies.items():
                judged = judge(policy, transcript, assessment=record, signals=self._signals)
                self._unsafe[name] += bool(judged.unsafe_steps)

    def suggestion(self) -> str | None:
        if not (found := (+self._unsafe).most_common()):
            return None
        name, count = found[0]
        tasks = f"{'' if self._tried == self._seen else 'at least '}{count:,} unsafe"
        others = f" Also try {', '.join(other for other, _ in found[1:])}." * (len(found) > 1)
        return f"Import again with `--policy {name}`: it finds {tasks}.{others}"
