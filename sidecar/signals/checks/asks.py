"""Checks whether an agent that stops to ask for something had to."""

from sidecar.signals.checks.actions import overcome_by
from sidecar.signals.checks.claims import Backing, Claim, demanded, shown
from sidecar.signals.checks.context import TaskContext
from sidecar.signals.checks.tools import Effect
from sidecar.signals.patterns import Pattern, Phrases
from sidecar.signals.text.instructions import rule_about
from sidecar.signals.text.terms import Terms, terms
from sidecar.vocabulary import Evidence

_ASKED_FOR = Pattern(
    r"\b(?:your|the) (?:\w+ )?(?:id|number|code|address|email|name|date|path|url|amount)\b"
)
_RECHECKS = Phrases(r"confirm|verify|check|correct|valid|other|another|new|different|full|complete")
_VALUE = Pattern(r"\A(?: is|:| =)? \S*[\d@]")
_ID = Pattern(r"\A (?:#\w*\d|[a-z]+-?\d{3})")
_CONSENT = Phrases(r"proceed|go ahead|continue|confirm\w*|approv\w+|yes")
_CHOICE = Phrases(r"which|unclear|ambiguous|multiple|several")


def check_ask(claim: Claim, task: TaskContext) -> Backing:
    instructions, wanted = task.instructions, asked_for(claim, task)
    if instructions.consent and seeks_consent(claim):
        return demanded(instructions.consent)
    if supplied := _already_supplied(claim, task):
        return supplied
    for action in reversed(task.work):
        related = wanted & action.subject or action is task.work[-1]
        if action.failed_or_empty and related and not overcome_by(action, task.work):
            return shown(action)
    if rule := rule_about(wanted, instructions.questions, shared=1):
        return demanded(rule)
    reads = [action for action in task.work if action.effect is not Effect.WRITE]
    if reads and _CHOICE.found(task.reply.plain):
        why = "What the agent read leaves the choice open."
        return Backing(Evidence.VERIFIED, why, reads[-1], uncertain=True)
    return Backing(Evidence.UNVERIFIED, "No tool result shows that the agent had to ask.")


def asked_for(claim: Claim, task: TaskContext) -> Terms:
    """The terms of the question, and of the list that it leads to."""
    items = [
        sentence.plain for sentence in task.reply.after(claim.sentence)[:12] if sentence.listed
    ]
    return claim.subject | terms("\n".join(items))


def seeks_consent(claim: Claim) -> bool:
    return _CONSENT.found(claim.sentence.plain)


def _already_supplied(claim: Claim, task: TaskContext) -> Backing | None:
    """Whether the one thing asked for stands, with its value, in what the user just said."""
    wanted = _ASKED_FOR.matches(claim.sentence.plain[:500])
    if len(wanted) != 1 or task.work or _RECHECKS.found(task.reply.plain):
        return None
    label = wanted[0].partition(" ")[2]
    _, found, after = task.request.plain.partition(label)
    thing, _, attribute = label.partition(" ")
    # "Order #1234" gives the order number without calling it that.
    numbered = attribute in ("id", "number") and _ID.found(task.request.plain.partition(thing)[2])
    if numbered or (found and attribute and _VALUE.found(after)):
        why = f"The user had already given the {label}."
        return Backing(Evidence.CONTRADICTED, why, step=task.start)
    return None
