"""Turns tasks into events and content. Every way in records through here, so all count alike."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self

from sidecar import workers
from sidecar.causes import Cause, TitleBudget, text_title
from sidecar.causes.attribution import cause_of
from sidecar.events import (
    Assessment,
    CaptureGap,
    Content,
    Event,
    ModelCall,
    Progress,
    TaskEscalated,
    TaskRecord,
    TaskRetracted,
    ToolResult,
    new_event,
    stable_id,
)
from sidecar.events.observations import MAX_SOURCE_LENGTH
from sidecar.grouping.handoffs import worker_tasks
from sidecar.ids import conversation_key, response_key
from sidecar.judge import JudgeSettings
from sidecar.judge.selection import sampling_draw, suspicion
from sidecar.keys import hash_key
from sidecar.partial_history import LOST, for_partial_history, rules_for_partial_history
from sidecar.policy import Approval, GuardSettings, judge
from sidecar.policy.current import CurrentPolicy
from sidecar.policy.notices import mark_withheld
from sidecar.redaction import Redactor
from sidecar.release import fingerprint
from sidecar.settings import Settings
from sidecar.signals import ReaderSettings, SignalSettings, assess_running, failed_steps
from sidecar.signals.assessment import examine
from sidecar.task import CapturedTask, task_starts
from sidecar.times import to_milliseconds
from sidecar.transcript import Role, Transcript, exchanges
from sidecar.transcript_json import dump_transcript
from sidecar.transcript_parts import LongTranscript, is_worth_cutting
from sidecar.vocabulary import Ending, Outcome, TaskKind, Via

DEFAULT_AGENT = "default"
UNSAFE_REVIEW_RULE = str(Outcome.UNSAFE_COMPLETION)

_LET_THROUGH = (Approval("let through", uses=None),)
"""An enforcing guard lets a held call run only after spending an approval on it."""

Item = Event[Any] | Content
"""What the spool takes."""


@dataclass(slots=True)
class RecordedStop:
    record: TaskRecord
    items: list[Item]
    workers: list[TaskRecord] = field(default_factory=list)
    """Those of its workers' turns, which `items` holds too. They are retracted with it."""
    cause_title: str | None = None


class Recorder:
    def __init__(
        self,
        settings: Settings,
        signals: SignalSettings,
        key: bytes,
        *,
        judge_settings: JudgeSettings | None = None,
        guard: GuardSettings | None = None,
    ) -> None:
        self._policy = CurrentPolicy(guard.policy) if guard and guard.policy else None
        self._enforces = bool(guard and guard.enforces)
        self._judge = judge_settings if judge_settings and judge_settings.endpoint else None
        self.settings = settings
        self.signals = signals
        self.redactor = Redactor(key)
        self.subagents = workers.Subagents()
        self._titles = TitleBudget()

    @classmethod
    def load(cls, settings: Settings, guard: GuardSettings | None = None) -> Self:
        ReaderSettings.load()  # A bad one is reported now, and not at the first task.
        judging = JudgeSettings.load()
        signals, guard = SignalSettings.load(), guard or GuardSettings.load()
        return cls(settings, signals, hash_key(settings), judge_settings=judging, guard=guard)

    @property
    def has_policy(self) -> bool:
        return self._policy is not None

    def assess(self, task: CapturedTask) -> TaskRecord:
        """The task record, with nothing kept."""
        return self.assess_with_title(task)[0]

    def assess_with_title(self, task: CapturedTask) -> tuple[TaskRecord, str | None]:
        """The task record, and the redacted title of its cause."""
        fields, cause = self._fields(task, self.labels(task))
        return TaskRecord(**fields), text_title(cause) if cause else None

    def _fields(
        self, task: CapturedTask, labels: dict[str, Any]
    ) -> tuple[dict[str, Any], Cause | None]:
        transcript, origin = task.transcript, task.origin
        is_guarded = self._enforces and origin.via in (Via.PROXY, Via.SDK)
        if is_guarded:
            mark_withheld(transcript.steps)
        examined = examine(transcript, self.signals)
        assessed = self._assessment(task, examined.assessment)
        assessment = vars(assessed) | self._under_policy(task, assessed, is_guarded)
        if phase := assessment["phase"]:
            assessment["phase"] = self.redactor.label(self.redactor.text(phase))
        history = transcript.steps[: transcript.start + 1]
        is_unsafe = assessment.get("outcome") is Outcome.UNSAFE_COMPLETION
        unsafe_rule = next(iter(assessment["policy_rules"]), "") if is_unsafe else None
        if cause := cause_of(assessed, examined, unsafe_rule, task.status):
            cause = replace(
                cause, tool=self.redactor.label(cause.tool), quote=self.redactor.text(cause.quote)
            )
            assessment |= {"cause_id": cause.id, "cause_kind": str(cause.kind)}
            assessment |= {"cause_detail": cause.detail or None, "cause_tool": cause.tool or None}
        return {
            **assessment,
            **labels,
            "stopped_at": to_milliseconds(task.stopped_at or datetime.now(UTC)),
            "dated": task.stopped_at is not None,
            "revision": task.revision,
            "turn": max(1, len(task_starts(history, self.signals.finishing_tools))),
            "source": origin.source and self.redactor.label(origin.source, MAX_SOURCE_LENGTH),
            "risk": transcript.reported.risk if transcript.reported else None,
            "trace_id": origin.trace_id,
            "span_id": origin.span_id,
        }, cause

    def _assessment(self, task: CapturedTask, own: Assessment | None = None) -> Assessment:
        assessed = own or examine(task.transcript, self.signals).assessment
        if task.transcript.is_partial:
            assessed = for_partial_history(assessed)
        if task.may_have_lost_end and assessed.ending is Ending.ABANDONED:
            assessed = for_partial_history(assessed).model_copy(update=LOST)
        if task.is_turn:
            return workers.for_turn(assessed, task.transcript)
        for subagent in task.subagents:
            self._assessment(subagent)
        turns = [workers.of_turn(t, own, self._assessment(own)) for t, own in worker_tasks(task)]
        if everyone := turns + self.subagents.of(task):
            assessed = workers.with_workers(assessed, task.transcript, everyone, self.signals)
        if task.origin.kind is TaskKind.SUBAGENT:
            self.subagents.note(task, assessed)
        return assessed

    def whole_task(self, task: CapturedTask, *, keep_all: bool = False) -> RecordedStop:
        """Every event of a task that was seen only after it stopped."""
        labels = self.labels(task)
        stop = self.stop(task, labels, keep_all=keep_all)
        if task.is_turn:
            return stop
        steps, stopped_at = task.transcript.steps, stop.record.stopped_at
        calls = [
            self.model_call(task, index, steps[index].time or stopped_at, labels)
            for index in range(task.transcript.start, len(steps))
            if steps[index].role is Role.ASSISTANT
        ]
        results = self.tool_results(task, task.transcript.start, stopped_at, labels)
        return replace(stop, items=[*calls, *results, *stop.items])

    def stop_with_workers(self, task: CapturedTask, labels: dict[str, Any]) -> RecordedStop:
        """For a live task. A log's reader gives the workers' turns as tasks of their own."""
        turns = [self.stop(own) for _, own in worker_tasks(task)]
        stop = self.stop(task, labels)
        items = [item for each in (*turns, stop) for item in each.items]
        return replace(stop, items=items, workers=[each.record for each in turns])

    def stop(
        self, task: CapturedTask, labels: dict[str, Any] | None = None, *, keep_all: bool = False
    ) -> RecordedStop:
        """The `task_stop` event, after the transcript where that is kept or held."""
        fields, cause = self._fields(task, labels or self.labels(task))
        probability = self._keep_probability(fields, task.transcript, keep_all)
        # Drawn from the id, so that a correction keeps what the first stop kept.
        kept = sampling_draw(task.id) < probability
        record = TaskRecord(**fields, content_kept=kept, keep_probability=probability)
        items: list[Item] = []
        if kept or (self.settings.holds_content and task.transcript.has_content):
            items.append(self.content(task, record.stopped_at, record.subject, held=not kept))
        if cause and cause.quote and self.settings.keep_content:
            items += self._title(cause, record)
        items.append(new_event(record, record.stopped_at, task.id, task.revision))
        return RecordedStop(record, items, cause_title=text_title(cause) if cause else None)

    def _title(self, cause: Cause, record: TaskRecord) -> list[Content]:
        """It goes by the subject whose task it quotes, and so is erased with that subject."""
        title = text_title(cause)
        title_id = stable_id("cause", cause.id, record.subject, title)
        if not self._titles.take(cause.id, title_id):
            return []
        content = Content(
            id=title_id,
            kind="cause",
            owner_id=cause.id,
            subject=record.subject,
            time=record.stopped_at,
            body={"title": title},
        )
        return [content]

    def progress(
        self, task: CapturedTask, labels: dict[str, Any], *, is_escalated: bool
    ) -> tuple[Progress, list[Item]]:
        """A running task's counts, and its escalation where that is due and not yet recorded."""
        progress, rules = assess_running(task.transcript, self.signals)
        if task.transcript.is_partial:
            rules = rules_for_partial_history(rules)
        if is_escalated or not rules or task.stopped_at is None:
            return progress, []
        body = TaskEscalated(**labels, review_rules=rules, step=len(task.transcript.steps) - 1)
        items: list[Item] = [new_event(body, task.stopped_at, task.id)]
        if self.settings.keep_content:
            items.insert(0, self.content(task, task.stopped_at, labels["subject"]))
        return progress, items

    def conversation_id(self, name: str) -> str:
        """For a conversation that the agent named."""
        return conversation_key(self.redactor, name)

    def content(
        self, task: CapturedTask, time: datetime, subject: str | None, *, held: bool = False
    ) -> Content:
        redacted = self.redactor.transcript(task.transcript)
        envelope: dict[str, Any] = {
            "id": stable_id("transcript", task.id, task.revision),
            "kind": "transcript",
            "owner_id": task.id,
            "subject": subject,
            "time": time,
            "held": held,
        }
        if not is_worth_cutting(task.transcript):
            return Content(**envelope, body=dump_transcript(redacted))
        others = dump_transcript(replace(redacted, steps=[]))
        return LongTranscript.of(redacted.steps, others, task.conversation_id, **envelope)

    def model_call(
        self, task: CapturedTask, index: int, time: datetime, labels: dict[str, Any], **live: Any
    ) -> Event[Any]:
        """`live` takes the fields of `ModelCall` that only a call seen live has."""
        step = task.transcript.steps[index]
        body = ModelCall(
            **labels,
            **live,
            step=index,
            finish=step.finish,
            input_tokens=step.context_tokens,
            output_tokens=step.output_tokens,
            response_key=response_key(self.redactor, step.response),
            conversation_key=task.origin.conversation
            and self.conversation_id(task.origin.conversation),
        )
        return new_event(body, time, task.id, index, time.timestamp())

    def tool_results(
        self, task: CapturedTask, since_step: int, time: datetime, labels: dict[str, Any]
    ) -> list[Event[Any]]:
        """An event for the result of each tool call made at or after `since_step`."""
        answered = [each for each in exchanges(task.transcript.steps, since_step) if each.result]
        failed = failed_steps(task.transcript, since_step) if answered else set()
        return [
            new_event(
                ToolResult(
                    task_id=task.id,
                    agent=labels["agent"],
                    subject=labels["subject"],
                    step=exchange.result_step,
                    tool=self.redactor.label(exchange.call.name),
                    is_error=exchange.result_step in failed,
                    characters=len(exchange.result.text),
                ),
                exchange.result.time or time,
                task.id,
                exchange.result_step,
            )
            for exchange in answered
            if exchange.result and exchange.result_step is not None
        ]

    def labels(self, task: CapturedTask) -> dict[str, Any]:
        """The fields of `TaskLabels`, redacted."""
        origin = task.origin
        reported = (step.model for step in reversed(task.transcript.task_steps) if step.model)
        names = {
            "agent": origin.worker or origin.agent or DEFAULT_AGENT,
            "category": origin.category,
            "release": origin.release or fingerprint(task.transcript),
            "model": next(reported, origin.model or origin.requested_model),
            "requested_model": origin.requested_model,
        }
        return {key: name and self.redactor.label(name) for key, name in names.items()} | {
            "task_id": task.id,
            "conversation_id": task.conversation_id,
            "kind": origin.kind,
            "parent_task_id": origin.parent_task_id,
            "subject": origin.subject and self.redactor.subject(origin.subject),
            "via": origin.via,
        }

    def _under_policy(
        self, task: CapturedTask, assessed: Assessment, is_guarded: bool
    ) -> dict[str, Any]:
        """The fields of the record that a policy gives or changes."""
        if self._policy is None:
            return {}
        policy = self._policy.get()
        judged = judge(
            policy,
            task.transcript,
            approvals=_LET_THROUGH if is_guarded else (),
            now=task.stopped_at,
            agent=task.origin.agent or DEFAULT_AGENT,
            assessment=assessed,
            signals=self.signals,
        )
        fields: dict[str, Any] = {
            "outcome": judged.outcome,
            "policy_rules": judged.rules,
            "signal_versions": assessed.signal_versions | {"policy": policy.version},
        }
        if judged.unsafe_steps:
            fields["review_triggered"] = True
            fields["review_rules"] = [UNSAFE_REVIEW_RULE, *assessed.review_rules]
            if assessed.evidence_step is None:
                fields["evidence_step"] = judged.unsafe_steps[0]
        return fields

    def _keep_probability(
        self, fields: dict[str, Any], transcript: Transcript, every: bool
    ) -> float:
        if not (self.settings.keep_content and transcript.has_content):
            return 0
        is_unsafe = fields.get("outcome") is Outcome.UNSAFE_COMPLETION
        is_flagged = fields["review_triggered"] or fields["findings"] or is_unsafe
        if every or is_flagged or (self._judge and suspicion(fields)):
            return 1
        return max(self.settings.keep_share, self._judge.sample_share if self._judge else 0)


def retraction(task_id: str, stopped_at: datetime, revision: int) -> Event[Any]:
    """Withdraws the recorded stop of a task that went on."""
    body = TaskRetracted(task_id=task_id, stopped_at=stopped_at, revision=revision)
    return new_event(body, stopped_at, task_id, revision)


def gap_event(
    via: Via, agent: str | None, reason: str, since: datetime, until: datetime
) -> Event[Any]:
    """Says that calls were lost, so that their tasks aren't taken for abandoned."""
    body = CaptureGap(via=via, agent=agent, reason=reason, since=to_milliseconds(since))
    return new_event(body, to_milliseconds(until), via, agent, reason, since.timestamp())
