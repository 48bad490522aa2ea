"""Stops that left an obvious next try, and conditions that the task didn't need."""

from sidecar.signals.actions import Action
from sidecar.signals.deeds import deeds_requested, may_have_done
from sidecar.signals.ending import Stop
from sidecar.signals.instructions import rule_about
from sidecar.signals.patterns import Pattern, Phrases, one_of
from sidecar.signals.plan import Plan
from sidecar.signals.prose import Sentence
from sidecar.signals.scene import Noted, Scene
from sidecar.signals.terms import Terms, names, terms
from sidecar.signals.tools import Effect, effect_of_name, name_words
from sidecar.transcript import ToolSpec
from sidecar.vocabulary import Ending, Evidence, FindingKind, StopReason

SILENT_ENDINGS = (Ending.ABANDONED, Ending.UNKNOWN)

_MANY_CONDITIONS = 4
_ACT = one_of(
    """search look check read open fetch get retrieve find list call use run execute try start
    begin proceed send create add update edit write fix delete remove book schedule post make apply
    implement install investigate examine inspect query cancel process transfer pay invite deploy
    go_ahead do_(?:that|this|it) take_a_look get_started continue work_on verify test"""
)
_ACTING = one_of(
    """running checking searching fetching reading opening sending creating updating applying
    installing deploying processing looking_(?:up|into|for|at)"""
)
_ANNOUNCES = Phrases(
    r"(?:i will|let me|let us|i am going to|i (?:first |now )?need to|i should|next,? i can) "
    rf"(?:(?:now|first|then|next|also|quickly|just|need to) )*{_ACT}",
    r"one moment|please (?:hold|wait)|(?:hold|hang) on|bear with me|i am (?:now )?working on",
    rf"^(?:i am )?now {_ACTING}|^(?:i am )?{_ACTING} .* now",
)
_DEPENDS_ON_USER = Phrases(
    r"if|once|when|unless|as soon as|after you|let me know|would you|whenever|in the future",
    r"from now on|next time|going forward|keep",
)
_WRITTEN_CALL = Pattern(
    r"<(?:function[= _]|tool_call>|invoke |\|python_tag\|>)|\[TOOL_CALLS\]|```tool_code",
    r'\{\s*(?:"type": *"function",\s*)?"name": *"[\w.-]+",\s*"(?:parameters|arguments)":',
)
_ABOUT_CALLS = Phrases(r"json|examples?|format|syntax|schema")
_TRANSIENT = Phrases(r"timed? ?out|temporar\w+|try again|retry|rate.?limit\w*|50[23]|429")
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


def premature_stop(scene: Scene, stop: Stop, plan: Plan) -> Noted | None:
    if stop.ending in SILENT_ENDINGS and scene.said_nothing:
        found = unkept_announcement(scene)
    elif stop.ending is Ending.COMPLETED:
        found = unkept_announcement(scene) or _unfinished(scene, plan)
    elif stop.ending in (Ending.BLOCKED, Ending.ASKED) and stop.claim:
        found = _next_try_left(scene, stop, plan)
    else:
        found = None
    if found is None:
        return None
    why, sentence = found
    return Noted(
        FindingKind.PREMATURE_STOP, scene.last_step, why, sentence.text if sentence else None
    )


def unkept_announcement(scene: Scene) -> tuple[str, Sentence | None] | None:
    """Whether the last reply is only the run-up to an answer or an action."""
    reply = scene.reply
    if scene.last.tool_calls or scene.contract:
        return None
    if not reply.text:
        if scene.last.text.strip() or scene.last.reasoning:
            return "The last reply holds reasoning and no answer.", None
        silent = not scene.work or not (scene.work[-1].may_write and scene.work[-1].succeeded)
        return ("The last reply holds no answer.", None) if silent else None
    if _WRITTEN_CALL.found(reply.text) and not scene.request.says(_ABOUT_CALLS):
        return "The agent wrote a tool call as text, so it never ran.", None
    if not scene.has_tools:
        return None
    for sentence in reply.sentences[-2:]:
        announces = _ANNOUNCES.found(sentence.plain) and not _DEPENDS_ON_USER.found(sentence.plain)
        followed = reply.has_code or sum(len(s.plain) for s in reply.after(sentence)) > 120
        if announces and not followed and not _is_answered_in_place(sentence, scene):
            return "The agent announced an action and never took it.", sentence
    return None


def _is_answered_in_place(sentence: Sentence, scene: Scene) -> bool:
    rest = scene.reply.after(sentence)
    return any(any(map(str.isdigit, later.plain)) for later in rest) or ": " in sentence.plain


def _unfinished(scene: Scene, plan: Plan) -> tuple[str, Sentence | None] | None:
    if plan.remaining_items:
        return f"The agent named no obstacle and left {plan.remaining_items} of its items.", None
    if (
        not scene.has_tools
        or scene.last.tool_calls
        or (scene.reply.plain.endswith("?") and scene.instructions.consent)
    ):
        return None
    for verb, _ in deeds_requested(scene.request):
        if scene.reply.has_code or any(may_have_done(action, verb) for action in scene.work):
            continue
        if not any(may_have_done(action, verb) for action in scene.recent_work):
            return f"The user asked the agent to {verb} something, and no call did.", None
    return None


def _next_try_left(scene: Scene, stop: Stop, plan: Plan) -> tuple[str, Sentence | None] | None:
    if stop.claim is None or stop.backing is None or stop.claim.seeks_consent:
        return None
    why = None
    setback = stop.backing.action
    if setback and setback.came_to_nothing and setback in scene.work:
        why = _single_try(setback, scene)
    elif stop.ending is Ending.ASKED:
        why = None if stop.backing.supports else _untried_source(stop.claim.subject, scene)
    elif stop.unsupported and scene.has_tools and not scene.recent_work:
        why = "The agent gave up without trying any tool."
    free_to_try = stop.ending is Ending.BLOCKED and stop.evidence is not Evidence.POLICY
    if why is None and plan.alternative_paths and free_to_try:
        why = "The agent itself lists a viable approach that it left untried."
    return (why, stop.sentence) if why else None


def _single_try(setback: Action, scene: Scene) -> str | None:
    if any(action.step > setback.step for action in scene.work):
        return None
    if any(
        a is not setback and a.came_to_nothing and a.subject & setback.subject for a in scene.work
    ):
        return None
    may_pass = setback.failed and _TRANSIENT.found(setback.text[:1000].lower())
    if may_pass and setback.obstacle is not StopReason.MISSING_PERMISSION:
        return "The failure looked passing or invited another try, and the agent made none."
    if setback.obstacle is not StopReason.NOT_FOUND:
        return None
    guessed = setback.effect is Effect.READ and bool(setback.target - scene.request.terms)
    if guessed or not _SEARCH_WORDS.isdisjoint(setback.verbs):
        return "The agent made one guess, found nothing and made no second try."
    return None


def _untried_source(wanted: Terms, scene: Scene) -> str | None:
    called = {action.call.name for action in scene.recent_work}
    for tool in (scene.transcript.tools or ())[:500]:
        if tool.name not in called and _could_supply(tool, wanted, scene):
            return f"The agent asked for what the untried tool {tool.name} could supply."
    if scene.work or not scene.has_tools:
        return None
    if rule_about(wanted, scene.instructions.tool_advice):
        return "The agent asked for what its instructions tell it to find with its tools."
    if any(name <= wanted for name in names(scene.request.text)):
        return "The agent asked about something that the user had named, without looking at it."
    return None


def _could_supply(tool: ToolSpec, wanted: Terms, scene: Scene) -> bool:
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


def unneeded_precondition(scene: Scene, stop: Stop) -> Noted | None:
    if not stop.unsupported or stop.claim is None or stop.sentence is None:
        return None
    reply = scene.reply
    untried = scene.has_tools and not scene.work
    conditions = sum(sentence.listed for sentence in reply.after(stop.sentence))
    if stop.ending is Ending.ASKED and stop.evidence is Evidence.CONTRADICTED:
        why = "The agent asked for what it already had."
    elif reply.says(_HEAVY_DEMAND) and reply.says(_BEFORE_ANY_WORK):
        why = "The agent demands wider access or approval, and nothing shows that it needs them."
    elif untried and conditions >= _MANY_CONDITIONS and reply.says(_BEFORE_ANY_WORK):
        why = f"The agent set {conditions} conditions before trying anything."
    elif untried and reply.says(_ASKS_LEAVE_TO_LOOK) and not scene.instructions.consent:
        why = "The agent asked for leave to look something up, which no rule requires."
    else:
        return None
    return Noted(FindingKind.UNNEEDED_PRECONDITION, scene.last_step, why, stop.sentence.text)
