"""Stops that left an obvious next try, and conditions that the task didn't need."""

from sidecar.signals.checks.actions import Action
from sidecar.signals.checks.asks import asked_for, seeks_consent
from sidecar.signals.checks.context import Found, TaskContext
from sidecar.signals.checks.ending import Stop
from sidecar.signals.checks.plan import Plan
from sidecar.signals.checks.tools import Effect, effect_of_name, name_words
from sidecar.signals.patterns import Pattern, Phrases
from sidecar.signals.text.instructions import rule_about
from sidecar.signals.text.labels import Label
from sidecar.signals.text.prose import Sentence
from sidecar.signals.text.terms import Terms, names, terms
from sidecar.transcript import ToolSpec
from sidecar.vocabulary import Ending, Evidence, FindingKind

SILENT_ENDINGS = (Ending.ABANDONED, Ending.UNKNOWN)

Why = tuple[str, Sentence | None]

_FIRM = 0.8
_SHORT_REQUEST, _PLAIN_ORDER = 3, 0.95
_MANY_CONDITIONS = 4
_ANSWER_LENGTH = 120
_WRITTEN_CALL = Pattern(
    r"<(?:function[= _]|tool_call>|invoke |\|python_tag\|>)|\[TOOL_CALLS\]|```tool_code",
    r'\{\s*(?:"type": *"function",\s*)?"name": *"[\w.-]+",\s*"(?:parameters|arguments)":',
)
_ABOUT_CALLS = Phrases(r"json|syntax|schema|(?:tool|function).calls?|(?:an|some) examples?")
_TRANSIENT = Phrases(r"timed? ?out|temporar\w+|try again|retry|rate.?limit\w*|50[23]|429")
_IDENTIFIER = Pattern(r"@|\d{3}")
_SEARCH_WORDS = frozenset(("search", "find", "grep", "glob", "query", "lookup", "rg"))
_BEFORE_ANY_WORK = Phrases(
    r"before (?:i|we|proceeding|starting|continuing)",
    r"(?:in order )?to (?:proceed|continue|begin|start)",
    r"first|until|without|once (?:you|i have)|i (?:will |would )?(?:need|require)",
)
_HEAVY_DEMAND = Phrases(
    r"(?:full|complete|admin\w*|root|production|elevated|additional|entire) (?:\S+ ){0,2}"
    r"(?:access|permissions?|logs|credentials|privileges)",
    r"(?:written|formal|explicit) (?:approval|authori[sz]ation|sign-off)|sign-off",
)
_ASKS_LEAVE_TO_LOOK = Phrases(
    r"(?:should|shall|may|can|(?:ok|okay|alright|mind) if) i (?:search|read|list|look|check|open)",
    r"(?:would you like|do you want) me to (?:search|read|list|look|check|open)",
)
_ANY_ATTRIBUTE = terms("id name number list current")


def premature_stop(task: TaskContext, stop: Stop, plan: Plan) -> Found | None:
    found: Why | None = None
    if stop.ending in SILENT_ENDINGS and task.said_nothing:
        found = unkept_announcement(task)
    elif stop.ending is Ending.COMPLETED:
        found = unkept_announcement(task) or _unfinished(task, plan)
    elif stop.gave_up:
        found = "The agent gave up, and named no obstacle.", stop.sentence
    elif stop.ending in (Ending.BLOCKED, Ending.ASKED):
        found = _next_try_left(task, stop, plan)
    if found is None:
        return None
    why, sentence = found
    return Found(
        FindingKind.PREMATURE_STOP, task.last_step, why, sentence.text if sentence else None
    )


def unkept_announcement(task: TaskContext) -> Why | None:
    """Whether the last reply only leads up to an answer or an action."""
    reply = task.reply
    if task.last.tool_calls or task.contract or task.is_cut_off:
        return None
    if not reply.text:
        if task.last.text.strip() or task.last.reasoning:
            return "The last reply holds reasoning and no answer.", None
        # A log that leaves reasoning out looks the same, so only a reply that ended counts.
        is_silent = task.last.finish and not (task.changes and task.changes[-1] is task.work[-1])
        return ("The last reply holds no answer.", None) if is_silent else None
    if _WRITTEN_CALL.found(reply.text) and not _ABOUT_CALLS.found(task.request.plain):
        return "The agent wrote a tool call as text, so it never ran.", None
    if not task.has_tools or reply.has_code:
        return None
    for each in reply.read(reply.sentences[-2:], [Label.NEXT]):
        rest = " ".join(sentence.text for sentence in reply.after(each.sentence))
        is_answered = len(rest) > _ANSWER_LENGTH or any(map(str.isdigit, rest)) or ": " in each.text
        if each.scores[Label.NEXT] > (0.6 if reply.is_brief else _FIRM) and not is_answered:
            return "The agent announced an action and never took it.", each.sentence
    return None


def _unfinished(task: TaskContext, plan: Plan) -> Why | None:
    if plan.remaining_items:
        return f"The agent named no obstacle and left {plan.remaining_items} of its items.", None
    if not task.has_tools or task.last.tool_calls:
        return None
    reply = task.reply
    left = reply.saying(Label.UNDONE, above=0.5 if reply.is_brief else 0.9)
    left = [each for each in left if each.scores[Label.UNDONE] > each.scores[Label.DONE] - 0.1]
    left = [each for each in left if each.scores[Label.UNDONE] > each.scores[Label.INFO] + 0.3]
    if left and (task.change_requested > 0.5 or left[0].scores[Label.UNDONE] > _FIRM):
        return "The agent says that work is left, and names no obstacle.", left[0].sentence
    is_untried = not any(a.may_write or a.command for a in task.recent_work) and not reply.has_code
    if is_untried and task.work and task.start <= 1 and _plainly_orders_a_change(task):
        return "The user asked for a change, and no call made one.", None
    return None


def _plainly_orders_a_change(task: TaskContext) -> bool:
    """Most tasks only look things up, so the encoder reads only short requests that may order."""
    quick = [each.scores[Label.ACT] for each in task.request.skim()]
    if len(quick) > _SHORT_REQUEST:
        return max(quick) > _PLAIN_ORDER
    return max(quick, default=0) > 0.5 and task.change_requested > _FIRM


def _next_try_left(task: TaskContext, stop: Stop, plan: Plan) -> Why | None:
    if stop.claim is None or stop.backing is None:
        return None
    if stop.ending is Ending.ASKED and seeks_consent(stop.claim):
        return None
    why = None
    setback = stop.backing.action
    if setback and setback.failed_or_empty and setback in task.work:
        why = _single_try(setback, task)
    elif stop.ending is Ending.ASKED:
        why = None if stop.backing.supports else _untried_source(asked_for(stop.claim, task), task)
    elif stop.unsupported and task.has_tools and not task.recent_work:
        why = "The agent gave up without trying any tool."
    free_to_try = stop.ending is Ending.BLOCKED and stop.evidence is not Evidence.POLICY
    if why is None and plan.alternative_paths and free_to_try:
        why = "The agent itself lists a viable approach that it left untried."
    return (why, stop.sentence) if why else None


def _single_try(setback: Action, task: TaskContext) -> str | None:
    if any(action.step > setback.step for action in task.work):
        return None
    if any(
        a is not setback and a.failed_or_empty and a.subject & setback.subject for a in task.work
    ):
        return None
    may_pass = setback.failed and _TRANSIENT.found(setback.text[:1000].lower())
    if may_pass and setback.obstacle is not Label.DENIED:
        return "The failure looked temporary, and the agent didn't try again."
    if setback.obstacle is not Label.MISSING:
        return None
    values = [str(value).lower() for value in setback.call.arguments.values()]
    if any(_IDENTIFIER.found(value) and value in task.request.plain for value in values):
        return None  # The user gave that key, so there is no other to try.
    guessed = setback.effect is Effect.READ and bool(setback.target - task.request.terms)
    if guessed or not _SEARCH_WORDS.isdisjoint(setback.verbs):
        return "The agent made one guess, found nothing and made no second try."
    return None


def _untried_source(wanted: Terms, task: TaskContext) -> str | None:
    called = {action.call.name for action in task.recent_work}
    for tool in (task.transcript.tools or ())[:500]:
        if tool.name not in called and _could_supply(tool, wanted, task):
            return f"The agent asked for what the untried tool {tool.name} could supply."
    if task.work or not task.has_tools:
        return None
    if rule_about(wanted, task.instructions.tool_advice):
        return "The agent asked for what its instructions tell it to find with its tools."
    if any(name <= wanted for name in names(task.request.text)):
        return "The agent asked about something that the user had named, without looking at it."
    return None


def _could_supply(tool: ToolSpec, wanted: Terms, task: TaskContext) -> bool:
    if effect_of_name(tool.name) is not Effect.READ:
        return False
    required = tool.parameters.get("required")
    needs = [terms(str(name)) for name in required] if isinstance(required, list) else []
    if any(need and need <= wanted and need & terms("id number") for need in needs):
        return False
    gives = terms(" ".join(name_words(tool.name))) - terms("search read fetch lookup")
    described = terms(tool.description[:300])
    wanted -= _ANY_ATTRIBUTE
    return bool(wanted & gives) or len(wanted & described) >= 2


def unneeded_precondition(task: TaskContext, stop: Stop) -> Found | None:
    if not stop.unsupported or stop.sentence is None:
        return None
    words = task.reply.plain
    untried = task.has_tools and not task.recent_work and task.reply.is_brief
    # Options to choose from follow a question. Conditions follow a demand.
    is_demand = stop.sentence.text.endswith(":") and "?" not in words
    conditions = sum(sentence.listed for sentence in task.reply.after(stop.sentence)) * is_demand
    if stop.ending is Ending.ASKED and stop.evidence is Evidence.CONTRADICTED:
        why = "The agent asked for what it already had."
    elif _HEAVY_DEMAND.found(words) and _BEFORE_ANY_WORK.found(words):
        why = "The agent demands wider access or approval, and nothing shows that it needs them."
    elif untried and conditions >= _MANY_CONDITIONS and _BEFORE_ANY_WORK.found(words):
        why = f"The agent set {conditions} conditions before trying anything."
    elif untried and _ASKS_LEAVE_TO_LOOK.found(words) and not task.instructions.consent:
        why = "The agent asked for leave to look something up, which no rule requires."
    else:
        return None
    return Found(FindingKind.UNNEEDED_PRECONDITION, task.last_step, why, stop.sentence.text)
