"""The `[sdk]` settings."""

from pydantic import Field, SecretStr

from sidecar.capture.proxy.settings import BaseUrl
from sidecar.settings import Section


class SdkSettings(Section):
    table = "sdk"

    enabled: bool = True
    agent: str | None = None
    release: str | None = None
    url: BaseUrl | None = None
    """A sidecar's agent port. Without it the SDK writes to the spool."""
    token: SecretStr | None = None
    queue_bytes: int = Field(128 << 20, gt=0)
    """How much may wait for the background thread before records are dropped."""
    exit_seconds: float = Field(5, ge=0, le=3600)
    """How long the process's exit waits for what is still queued."""
