"""Where the API listens, and how commands on other machines reach it."""

from typing import Annotated, Self

from pydantic import Field, FilePath, SecretStr, field_validator, model_validator

from sidecar.capture.proxy.settings import BaseUrl
from sidecar.settings import Section


class ApiSettings(Section):
    table = "api"

    host: str = "127.0.0.1"
    port: int = Field(0, ge=0, le=65535)
    """Zero takes any free port. Commands on this machine find it by themselves."""
    read_only: bool = False
    audit_key: Annotated[SecretStr, Field(min_length=16)] | None = None
    """Signs the audit chain. Made on first use where it isn't given."""
    url: BaseUrl | None = None
    """Commands and the console use this API, and open no store themselves."""
    token: SecretStr | None = None
    ca_file: FilePath | None = None

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        text = token.get_secret_value().strip() if token else ""
        if not (text.isascii() and text.isprintable()):
            raise ValueError("holds characters that no token has")
        return SecretStr(text) if text else None

    @model_validator(mode="after")
    def _url_has_a_token(self) -> Self:
        if self.url and not self.token:
            raise ValueError(
                "--api-url needs a token in SIDECAR_API_TOKEN."
                " An admin makes one with `sidecar tokens create`."
            )
        return self
