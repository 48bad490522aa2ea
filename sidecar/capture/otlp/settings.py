"""The `[otlp]` settings."""

from pydantic import Field

from sidecar.settings import Section

STAGING_FILE = "otlp.db"
"""In the spool's folder."""


class OtlpSettings(Section):
    table = "otlp"

    grpc_port: int | None = Field(None, ge=0, le=65535)
    max_body_bytes: int = Field(64 << 20, gt=0, lt=1 << 31)
    """The largest request, before and after decompression."""
    queue_bytes: int = Field(128 << 20, gt=0)
    """How much may wait for the worker before requests are turned away."""
    late_seconds: float = Field(60, ge=0)
    """How long a recorded task's text stays staged, so that a late span can correct it."""
