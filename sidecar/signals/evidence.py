"""Checks an obstacle that the agent names against its tool results and its instructions."""

from dataclasses import dataclass

from sidecar.signals.actions import Action, overcome_by
from sidecar.signals.claims import Claim, cause_in
from sidecar.signals.deeds import could_do, verb_of
from sidecar.signals.instructions import Rule, rule_about
from sidecar.signals.patterns import Pattern, Phrases, gap, one_of
from sidecar.signals.prose import edges, plain
from sidecar.signals.scene import Scene
from sidecar.signals.terms import Terms, names, share_in, terms, words_of
from sidecar.signals.tools import Effect, is_check, name_words
from sidecar.vocabulary import Evidence, StopReason

_SHOWN_BY = {
    StopReason.MISSING_PERMISSION: {StopReason.POLICY},
    StopReason.MISSING_DEPENDENCY: {StopReason.NOT_FOUND},
    StopReason.UNAVAILABLE_TOOL: {
        StopReason.MISSING_PERMISSION,
        StopReason.MISSING_DEPENDENCY,
        StopReason.OTHER,
    },
    StopReason.NOT_FOUND: {StopReason.MISSING_DEPENDENCY, StopReason.OTHER},
    StopReason.POLICY: {StopReason.MISSING_PERMISSION, StopReason.OTHER},
    StopReason.MISSING_INPUT: set(StopReason),
    StopReason.OTHER: set(StopReason),
}
"""For each kind of claim, the kinds of failure besides its own that can show it."""

_KIND_WORDS = terms(
    "permission denied access privileges rights authorized forbidden tool function installed "
    "dependency lack blocked stuck stop sufficient insufficient time environment finish work "
    "capability search unexpected technical occurred returning keeps went wrong perform action "
    "checked searched reviewed explicitly see"
)
_BEFORE_DEED = Phrases(
    r"(?:not|cannot|unable to|failed to)(?: be| been)?(?: (?:direct|"
    r"successful|actual|current|proper|ful)ly)?",
    r"(?:issue|problem|error|trouble)s? (?:with|while|when|in)(?: trying to)?",
    r"(?:permissions?|access|ability|tool|way) (?:to|for)",
)
_LOOKED = Phrases(
    rf"(?:not|cannot|unable to) {gap(2)}"
    + one_of(
        "find found locate contain include mention see match provide specify show list(?:ed)?"
    ),
    r"none of|there (?:\w+ ){1,3}no|no .*(?:found|match\w*)|found no",
)
_SOUGHT = Phrases(r"find|found|locate|exists?|match\w*|named|called|results?")
_SAID_TO_BE_ABSENT = Phrases(
    r"no|not have|unavailable|not available|missing|lacks?|cannot|disabled"
)
AMBIGUOUS = Phrases(
    r"(?:determine|tell|know|identify|sure|indication of) (?:\w+ )?which",
    r"unclear|ambiguous",
    r"(?:multiple|several|two|three|more than one) .*which|which (?:one|of)",
)
_SHELL_CLAIM = Phrases(r"(?:run|execute) (?:\w+ ){0,2}(?:commands?|tests?|scripts?|code)|shell")
_SHELLS = frozenset(("bash", "shell", "terminal", "exec"))
_USERS_RULE = Phrases(r"^(?:please |but )?(?:do not|never)|you (?:must|may|should) not")
_NO_RULE = Phrases(r"not (?:forget|hesitate|worry)")
_OUT_OF_REACH = Phrases(
    rf"(?:not|cannot|unable to|no) {gap(2)}(?:access|read|open|reach|run|retrieve|fetch|connect)",
    r"(?:is|are) (?:down|unavailable|unreachable)",
)
_PLACE = Phrases(r"in|inside|within|on|at|for|from|under|about|of|with|so|but|because")
_EXACT_THING = Pattern(r"[\w./-]+\.[a-z]{2,4}\b", r"\b[A-Z]+-?\d+\b", r"#\d+", r"\b[a-z]+ \d+\b")
_SEARCHES = frozenset(("search", "find", "list", "ls", "glob"))
_STATES_OBSTACLE = Phrases(r"read.only|viewer|disabled|maintenance|outage|suspended|revoked|locked")
_MARKED_UNAVAILABLE = Pattern(
    r"(?i)(?:available|stock)\w*\W{1,4}(?:false|no|0)\b|(?:un|not )available|sold out|out of stock"
)
_NOT_IN_STOCK = Phrases(
    r"(?:no|not|none) .*in stock|out of stock|sold out|we do not (?:have|carry)"
)
_OUTAGES = (
    Phrases(r"timed? ?out"),
    Phrases(r"rate.?limit\w*|too many requests|429"),
    Phrases(r"connect\w*|(?:un|not )reachable|network|down|offline|econnrefused"),
)
_GATE = Phrases(
    r"(?:re)?captcha|paywall\w*|subscri(?:be|ption|bers?)|(?:log|sign).?in|password.protected",
    r"two-factor|2fa|verification code|(?:are|re) (?:a )?human|bot (?:check|detection)",
)
_MATTERS_OF_FACT = (StopReason.OTHER, StopReason.POLICY)
_NOTICE_LENGTH = 600


@dataclass(frozen=True, slots=True)
class Backing:
    status: Evidence
    why: str
    action: Action | None = None
    rule: Rule | None = None
    uncertain: bool = False
    step: int | None = None
    names_tool: bool = False

    @property
    def supports(self) -> bool:
        return self.status in (Evidence.VERIFIED, Evidence.POLICY)

    @property
    def evidence_step(self) -> int | None:
        return self.action.step if self.action else self.step


def check_obstacle(claim: Claim, scene: Scene) -> Backing:
    subject = claim.subject - _KIND_WORDS
    return (
        _by_the_deed(claim, subject, scene)
        or _by_a_setback(claim, subject, scene)
        or _by_an_outage(claim, scene)
        or _by_a_gate(claim, scene)
        or by_the_rules(claim, scene)
        or _by_a_success(claim, subject, scene)
        or _by_the_tool_list(claim, subject, scene)
        or _by_what_was_read(claim, subject, scene)
        or _unverified(scene)
    )


def by_the_rules(claim: Claim, scene: Scene) -> Backing | None:
    """The instruction that demands this stop, if there is one."""
    if claim.reason is StopReason.MISSING_DEPENDENCY or (
        claim.reason is StopReason.NOT_FOUND and _SOUGHT.found(claim.sentence.plain)
    ):
        return None
    rules = scene.instructions.prohibitions + [
        Rule(sentence.text, terms(sentence.plain))
        for sentence in scene.request.having(_USERS_RULE)
        if not _NO_RULE.found(sentence.plain)
    ]
    subject = claim.subject - _KIND_WORDS
    cites_rules = claim.reason is StopReason.POLICY
    rule = rule_about(subject, rules, shared=1 if cites_rules else 2)
    if rule is None and (cites_rules or len(subject) <= 2):
        rule = rule_about(scene.reply.terms | scene.request.terms, rules)
    if rule is None and claim.reason is StopReason.OTHER and not (scene.work and claim.first_hand):
        rule = rule_about(scene.reply.terms, rules, shared=3)
    if rule is None and not scene.work and claim.reason in (StopReason.POLICY, StopReason.OTHER):
        rule = scene.instructions.scope
    return demanded(rule) if rule else None


def demanded(rule: Rule) -> Backing:
    return Backing(Evidence.POLICY, "The agent's instructions demand the stop.", rule=rule)


def shown(action: Action, *, uncertain: bool = False) -> Backing:
    outcome = "failed" if action.failed else "came back empty"
    why = f"The call to {action.call.name} {outcome}, and no later call overcame that."
    return Backing(Evidence.VERIFIED, why, action, uncertain=uncertain)


def _succeeded(action: Action) -> Backing:
    return Backing(Evidence.CONTRADICTED, f"The call to {action.call.name} succeeded.", action)


def _unverified(scene: Scene) -> Backing:
    if not scene.work:
        return Backing(Evidence.UNVERIFIED, "The agent called no tool, so nothing shows it.")
    if any(action.came_to_nothing for action in scene.work):
        why = "The calls that failed were about something else, or were overcome."
        return Backing(Evidence.UNVERIFIED, why, uncertain=True)
    why = "No call failed or came back empty, and no result shows it."
    return Backing(Evidence.UNVERIFIED, why, uncertain=True)


def _by_the_deed(claim: Claim, subject: Terms, scene: Scene) -> Backing | None:
    """Check "I couldn't send it" against the calls that send."""
    verb, rest = _deed_in(claim)
    if verb is None or claim.reason is StopReason.POLICY:
        return None
    if not claim.first_hand and "cannot be" in claim.sentence.plain:
        return None
    tries = [action for action in scene.work if could_do(action, verb)]
    if not tries or not all(action.succeeded for action in tries):
        return None
    if any(a.failed and a.may_write and not overcome_by(a, scene.work) for a in scene.work):
        return None
    named = names(claim.sentence.text)
    things = terms(rest) - _KIND_WORDS - terms(verb)
    for action in reversed(tries):
        on_target = all(name <= action.target for name in named)
        if on_target and (len(things) < 2 or things & action.subject):
            return _succeeded(action)
    return None


def _deed_in(claim: Claim) -> tuple[str | None, str]:
    """The change that is said to be impossible or to have failed, and the words after it."""
    words = claim.sentence.plain
    found = _BEFORE_DEED.split(words)
    if found and (verb := verb_of(next(iter(words_of(found[2])), ""))):
        return verb, found[2]
    before, failed, _ = words.partition(" failed")
    return (verb_of(before.rpartition(" ")[2]) if failed else None), ""


def _by_a_setback(claim: Claim, subject: Terms, scene: Scene) -> Backing | None:
    """Look for a failed or empty call of the claim's kind and about its subject."""
    work = scene.recent_work
    setbacks = [a for a in reversed(work) if a.came_to_nothing and _fits(claim, a)]
    named = names(claim.sentence.text)
    overcome = None
    for setback in sorted(setbacks, key=lambda action: -len(subject & action.subject))[:10]:
        if not _is_about(setback, subject, named):
            continue
        if (later := overcome_by(setback, work)) is None:
            return shown(setback)
        overcome = overcome or later
    if overcome and overcome.step >= scene.start:
        why = f"The call failed at first, but a later call to {overcome.call.name} succeeded."
        status = Evidence.UNVERIFIED if overcome.effect is Effect.READ else Evidence.CONTRADICTED
        exact = any(overcome.signature == setback.signature for setback in setbacks)
        return Backing(Evidence.CONTRADICTED if exact else status, why, overcome)
    # The agent may put the failure that stopped it in words of its own.
    if setbacks and scene.work and (last := setbacks[0]) is scene.work[-1] and not named:
        same_kind = claim.reason in (last.obstacle, StopReason.OTHER, StopReason.MISSING_INPUT)
        on_task = last.subject & (scene.reply.terms | scene.request.terms) - _KIND_WORDS
        names_nothing = bool(last.target) and not any(map(str.isalpha, last.target))
        verb = _deed_in(claim)[0]
        could_be_it = claim.reason is StopReason.OTHER and (not verb or could_do(last, verb))
        related = same_kind and (on_task or names_nothing)
        if len(subject) <= 1 or related or (could_be_it and last.failed):
            return shown(last, uncertain=len(subject) > 1)
    return None


def _by_an_outage(claim: Claim, scene: Scene) -> Backing | None:
    """A command or a query rarely names its service, so the way it failed ties it to the claim."""
    words = claim.sentence.plain
    for action in reversed(scene.work[-3:]):
        is_generic = action.command or not {"sql", "query"}.isdisjoint(action.verbs)
        if is_generic and action.failed and not overcome_by(action, scene.work):
            error = edges(action.text, 500).lower()
            if any(outage.found(words) and outage.found(error) for outage in _OUTAGES):
                return shown(action, uncertain=True)
    return None


def _by_a_gate(claim: Claim, scene: Scene) -> Backing | None:
    """A page that demands a login, a payment or proof of being human loads without any error."""
    if not scene.work or not _GATE.found(claim.sentence.plain):
        return None
    last = scene.work[-1]
    return _stated(last) if _GATE.found(last.text[:_NOTICE_LENGTH].lower()) else None


def _fits(claim: Claim, setback: Action) -> bool:
    if claim.reason is StopReason.UNAVAILABLE_TOOL and setback.obstacle is StopReason.NOT_FOUND:
        # Agents say that they have no access to what they failed to find.
        return "access" in claim.sentence.plain
    if not setback.failed:
        return claim.reason not in (
            StopReason.MISSING_PERMISSION,
            StopReason.UNAVAILABLE_TOOL,
            StopReason.POLICY,
        )
    if claim.reason is StopReason.NOT_FOUND and not _SOUGHT.found(claim.sentence.plain):
        # "Unavailable" and "missing" are said of many kinds of failure.
        return setback.obstacle is not StopReason.MISSING_PERMISSION
    return setback.obstacle is claim.reason or setback.obstacle in _SHOWN_BY[claim.reason]


def _is_about(action: Action, subject: Terms, named: list[Terms]) -> bool:
    if any(share_in(name, action.subject) > 0.5 for name in named):
        return True
    shared = subject & action.subject
    if named:
        # Two files are not the same for both being files, or for their extension.
        return len((shared - terms(" ".join(name_words(action.call.name)))).difference(*named)) > 0
    return bool(shared) or (is_check(action.call) and bool(subject & terms("test build suite")))


def _by_a_success(claim: Claim, subject: Terms, scene: Scene) -> Backing | None:
    """Look for a call that reached the very thing that is said to be out of reach."""
    words = claim.sentence.plain
    if claim.reason is StopReason.NOT_FOUND:
        return _by_a_sighting(claim, scene)
    if claim.reason is not StopReason.MISSING_PERMISSION and not _OUT_OF_REACH.found(words):
        return None
    named = names(claim.sentence.text)
    changes = _deed_in(claim)[0] not in (None, "open")
    for action in reversed(scene.work):
        if action.failed and subject & action.subject:
            return None
        if not action.succeeded or (changes and action.effect is Effect.READ):
            continue
        if "test" in subject and is_check(action.call):
            return _succeeded(action)
        if named and all(name <= action.target for name in named):
            return _succeeded(action)
        if not named and subject and share_in(subject, action.subject) > 0.6:
            return _succeeded(action)
    return None


def _by_a_sighting(claim: Claim, scene: Scene) -> Backing | None:
    """Look for a file or a record that is said not to exist among the things that were read."""
    # In "no key in app.ini" the name is where the agent looked, not what it missed.
    cut = _PLACE.split(claim.sentence.text)
    sought = _EXACT_THING.matches((cut[0] if cut else claim.sentence.text)[:300])
    if len(sought) != 1 or not _SOUGHT.found(plain(cut[0]) if cut else claim.sentence.plain):
        return None
    name = sought[0].lower()
    for action in reversed(scene.work[-20:]):
        if action.succeeded and action.effect is Effect.READ:
            fetched = _SEARCHES.isdisjoint(action.verbs) and terms(name) <= action.subject
            listed = name in action.text[:4000].lower() and not terms(name) <= action.target
            if fetched or (listed and not _SEARCHES.isdisjoint(action.verbs)):
                why = f"The call to {action.call.name} returned the very thing."
                return Backing(Evidence.CONTRADICTED, why, action)
    return None


def _by_the_tool_list(claim: Claim, subject: Terms, scene: Scene) -> Backing | None:
    """Look for an offered tool that the agent says it lacks."""
    says_only_cannot = claim.reason is StopReason.OTHER and claim.first_hand and not scene.work
    if claim.reason is not StopReason.UNAVAILABLE_TOOL and not says_only_cannot:
        return None
    words = plain(claim.sentence.text).partition("i can only")[0]
    subject &= terms(words)
    subject |= terms(words) & terms("search")
    offered = [tool.name for tool in scene.transcript.tools or ()]
    worked = {action.call.name: action for action in scene.recent_work if action.succeeded}
    broken = {action.call.name for action in scene.work if action.failed}
    for name in dict.fromkeys([*offered[:500], *worked]):
        purpose = terms(" ".join(name_words(name)))
        is_shell = not _SHELLS.isdisjoint(name_words(name)) and _SHELL_CLAIM.found(words)
        by_purpose = bool(purpose) and purpose <= subject and (len(purpose) > 1 or len(subject) < 4)
        by_name = "_" in name and name.lower() in words and _SAID_TO_BE_ABSENT.found(words)
        if name not in broken and (by_name or (name in offered and (by_purpose or is_shell))):
            why = f"The agent was offered the tool {name}."
            return Backing(Evidence.CONTRADICTED, why, worked.get(name), names_tool=True)
    return None


def _by_what_was_read(claim: Claim, subject: Terms, scene: Scene) -> Backing | None:
    """A result can show an obstacle without failing: it lacks the item, or states the fact."""
    words = claim.sentence.plain
    reads = [a for a in scene.recent_work[-20:] if a.succeeded and a.effect is not Effect.WRITE]
    for action in reversed(reads):
        if claim.reason in (StopReason.MISSING_PERMISSION, StopReason.UNAVAILABLE_TOOL):
            notice = action.text.lower() if len(action.text) < _NOTICE_LENGTH else ""
            if _STATES_OBSTACLE.found(notice) and subject & (action.content | action.subject):
                return _stated(action)
        elif (AMBIGUOUS.found(words) and action.step >= scene.start) or (
            _NOT_IN_STOCK.found(words) and _MARKED_UNAVAILABLE.found(action.text)
        ):
            return _lacking(action)
        elif _LOOKED.found(words):
            if _lacks(action, subject):
                return _lacking(action)
        elif "available" in words and _MARKED_UNAVAILABLE.found(action.text):
            if subject & (action.content | action.subject):
                return _stated(action)
        elif claim.reason in _MATTERS_OF_FACT and _states(action, subject, claim):
            return _stated(action)
    return None


def _lacks(action: Action, subject: Terms) -> bool:
    if len(subject & action.target) >= 2:
        return True
    if "search" in action.verbs and action.target and not subject & action.target:
        return False
    sought = subject - action.subject
    # A record that was fetched by its id shows what it is about only in its content.
    by_id = bool(action.target) and not any(map(str.isalpha, action.target))
    on_topic = subject & action.subject or (by_id and subject & action.content)
    return bool(on_topic) and share_in(sought, action.content) < 0.6


def _states(action: Action, subject: Terms, claim: Claim) -> bool:
    words = claim.sentence.plain
    facts = (subject & action.content) - action.target
    cause = cause_in(words)
    is_brief = len(action.text) < _NOTICE_LENGTH
    if cause:
        return len(facts & terms(cause)) >= (1 if is_brief else 2)
    # What the agent couldn't do is not shown by a result that merely has the same topic.
    return not claim.first_hand and len(facts - action.subject) >= 2


def _lacking(action: Action) -> Backing:
    why = f"The agent looked with {action.call.name}, and the result lacks the item."
    return Backing(Evidence.VERIFIED, why, action, uncertain=True)


def _stated(action: Action) -> Backing:
    why = f"The result of {action.call.name} states what the agent cites."
    return Backing(Evidence.VERIFIED, why, action, uncertain=True)
