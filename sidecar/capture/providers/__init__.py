"""The wire formats of model APIs, one to a file."""

from sidecar.capture.providers.base import Provider
from sidecar.capture.providers.chat import CHAT

PROVIDERS = (CHAT,)


def provider_for(path: str) -> Provider | None:
    """The format of a POST to this path, or None where it isn't a model call."""
    path = path.rstrip("/")
    return next((provider for provider in PROVIDERS if provider.matches(path)), None)
