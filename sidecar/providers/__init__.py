"""The wire formats of model APIs, one to a folder. `PROVIDERS` lists them all."""

from functools import lru_cache
from urllib.parse import unquote

from sidecar.providers.anthropic import ANTHROPIC
from sidecar.providers.base import Provider
from sidecar.providers.bedrock import CONVERSE, INVOKE, model_of
from sidecar.providers.chat import CHAT
from sidecar.providers.gemini import GEMINI
from sidecar.providers.interactions import INTERACTIONS
from sidecar.providers.responses import RESPONSES
from sidecar.providers.sse import Json

# Converse comes before Anthropic, which would recognise its `system` too.
PROVIDERS = (CHAT, RESPONSES, CONVERSE, ANTHROPIC, GEMINI, INTERACTIONS, INVOKE)
WRITABLE_APIS = [provider.writer.api for provider in PROVIDERS if provider.writer]
"""The values that a model's `api` can take in an experiment."""

_MODEL_COLLECTIONS = ("models", "tunedModels", "endpoints", "deployments")


@lru_cache(maxsize=64)
def provider_for(path: str) -> Provider | None:
    """The format of a POST to this path, or None where it isn't a model call."""
    path = unquote(path).rstrip("/")
    return next((provider for provider in PROVIDERS if provider.matches(path)), None)


def providers_to_try(request: Json, reply: Json) -> list[Provider]:
    """For logged bodies, which have no path: those that recognise them first."""
    return sorted(PROVIDERS, key=lambda provider: not provider.recognises(request, reply))


def model_in_path(path: str) -> str | None:
    """The model or deployment, where the path names it, as on Gemini, Bedrock and Azure."""
    if model := model_of(unquote(path)):
        return model
    parts = unquote(path).split("/")
    for index in reversed(range(1, len(parts))):
        if parts[index - 1] in _MODEL_COLLECTIONS:
            return parts[index].rsplit(":", 1)[0] or None
    return None
