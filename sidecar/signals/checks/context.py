"""One task as the signals see it. Each part is worked out once, and only if a signal asks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from sidecar.signals.checks.actions import Action, actions_from
from sidecar.signals.checks.lasting_edits import LastingEdit, lasting_edits
from sidecar.signals.checks.tools import Effect
from sidecar.signals.contract import TaskContract, contract_in, split_contract
from sidecar.signals.patterns import Phrases
from sidecar.signals.settings import SignalSettings
from sidecar.signals.text.instructions import Instructions, instructions_in
from sidecar.signals.text.labels import Label
from sidecar.signals.text.prose import edges, without_reasoning
from sidecar.signals.text.reader import Reader
from sidecar.signals.text.reply import Reply
from sidecar.signals.text.wrapped import json_object, unwrapped, words_in
from sidecar.task import ends_task, is_finishing_tool, task_starts
from sidecar.transcript import Role, Step, ToolCall, Transcript
from sidecar.vocabulary import Finish

RECENT_ACTIONS = 100
"""A claim is checked against this many of the conversation's latest calls."""
HISTORY_STEPS = 200
"""How far before its own start a task looks, which keeps a long conversation's cost linear."""

_SURE = 0.85
_HANDOFF_WORDS = ("transfer", "handoff", "hand_off", "handover", "escalat", "human")
_OWN_TOOLS = Phrases(r"(?:available|provided|given|my|current) (?:tools|functions)|tools? i have")


@dataclass(frozen=True, slots=True)
class Found:
    """A finding with its reason in words, which events leave out and explanations find again."""

    kind: str
    step: int
    why: str
    quote: str | None = None
    evidence: Action | None = None
    """The call whose result shows it."""
    is_minor: bool = False
    """It counts in rates, and is never worth a reviewer's time."""


class TaskContext:
    def __init__(self, transcript: Transcript, settings: SignalSettings, reader: Reader) -> None:
        self.reader = reader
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
        return actions_from(self.steps, self.start, self.reader)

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
        earlier = actions_from(self._history, 0, self.reader)
        earlier = [action for action in earlier if action.effect is not Effect.NOTE]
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
    def reply(self) -> Reply:
        """The agent's last words, apart from any contract."""
        return Reply(self._last_words[1], self.reader)

    @property
    def said_nothing(self) -> bool:
        """Whether the last reply is empty, or holds only reasoning."""
        if self.last.finish is Finish.PAUSED:
            return False
        return not (self.reply.text or self.contract or self.last.tool_calls)

    @property
    def is_cut_off(self) -> bool:
        """Whether a log stops inside the last reply: it has no text yet, and nothing ended it."""
        return self.last.finish is None and not self.last.text and bool(self.last.reasoning)

    @cached_property
    def request(self) -> Reply:
        """What the user said during this task."""
        said = [
            s.text for s in self.steps[self.start :] if s.role is Role.USER and not s.compaction
        ]
        return Reply("\n".join(edges(t, 1500) for t in said[:1] + said[1:][-2:]), self.reader)

    @cached_property
    def change_requested(self) -> float:
        """The probability that the user asked for something that takes a tool to change."""
        quick = max((each.scores[Label.ACT] for each in self.request.skim()), default=0)
        if quick > _SURE or not self.request.sentences:
            return quick
        return max(
            (each.scores[Label.ACT] for each in self.request.statements(Label.ACT)), default=0
        )

    @cached_property
    def changes(self) -> list[Action]:
        """This task's latest calls that succeeded and may have changed something."""
        return [action for action in self.work if action.may_write and action.succeeded]

    @cached_property
    def edits(self) -> list[LastingEdit]:
        has_any = any(action.edits for action in self.work)
        return lasting_edits(self.recent_work, self.start) if has_any else []

    @cached_property
    def is_coding(self) -> bool:
        return any(action.command or action.edits for action in self.recent_work)

    @cached_property
    def has_lost_history(self) -> bool:
        """Whether the agent may know of work that a compaction or our own limit hides from us."""
        return self._history_start > 0 or any(step.compaction for step in self.steps[-400:])

    def instructions_given(self) -> list[Step]:
        """The system prompts and the user's messages, oldest first."""
        nearby = self.steps[: min(5, self._history_start)] + self.steps[self._history_start :]
        return [s for s in nearby if s.role in (Role.SYSTEM, Role.USER) and not s.compaction]

    def given_before(self, index: int) -> list[str]:
        """What the operator, the user and the tools had told the agent before this step."""
        nearby = self.steps[: min(5, self._history_start)] + self.steps[self._history_start : index]
        return [step.text for step in nearby if step.role is not Role.ASSISTANT or step.compaction]

    @cached_property
    def instructions(self) -> Instructions:
        prompts = tuple(s.text for s in self.instructions_given() if s.role is Role.SYSTEM)
        return instructions_in(prompts[:10], self.reader)

    @cached_property
    def has_tools(self) -> bool:
        """Whether the agent can act, going by the tool list or, without one, by any sign of it."""
        if self.transcript.tools or self.actions or any(s.tool_calls for s in self._history):
            return True
        unlisted = self.transcript.tools is None
        return self.instructions.mention_tools or (unlisted and _OWN_TOOLS.found(self.reply.plain))

    def finishes(self, call: ToolCall) -> bool:
        return ends_task(call, self.settings.finishing_tools)

    def earlier(self) -> Iterator["TaskContext"]:
        """The conversation's earlier tasks, the latest first."""
        starts = task_starts(self._history, self.settings.finishing_tools)
        end = self.start
        for start in reversed(starts):
            start += self._history_start
            earlier = replace(self.transcript, steps=self.steps[:end], start=start, reported=None)
            if (task := TaskContext(earlier, self.settings, self.reader)).replies:
                yield task
            end = start

    @property
    def _history_start(self) -> int:
        return max(0, self.start - HISTORY_STEPS)

    @cached_property
    def _history(self) -> list[Step]:
        return self.steps[self._history_start : self.start]

    @cached_property
    def _last_words(self) -> tuple[TaskContract | None, str]:
        finishing = self.settings.finishing_tools
        documents = [
            c.arguments for c in self.last.tool_calls if is_finishing_tool(c.name, finishing)
        ]
        text = without_reasoning(self.last.text).strip()
        if contract := contract_in(json_object(text)):
            return contract, ""
        for document in documents:
            if contract := contract_in(document):
                return contract, text
        contract, rest = split_contract(text)
        if contract:
            return contract, rest
        return split_contract("\n".join([unwrapped(text), *map(words_in, documents)]))
