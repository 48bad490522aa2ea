"""From a model in a spec to its provider, URL, headers and request."""

import os

from offline_eval.spec import ModelSpec
from sidecar.providers import PROVIDERS
from sidecar.providers.base import Provider
from sidecar.providers.chat import CHAT
from sidecar.providers.sse import Json
from sidecar.providers.writing import ModelOptions, Prompt, RequestWriter


def provider_of(model: ModelSpec) -> Provider:
    """The one that `api` names or the endpoint shows, and otherwise Chat Completions."""
    for provider in PROVIDERS:
        if (writer := provider.writer) and (
            writer.api == model.api if model.api else writer.is_default_for(model.endpoint or "")
        ):
            return provider
    return CHAT


def _writer(model: ModelSpec) -> RequestWriter:
    writer = provider_of(model).writer
    assert writer
    return writer


def url_for(model: ModelSpec) -> str:
    return _writer(model).url(model.endpoint or "")


def api_key(model: ModelSpec) -> str:
    return os.environ.get(model.api_key_env or "", "").strip()


def headers_for(model: ModelSpec) -> dict[str, str]:
    return {"Content-Type": "application/json"} | _writer(model).headers(api_key(model))


def request_for(model: ModelSpec, prompt: Prompt) -> Json:
    options = ModelOptions(
        model.name,
        model.endpoint or "",
        model.temperature,
        model.max_tokens,
        model.reasoning_effort,
    )
    return _writer(model).body(prompt, options, model.parameters)
