"""Where the API listens."""

from pydantic import Field

from sidecar.settings import Section


class ApiSettings(Section):
    table = "api"

    host: str = "127.0.0.1"
    port: int = Field(0, ge=0, le=65535)
    """Zero takes any free port. Commands on this machine find it by themselves."""
