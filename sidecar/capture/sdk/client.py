"""The SDK's entry point."""

import logging
import os
import secrets
import weakref
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar, overload

from sidecar.capture.sdk.context import FeedbackName, OutcomeName, RiskName, Shared, Task
from sidecar.capture.sdk.export_queue import ExportQueue
from sidecar.capture.sdk.exporters import Exporter, HttpExporter, SpoolExporter
from sidecar.capture.sdk.guarding import open_guard
from sidecar.capture.sdk.http_wrapper import (
    RECORDED_HEADER,
    OpenCall,
    describe_request,
    wrap_client,
)
from sidecar.capture.sdk.observations import MAX_CALL_BYTES
from sidecar.capture.sdk.settings import SdkSettings
from sidecar.capture.sdk.task_state import TaskState, ungrouped_call
from sidecar.capture.sdk.tools import wrap_tool
from sidecar.errors import InputError, describe_fault
from sidecar.providers import provider_for
from sidecar.settings import Settings
from sidecar.signals import SignalSettings
from sidecar.vocabulary import TaskKind

__all__ = ["Sidecar", "Task"]

Client = TypeVar("Client")
Result = TypeVar("Result")
Parameters = ParamSpec("Parameters")

log = logging.getLogger("sidecar")


class Sidecar:
    """Records an agent's tasks from inside its process. No method raises into the agent.

    An argument that isn't given comes from `SIDECAR_*` variables or `sidecar.toml`. With `url`,
    records go to that sidecar's agent port, and otherwise to the spool in `data_dir`.
    """

    def __init__(
        self,
        agent: str | None = None,
        *,
        release: str | None = None,
        url: str | None = None,
        token: str | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        enabled: bool | None = None,
        policy: str | os.PathLike[str] | None = None,
        enforce: bool | None = None,
    ) -> None:
        self._shared = Shared(labels={})
        self._guard_settings, self._guard = open_guard(self._shared, policy, enforce)
        self._is_broken = False
        try:
            sdk = SdkSettings.load(
                agent=agent, release=release, url=url, token=token, enabled=enabled
            )
            self._shared.labels = {"agent": sdk.agent, "release": sdk.release}
            if sdk.enabled:
                self._open(sdk, data_dir, prefers_spool=data_dir is not None and url is None)
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else describe_fault(error)
            log.warning("Agent Sidecar records nothing: %s", cause)
            self._is_broken = True
        self._shared.keeps_history = self._guard is not None

    def _open(
        self, sdk: SdkSettings, data_dir: str | os.PathLike[str] | None, prefers_spool: bool
    ) -> None:
        exporter: Callable[[], Exporter]
        if sdk.url and not prefers_spool:
            exporter = partial(
                HttpExporter, sdk.url, sdk.token.get_secret_value() if sdk.token else None
            )
        else:
            settings = Settings.load(data_dir=data_dir)
            # The agent may change its directory before the first write.
            folder = Path(settings.data_dir).expanduser().absolute()
            exporter = partial(
                SpoolExporter,
                settings.model_copy(update={"data_dir": folder}),
                self._guard_settings,
            )
        shared = self._shared
        shared.finishing_tools = SignalSettings.load().finishing_tools
        shared.queue = ExportQueue(exporter, sdk.queue_bytes, sdk.exit_seconds)
        # Clients, tools and tasks hold `shared`. When the last has gone, so can the thread.
        weakref.finalize(shared, shared.queue.stop).atexit = False

    def wrap(self, client: Client) -> Client:
        """Record the model calls of an `openai` or `anthropic` client, and return that client."""
        if self._shared.queue:
            try:
                wrap_client(client, partial(_begin_call, self._shared, secrets.token_hex(8)))
            except Exception:
                log.warning(
                    "Agent Sidecar can't wrap %s: only an openai or anthropic client."
                    " Use Task.record for its messages.",
                    type(client).__name__,
                )
        return client

    def task(
        self,
        *,
        category: str | None = None,
        subject: str | None = None,
        conversation: str | None = None,
        agent: str | None = None,
        phase: str | None = None,
        acceptance_items: Iterable[str] = (),
    ) -> Task:
        """A context that holds one task. Inside another, it is a subagent's, with its labels."""
        labels = {"category": category, "subject": subject, "conversation": conversation}
        task = Task(self._shared, labels | {"agent": agent})
        if phase is not None:
            task.phase = phase
        try:
            items = [acceptance_items] if isinstance(acceptance_items, str) else [*acceptance_items]
        except Exception:
            self._shared.refuse("acceptance_items must be a list of texts")
        else:
            if items:
                task.expect(*items)
        return task

    @property
    def current_task(self) -> Task | None:
        """The innermost task context around the running code."""
        return self._shared.current_scope().task

    @overload
    def tool(
        self, function: Callable[Parameters, Result], /, *, name: str | None = None
    ) -> Callable[Parameters, Result]: ...

    @overload
    def tool(
        self, /, *, name: str | None = None
    ) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]: ...

    def tool(self, function: Any = None, /, *, name: str | None = None) -> Any:
        """Decorate a function, sync or async, to record its calls, results and errors."""
        if isinstance(function, str):
            function, name = None, function
        decorate = partial(wrap_tool, name=name, shared=self._shared, guard=self._guard)
        return decorate if function is None else decorate(function)

    def report(
        self,
        task_id: str,
        *,
        rubric_passed: int | None = None,
        rubric_total: int | None = None,
        risk: RiskName | None = None,
        feedback: FeedbackName | None = None,
        outcome: OutcomeName | None = None,
        comment: str | None = None,
    ) -> None:
        """Say what you know of a task, at any time. The latest value of each field is kept.

        `task_id` may also be a response's id, a trace id, a conversation's name or a short id.
        """
        self._shared.report(
            task_id,
            rubric_passed=rubric_passed,
            rubric_total=rubric_total,
            risk=risk,
            feedback=feedback,
            outcome=outcome,
            comment=comment,
        )

    def flush(self, timeout: float = 30) -> bool:
        """Wait for what is queued. True if all is stored, and none lost since the last flush."""
        queue = self._shared.queue
        return queue.flush(timeout) if queue else not self._is_broken

    @property
    def losses(self) -> dict[str, int]:
        """How many records this process couldn't store, by reason."""
        return self._shared.queue.losses() if self._shared.queue else {}

    def close(self) -> None:
        """Flush, and end the background thread. The process's exit does this by itself."""
        if self._shared.queue:
            self._shared.queue.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@lru_cache(maxsize=256)
def _model_path(raw_path: bytes) -> str | None:
    path = raw_path.decode()
    return path if provider_for(path) else None


def _begin_call(shared: Shared, client: str, request: Any) -> OpenCall | None:
    queue = shared.queue
    try:
        path = request.method == "POST" and _model_path(request.url.raw_path.partition(b"?")[0])
        if not path or queue is None:
            return None
        capture = describe_request(request, path, client)
        request.headers[RECORDED_HEADER] = "1"
    except Exception as error:
        if queue:
            queue.lose("unassessed_fault", describe_fault(error))
        return None
    scope = shared.current_scope()
    task = None if scope.is_in_tool else scope.task
    # A model call that a tool makes is a task of its own, below the one that ran the tool.
    parent = scope.task or shared.scope.get(scope).task
    labels = parent._child_labels(TaskKind.AUXILIARY) if parent else shared.labels
    open_call = OpenCall(capture, partial(_end_call, shared, task, labels))
    queue.unfinished.add(open_call.end)
    if task:
        task._open_calls[open_call] = None
    return open_call


def _end_call(
    shared: Shared, task: Task | None, labels: dict[str, Any], open_call: OpenCall
) -> None:
    if (queue := shared.queue) is None:
        return
    queue.unfinished.discard(open_call.end)
    is_queued = False
    if open_call.is_too_large:
        queue.lose("unassessed_too_large", f"a call is over {MAX_CALL_BYTES:,} bytes")
    elif task:
        is_queued = task._note(TaskState.call, open_call.capture, size=open_call.size)
    else:
        queue.put(partial(ungrouped_call, labels, open_call.capture), open_call.size)
    if task:
        task._open_calls.pop(open_call, None)
        task._misses_last_call = not is_queued
