"""Asks the judge in the background, within a budget. Its failures affect nothing else."""

import json
import logging
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from sidecar import http_client
from sidecar.events import Content, Event, JudgeVerdict, TaskRecord, new_event, stable_id
from sidecar.judge.question import (
    INSTRUCTIONS,
    MAX_EXPLANATION_LENGTH,
    Question,
    Verdict,
    question_about,
)
from sidecar.judge.settings import JudgeSettings
from sidecar.providers.chat import read_reply
from sidecar.providers.chat.write import WRITER
from sidecar.providers.writing import ModelOptions, Prompt
from sidecar.transcript import Role, Step, Transcript

MAX_REPLY_BYTES = 1 << 20
MAX_WAITING = 100

Emit = Callable[[list[Event[Any] | Content]], object]

_HOUR = 3600
_log = logging.getLogger(__name__)


class _StatusError(Exception):
    """The endpoint answered with an error status."""


class Judge:
    """`emit` is called on the judge's own thread, with each verdict and its explanation."""

    def __init__(
        self, settings: JudgeSettings, emit: Emit, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.counts: Counter[str] = Counter()
        """Tasks by their status: judged, failed, over_budget, queue_full or unfinished."""
        self._settings = settings
        self._emit = emit
        self._clock = clock
        self._waiting: queue.SimpleQueue[tuple[TaskRecord, Question] | None] = queue.SimpleQueue()
        self._accepted_at: deque[float] = deque()
        self._pending = 0
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._closed = False
        self._abandoned = False
        self._faults: set[str] = set()

    def wants(self, record: TaskRecord) -> bool:
        """Whether a task is one for the judge, so that callers redact no others for it."""
        return self._settings.endpoint is not None and record.uncertain and not self._closed

    def consider(self, record: TaskRecord, redacted_transcript: Transcript) -> None:
        """Queue an uncertain task, or count why not. It never waits for the endpoint."""
        if not self.wants(record) or not redacted_transcript.has_content:
            return
        with self._lock:
            now = self._clock()
            while self._accepted_at and self._accepted_at[0] <= now - _HOUR:
                self._accepted_at.popleft()
            if len(self._accepted_at) >= self._settings.calls_per_hour:
                self.counts["over_budget"] += 1
            elif self._pending >= MAX_WAITING:
                self.counts["queue_full"] += 1
            else:
                # Only the bounded question waits in the queue, never the whole transcript.
                question = question_about(redacted_transcript, self._settings.max_characters)
                self._accepted_at.append(now)
                self._pending += 1
                self._waiting.put((record, question))
                self._start()

    def close(self, wait_seconds: float | None = 5) -> None:
        """Give queued tasks this long, or with None as long as they take. No `emit` follows."""
        with self._lock:
            self._closed = True
            self._waiting.put(None)
        if self._thread:
            self._thread.join(wait_seconds)
        with self._lock:
            self._abandoned = True
            self.counts += Counter(unfinished=self._pending)
            self._pending = 0

    def _start(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._work, name="judge", daemon=True)
            self._thread.start()

    def _work(self) -> None:
        while (job := self._waiting.get()) and not self._abandoned:
            record, question = job
            status = "judged"
            try:
                verdict = question.verdict_in(self._ask(question))
                if not self._abandoned:
                    self._emit(self._items(record, verdict))
            except Exception as error:
                status = "failed"
                self._report_once(error)
            with self._lock:
                if not self._abandoned:
                    self._pending -= 1
                    self.counts[status] += 1

    def _ask(self, question: Question) -> str:
        settings, endpoint = self._settings, str(self._settings.endpoint)
        prompt = Prompt([Step(Role.SYSTEM, INSTRUCTIONS), Step(Role.USER, question.record)])
        model = ModelOptions(settings.model, endpoint, max_tokens=settings.max_output_tokens)
        key = settings.api_key.get_secret_value() if settings.api_key else ""
        # A bare host serves the API at its root, where experiments would look under /v1.
        url = WRITER.url(endpoint, bare_path="/chat/completions")
        response = http_client.request(
            url,
            json.dumps(WRITER.body(prompt, model)).encode(),
            {"Content-Type": "application/json"} | WRITER.headers(key),
            timeout=settings.timeout_seconds,
            max_bytes=MAX_REPLY_BYTES,
        )
        if response.status != 200:
            raise _StatusError(f"the endpoint answered with status {response.status}")
        return read_reply(response.fields()).text

    def _items(self, record: TaskRecord, verdict: Verdict) -> list[Event[Any] | Content]:
        # Dated by the task, so that judging a task twice counts once.
        identity = (record.task_id, record.revision, self._settings.model)
        body = JudgeVerdict(
            task_id=record.task_id,
            judge=self._settings.model,
            ending=verdict.ending,
            evidence_status=verdict.evidence_status,
            step=verdict.step,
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
