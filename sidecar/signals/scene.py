"""One task as the signals see it. Each part is worked out once, and only if a signal asks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from sidecar.parsing import as_dict, parse_json
from sidecar.signals.actions import Action, actions_from
from sidecar.signals.contract import TaskContract, contract_in, split_contract
from sidecar.signals.instructions import Instructions, instructions_in
from sidecar.signals.patterns import Phrases
from sidecar.signals.prose import EDGE_LENGTH, Prose, edges, without_reasoning
from sidecar.signals.settings import SignalSettings
from sidecar.signals.tools import Effect
from sidecar.task import ends_task, task_starts
from sidecar.transcript import Role, Step, ToolCall, Transcript
from sidecar.vocabulary import Finish

RECENT_ACTIONS = 100
"""A claim is checked against this many of the conversation's latest calls."""
HISTORY_STEPS = 200
"""How far before its own start a task looks, which keeps a long conversation's cost linear."""

_HANDOFF_WORDS = ("transfer", "handoff", "hand_off", "handover", "escalat", "human")
_OWN_TOOLS = Phrases(r"(?:available|provided|given|my|current) (?:tools|functions)|tools? i have")


@dataclass(frozen=True, slots=True)
class Noted:
    """A finding with its reason in words, which events leave out and explanations find again."""

    kind: str
    step: int
    why: str
    quote: str | None = None


class Scene:
    def __init__(self, transcript: Transcript, settings: SignalSettings) -> None:
        self.transcript = transcript
        self.settings = settings
        self.steps = transcript.steps
        self.start = transcript.start
        self.replies = [
            index
            for index in range(self.start, len(self.steps))
            if self.steps[index].role is Role.ASSISTANT and not self.steps[index].compaction
        ]

    @property
    def last_step(self) -> int:
        return self.replies[-1]

    @property
    def last(self) -> Step:
        return self.steps[self.last_step]

    @cached_property
    def all_actions(self) -> list[Action]:
        return actions_from(self.steps, self.start)

    @cached_property
    def actions(self) -> list[Action]:
        """This task's calls, other than those that end it."""
        return [action for action in self.all_actions if not self.finishes(action.call)]

    @cached_property
    def work(self) -> list[Action]:
        """This task's latest calls, other than the agent's notes to itself."""
        return [a for a in self.actions if a.effect is not Effect.NOTE][-RECENT_ACTIONS:]

    @cached_property
    def recent_work(self) -> list[Action]:
        """The same, reaching back into earlier tasks."""
        earlier = [a for a in actions_from(self._history, 0) if a.effect is not Effect.NOTE]
        for action in earlier:
            action.step += self._history_start
            action.call_step += self._history_start
        return (earlier + self.work)[-RECENT_ACTIONS:]

    @cached_property
    def handoff(self) -> Action | None:
        for action in reversed(self.all_actions[-RECENT_ACTIONS:]):
            name = action.call.name.lower()
            if self.finishes(action.call) and any(word in name for word in _HANDOFF_WORDS):
                return None if action.failed else action
        return None

    @property
    def contract(self) -> TaskContract | None:
        return self._last_words[0]

    @cached_property
    def reply(self) -> Prose:
        """The agent's last words, apart from any contract."""
        return Prose(self._last_words[1])

    @property
    def said_nothing(self) -> bool:
        """Whether the last reply is empty, or holds only reasoning."""
        if self.last.finish is Finish.PAUSED:
            return False
        return not (self.reply.text or self.contract or self.last.tool_calls)

    @cached_property
    def request(self) -> Prose:
        """What the user said during this task."""
        said = [
            s.text for s in self.steps[self.start :] if s.role is Role.USER and not s.compaction
        ]
        return Prose("\n".join(edges(text, 1500) for text in said[:1] + said[1:][-2:]))

    @cached_property
    def instructions(self) -> Instructions:
        nearby = self.steps[: min(5, self._history_start)] + self.steps[self._history_start :]
        return instructions_in(tuple(s.text for s in nearby if s.role is Role.SYSTEM)[:10])

    @cached_property
    def has_tools(self) -> bool:
        """Whether the agent can act, going by the tool list or, without one, by any sign of it."""
        if self.transcript.tools or self.actions or any(s.tool_calls for s in self._history):
            return True
        unlisted = self.transcript.tools is None
        return self.instructions.mention_tools or (unlisted and self.reply.says(_OWN_TOOLS))

    def finishes(self, call: ToolCall) -> bool:
        return ends_task(call, self.settings.finishing_tools)

    def earlier(self) -> Iterator["Scene"]:
        """The conversation's earlier tasks, the latest first."""
        starts = task_starts(self._history, self.settings.finishing_tools)
        end = self.start
        for start in reversed(starts):
            start += self._history_start
            task = replace(self.transcript, steps=self.steps[:end], start=start, reported=None)
            if (scene := Scene(task, self.settings)).replies:
                yield scene
            end = start

    @property
    def _history_start(self) -> int:
        return max(0, self.start - HISTORY_STEPS)

    @cached_property
    def _history(self) -> list[Step]:
        return self.steps[self._history_start : self.start]

    @cached_property
    def _last_words(self) -> tuple[TaskContract | None, str]:
        documents = [call.arguments for call in self.last.tool_calls if self.finishes(call)]
        text = without_reasoning(self.last.text).strip()
        if document := _json_object(text):
            documents, text = [document, *documents], ""
        for document in documents:
            if contract := contract_in(document):
                return contract, text
        answers = [value for doc in documents for value in doc.values() if isinstance(value, str)]
        return split_contract("\n".join([text, *answers]))


def _json_object(text: str) -> dict[str, object]:
    if not text.startswith("{") or len(text) > 2 * EDGE_LENGTH:
        return {}
    try:
        document = as_dict(parse_json(text))
    except ValueError:
        return {}
    is_written_call = "name" in document and ("parameters" in document or "arguments" in document)
    has_words = contract_in(document) or any(isinstance(v, str) and v for v in document.values())
    return document if has_words and not is_written_call else {}
