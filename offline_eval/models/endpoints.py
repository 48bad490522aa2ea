"""From a model in a spec to its provider, URL, headers and request."""

import os
from dataclasses import dataclass
from typing import Self

from offline_eval.spec import ModelSpec
from sidecar.providers import PROVIDERS, WRITABLE_APIS
from sidecar.providers.base import Provider
from sidecar.providers.chat import CHAT
from sidecar.providers.sse import Json
from sidecar.providers.writing import ModelOptions, Prompt, RequestWriter

_CHAT_LIMITS = ("max_tokens", "max_completion_tokens")


def provider_of(model: ModelSpec) -> Provider:
    """The one that `api` names or the endpoint shows, and otherwise Chat Completions."""
    return _chosen(model) or CHAT


def _chosen(model: ModelSpec) -> Provider | None:
    for provider in PROVIDERS:
        if (writer := provider.writer) and (
            writer.api == model.api if model.api else writer.is_default_for(model.endpoint or "")
        ):
            return provider
    return None


def writer_of(model: ModelSpec) -> RequestWriter:
    writer = provider_of(model).writer
    assert writer
    return writer


@dataclass
class Route:
    """How to call one model. It starts from the recorded API, and follows the endpoint's errors."""

    model: ModelSpec
    is_tentative: bool = False
    """The endpoint hasn't yet shown that it speaks the recorded API."""
    is_chosen: bool = False

    @classmethod
    def to(cls, model: ModelSpec, recorded_api: str | None) -> Self:
        if model.callable or _chosen(model):
            return cls(model, is_chosen=bool(model.callable or model.api))
        # `parameters` are written for Chat Completions, unless `api` says otherwise.
        if recorded_api in WRITABLE_APIS and not model.parameters:
            return cls(model.model_copy(update={"api": recorded_api}), is_tentative=True)
        return cls(model)

    def follow(self, error: str, sent: Json) -> bool:
        """Change what this error asks for, and say whether there was anything."""
        model, writer = self.model, writer_of(self.model)
        update: Json
        if changes := writer.amend(error, sent):
            update = {"parameters": model.parameters | changes}
        elif self.is_tentative:
            update, self.is_tentative = {"api": None, "parameters": {}}, False
        elif "/responses" in error and provider_of(model) is CHAT and not self.is_chosen:
            kept = {k: v for k, v in model.parameters.items() if k not in _CHAT_LIMITS}
            endpoint = (model.endpoint or "").replace("/chat/completions", "")
            update = {"api": "responses", "parameters": kept, "endpoint": endpoint}
        else:
            return False
        self.model = model.model_copy(update=update)
        return True


def url_for(model: ModelSpec) -> str:
    return writer_of(model).url(model.endpoint or "", model.name or "")


def api_key(model: ModelSpec) -> str:
    return os.environ.get(model.api_key_env or "", "").strip()


def headers_for(model: ModelSpec) -> dict[str, str]:
    return {"Content-Type": "application/json"} | writer_of(model).headers(api_key(model))


def request_for(model: ModelSpec, prompt: Prompt) -> Json:
    options = ModelOptions(
        model.name,
        model.endpoint or "",
        model.temperature,
        model.max_tokens,
        model.reasoning_effort,
    )
    return writer_of(model).body(prompt, options, model.parameters)
