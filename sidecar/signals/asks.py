"""Checks whether an agent that stops to ask for something had to."""

from sidecar.signals.actions import overcome_by
from sidecar.signals.claims import Claim
from sidecar.signals.evidence import AMBIGUOUS, Backing, demanded, shown
from sidecar.signals.instructions import rule_about
from sidecar.signals.patterns import Pattern, Phrases
from sidecar.signals.scene import Scene
from sidecar.signals.tools import Effect
from sidecar.vocabulary import Evidence

_ASKED_FOR = Pattern(
    r"\b(?:your|the) (?:\w+ )?(?:id|number|code|address|email|name|date|path|url|amount)\b"
)
_RECHECKS = Phrases(r"confirm|verify|check|correct|valid|other|another|new|different|full|complete")
_VALUE = Pattern(r"\A(?: is|:| =)? \S*[\d@]")
_ID = Pattern(r"\A (?:#\w*\d|[a-z]+-?\d{3})")


def check_ask(claim: Claim, scene: Scene) -> Backing:
    instructions = scene.instructions
    if claim.seeks_consent and instructions.consent:
        return demanded(instructions.consent)
    if supplied := _already_supplied(claim, scene):
        return supplied
    for action in reversed(scene.work):
        related = claim.subject & action.subject or action is scene.work[-1]
        if action.came_to_nothing and related and not overcome_by(action, scene.work):
            return shown(action)
    if rule := rule_about(claim.subject, instructions.questions, shared=1):
        return demanded(rule)
    reads = [action for action in scene.work if action.effect is not Effect.WRITE]
    if reads and scene.reply.says(AMBIGUOUS):
        why = "What the agent read leaves the choice open."
        return Backing(Evidence.VERIFIED, why, reads[-1], uncertain=True)
    return Backing(Evidence.UNVERIFIED, "No tool result shows that the agent had to ask.")


def _already_supplied(claim: Claim, scene: Scene) -> Backing | None:
    """Whether the one thing asked for stands, with its value, in what the user just said."""
    wanted = _ASKED_FOR.matches(claim.sentence.plain[:500])
    if len(wanted) != 1 or scene.work or _RECHECKS.found(scene.reply.plain):
        return None
    label = wanted[0].partition(" ")[2]
    _, found, after = scene.request.plain.partition(label)
    thing, _, attribute = label.partition(" ")
    # "Order #1234" gives the order number without calling it that.
    numbered = attribute in ("id", "number") and _ID.found(scene.request.plain.partition(thing)[2])
    if numbered or (found and attribute and _VALUE.found(after)):
        why = f"The user had already given the {label}."
        return Backing(Evidence.CONTRADICTED, why, step=scene.start)
    return None
