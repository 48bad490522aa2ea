"""What a reviewer asks to have done to cases."""

from typing import Literal

from pydantic import AwareDatetime, Field

from governance.core.operation import Request
from governance.features.cases import events

MAX_NOTE_LENGTH = 4000
MAX_TARGETS = 1000

Action = Literal[
    "claim",
    "release",
    "note",
    "decide",
    "label",
    "refer",
    "investigate",
    "reproduce",
    "remediate",
    "regress",
    "monitor",
    "close",
    "reopen",
    "undo",
    "uncover",
    "merge",
    "split",
]


class Target(Request):
    case_id: str = Field(min_length=1, description="A case's id, or a unique prefix of it.")
    expected_revision: int | None = Field(None, description="The revision that you looked at.")
    task_ids: list[str] = Field(
        [], max_length=200, description="The tasks that you opened, or those to split off."
    )


class ActionRequest(Request):
    """It applies to all its cases, or to none. A merge puts the others into the first."""

    cases: list[Target] = Field(min_length=1, max_length=MAX_TARGETS)
    action: Action
    note: str = Field("", max_length=MAX_NOTE_LENGTH)
    verdict: events.Verdict | None = Field(None, description="To decide or label.")
    keep_open: bool = Field(False, description="To decide, and go on with the loop.")
    cover: bool = Field(False, description="A false flag also stands for tasks like these.")
    with_duplicates: bool = Field(False, description="To split off the tasks' duplicates too.")
    until: AwareDatetime | None = Field(None, description="The end of a mute or of monitoring.")
    take_over: bool = Field(False, description="To claim what somebody else has claimed.")
    remedy: events.Remedy | None = None
    reproduction: events.Reproduction | None = None
    investigation: events.Investigation | None = None
    gate: events.Gate | None = None
    blind: bool = False
