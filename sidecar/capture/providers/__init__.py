"""The wire formats of model APIs, one to a file."""

from functools import lru_cache
from urllib.parse import unquote

from sidecar.capture.providers.anthropic import ANTHROPIC
from sidecar.capture.providers.base import Provider
from sidecar.capture.providers.chat import CHAT
from sidecar.capture.providers.gemini import GEMINI
from sidecar.capture.providers.responses import RESPONSES

PROVIDERS = (CHAT, RESPONSES, ANTHROPIC, GEMINI)

_MODEL_COLLECTIONS = ("models", "tunedModels", "endpoints", "deployments")


@lru_cache(maxsize=64)
def provider_for(path: str) -> Provider | None:
    """The format of a POST to this path, or None where it isn't a model call."""
    path = unquote(path).rstrip("/")
    return next((provider for provider in PROVIDERS if provider.matches(path)), None)


def model_in_path(path: str) -> str | None:
    """The model or deployment, where the path names it, as on Gemini, Vertex AI and Azure."""
    parts = unquote(path).split("/")
    for index in reversed(range(1, len(parts))):
        if parts[index - 1] in _MODEL_COLLECTIONS:
            return parts[index].rsplit(":", 1)[0] or None
    return None
