"""Asks the judge in the background, within a budget. Its failures affect nothing else."""

import json
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sidecar import http_client
from sidecar.events import Content, Event, JudgeVerdict, TaskRecord, new_event, stable_id
from sidecar.judge.question import (
    INSTRUCTIONS,
    MAX_EXPLANATION_LENGTH,
    JudgeAnswer,
    Question,
    question_about,
)
from sidecar.judge.selection import HOUR, HourlyBudget, suspicion
from sidecar.judge.settings import JudgeSettings
from sidecar.providers.chat import read_reply
from sidecar.providers.chat.write import WRITER
from sidecar.providers.sse import Json
from sidecar.providers.writing import ModelOptions, Prompt
from sidecar.transcript import Role, Step, Transcript
from sidecar.vocabulary import TaskKind

MAX_REPLY_BYTES = 1 << 20
MAX_WAITING = 100
MAX_WAITING_IN_IMPORT = 1000

Emit = Callable[[list[Event[Any] | Content]], object]

_RECHECK_SECONDS = 5
_log = logging.getLogger(__name__)


class _StatusError(Exception):
    """The endpoint answered with an error status."""


@dataclass(frozen=True, slots=True)
class _Job:
    """Only the bounded question waits, never the whole transcript."""

    record: TaskRecord
    question: Question
    rank: float
    added_at: float
    sampling_probability: float | None
    """Set for a task of the random share, whose call is already spent."""


class Judge:
    """`emit` is called on the judge's own thread, with each verdict and its explanation.

    Tasks wait for up to an hour, and each call that comes free goes to the most suspicious. Unless
    `is_live`, judging starts at `close`, so that it chooses among all of them.
    """

    def __init__(
        self,
        settings: JudgeSettings,
        emit: Emit,
        clock: Callable[[], float] = time.monotonic,
        *,
        is_live: bool = True,
    ) -> None:
        self.counts: Counter[str] = Counter()
        """Tasks by their status: judged, failed, over_budget, queue_full or unfinished."""
        self._settings = settings
        self._emit = emit
        self._clock = clock
        self._is_live = is_live
        self._budget = HourlyBudget(settings)
        self._room = MAX_WAITING if is_live else MAX_WAITING_IN_IMPORT
        self._waiting: dict[str, _Job] = {}
        self._is_asking = False
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._closed = False
        self._abandoned = False
        self._faults: set[str] = set()
        self._amendments: Json = {}

    def consider(self, record: TaskRecord, redacted: Callable[[], Transcript] | None) -> None:
        """Take every stopped task, with its transcript if kept. It never waits for the endpoint."""
        if self._settings.endpoint is None:
            return
        with self._changed:
            now = self._clock()
            if self._closed or record.kind is TaskKind.AUXILIARY:
                return
            probability = self._budget.draw(record.task_id, now)
            rank = math.inf if probability else suspicion(vars(record))
            if not (rank and redacted and self._makes_room(record.task_id, rank)):
                return
            question = question_about(redacted(), self._settings.max_characters)
            self._waiting[record.task_id] = _Job(record, question, rank, now, probability)
            if self._is_live:
                self._start()

    def close(self, wait_seconds: float | None = 5) -> None:
        """Give waiting tasks this long, or with None as long as they take. No `emit` follows."""
        with self._changed:
            self._closed = True
            if self._waiting or self._thread:
                self._start()
        if self._thread:
            self._thread.join(wait_seconds)
        with self._changed:
            self._abandoned = True
            self.counts += Counter(unfinished=len(self._waiting) + self._is_asking)
            self._waiting, self._is_asking = {}, False

    def _makes_room(self, task_id: str, rank: float) -> bool:
        if len(self._waiting) < self._room or task_id in self._waiting:
            return True
        self.counts["queue_full"] += 1
        least = min(self._waiting.values(), key=lambda job: job.rank)
        if least.rank < rank:
            del self._waiting[least.record.task_id]
        return least.rank < rank

    def _start(self) -> None:
        self._changed.notify()
        if self._thread is None:
            self._thread = threading.Thread(target=self._work, name="judge", daemon=True)
            self._thread.start()

    def _next(self) -> _Job | None:
        """Wait for a task and the budget for it. None once closed and out of tasks or budget."""
        with self._changed:
            while True:
                now = self._clock()
                if self._is_live:
                    self._drop([j for j in self._waiting.values() if j.added_at < now - HOUR])
                job = max(self._waiting.values(), key=lambda job: job.rank, default=None)
                if job and (
                    job.sampling_probability or self._budget.spend(now, is_last_round=self._closed)
                ):
                    self._is_asking = True
                    return self._waiting.pop(job.record.task_id)
                if self._closed:
                    self._drop(list(self._waiting.values()))
                    return None
                self._changed.wait(_RECHECK_SECONDS if job else None)

    def _drop(self, jobs: list[_Job]) -> None:
        for job in jobs:
            del self._waiting[job.record.task_id]
            self.counts["over_budget"] += 1

    def _work(self) -> None:
        while job := self._next():
            status = "judged"
            try:
                verdict = job.question.verdict_in(self._ask(job.question))
                if not self._abandoned:
                    self._emit(self._items(job, verdict))
            except Exception as error:
                status = "failed"
                self._report_once(error)
            with self._changed:
                if not self._abandoned:
                    self._is_asking = False
                    self.counts[status] += 1

    def _ask(self, question: Question) -> str:
        settings, endpoint = self._settings, str(self._settings.endpoint)
        prompt = Prompt([Step(Role.SYSTEM, INSTRUCTIONS), Step(Role.USER, question.record)])
        model = ModelOptions(settings.model, endpoint, max_tokens=settings.max_output_tokens)
        key = settings.api_key.get_secret_value() if settings.api_key else ""
        # A bare host serves the API at its root, where experiments would look under /v1.
        url = WRITER.url(endpoint, bare_path="/chat/completions")
        for _ in range(2):
            body = WRITER.body(prompt, model, self._amendments)
            response = http_client.request(
                url,
                json.dumps(body).encode(),
                {"Content-Type": "application/json"} | WRITER.headers(key),
                timeout=settings.timeout_seconds,
                max_bytes=MAX_REPLY_BYTES,
            )
            error = response.body.decode(errors="replace") if response.status == 400 else ""
            if not (changes := WRITER.amend(error, body)):
                break
            self._amendments = changes
        if response.status != 200:
            raise _StatusError(f"the endpoint answered with status {response.status}")
        return read_reply(response.fields()).text

    def _items(self, job: _Job, verdict: JudgeAnswer) -> list[Event[Any] | Content]:
        record = job.record
        opens_case = self._settings.open_cases and not record.review_triggered
        # Dated by the task, so that judging a task twice counts once.
        identity = (record.task_id, record.revision, self._settings.model)
        body = JudgeVerdict(
            task_id=record.task_id,
            judge=self._settings.model,
            ending=verdict.ending,
            evidence_status=verdict.evidence_status,
            step=verdict.step,
            findings=verdict.findings,
            review_rules=[finding.kind for finding in verdict.findings if opens_case],
            sampling_probability=job.sampling_probability,
            agent=record.agent,
            category=record.category,
            revision=record.revision,
        )
        explanation = Content(
            id=stable_id("explanation", *identity),
            kind="explanation",
            owner_id=record.task_id,
            subject=record.subject,
            time=record.stopped_at,
            body={"text": verdict.explanation[:MAX_EXPLANATION_LENGTH]},
        )
        return [explanation, new_event(body, record.stopped_at, *identity)]

    def _report_once(self, error: Exception) -> None:
        """Messages of errors may quote the reply or the URL, so only their kind is logged."""
        cause = type(error).__name__
        if isinstance(error, _StatusError | http_client.NoAnswerError):
            cause = str(error)
        elif isinstance(error, ValueError | LookupError | TypeError):
            cause = "its reply held no verdict that cites a step"
        if cause not in self._faults:
            self._faults.add(cause)
            _log.warning("The judge failed (%s). The task's assessment stands.", cause)
