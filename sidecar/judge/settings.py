"""The `[judge]` settings."""

from typing import Self

from pydantic import Field, HttpUrl, SecretStr, model_validator

from sidecar.events.assessment import Label
from sidecar.settings import Section


class JudgeSettings(Section):
    table = "judge"

    endpoint: HttpUrl | None = None
    """The base URL of an OpenAI-compatible server. Without one there is no judge."""
    model: Label = ""
    api_key: SecretStr | None = None
    calls_per_hour: int = Field(60, ge=0)
    sample_share: float = Field(0.05, ge=0, le=1)
    """The most of all tasks that is judged at random."""
    open_cases: bool = True
    max_characters: int = Field(24_000, ge=2_000)
    """The most of a transcript that one call sends."""
    max_output_tokens: int = Field(1_000, ge=1)
    timeout_seconds: float = Field(60, gt=0)

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.endpoint and not self.model:
            raise ValueError("the judge has an endpoint but no model: set SIDECAR_JUDGE_MODEL")
        return self
