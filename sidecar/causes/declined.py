"""The causes of requests that the agent turned down by a rule, or passed on to someone else."""

import re

from sidecar.causes.schemas import Cause
from sidecar.causes.templates import masked, template_of
from sidecar.causes.topics import REQUESTS, topic_of
from sidecar.signals.checks.context import TaskContext
from sidecar.signals.checks.ending import Stop
from sidecar.signals.checks.tools import argument_text
from sidecar.signals.patterns import Pattern, Phrases, gap
from sidecar.signals.text.instructions import MAX_PROMPT_LENGTH, rule_about
from sidecar.signals.text.labels import Label
from sidecar.signals.text.terms import terms
from sidecar.transcript import Role
from sidecar.vocabulary import CauseKind

_READ_LENGTH = 1000
_CLAUSE, _PHRASE = 60, 30
_WISH = Phrases(
    r"wants?|wanted|wishes|request(?:s|ed|ing)|needs|asks|asked|would like|insists",
    r"quiere|solicita|quer|deseja|souhaite|demande|veut|vuole|chiede|möchte",
)
_FORBIDDEN = Pattern(
    r"\b(?:not (?:be )?(?:allow|permit|eligib|possible|meet|qualif)|ineligib|prohibit|only allow)",
    r"\bmust\b|no (?:se )?permit|não (?:é )?permit|pas (?:autoris|permis|éligib)",
    r"non (?:è )?consent|nicht (?:erlaubt|zulässig|gestattet)|запрещ|не допуска",
    r"不允许|不符合|認められ|対象外|허용되지",
)
_BY_RULE = Pattern(
    _FORBIDDEN.source,
    r"\bpolic(?:y|ies)\b|exception|política|politica|politique|richtlinie|excepci|exceção|eccezion",
    r"ausnahme|правил|исключени|政策|规定|例外|規定|ポリシー|정책|규정|예외",
)
_TOO_LATE = Pattern(
    r"\b(?:undo|revert|reinstat)|\bonly (?:be \w+ )?once\b|\bonce per\b",
    rf"\b(?:already|previously) {gap(1)}(?:submitted|processed)",
    r"deshacer|revertir|desfazer|rückgängig|撤销|元に戻",
)
_IN_DOUBT = Pattern(
    r"discrepan|inconsisten|mismatch|(?:not|to) (?:be )?verif(?:y|ied)|no matching",
    rf"(?:system|records?) {gap(1)}shows? ",
    r"incohéren|unstimmig|widerspr|расхожден|不一致|불일치",
)
_BREAK = re.compile(r"[.,;:()。，]")
_PEOPLE = terms("user customer agent")
_HEADING = Pattern(r"^#{2,6} .{3,80}$")


def rule_stop(task: TaskContext, stop: Stop) -> Cause:
    said = stop.sentence.plain if stop.sentence else ""
    if _TOO_LATE.found(said):
        return Cause(CauseKind.POLICY, "too_late")
    topic = topic_of((said, 2), (task.reply.text, 1), (task.request.text, 2))
    if stop.claim and stop.claim.kind is Label.NO_TOOL and not _BY_RULE.found(said):
        return Cause(CauseKind.POLICY, f"no_tool {topic}".strip())
    rule = stop.backing.rule if stop.backing and not stop.backing.uncertain else None
    return _about(CauseKind.POLICY, topic, rule.text if rule else "")


def handoff(task: TaskContext) -> Cause:
    """One that a rule forced has the same cause as turning the request down by that rule."""
    given = argument_text(task.handoff.call.arguments) if task.handoff else ""
    reason = given[:_READ_LENGTH].lower()
    if not reason:
        said = [step.text for step in task.instructions_given() if step.role is Role.USER]
        return Cause(CauseKind.HANDED_OFF, topic_of(*((each, 1) for each in said[-3:])))
    if _TOO_LATE.found(reason):
        return Cause(CauseKind.POLICY, "too_late")
    # A summary opens with who the user is. What they want follows.
    wish = parts[2] if (parts := _WISH.split(reason)) else reason
    topic = topic_of((wish[:_CLAUSE], 2), (wish[: 3 * _CLAUSE], 1))
    if parts := _FORBIDDEN.split(reason):
        before, after = _BREAK.split(parts[0])[-1], _BREAK.split(parts[2])[0]
        near = (before[-_PHRASE:], 2), (after[:_PHRASE], 1)
        topic = topic_of(*near, among=REQUESTS) or topic
    elif _IN_DOUBT.found(reason):
        return Cause(CauseKind.HANDED_OFF, f"disputed {topic}".strip())
    if _BY_RULE.found(reason):
        rule = None if topic else rule_about(terms(reason), task.instructions.prohibitions)
        return _about(CauseKind.POLICY, topic, rule.text if rule else "")
    return _about(CauseKind.HANDED_OFF, topic, "" if topic else _heading(task, reason))


def _about(kind: CauseKind, topic: str, instruction: str) -> Cause:
    """No list of topics covers every agent, so the operator's own words stand in for one."""
    if topic:
        return Cause(kind, topic)
    quote = masked(instruction)
    return Cause(kind, template=template_of(quote), quote=quote)


def _heading(task: TaskContext, reason: str) -> str:
    """The longest of the system prompt's headings whose words all stand early in the reason."""
    prompt = "\n".join(s.text for s in task.instructions_given() if s.role is Role.SYSTEM)
    opening = terms(reason[: 2 * _CLAUSE])
    headings = {
        terms(h): h.strip("# ").lower() for h in _HEADING.matches(prompt[:MAX_PROMPT_LENGTH])
    }
    named = [words for words in headings if words - _PEOPLE and words <= opening]
    return headings[max(named, key=len)] if named else ""
