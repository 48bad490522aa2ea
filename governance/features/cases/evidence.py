"""What a reviewer sees of one task: the claim, what bears on it, and the steps."""

import re
from collections import Counter
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Literal

from pydantic import Field

from governance.core.erasure import erasures
from governance.core.operation import Answer
from governance.core.store import Store
from governance.core.transcripts import INCOMPLETE, read_transcripts
from governance.features.cases.members import Member
from governance.features.tasks.operations import judge_opinions
from governance.features.tasks.search import Match, Search
from sidecar.events import TaskRecord
from sidecar.signals import Explanation, ResultSummary, claim_and_evidence, explain, failed_steps
from sidecar.signals.assessment import CHARACTERS_PER_TOKEN
from sidecar.signals.checks.tools import inner_call
from sidecar.signals.text.wrapped import unwrapped
from sidecar.text import one_line
from sidecar.transcript import Role, Step, ToolCall, Transcript, exchanges
from sidecar.vocabulary import StopReason

_QUOTE_LENGTH = 1200
_TIMELINE_STEPS = 60
_LINE_LENGTH = 160
_TOOLS = 40
_CODE = re.compile(r"```\w{0,20}(.*?)```", re.DOTALL)
_CODE_LENGTH = 90
_ARGUMENTS_LENGTH = 240
_NEARBY = """BETWEEN {time:DateTime64(6, 'UTC')} - INTERVAL 1 DAY
    AND {time:DateTime64(6, 'UTC')} + INTERVAL 1 DAY"""
_USUAL_TOOLS = f"""
SELECT JSONExtractString(raw, 'body', 'tool') AS tool FROM events
WHERE type = 'tool_result' AND time {_NEARBY} AND task_id IN (
    SELECT task_id FROM task_rows WHERE stopped_at {_NEARBY} AND tool_calls > 0
    AND agent = {{agent:String}} AND ifNull(category, '') = {{category:String}} LIMIT 100)
GROUP BY tool ORDER BY uniq(task_id) DESC, tool LIMIT {_TOOLS}
"""

Availability = Literal["kept", "not_kept", "erased", "expired", "incomplete", "no_record"]
ABSENCES: dict[Availability, str] = {
    "not_kept": "The transcript wasn't kept.",
    "erased": "The transcript was erased on request.",
    "expired": "The transcript has expired.",
    "incomplete": INCOMPLETE,
    "no_record": "The task is still running, or its record has expired.",
}


class TimelineStep(Answer):
    step: int
    role: Role
    text: str
    is_error: bool
    context_tokens: int = Field(description="As reported, or else estimated.")
    marks: list[str] = Field(description="What the signals found here.")


class TaskEvidence(Answer):
    task_id: str
    content: Availability
    stopped_at: datetime | None = None
    record: TaskRecord | None = Field(None, description="Null in a blind review.")
    request: str = ""
    before: str = Field("", description="What the agent had just said, in the task before.")
    reply: str = Field("", description="The agent's last words.")
    claim: str = Field("", description="The key sentence among them.")
    results: list[ResultSummary] = []
    tools: list[str] = Field([], description="Those on offer, where the source says.")
    usual_tools: list[str] = Field(
        [], description="Where it doesn't and they matter, those of the agent's other tasks."
    )
    called: dict[str, int] = Field({}, description="How often each tool was called.")
    explanations: list[Explanation] = []
    match: Match | None = Field(None, description="Where a search's phrase first occurs.")
    steps: int = 0
    timeline: list[TimelineStep] = Field([], description="The task's last steps.")


class TaskTranscript(Answer):
    content: Availability
    transcript: Transcript | None = None
    marks: dict[int, list[str]] = Field({}, description="What the signals found, by step.")
    failed_steps: list[int] = []


def record_of(store: Store, member: Member) -> TaskRecord | None:
    at_its_time = " AND stopped_at = {time:DateTime64(6, 'UTC')}" if member.stopped_at else ""
    # Without FINAL, the other columns are read only where the id matches.
    rows = store.rows(
        f"SELECT * FROM task_rows WHERE task_id = {{id:String}}{at_its_time}",
        id=member.task_id,
        time=member.stopped_at,
    )
    last = max(rows, key=lambda row: (row["revision"], row["retracted"]), default=None)
    return TaskRecord.model_validate(last) if last and not last["retracted"] else None


def _content(store: Store, record: TaskRecord | None) -> tuple[Availability, Transcript | None]:
    if record is None:
        return "no_record", None
    found = read_transcripts(store, [record.task_id])
    if transcript := found.whole.get(record.task_id):
        return "kept", transcript
    if found.incomplete:
        return "incomplete", None
    erasure = erasures(store).get(record.subject or "")
    if erasure and erasure.covers_task(record.stopped_at):  # A held transcript is erased too.
        return "erased", None
    return "expired" if record.content_kept else "not_kept", None


def task_transcript(store: Store, member: Member, *, is_blind: bool) -> TaskTranscript:
    record = record_of(store, member)
    content, transcript = _content(store, record)
    if not (record and transcript):
        return TaskTranscript(content=content)
    return TaskTranscript(
        content=content,
        transcript=replace(transcript, steps=anonymized(transcript.steps))
        if is_blind
        else transcript,
        marks={} if is_blind else _marks(record),
        failed_steps=sorted(failed_steps(transcript)),
    )


def anonymized(steps: list[Step]) -> list[Step]:
    """Without the model's name and API, or the call ids, whose format reveals the provider."""
    return [
        replace(step, model=None, api=None, call_id=None, tool_calls=calls)
        for step in steps
        for calls in [[replace(call, id=None) for call in step.tool_calls]]
    ]


def task_evidence(
    store: Store,
    member: Member,
    record: TaskRecord | None,
    *,
    is_blind: bool = False,
    search: Search | None = None,
) -> TaskEvidence:
    content, transcript = _content(store, record)
    shown = TaskEvidence(task_id=member.task_id, content=content)
    if record is None:
        return shown
    shown.stopped_at = record.stopped_at if record.dated else None
    marks: dict[int, list[str]] = {}
    if not is_blind:
        by_judge, marks = _judge_findings(store, record), _marks(record)
        shown.record, shown.explanations = record, [*by_judge, *explain(record, transcript)]
        for each in by_judge:
            marks.setdefault(each.step or 0, []).append("judge")
    if transcript is None:
        return shown
    # Which result decided is a verdict too.
    hidden: dict[str, object] = {"evidence_step": None, "review_rules": []} if is_blind else {}
    beside = claim_and_evidence(record.model_copy(update=hidden), transcript)
    calls = {each.result_step or each.call_step: each.call for each in exchanges(transcript.steps)}
    shown.results = [
        replace(each, arguments=arguments_of(inner_call(calls[each.step])))
        if each.step in calls
        else each
        for each in beside.results
    ]
    shown.tools = [tool.name for tool in transcript.tools or []][:_TOOLS]
    steps = transcript.task_steps
    called = Counter(inner_call(call).name for step in steps for call in step.tool_calls)
    shown.called = dict(called.most_common(_TOOLS))
    lacks_tool = record.stop_reason is StopReason.UNAVAILABLE_TOOL and not is_blind
    if transcript.tools is None and (lacks_tool or not called):
        shown.usual_tools = _usual_tools(store, record)
    replies = (s.text for s in reversed(steps) if s.role is Role.ASSISTANT and s.text.strip())
    shown.request = _cut(next((s.text for s in steps if s.role is Role.USER), ""))
    shown.claim = "" if is_blind or beside.claim.startswith("```") else beside.claim
    shown.reply = _around(unwrapped(next(replies, "")), shown.claim)
    previous = transcript.steps[max(transcript.start - 1, 0) : transcript.start]
    said = (unwrapped(step.text).strip() for step in previous if step.role is Role.ASSISTANT)
    shown.before = next(said, "")[-_QUOTE_LENGTH:]
    shown.match = search.first_match(transcript) if search else None
    shown.steps = len(steps)
    shown.timeline = _timeline(transcript, marks)
    return shown


def _usual_tools(store: Store, record: TaskRecord) -> list[str]:
    about = {"agent": record.agent, "category": record.category or "", "time": record.stopped_at}
    return [row["tool"] for row in store.rows(_USUAL_TOOLS, **about)]


def _judge_findings(store: Store, record: TaskRecord) -> list[Explanation]:
    verdicts, reasons = judge_opinions(store, record.task_id)
    return [
        Explanation(
            "judge",
            " ".join([f"The judge ({verdict.judge}) finds {kind}.", *reasons[-1:]]),
            finding.step,
        )
        for verdict in verdicts
        if verdict.revision == record.revision
        for finding in verdict.findings
        for kind in [finding.kind.replace("_", " ")]
    ]


def arguments_of(call: ToolCall) -> str:
    """The only argument, such as a command, needs no name and gets the room of several."""
    if len(call.arguments) == 1:
        return one_line(str(*call.arguments.values()), _ARGUMENTS_LENGTH)
    room = max(_ARGUMENTS_LENGTH // max(len(call.arguments), 1), 40)
    named = islice(call.arguments.items(), 8)
    return ", ".join(f"{name[:40]}={one_line(str(value), room)}" for name, value in named)


def _cut(text: str) -> str:
    text = text.strip()
    return text if len(text) <= _QUOTE_LENGTH else text[: _QUOTE_LENGTH - 1] + "…"


def _around(reply: str, claim: str) -> str:
    """A long reply is cut so as to keep its key sentence, and its code is shortened."""
    reply = _CODE.sub(lambda block: one_line(block[1], _CODE_LENGTH), reply[: 20 * _QUOTE_LENGTH])
    start = reply.find(claim[:40]) - _QUOTE_LENGTH // 4
    return _cut("…" + reply[start:] if start > _QUOTE_LENGTH // 2 else reply)


def _marks(record: TaskRecord) -> dict[int, list[str]]:
    marks: dict[int, list[str]] = {}
    cited = [("evidence", record.evidence_step), ("claim", record.claim_step)]
    for name, step in [*((each.kind, each.step) for each in record.findings), *cited]:
        if step is not None:
            marks.setdefault(step, []).append(name)
    return marks


def context_lengths(steps: list[Step]) -> list[int]:
    """The tokens before each step: the last reported count, plus an estimate of what followed."""
    lengths, tokens = [], 0
    for step in steps:
        if step.context_tokens is not None:
            tokens = step.context_tokens
        lengths.append(tokens)
        size = len(step.text) + sum(len(str(call.arguments)) for call in step.tool_calls)
        tokens = size // CHARACTERS_PER_TOKEN + (0 if step.compaction else tokens)
    return lengths


def _timeline(transcript: Transcript, marks: dict[int, list[str]]) -> list[TimelineStep]:
    steps, failed = transcript.steps, failed_steps(transcript)
    lengths = context_lengths(steps)
    return [
        TimelineStep(
            step=index,
            role=steps[index].role,
            text=_step_summary(steps[index]),
            is_error=index in failed,
            context_tokens=lengths[index],
            marks=marks.get(index, []),
        )
        for index in range(max(transcript.start, len(steps) - _TIMELINE_STEPS), len(steps))
    ]


def _step_summary(step: Step) -> str:
    text = unwrapped(step.text) if step.role is Role.ASSISTANT else step.text
    calls = (f"{call.name}({arguments_of(call)})" for call in step.tool_calls[:4])
    return " ".join((", ".join(calls) or text[: 4 * _LINE_LENGTH]).split())[:_LINE_LENGTH]
