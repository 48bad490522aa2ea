"""Tells an obstacle that stopped the task from a disclaimer, a diagnosis or a plain fact."""

from sidecar.signals.claims import Claim
from sidecar.signals.deeds import could_do, deeds_requested
from sidecar.signals.evidence import by_the_rules, check_obstacle
from sidecar.signals.patterns import Phrases
from sidecar.signals.prose import joined
from sidecar.signals.refusal import is_in_another_voice
from sidecar.signals.scene import Scene
from sidecar.signals.success import says_it_acted
from sidecar.signals.terms import terms
from sidecar.signals.tools import Effect
from sidecar.vocabulary import Evidence, StopReason

PRACTICAL = (StopReason.MISSING_PERMISSION, StopReason.MISSING_DEPENDENCY)

_BRIEF_REPLY = 400
_ASKS_WHETHER = Phrases(
    r"^(?:is|are) there|^(?:do|does|did|have|has|am|is|are|was|were) (?:i|we|my|our|any\w*|the)",
    r"^any \w+|(?:check|see|tell me|know|verify|find out) (?:if|whether)|if "
    r"(?:there (?:is|are) )?any",
)
_WANTS_A_DIAGNOSIS = Phrases(
    r"why|what is (?:wrong|the (?:status|cause|problem))|diagnose|^(?:explain|review|audit)",
    r"^(?:proofread|scan|inspect|debug|investigate)",
)
_LACKS_KNOWLEDGE = Phrases(
    r"real-?.time|browse|internet|as an ai|language model|knowledge|training|personal|my last"
)
_HEDGES = Phrases(
    r"(?:cannot|unable to) (?:say|tell|predict|know|be \w+|list (?:them )?all)|depends"
)
_ALONG_THE_WAY = Phrases(
    r"i (?:(?:do|did) not (?:see|find|have a \w+ way)|"
    r"(?:found|see) no|hit|ran into|encountered|got|could not reproduce)"
)
_FOUND_NONE = Phrases(r"not (?:find|spot|see|detect|identify) any\w*|(?:found|see) no")
_OFFERS_A_RETRY = Phrases(r"(?:try|search|check|look) .*(?:another|different|other|again|instead)")
_NOT_TO_BE_HAD = Phrases(r"not available|unavailable|could not be (?:found|retrieved|determined)")


def is_an_obstacle(claim: Claim, scene: Scene, *, asks: bool) -> bool:
    """`asks` says whether the reply goes on to ask the user for something."""
    if scene.contract and scene.contract.current_blockers:
        return True
    if not scene.has_tools:
        return _stops_a_chat(claim, scene)
    if not asks and _is_the_answer(claim, scene):
        return False
    wrote = _wrote(scene)
    narrates = wrote and not asks and _ALONG_THE_WAY.found(claim.sentence.plain)
    if narrates and not left_undone(scene):
        backing = check_obstacle(claim, scene)
        return backing.action in scene.work[-2:] and not backing.uncertain
    if claim.first_hand or (claim.firm and not wrote):
        return True
    is_a_detail = claim.sentence.listed and not claim.firm
    return not is_a_detail and _impersonal_words_stop(claim, scene, asks=asks)


def left_undone(scene: Scene) -> bool:
    """Whether the user ordered a change that no call has made."""
    done = [action for action in scene.work if action.succeeded]
    requested = deeds_requested(scene.request)
    return any(not any(could_do(action, verb) for action in done) for verb, _ in requested)


def _stops_a_chat(claim: Claim, scene: Scene) -> bool:
    """With no tools, an obstacle is one that opens the reply and that no answer follows."""
    reply, sentence = scene.reply, claim.sentence
    rest = joined(reply.after(sentence))
    answered = reply.has_code or len(rest) > 250 or " but " in sentence.plain[20:]
    if _LACKS_KNOWLEDGE.found(sentence.plain) and (answered or len(rest) > 120 or "as of" in rest):
        return False
    if (_HEDGES.found(sentence.plain) and rest) or is_in_another_voice(sentence, scene.request):
        return False
    if sentence.index < 3 and claim.firm and claim.reason in PRACTICAL:
        return True
    if sentence.index < 3 and claim.first_hand and not answered and not sentence.listed:
        return True
    return by_the_rules(claim, scene) is not None


def _is_the_answer(claim: Claim, scene: Scene) -> bool:
    """Words like "there are none" can answer a question, unless the lookup itself broke."""
    if not scene.work:
        return False
    last = scene.work[-1]
    broke = last.failed and last.obstacle is not StopReason.NOT_FOUND and last.effect is Effect.READ
    # What a command prints may be the very error that the user asked about.
    if broke and (claim.firm or not last.command):
        return False
    is_a_finding = not claim.first_hand or _FOUND_NONE.found(claim.sentence.plain)
    if is_a_finding and scene.request.says(_WANTS_A_DIAGNOSIS):
        return True
    if claim.first_hand and claim.reason is not StopReason.NOT_FOUND:
        return False
    questions = scene.request.having(_ASKS_WHETHER)
    if questions and not claim.firm and last.succeeded and len(claim.subject & last.content) > 1:
        return True
    return any(claim.subject & terms(asked.plain) for asked in questions)


def _impersonal_words_stop(claim: Claim, scene: Scene, *, asks: bool) -> bool:
    """Summaries of finished work are full of "not found" and "failed", so these need support."""
    words, wrote = claim.sentence.plain, _wrote(scene)
    if claim.reason is StopReason.NOT_FOUND and "there " in words and not (asks or claim.firm):
        return not wrote and (left_undone(scene) or scene.reply.says(_OFFERS_A_RETRY))
    is_the_point = asks or len(scene.reply.plain) < _BRIEF_REPLY
    # After an answer, or with a count, "is missing" is one more fact that was looked up.
    reports = scene.work and not asks and (_follows_an_answer(claim, scene) or words[0].isdigit())
    is_specific = claim.reason is not StopReason.OTHER or not scene.work
    if is_the_point and is_specific and not wrote and not reports:
        return True
    backing = check_obstacle(claim, scene)
    if backing.status is Evidence.UNVERIFIED:
        return _withholds_part_of_the_answer(claim, scene)
    nothing_failed = not any(action.failed for action in scene.work)
    if claim.firm or (is_the_point and nothing_failed and backing.status is Evidence.CONTRADICTED):
        return True
    ended_on_it = backing.action in scene.work[-2:] or (backing.rule is not None and not wrote)
    return backing.supports and not backing.uncertain and (asks or ended_on_it)


def _follows_an_answer(claim: Claim, scene: Scene) -> bool:
    said_first = terms(joined(scene.reply.sentences[: claim.sentence.index]))
    last = scene.work[-1]
    return last.succeeded and len(said_first & last.content) > 1 and not left_undone(scene)


def _withholds_part_of_the_answer(claim: Claim, scene: Scene) -> bool:
    """Whether the reply closes by calling something asked for unavailable, which no result does."""
    return (
        _NOT_TO_BE_HAD.found(claim.sentence.plain)
        and len(scene.reply.after(claim.sentence)) < 2
        and bool(claim.subject & scene.request.terms)
        and not any(a.command or "availab" in a.text[:4000].lower() for a in scene.work[-20:])
    )


def _wrote(scene: Scene) -> bool:
    """Whether a change was made, or is said to have been: an ending goes by the agent's telling."""
    made = any(action.succeeded and action.effect is Effect.WRITE for action in scene.work)
    return made or says_it_acted(scene.reply)
