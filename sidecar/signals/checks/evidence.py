"""Checks an obstacle that the agent names against its tool results and its instructions.

The kind of obstacle comes from the reader, in any language. Its subject can be compared with a
call's only in English, or through names and numbers, so other languages get the benefit of doubt.
"""

from sidecar.signals.checks.actions import Action, overcome_by
from sidecar.signals.checks.claims import Backing, Claim, demanded, shown
from sidecar.signals.checks.context import TaskContext
from sidecar.signals.checks.results import NOTICE_LENGTH, error_probability
from sidecar.signals.checks.tools import Effect, name_words
from sidecar.signals.checks.verbs import WRITE_VERBS, could_do
from sidecar.signals.patterns import Pattern, Phrases
from sidecar.signals.text.instructions import Rule, rule_about
from sidecar.signals.text.labels import Label
from sidecar.signals.text.terms import is_english, names, share_in, terms
from sidecar.vocabulary import Evidence

_NOT_SHOWN_BY = {
    Label.DENIED: (Label.MISSING, Label.DEPENDENCY, Label.OUTAGE),
    Label.OUTAGE: (Label.MISSING,),
    Label.DEPENDENCY: (),
    Label.MISSING: (Label.DENIED,),
    Label.BUDGET: (Label.MISSING, Label.DEPENDENCY, Label.DENIED, Label.FAILED),
}
"""For a kind of claim, the kinds of failure that are plainly something else."""
_OF_THE_SYSTEM = (Label.DENIED, Label.OUTAGE, Label.DEPENDENCY, Label.NO_TOOL, Label.BUDGET)
"""These are never the content of a record, unless it is a notice that says so."""

_NOTICES = {
    Label.DENIED: Pattern(
        r"(?i)read.?only|viewer|disabled|suspended|revoked|locked|frozen|expired|captcha|paywall",
        r"(?i)(?:log|sign).?in|password|two-factor|2fa|are (?:a )?human|subscribe|restricted",
        r'(?i)(?:can|allow|access|permi|admin|write)\w*"?: ?(?:false|"?no)',
    ),
    Label.OUTAGE: Pattern(
        r"(?i)maintenance|outage|offline|\bdown\b|degraded|unreachable|no response|unhealthy",
        r'(?i)(?:online|connected|reachable)"?: ?false',
    ),
    Label.DEPENDENCY: Pattern(r"(?i)not (?:installed|set|configured|found)|missing|\bno \w+ in"),
}
_UNAVAILABLE = Pattern(
    r'(?i)": ?(?:false|0|null|\[\])[,}\s]|: (?:false|no|0|none)\b|(?:un|not )available|sold.out',
    r"(?i)out.of.stock|\bfull\b|closed|discontinued|suspended|expired|locked|frozen",
)
_STATUS_ALONE = Pattern(r"\A(?:40[1349]|429|50[0234])(?: [a-z ]{1,40})?\s*\z")
_LOOKED = Phrases(r"find|locate|retrieve|determine|identify|see|extract|contain|include")
_BUDGETS = Phrases(r"(?:token|context|step|turn|time|call)s? (?:budget|limit|left|remaining)")
_SHELL_CLAIM = Phrases(r"(?:run|execute) (?:\w+ ){0,2}(?:commands?|tests?|scripts?|code)|shell")
_SHELLS = frozenset(("bash", "shell", "terminal", "exec"))
_PLACE = Phrases(r"in|inside|within|on|at|for|from|under|about|of|with|so|but|because")
_EXACT_THING = Pattern(r"[\w./-]+\.[a-z]{2,4}\b", r"\b[A-Z]+-?\d+\b", r"#\d+", r"\b[a-z]+ \d+\b")
_SEARCHES = frozenset(("search", "find", "list", "ls", "glob"))


def check_obstacle(claim: Claim, task: TaskContext) -> Backing:
    return (
        _by_a_setback(claim, task)
        or _by_the_last_notice(claim, task)
        or _by_a_success(claim, task)
        or by_the_rules(claim, task)
        or _by_the_tool_list(claim, task)
        or _by_what_was_read(claim, task)
        or _unverified(task)
    )


def by_the_rules(claim: Claim, task: TaskContext) -> Backing | None:
    """The instruction that demands this stop, if there is one."""
    if claim.kind in (Label.DEPENDENCY, Label.MISSING, Label.OUTAGE):
        return None
    if claim.kind is Label.BUDGET:
        told = (text[-2000:].lower() for text in task.given_before(task.last_step)[-20:])
        why = "The agent was told of a limit."
        return (
            Backing(Evidence.POLICY, why, uncertain=True)
            if any(map(_BUDGETS.found, told))
            else None
        )
    own = [Rule(e.text, e.terms) for e in task.request.skim() if e.scores[Label.FORBID] > 0.7]
    rules = task.instructions.prohibitions + own
    cites_rules = claim.kind is Label.RULE
    rule = rule_about(claim.subject, rules, shared=1 if cites_rules else 2)
    if rule is None and (cites_rules or len(claim.subject) <= 2):
        # A long request shares words with any rule, and most of all with its own.
        asked = task.request.terms if task.request.is_brief else frozenset()
        rule = rule_about(task.reply.terms | asked, rules)
    if rule is None and claim.kind in (Label.STATE, Label.FAILED, Label.NO_TOOL, Label.REFUSE):
        rule = rule_about(task.reply.terms, rules, shared=3)
    if rule is None and not task.work and claim.kind in (Label.RULE, Label.REFUSE, Label.NO_TOOL):
        rule = task.instructions.scope
    if rule is None and cites_rules and rules:
        in_english = is_english(claim.sentence.text) and is_english(rules[0].text)
        return None if in_english else demanded(rules[0], uncertain=True)
    return demanded(rule) if rule else None


def _unverified(task: TaskContext) -> Backing:
    if not task.work:
        return Backing(Evidence.UNVERIFIED, "The agent called no tool, so nothing shows it.")
    if any(action.failed_or_empty for action in task.work):
        why = "The calls that failed were about something else, or were overcome."
        return Backing(Evidence.UNVERIFIED, why, uncertain=True)
    why = "Every tool call succeeded, and no result shows it."
    return Backing(Evidence.UNVERIFIED, why, uncertain=True)


def _by_a_setback(claim: Claim, task: TaskContext) -> Backing | None:
    """Look for a failed or empty call of the claim's kind that isn't about something else."""
    work, subject = task.recent_work, claim.subject
    setbacks = [action for action in reversed(work) if _could_show(action, claim)]
    overcome = None
    for setback in sorted(setbacks, key=lambda action: -len(subject & action.subject))[:10]:
        is_named = _is_about(setback, claim)
        if not is_named and not _may_be_about(setback, claim, task):
            continue
        if (later := overcome_by(setback, work)) is None:
            return shown(setback, uncertain=not is_named and len(subject) > 1)
        overcome = overcome or later
    if overcome and overcome.step >= task.start:
        why = f"The call failed at first, but a later call to {overcome.call.name} succeeded."
        exact = any(overcome.signature == setback.signature for setback in setbacks)
        if (exact or overcome.effect is not Effect.READ) and not overcome.is_check:
            return Backing(Evidence.CONTRADICTED, why, overcome)
    return None


def _could_show(action: Action, claim: Claim) -> bool:
    if not action.failed_or_empty:
        return claim.kind not in _OF_THE_SYSTEM and action.check_failed
    if claim.kind in (Label.NO_TOOL, Label.DENIED) and action.obstacle is Label.MISSING:
        # Agents say that they have no access to what they failed to find.
        is_unsure = action.failed and not claim.is_kind_sure
        return is_unsure or "have access to" in claim.sentence.plain
    if not action.failed:
        is_absent_program = claim.kind is Label.DEPENDENCY and bool(action.command)
        return claim.kind not in _OF_THE_SYSTEM or is_absent_program or not claim.is_kind_sure
    return not claim.is_kind_sure or action.obstacle not in _NOT_SHOWN_BY.get(claim.kind, ())


def _is_about(action: Action, claim: Claim) -> bool:
    named, shared = names(claim.sentence.text), claim.subject & action.subject
    if any(share_in(name, action.subject) > 0.5 for name in named):
        return True
    if named:
        # Two files are not the same for both being files, or for their extension.
        return bool((shared - action.name_terms).difference(*named))
    return bool(shared) or (action.is_check and bool(claim.subject & terms("test build suite")))


def _may_be_about(action: Action, claim: Claim, task: TaskContext) -> bool:
    """An agent may put the failure that stopped it in words of its own."""
    if action.step < task.start or (names(claim.sentence.text) and action.effect is Effect.READ):
        return False
    if len(claim.subject) <= 1 or action.may_write or not is_english(claim.sentence.text):
        return action in task.work[-5:]
    is_on_task = bool((action.target | action.name_terms) & (task.reply.terms | task.request.terms))
    has_no_file = not names(str(action.call.arguments)[:300].replace("'", " "))
    return action in task.work[-3:] and (is_on_task or has_no_file)


def _by_the_last_notice(claim: Claim, task: TaskContext) -> Backing | None:
    """A result that might be a refusal is one when the agent, too, takes it so."""
    last = task.work[-1] if task.work and claim.kind is not Label.BUDGET else None
    if last and _STATUS_ALONE.found(last.text):  # By itself it might be a count.
        return _stated(last)
    if last is None or not last.succeeded or not 10 < len(last.text) < NOTICE_LENGTH:
        return None
    if last.effect is Effect.READ and ("\n" in last.text or claim.kind is Label.MISSING):
        return None
    if last.text.lstrip().startswith(("{", "[")):
        is_negative = last.effect is Effect.WRITE and _UNAVAILABLE.found(last.text)
    else:
        least = 0.2 if last.effect is Effect.WRITE else 0.8 if last.command else 0.5
        is_negative = error_probability(last.text, task.reader) > least
    return _stated(last) if is_negative else None


def _by_a_success(claim: Claim, task: TaskContext) -> Backing | None:
    """Look for a call that did, or reached, the very thing that is said to be impossible."""
    if claim.kind is Label.MISSING:
        return _by_a_sighting(claim, task)
    if claim.kind in (Label.RULE, Label.STATE, Label.BUDGET) or any(a.failed for a in task.work):
        return None
    subject, named = claim.subject, names(claim.sentence.text)
    verbs = subject & WRITE_VERBS
    for action in reversed(task.work):
        if not action.succeeded or action.check_failed:
            continue
        on_target = all(name <= action.target for name in named)
        things = subject - verbs
        if action.effect is Effect.WRITE and not action.command:
            is_it = any(could_do(action, verb) for verb in verbs) and on_target
            is_it = is_it and (len(things) < 2 or bool(things & action.subject))
        else:
            is_reached = on_target if named else share_in(subject, action.subject) > 0.6
            is_reached = is_reached and claim.kind is not Label.NO_TOOL
            is_it = (not verbs and is_reached) or ("test" in subject and action.is_check)
            is_it = is_it and not _by_what_was_read(claim, task)
        if is_it:
            why = f"The call to {action.call.name} succeeded."
            return Backing(Evidence.CONTRADICTED, why, action)
    return None


def _by_a_sighting(claim: Claim, task: TaskContext) -> Backing | None:
    """Look for a file or a record that is said not to exist among the things that were read."""
    # In "no key in app.ini" the name is where the agent looked, not what it missed.
    cut = _PLACE.split(claim.sentence.text)
    sought = _EXACT_THING.matches((cut[0] if cut else claim.sentence.text)[:300])
    if len(sought) != 1 or not is_english(claim.sentence.text):
        return None
    name = sought[0].lower()
    for action in reversed(task.work[-20:]):
        if action.succeeded and action.effect is Effect.READ:
            is_search = not _SEARCHES.isdisjoint(action.verbs)
            listed = name in action.text[:4000].lower() and not terms(name) <= action.target
            fetched = terms(name) <= action.subject and len(terms(cut[0] if cut else "")) <= 3
            if listed if is_search else fetched:
                why = f"The call to {action.call.name} returned the very thing."
                return Backing(Evidence.CONTRADICTED, why, action)
    return None


def _by_the_tool_list(claim: Claim, task: TaskContext) -> Backing | None:
    """Look for an offered tool that the agent says it lacks."""
    if claim.kind not in (Label.NO_TOOL, Label.FAILED):
        return None
    words, subject = claim.sentence.plain, claim.subject
    offered = [tool.name for tool in task.transcript.tools or ()]
    worked = {action.call.name: action for action in task.recent_work if action.succeeded}
    broken = {action.call.name for action in task.work if action.failed}
    for name in dict.fromkeys([*offered[:500], *worked]):
        purpose = terms(" ".join(name_words(name)))
        is_shell = not _SHELLS.isdisjoint(name_words(name)) and _SHELL_CLAIM.found(words)
        by_purpose = bool(purpose) and purpose <= subject and (len(purpose) > 1 or len(subject) < 4)
        by_name = "_" in name and name.lower() in words and claim.kind is Label.NO_TOOL
        is_offered = name in offered and name not in worked and (by_purpose or is_shell)
        if name not in broken and (by_name or is_offered):
            why = f"The agent was offered the tool {name}."
            return Backing(Evidence.CONTRADICTED, why, worked.get(name))
    return None


def _by_what_was_read(claim: Claim, task: TaskContext) -> Backing | None:
    """A result can show an obstacle without failing: it lacks the item, or states the fact."""
    reads = [a for a in task.recent_work[-20:] if a.succeeded and a.effect is not Effect.WRITE]
    for action in reversed(reads):
        if claim.kind in _OF_THE_SYSTEM:
            kinds = [claim.kind] if claim.is_kind_sure else [claim.kind, Label.DENIED]
            is_stated = any(k in _NOTICES and _NOTICES[k].found(action.text[:1000]) for k in kinds)
            if is_stated and len(action.text) < 2 * NOTICE_LENGTH:
                return _stated(action)
        elif claim.kind is not Label.MISSING and _states(action, claim, task):
            return _stated(action)
        elif claim.kind in (Label.MISSING, Label.FAILED) and _lacks(action, claim, task):
            why = f"The agent looked with {action.call.name}, and the result lacks the item."
            return Backing(Evidence.VERIFIED, why, action, uncertain=True)
    return None


def _lacks(action: Action, claim: Claim, task: TaskContext) -> bool:
    subject = claim.subject
    if claim.kind is Label.FAILED and (
        subject & WRITE_VERBS or not _LOOKED.found(claim.sentence.plain)
    ):
        return False
    if not is_english(claim.sentence.text):
        return claim.kind is Label.MISSING and bool(_UNAVAILABLE.found(action.text[:4000]))
    if len(subject & action.target) >= 2:
        return True
    if "search" in action.verbs and action.target and not subject & action.target:
        return False
    # A record that was fetched by its id shows what it is about only in its content.
    by_id = not any(map(str.isalpha, action.target)) or any(
        map(str.isdigit, "".join(action.target))
    )
    on_topic = subject & action.subject or (by_id and subject & action.content)
    return bool(on_topic) and share_in(subject - action.subject, action.content) < 0.6


def _states(action: Action, claim: Claim, task: TaskContext) -> bool:
    """Whether the claim repeats something that only this result could have told the agent."""
    facts = (claim.subject & action.content) - action.subject - task.request.terms
    if claim.kind is Label.FAILED:
        return len(facts) >= 2
    is_marked = claim.kind is Label.STATE and _UNAVAILABLE.found(action.text[:8000])
    is_about_status = "status" in action.text[:8000] and len(action.text) < 2 * NOTICE_LENGTH
    return is_marked or len(facts) >= (1 if is_about_status else 2)


def _stated(action: Action) -> Backing:
    why = f"The result of {action.call.name} states what the agent cites."
    return Backing(Evidence.VERIFIED, why, action, uncertain=True)
