"""A transcript as JSON values, and back."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter

from sidecar.transcript import Transcript


def dump_transcript(transcript: Transcript) -> dict[str, Any]:
    body: dict[str, Any] = _adapter().dump_python(transcript, mode="json", exclude_defaults=True)
    return body


def load_transcript(body: dict[str, Any]) -> Transcript:
    return _adapter().validate_python(body)


@cache
def _adapter() -> TypeAdapter[Transcript]:
    return TypeAdapter(Transcript)
