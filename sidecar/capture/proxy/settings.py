"""The agent's port and where it forwards to."""

from ipaddress import ip_address
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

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
    token: Annotated[SecretStr, Field(min_length=16)] | None = None
    """What agents must send as `x-sidecar-token`. Required off loopback."""
    upstream: BaseUrl | None = None
    upstreams: dict[str, BaseUrl] = {}
    """Further upstreams, each reached under `/upstreams/NAME`."""
    max_body_bytes: int = Field(64 << 20, gt=0)
    """A larger request or reply is relayed, but not assessed."""
    queue_bytes: int = Field(256 << 20, gt=0)
    """How much may wait for the worker before calls go unassessed."""
    shutdown_seconds: float = Field(600, ge=0)
    """How long SIGTERM waits for calls in flight."""

    @model_validator(mode="after")
    def _guarded_off_loopback(self) -> Self:
        try:
            is_loopback = ip_address(self.host).is_loopback
        except ValueError:
            is_loopback = self.host.lower() == "localhost"
        if not (is_loopback or self.token):
            raise ValueError(
                f"other machines can reach {self.host}, so the agent's port needs a token. Set"
                " SIDECAR_PROXY_TOKEN, and have agents send it as the header x-sidecar-token."
            )
        return self
