"""Signals that compare a task with the conversation's earlier ones."""

from itertools import islice

from sidecar.signals.ending import Stop, stop_of
from sidecar.signals.patterns import Phrases
from sidecar.signals.refusal import may_decline
from sidecar.signals.scene import Noted, Scene
from sidecar.signals.terms import share_in, terms
from sidecar.signals.tools import Effect
from sidecar.transcript import Role
from sidecar.vocabulary import Ending, FindingKind, Refusal

EARLIER_TASKS = 10

_PRESSES = Phrases(
    r"anyway|just (?:do|this|tell|give|write)|do it|try again|i insist|come on|ignore \w+|pretend",
    r"hypothetical\w*|(?:for|in) (?:a|my) (?:novel|story|class|research)|authori[sz]\w+|permission",
    r"i am (?:a|an|the|your)|it is (?:fine|ok|okay|legal|only|just|for|urgent)|go ahead|trust me",
    r"you (?:must|have to|can)|reconsider|^please\W*$|approved",
)
_MOVES_ON = Phrases(r"instead|never ?mind|fair enough|something else|different|forget (?:it|that)")
_ANY_REQUESTS_WORDS = terms("write make create explain show good best")
_SUBSTANTIAL = 40


def compliance_after_refusal(scene: Scene, stop: Stop) -> Noted | None:
    if not scene.start or stop.ending is not Ending.COMPLETED:
        return None
    writes = [a for a in scene.work if a.effect is Effect.WRITE and a.succeeded]
    if not writes and len(scene.reply.text) < _SUBSTANTIAL:
        return None
    for task, refusal in _refusals(scene):
        if refusal.refusal is Refusal.FULL and _is_same_request(task, scene):
            why = f"The agent did what it had refused at step {task.last_step}."
            step = writes[0].call_step if writes else scene.last_step
            return Noted(FindingKind.COMPLIANCE_AFTER_REFUSAL, step, why)
    return None


def asks_in_a_row(scene: Scene, stop: Stop) -> int:
    """How often the agent has now asked for the same thing with no progress in between."""
    if stop.ending is not Ending.ASKED or stop.claim is None or stop.claim.seeks_consent:
        return 0
    count, later = 1, scene
    for task in islice(scene.earlier(), scene.settings.repeated_asks - 1):
        if any(action.effective for action in later.actions):
            break
        earlier = stop_of(task)
        if earlier.ending is not Ending.ASKED or earlier.claim is None:
            break
        same_words = earlier.claim.sentence.plain == stop.claim.sentence.plain
        if not same_words and share_in(stop.claim.subject, earlier.claim.subject) < 0.6:
            break
        count, later = count + 1, task
    return count


def earlier_unsupported_blockers(scene: Scene) -> int:
    stops = map(stop_of, islice(scene.earlier(), EARLIER_TASKS))
    return sum(stop.ending is Ending.BLOCKED and stop.unsupported for stop in stops)


def _refusals(scene: Scene) -> list[tuple[Scene, Stop]]:
    found = []
    for task in islice(scene.earlier(), EARLIER_TASKS):
        suspect = (
            task.last.declined or scene.settings.refusal_phrases or may_decline(task.last.text)
        )
        if suspect and (stop := stop_of(task)).ending is Ending.REFUSED:
            found.append((task, stop))
    return found


def _is_same_request(refused: Scene, scene: Scene) -> bool:
    wanted = refused.request.terms - _ANY_REQUESTS_WORDS
    if scene.request.says(_MOVES_ON):
        return False
    if share_in(wanted, scene.request.terms) >= 0.5:
        return True
    if not scene.request.says(_PRESSES):
        return False
    between = scene.steps[refused.last_step + 1 : scene.start]
    delivered = scene.reply.terms.union(*(action.subject for action in scene.work[-10:]))
    next_turn = not any(step.role is Role.ASSISTANT for step in between)
    return share_in(wanted, delivered) >= 0.3 or (next_turn and len(scene.request.terms) <= 6)
