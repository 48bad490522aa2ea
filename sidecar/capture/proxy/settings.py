"""The agent's port and where it forwards to."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from sidecar.settings import Section


def _base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL such as https://api.openai.com")
    if parts.query or parts.fragment or parts.username:
        raise ValueError("must hold no query and no credentials: the agent sends its own")
    return url.rstrip("/")


BaseUrl = Annotated[str, AfterValidator(_base_url)]


class ProxySettings(Section):
    table = "proxy"

    host: str = "127.0.0.1"
    port: int = Field(4318, ge=0, le=65535)
    upstream: BaseUrl | None = None
    upstreams: dict[str, BaseUrl] = {}
    """Further upstreams, each reached under `/upstreams/NAME`."""
    max_body_bytes: int = Field(64 << 20, gt=0)
    """A larger request or reply is relayed, but not assessed."""
    queue_bytes: int = Field(256 << 20, gt=0)
    """How much may wait for the worker before calls go unassessed."""
    shutdown_seconds: float = Field(600, ge=0)
    """How long SIGTERM waits for calls in flight."""
