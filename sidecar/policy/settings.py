"""The `[guard]` settings."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from sidecar.settings import Section

Mode = Annotated[
    Literal["observe", "enforce"], BeforeValidator(lambda mode: str(mode).strip().lower())
]


class GuardSettings(Section):
    table = "guard"

    policy: str | None = None
    """A shipped policy's name, or a file."""
    mode: Mode = "observe"
    url: str | None = None
    """The API of the `serve` that holds approvals and halts."""
    token: SecretStr | None = None
    """A token with the `guard` role, which can ask for approvals and can't grant them."""
    hold_seconds: float = Field(300, ge=0, le=86_400)
    """How long a held call waits for a person."""

    @property
    def enforces(self) -> bool:
        return self.mode == "enforce"

    @field_validator("url")
    @classmethod
    def _is_url(cls, url: str | None) -> str | None:
        if url and not url.startswith(("http://", "https://")):
            raise ValueError("must be a URL such as http://127.0.0.1:4319")
        return url and url.rstrip("/")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.enforces and not self.policy:
            raise ValueError("the guard can't enforce without a policy. Set SIDECAR_GUARD_POLICY.")
        if self.url and not self.token:
            raise ValueError("the guard's url needs a token. Set SIDECAR_GUARD_TOKEN.")
        return self
