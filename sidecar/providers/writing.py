"""What it takes to call an API, for experiments and the judge."""

import re
from collections.abc import Callable, Collection, Container, Iterator
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from sidecar.providers.sse import Json
from sidecar.transcript import Exchange, Role, Step, ToolSpec, exchanges

DEFAULT_MAX_TOKENS = 4096
NO_RESULT = "(no result was recorded)"
NO_THOUGHT_SIGNATURE = "skip_thought_signature_validator"
"""What Gemini takes for a call whose signature wasn't kept."""
_USUAL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


@dataclass(slots=True)
class Prompt:
    steps: list[Step]
    tools: list[ToolSpec] = field(default_factory=list)
    seed: int = 0
    """Given to a Python function, so that a simulated model can be repeatable."""
    recorded_api: str | None = None
    """The API that the task was recorded in."""
    own: dict[int, tuple[str, list[Json]]] = field(default_factory=dict)
    """By step: an API, and the reply as it wrote it, with its reasoning state. Never stored."""

    def own_parts(self, api: str) -> dict[int, list[Json]]:
        return {index: parts for index, (wrote, parts) in self.own.items() if wrote == api}


@dataclass(frozen=True, slots=True)
class ModelOptions:
    name: str | None
    endpoint: str = ""
    temperature: float | None = None
    max_tokens: int | None = None
    reasoning_effort: str | None = None


@dataclass(frozen=True, slots=True)
class RequestWriter:
    api: str
    """The value of a model's `api` that chooses this writer."""
    path: Callable[[str, str], str]
    """The path of a model call, given the path of the user's endpoint and the model's name."""
    headers: Callable[[str], dict[str, str]]
    """Takes the API key, which may be empty."""
    fields: Callable[[Prompt, ModelOptions], Json]
    """The request's body. Fields that are None are left out."""
    own_parts: Callable[[Json], list[Json]]
    """The part of a reply that the next request sends back untouched."""
    amend: Callable[[str, Json], Json] = lambda error, sent: {}
    """The fields to change in a request, given the error that it got."""
    is_default_for: Callable[[str], bool] = lambda endpoint: False
    """Whether an endpoint's URL shows that it speaks this API."""

    def url(self, endpoint: str, model: str = "", bare_path: str = "") -> str:
        """`bare_path` is the path to use where the endpoint names only a host."""
        parts = urlsplit(endpoint)
        base = parts.path.rstrip("/")
        path = bare_path if bare_path and not base else self.path(base, model)
        return parts._replace(path=path).geturl()

    def body(self, prompt: Prompt, model: ModelOptions, extra: Json | None = None) -> Json:
        fields = self.fields(prompt, model) | (extra or {})
        if extra and extra.get("max_completion_tokens"):
            fields["max_tokens"] = extra.get("max_tokens")
        return {key: value for key, value in fields.items() if value is not None}


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def turns(
    steps: list[Step], own: Container[int] = ()
) -> Iterator[tuple[int, Step, dict[str, Exchange]]]:
    """Each step except tool results, with its index and its calls under unique ids.

    Logs lack ids, repeat them and lose results, and providers reject all three. In its `own`
    steps a provider's ids stand however they look, since some carry reasoning state.
    """
    paired = exchanges(steps)
    answered = {each.result_step for each in paired}
    made: dict[int, dict[str, Exchange]] = {}
    used: set[str] = set()
    for number, each in enumerate(paired):
        call_id = each.call.id or ""
        is_accepted = call_id and (each.call_step in own or _USUAL_ID.fullmatch(call_id))
        if call_id in used or not is_accepted:
            call_id = f"call{number:05}"
        used.add(call_id)
        made.setdefault(each.call_step, {})[call_id] = each
    for index, step in enumerate(steps):
        if step.role is not Role.TOOL:
            yield index, step, made.get(index, {})
        elif index not in answered:
            yield index, Step(Role.USER, step.text), {}


def with_call_ids(
    parts: list[Json] | None, kind: str, key: str, ids: Collection[str]
) -> list[Json] | None:
    """A provider's own parts, with the ids from `turns`. None unless they hold just those calls."""
    if parts is None or sum(part.get("type", kind) == kind for part in parts) != len(ids):
        return None
    waiting = iter(ids)
    return [p | {key: next(waiting)} if p.get("type", kind) == kind else p for p in parts]


def parameter_schema(tool: ToolSpec) -> Json:
    return tool.parameters or {"type": "object", "properties": {}}
