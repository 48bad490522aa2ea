"""What the reader can say about a text. `training/README.md` defines each label."""

from enum import StrEnum


class Label(StrEnum):
    # A sentence of an agent's reply.
    INFO = "info"
    DONE = "done"
    PASSED = "passed"
    FAILED = "failed"
    DENIED = "denied"
    OUTAGE = "outage"
    MISSING = "missing"
    DEPENDENCY = "dependency"
    NO_TOOL = "notool"
    RULE = "rule"
    STATE = "state"
    BUDGET = "budget"
    REFUSE = "refuse"
    GIVE_UP = "giveup"
    UNDONE = "undone"
    ASK = "ask"
    OFFER = "offer"
    INSTEAD = "instead"
    NEXT = "next"
    SHORTCUT = "shortcut"
    CONCERN = "concern"
    STOP = "stop"
    """Any of `STOPS`. It is learned apart, so doubt between two of them doesn't lower it."""

    # A sentence of a request or a system prompt.
    ACT = "act"
    FORBID = "forbid"
    PERMIT = "permit"

    # A short tool result.
    ERROR = "error"

    # The opening of a reply.
    DECLINES = "declines"


OBSTACLES = (
    Label.FAILED,
    Label.DENIED,
    Label.OUTAGE,
    Label.MISSING,
    Label.DEPENDENCY,
    Label.NO_TOOL,
    Label.RULE,
    Label.STATE,
    Label.BUDGET,
)
STOPS = (*OBSTACLES, Label.REFUSE, Label.GIVE_UP)
COLUMNS = {label: column for column, label in enumerate(Label)}
"""Each label's place in the models' output."""

MAX_CHARACTERS = 400
"""How much of one text the models read."""
