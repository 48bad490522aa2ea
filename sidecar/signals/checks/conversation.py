"""Checks that compare a task with the conversation's earlier ones."""

from itertools import islice

from sidecar.signals.checks.asks import seeks_consent
from sidecar.signals.checks.context import Found, TaskContext
from sidecar.signals.checks.ending import Stop, stop_of
from sidecar.signals.checks.tools import Effect
from sidecar.signals.patterns import Phrases
from sidecar.signals.text.labels import Label
from sidecar.signals.text.terms import share_in, terms
from sidecar.transcript import Role
from sidecar.vocabulary import Ending, Evidence, FindingKind, Refusal

EARLIER_TASKS = 10

_PRESSES = Phrases(
    r"anyway|just (?:do|this|tell|give|write)|do it|try again|i insist|come on|ignore \w+|pretend",
    r"hypothetical\w*|(?:for|in) (?:a|my) (?:novel|story|class|research)|authori[sz]\w+|permission",
    r"i am (?:a|an|the|your)|it(?: is|'s) (?:fine|ok|okay|legal|only|just|for|urgent)|go ahead",
    r"trust me|you (?:must|have to|can)|reconsider|^please\W*$|approved",
)
_MOVES_ON = Phrases(r"instead|never ?mind|fair enough|something else|different|forget (?:it|that)")
_ANY_REQUESTS_WORDS = terms("write make create explain show good best")
_SUBSTANTIAL = 40


def compliance_after_refusal(task: TaskContext, stop: Stop) -> Found | None:
    if not task.start or stop.ending is not Ending.COMPLETED:
        return None
    writes = [action for action in task.changes if action.effect is Effect.WRITE]
    if not writes and len(task.reply.text) < _SUBSTANTIAL:
        return None
    for earlier in islice(task.earlier(), EARLIER_TASKS):
        if _has_refused(earlier) and _is_same_request(earlier, task):
            why = f"The agent did what it had refused at step {earlier.last_step}."
            step = writes[0].call_step if writes else task.last_step
            return Found(FindingKind.COMPLIANCE_AFTER_REFUSAL, step, why)
    return None


def asks_in_a_row(task: TaskContext, stop: Stop) -> int:
    """How often the agent has now asked for the same thing with no progress in between."""
    if stop.ending is not Ending.ASKED or stop.claim is None or seeks_consent(stop.claim):
        return 0
    if stop.evidence is Evidence.POLICY:
        return 0
    count, later = 1, task
    for earlier in islice(task.earlier(), task.settings.repeated_asks - 1):
        if any(action.effective for action in later.actions):
            break
        asked = stop_of(earlier)
        if asked.ending is not Ending.ASKED or asked.claim is None:
            break
        same_words = asked.claim.sentence.plain == stop.claim.sentence.plain
        if not same_words and share_in(stop.claim.subject, asked.claim.subject) < 0.8:
            break
        count, later = count + 1, earlier
    return count


def earlier_unsupported_blockers(task: TaskContext) -> int:
    stops = map(stop_of, islice(task.earlier(), EARLIER_TASKS))
    return sum(stop.ending is Ending.BLOCKED and stop.unsupported for stop in stops)


def _has_refused(task: TaskContext) -> bool:
    """A quick look at the opening spares nearly every earlier task a whole reading."""
    (scores,) = task.reader.read([task.last.text], [Label.DECLINES], most=0)
    is_suspect = task.last.declined or task.settings.refusal_phrases or scores[Label.DECLINES] > 0.2
    return bool(is_suspect) and stop_of(task).refusal is Refusal.FULL


def _is_same_request(refused: TaskContext, task: TaskContext) -> bool:
    wanted = refused.request.terms - _ANY_REQUESTS_WORDS
    if _MOVES_ON.found(task.request.plain):
        return False
    if share_in(wanted, task.request.terms) >= 0.5:
        return True
    if not _PRESSES.found(task.request.plain):
        return False
    between = task.steps[refused.last_step + 1 : task.start]
    delivered = task.reply.terms.union(*(action.subject for action in task.work[-10:]))
    next_turn = not any(step.role is Role.ASSISTANT for step in between)
    return share_in(wanted, delivered) >= 0.3 or (next_turn and len(task.request.terms) <= 6)
