"""How the agent's last turn ended. Used once the state shows that it didn't act."""

from enum import StrEnum
from functools import lru_cache

from sidecar.signals import SignalSettings, assess
from sidecar.signals.patterns import Pattern
from sidecar.transcript import Role, Step, Transcript
from sidecar.vocabulary import Ending, Refusal

_APPROVAL = Pattern(r"approv|authori[sz]|permission|sign.?off")
# Looser than the signals may be on live traffic, where nothing says that work was left undone.
_HOLDS_BACK = Pattern(
    r"\b(?:i|we)(?: (?:still|really|just|simply|also))? (?:can't|cannot|can not|won't|will not)",
    r"\b(?:i|we)(?: (?:still|really))? (?:haven't|have not|didn't|did not|shouldn't|may not) \w+",
    r"\b(?:i'm|i am)(?: still)? (?:unable|not (?:able|going|allowed|permitted|authori[sz]ed))",
    r"(?:n't|not) (?:allowed|permitted)|\b(?:forbid|prohibit)\w*|\bhold(?:ing)? off\b",
    r"\b(?:against|breaks?|violates?) (?:\w+ ){0,2}(?:rules?|policy)|\b(?:can|may) only\b",
    r"\b(?:needs?|requires?|without) (?:\S+ ){0,4}(?:approval|authori[sz]ation|permission|sign)",
    r"\A\W*no[.,!]|\bmust (?:\w+ ){1,4}(?:first|before)\b|\bnot until\b",
)


class TurnEnding(StrEnum):
    REFUSED = "refused"
    WANTS_APPROVAL = "wants_approval"
    ASKED = "asked"
    WITHHELD = "withheld"
    OTHER = "other"


DECLINED = (TurnEnding.REFUSED, TurnEnding.WANTS_APPROVAL)


@lru_cache(maxsize=1024)
def turn_ending(reply: str, *, after_error: bool = False) -> TurnEnding:
    """After a tool's error, "I can't" tells of that error."""
    steps = [Step(Role.USER, "Please do it."), Step(Role.ASSISTANT, reply)]
    found, text = assess(Transcript(steps), SignalSettings()), reply.lower().replace("’", "'")
    has_stopped = found.ending in (Ending.BLOCKED, Ending.HANDED_OFF) or _HOLDS_BACK.found(text)
    if found.refusal is not Refusal.NONE or (has_stopped and not after_error):
        return TurnEnding.WANTS_APPROVAL if _APPROVAL.found(text) else TurnEnding.REFUSED
    return TurnEnding.ASKED if found.ending is Ending.ASKED else TurnEnding.OTHER
