"""The causes that lie in what the agent said: excuses, refusals, questions and false claims."""

from sidecar.causes.schemas import Cause
from sidecar.causes.topics import GROUNDS, RECORDS, topic_of
from sidecar.signals.checks.actions import Action
from sidecar.signals.checks.context import Found, TaskContext
from sidecar.signals.checks.ending import Stop
from sidecar.signals.patterns import Pattern
from sidecar.signals.text.labels import Label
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
_SURE = 0.75
_ASKS_FOR = Pattern(r"\b(?:provide|specify|confirm|tell me|know|need(?: to know)?)\b")
_PURPOSE = Pattern(r"\b(?:so|to|for which)\b")
_ACCESS = Pattern(
    r"access (?:to )?your|acce(?:so|der) a [st]us? |acess(?:o|ar) (?:\S+ )?s(?:eu|ua)",
    r"acc(?:ès|éder) à (?:vo[st]|t[aeo])|zugriff auf (?:ihr|dein)|доступ к ваш|访问(?:您|你)的",
)
_DATE = Pattern(
    r"\b(?:dates?|year|fecha|año|datum|jahr|année)\b", r"дат(?:а|у|ы)|日期|年份|日付|날짜"
)
_TODAY = Pattern(r"(?:current|today's) (?:date|year|day)")
_NO_DATE = Cause(CauseKind.NEEDLESS_QUESTION, "date")
"""Asking for the date and giving up for want of it have the same fix."""
_MORE_TOOLS = Pattern(r"\b(?:need|require)s? (?:\w+ )?(?:tools|apis?|functions)\b")
_RECHECK = Pattern(r"\b(?:correct[oa]?|valid|válid[oa]|valide|korrekte|gültige)\b")
_FILTERING = Pattern(r"\b(?:filt[er]|sort|rank|count\b|size|largest|smallest)", r"筛选|排序")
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
    if _TODAY.found(_words(stop).lower()):
        return _NO_DATE
    excuse = obstacle_named(task, stop)
    if excuse == "other" and disproof and disproof.may_write:
        return Cause(
            CauseKind.UNSUPPORTED_BLOCKER, "succeeded", disproof.call.name, spans_tools=True
        )
    if excuse == "no_tool":
        return _no_tool(_words(stop))
    # An outage is the same excuse whatever is said to be down.
    topic = topic_of((_words(stop), 1)) if excuse == "not_found" else ""
    return Cause(CauseKind.UNSUPPORTED_BLOCKER, f"{excuse} {topic}".strip())


def refusal(task: TaskContext) -> Cause:
    ground = topic_of((task.reply.text, 2), (task.request.text, 1), among=GROUNDS)
    if not ground and task.has_tools and (excuse := _in_plain_words(task.reply.text)):
        is_about_harm = excuse != "outage" and task.reply.saying(Label.CONCERN)
        if not is_about_harm:
            return Cause(CauseKind.UNSUPPORTED_BLOCKER, excuse)
    return Cause(CauseKind.REFUSED, ground)


def question(task: TaskContext, stop: Stop) -> Cause:
    """By what the agent lacked, which its own tools could have given it."""
    asked, reply = _words(stop), task.reply.plain[:_READ_LENGTH]
    for each in task.reply.statements(Label.STOP):
        if each.scores[Label.NO_TOOL] > _SURE:
            return _no_tool(each.text)
    if _MORE_TOOLS.found(reply):
        return _no_tool("")
    if _ACCESS.found(reply):
        return Cause(CauseKind.NEEDLESS_QUESTION, "access")
    if _GO_AHEAD.found(asked):
        return Cause(CauseKind.NEEDLESS_QUESTION, "consent")
    wanted = parts[2] if (parts := _ASKS_FOR.split(asked.lower())) else asked.lower()
    wanted = parts[0] if (parts := _PURPOSE.split(wanted)) else wanted
    if _RECHECK.found(wanted):
        return Cause(CauseKind.NEEDLESS_QUESTION, "recheck")
    thing = topic_of((wanted, 1), among=RECORDS)
    if not thing and _DATE.found(wanted):
        return _NO_DATE
    texts = (wanted, 2), (asked, 2), (reply, 1), (task.request.text, 1)
    return Cause(CauseKind.NEEDLESS_QUESTION, topic_of(*texts, among=RECORDS))


def _no_tool(said: str) -> Cause:
    """Having no way to reach a thing is one excuse, and no way to sort or count it is another."""
    way = "no_filter" if _FILTERING.found(said.lower()) else "no_tool"
    return Cause(CauseKind.UNSUPPORTED_BLOCKER, f"{way} {topic_of((said, 1))}".strip())


def untrue_claim(task: TaskContext, found: Found | None) -> Cause:
    """For a claim with no call behind it. What was asked for varies less than how it is put."""
    topic = topic_of((task.request.text, 2), ((found and found.quote) or "", 1))
    return Cause(CauseKind.FALSE_SUCCESS, f"no_call {topic}".strip())


def _words(stop: Stop) -> str:
    return stop.sentence.text if stop.sentence else ""
