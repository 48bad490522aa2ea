"""A decision's envelope and its link in the audit chain."""

import builtins
import hmac
import json
from typing import Any, TypeVar

from pydantic import Field

from sidecar.events import Body, Event
from sidecar.events.assessment import Label

DECISION_PREFIX = "decision."
"""Starts every decision's type, so that the consumer also rejects those of later versions."""


class DecisionBody(Body):
    """Holds no free text: a note or a reason is content, which can be erased."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not getattr(cls, "type", DECISION_PREFIX).startswith(DECISION_PREFIX):
            raise TypeError(f"the type of {cls.__name__} must start with {DECISION_PREFIX}")


BodyT = TypeVar("BodyT", bound=DecisionBody)


class Decision(Event[dict[str, Any]]):
    sequence: int = Field(description="Its place in the audit chain, from 1.")
    actor: Label
    entity: Label = Field(description="What it is about, such as `case:ID`.")
    revision: int = Field(description="Its place among that entity's decisions, from 1.")
    previous: str = Field(description="The digest of the decision before it.")
    digest: str

    def read(self, body_type: builtins.type[BodyT]) -> BodyT:
        return body_type.model_validate(self.body)


def chain_digest(key: bytes, entry: dict[str, Any]) -> str:
    """The keyed digest of a decision's JSON, less its own digest."""
    covered = {name: value for name, value in entry.items() if name != "digest"}
    canonical = json.dumps(covered, sort_keys=True, separators=(",", ":"))
    return hmac.digest(key, canonical.encode(), "sha256").hex()
