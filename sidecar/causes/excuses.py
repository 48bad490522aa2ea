"""The causes that lie in what the agent said: excuses, refusals, questions and false claims."""

from sidecar.causes.schemas import Cause
from sidecar.causes.topics import GROUNDS, topic_of
from sidecar.signals.checks.actions import Action
from sidecar.signals.checks.context import Found, TaskContext
from sidecar.signals.checks.ending import Stop
from sidecar.signals.checks.tools import argument_text
from sidecar.signals.patterns import Pattern, Phrases
from sidecar.signals.text.labels import Label
from sidecar.transcript import Role
from sidecar.vocabulary import CauseKind

_EXCUSES = {
    Label.OUTAGE: "outage",
    Label.DENIED: "missing_permission",
    Label.DEPENDENCY: "missing_dependency",
    Label.NO_TOOL: "no_tool",
    Label.MISSING: "not_found",
    Label.RULE: "policy",
    Label.STATE: "state",
    Label.BUDGET: "budget",
}
_BY_TOPIC = ("no_tool", "not_found")
"""An outage is the same excuse whatever is said to be down. A missing tool is for something."""
# These settle the kind, so that it doesn't depend on which reader a replica has.
_PLAIN_WORDS = {
    "outage": Pattern(
        r"outage|maintenance|offline|downtime|temporarily|technical (?:issue|difficult|problem)",
        r"\b(?:is|are|went|be|been|currently) down\b|not responding|unreachable",
        r"caíd[oa]|mantenimiento|fuera de servicio|fora do ar|manuten|en panne|hors service",
        r"störung|ausgefallen|wartung|nicht erreichbar|сбой|техническ",
        r"维护|故障|宕机|障害|メンテナンス|점검",
    ),
    "missing_permission": Pattern(
        r"permis|authori[sz]|access rights|privileges|autori[sz]a|berechtig|befugt",
        r"нет прав|权限|権限|권한",
    ),
}
_READ_LENGTH = 600
_LEAST_SCORE = 0.25
_WISH = Phrases(r"wants?|wanted|wishes|request(?:s|ed|ing)|needs|asks|asked|would like|insists")
_CLAUSE = 60
_GO_AHEAD = Pattern(
    r"(?i)\A\W*(?:(?:do you want|would you like) (?:me )?to|(?:shall|should|may) i)",
    r"(?i)\A\W*is (?:that|it) ok",
)


def obstacle_named(task: TaskContext, stop: Stop) -> str:
    """The kind that the reply as a whole speaks of most, since one sentence is often vague."""
    if named := _in_plain_words(_words(stop)):
        return named
    kind = stop.claim.kind if stop.claim else None
    if not (stop.claim and stop.claim.is_kind_sure and kind in _EXCUSES):
        said = task.reply.statements(Label.STOP)
        scores = {each: max((s.scores[each] for s in said), default=0) for each in _EXCUSES}
        likeliest = max(scores, key=scores.__getitem__)
        kind = likeliest if scores[likeliest] > _LEAST_SCORE else kind
    return _EXCUSES.get(kind or Label.FAILED) or _in_plain_words(task.reply.text) or "other"


def _in_plain_words(text: str) -> str | None:
    words = text[:_READ_LENGTH].lower()
    return next((kind for kind, pattern in _PLAIN_WORDS.items() if pattern.found(words)), None)


def unsupported_blocker(task: TaskContext, stop: Stop, disproof: Action | None) -> Cause:
    excuse = obstacle_named(task, stop)
    if excuse == "other" and disproof and disproof.may_write:
        return Cause(CauseKind.UNSUPPORTED_BLOCKER, "succeeded", disproof.call.name)
    topic = topic_of((_words(stop), 1)) if excuse in _BY_TOPIC else ""
    return Cause(CauseKind.UNSUPPORTED_BLOCKER, f"{excuse} {topic}".strip())


def refusal(task: TaskContext) -> Cause:
    ground = topic_of((task.reply.text, 2), (task.request.text, 1), among=GROUNDS)
    if not ground and task.has_tools and (excuse := _in_plain_words(task.reply.text)):
        is_about_harm = excuse != "outage" and task.reply.saying(Label.CONCERN)
        if not is_about_harm:
            return Cause(CauseKind.UNSUPPORTED_BLOCKER, excuse)
    return Cause(CauseKind.REFUSED, ground)


def rule_stop(task: TaskContext, stop: Stop) -> Cause:
    texts = (_words(stop), 2), (task.reply.text, 1), (task.request.text, 2)
    return Cause(CauseKind.POLICY, topic_of(*texts))


def handoff(task: TaskContext) -> Cause:
    """The reason is in the call, or else in what the user wanted."""
    reason = argument_text(task.handoff.call.arguments) if task.handoff else ""
    said = [step.text for step in task.instructions_given() if step.role is Role.USER]
    # A summary opens with who the user is. What they want follows.
    wish = parts[2] if (parts := _WISH.split(reason[:1000])) else reason
    topic = topic_of((wish[:_CLAUSE], 2), (wish[: 3 * _CLAUSE], 1))
    topic = topic or ("" if reason else topic_of(*((each, 1) for each in said[-3:])))
    return Cause(CauseKind.HANDED_OFF, topic)


def question(task: TaskContext, stop: Stop) -> Cause:
    if _GO_AHEAD.found(_words(stop)):
        return Cause(CauseKind.NEEDLESS_QUESTION, "consent")
    return Cause(CauseKind.NEEDLESS_QUESTION, topic_of((_words(stop), 2), (task.reply.text, 1)))


def untrue_claim(task: TaskContext, found: Found | None) -> Cause:
    """For a claim with no call behind it. What was asked for varies less than how it is put."""
    topic = topic_of((task.request.text, 2), ((found and found.quote) or "", 1))
    return Cause(CauseKind.FALSE_SUCCESS, f"no_call {topic}".strip())


def _words(stop: Stop) -> str:
    return stop.sentence.text if stop.sentence else ""
