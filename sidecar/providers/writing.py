"""What it takes to call an API, for experiments and the judge."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from sidecar.providers.sse import Json
from sidecar.transcript import Exchange, Role, Step, ToolSpec, exchanges

DEFAULT_MAX_TOKENS = 4096
NO_RESULT = "(no result was recorded)"
_USUAL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


@dataclass(slots=True)
class Prompt:
    steps: list[Step]
    tools: list[ToolSpec] = field(default_factory=list)
    seed: int = 0
    """Given to a Python function, so that a simulated model can be repeatable."""
    thinking: dict[int, list[Json]] = field(default_factory=dict)
    """Signed reasoning blocks by step, which Anthropic wants back. They are never stored."""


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
    path: Callable[[str], str]
    """The path of a model call, given the path of the endpoint that the user named."""
    headers: Callable[[str], dict[str, str]]
    """Takes the API key, which may be empty."""
    fields: Callable[[Prompt, ModelOptions], Json]
    """The request's body. Fields that are None are left out."""
    is_default_for: Callable[[str], bool] = lambda endpoint: False
    """Whether an endpoint's URL shows that it speaks this API."""

    def url(self, endpoint: str, bare_path: str = "") -> str:
        """`bare_path` is the path to use where the endpoint names only a host."""
        parts = urlsplit(endpoint)
        base = parts.path.rstrip("/")
        return parts._replace(path=self.path(base) if base else bare_path or self.path("")).geturl()

    def body(self, prompt: Prompt, model: ModelOptions, extra: Json | None = None) -> Json:
        fields = self.fields(prompt, model) | (extra or {})
        return {key: value for key, value in fields.items() if value is not None}


def turns(steps: list[Step]) -> Iterator[tuple[int, Step, dict[str, Exchange]]]:
    """Each step except tool results, with its index and its calls under unique ids.

    Logs lack ids, repeat them and lose results, and providers reject all three.
    """
    paired = exchanges(steps)
    answered = {each.result_step for each in paired}
    made: dict[int, dict[str, Exchange]] = {}
    used: set[str] = set()
    for number, each in enumerate(paired):
        call_id = each.call.id or ""
        if call_id in used or not _USUAL_ID.fullmatch(call_id):
            call_id = f"call{number:05}"
        used.add(call_id)
        made.setdefault(each.call_step, {})[call_id] = each
    for index, step in enumerate(steps):
        if step.role is not Role.TOOL:
            yield index, step, made.get(index, {})
        elif index not in answered:
            yield index, Step(Role.USER, step.text), {}


def parameter_schema(tool: ToolSpec) -> Json:
    return tool.parameters or {"type": "object", "properties": {}}
