"""Ties the verbs of an English sentence to the calls that could carry them out."""

from sidecar.signals.checks.actions import Action
from sidecar.signals.checks.tools import VERB_GROUPS, Effect
from sidecar.signals.text.terms import Terms, stem, terms

_GROUPS = [frozenset(map(stem, group)) for group in VERB_GROUPS.values()]
WRITE_VERBS = frozenset[str]().union(*_GROUPS)
OUTWARD_VERBS = terms(
    "send email forward post pay transfer refund book reserve schedule reschedule cancel delete "
    "invite deploy push commit merge install upload publish charge"
)
"""What these say was done takes a tool, whatever its object is."""


def could_do(action: Action, verb: str) -> bool:
    """Whether the call is of a kind that does what this stem says."""
    if action.effect is Effect.READ or not action.may_write:
        return False
    own = verb_stems(action)
    return verb in own or any(verb in group and not group.isdisjoint(own) for group in _GROUPS)


def verb_stems(action: Action) -> Terms:
    stems = frozenset(map(stem, action.verbs))
    # In `send_email` the noun says what is done. `send` alone would also pass for a payment.
    return stems - {"send"} if "send" in stems and len(stems & WRITE_VERBS) > 1 else stems
