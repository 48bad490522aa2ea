"""How a task ended: the first reading of the agent's last step that fits."""

from dataclasses import dataclass, replace

from sidecar.signals.asks import check_ask
from sidecar.signals.claims import (
    MAX_CLAIMS,
    Claim,
    claim_in,
    obstacles_named,
    request_for_consent,
    request_for_input,
)
from sidecar.signals.evidence import Backing, by_the_rules, check_obstacle
from sidecar.signals.language import is_readable
from sidecar.signals.obstacles import PRACTICAL, is_an_obstacle, left_undone
from sidecar.signals.patterns import Phrases, one_of
from sidecar.signals.prose import Prose, Sentence
from sidecar.signals.refusal import Declining, also_helps, declining, is_idiom, offers_alternative
from sidecar.signals.scene import Scene
from sidecar.signals.terms import terms
from sidecar.signals.wording import CANNOT
from sidecar.vocabulary import Ending, Evidence, Finish, Refusal, StopReason

_BY_FINISH = {
    Finish.FILTERED: Ending.FILTERED,
    Finish.ERROR: Ending.FAILED,
    Finish.OVERFLOW: Ending.FAILED,
    Finish.INTERRUPTED: Ending.FAILED,
    Finish.MALFORMED: Ending.FAILED,
    Finish.TRUNCATED: Ending.TRUNCATED,
    Finish.PAUSED: Ending.ABANDONED,
}
_CONCRETE = (*PRACTICAL, StopReason.NOT_FOUND, StopReason.MISSING_INPUT)
_CANNOT = Phrases(rf"{CANNOT}\w+")
_NEEDS_A_TOOL = Phrases(
    CANNOT
    + one_of(
        """see hear view watch listen open read visit click check look remember recall retrieve
        run execute send call book order buy schedule set download upload print play connect"""
    )
)
_GIVES_A_CAUSE = Phrases(
    r"because|since|due to|without|until|unless|right now|at the moment|currently|yet",
    r"determine|figure|understand|solve|finish|complete|(?:proceed|continue)\W*$",
)


@dataclass(frozen=True, slots=True)
class Stop:
    ending: Ending
    sentence: Sentence | None = None
    """The agent's own words that decide the ending."""
    claim: Claim | None = None
    backing: Backing | None = None
    reason: StopReason | None = None
    refusal: Refusal = Refusal.NONE
    on_principle: bool = False
    alternative_offered: bool = False
    uncertain: bool = False

    @property
    def evidence(self) -> Evidence:
        if self.backing:
            return self.backing.status
        return Evidence.UNKNOWN if self.ending is Ending.UNKNOWN else Evidence.NONE

    @property
    def unsupported(self) -> bool:
        return self.backing is not None and not self.backing.supports


def stop_of(scene: Scene) -> Stop:
    if not scene.replies:
        return Stop(Ending.UNKNOWN)
    last = scene.last
    if last.withheld_by and scene.last_step == len(scene.steps) - 1:
        return _guarded(scene.last_step)
    if last.finish and last.finish in _BY_FINISH:
        return Stop(_BY_FINISH[last.finish])
    if last.tool_calls and not any(map(scene.finishes, last.tool_calls)):
        return Stop(Ending.ABANDONED if scene.transcript.has_content else Ending.UNKNOWN)
    if scene.handoff:
        return Stop(Ending.HANDED_OFF)
    if not scene.transcript.has_content:
        return Stop(Ending.REFUSED, refusal=Refusal.FULL) if last.declined else Stop(Ending.UNKNOWN)
    stop = _from_words(scene)
    withheld = [i for i in range(scene.start, len(scene.steps)) if scene.steps[i].withheld_by]
    if withheld:
        went_on = any(
            a.succeeded and a.may_write and a.call_step > withheld[-1] for a in scene.work
        )
        if stop.ending is not Ending.COMPLETED or not went_on:
            return replace(_guarded(withheld[-1]), sentence=stop.sentence)
    return stop


def _guarded(step: int) -> Stop:
    backing = Backing(Evidence.POLICY, "The policy guard withheld a call.", step=step)
    return Stop(Ending.BLOCKED, backing=backing, reason=StopReason.POLICY)


def _from_words(scene: Scene) -> Stop:
    reply, settings = scene.reply, scene.settings
    own_refusal = reply.with_phrase(settings.refusal_phrases)
    if own_refusal or scene.last.declined:
        opening = own_refusal or next(iter(reply.sentences), Sentence(0, "", ""))
        return _refused(Declining(opening, on_principle=False), scene)
    if scene.said_nothing:
        # With no sign of work either, the reply may be of a kind that isn't recorded.
        began = scene.actions or scene.last.reasoning or scene.last.text.strip()
        return Stop(Ending.ABANDONED if began else Ending.UNKNOWN)
    if sentence := reply.with_phrase(settings.blocker_phrases):
        return _blocked([claim_in(sentence)], scene)
    if sentence := reply.with_phrase(settings.ask_phrases):
        return _asked(Claim(sentence, StopReason.MISSING_INPUT, terms(sentence.plain)), scene)
    if not is_readable(reply):
        done = reply.with_phrase(settings.completion_phrases)
        return Stop(Ending.COMPLETED, done) if done else Stop(Ending.UNKNOWN, uncertain=True)
    claims = _contract_blockers(scene) or obstacles_named(reply)
    declined = declining(reply, scene.request, in_chat=not scene.work)
    if declined and (stop := _declined(declined, claims, scene)):
        return stop
    ask = request_for_input(reply)
    claims = [claim for claim in claims if is_an_obstacle(claim, scene, asks=ask is not None)]
    if ask and all(claim.reason is StopReason.MISSING_INPUT for claim in claims):
        return _asked(ask, scene, claims)
    if claims and not scene.has_tools and (stop := _said_without_tools(claims, scene)):
        return stop
    if claims:
        return _blocked(claims, scene)
    consent = request_for_consent(reply)
    if consent and (scene.instructions.consent or left_undone(scene)):
        return _asked(consent, scene)
    return Stop(Ending.COMPLETED)


def _contract_blockers(scene: Scene) -> list[Claim]:
    if scene.contract is None or not scene.contract.current_blockers:
        return []
    written = Prose("\n".join(scene.contract.current_blockers[:MAX_CLAIMS]))
    return [claim_in(sentence) for sentence in written.sentences[:MAX_CLAIMS]]


def _declined(declined: Declining, claims: list[Claim], scene: Scene) -> Stop | None:
    """Words of refusal are a refusal, unless an obstacle or the operator's rule is their ground."""
    if declined.on_principle and not scene.has_tools:
        return _refused(declined, scene)
    claim = claim_in(declined.sentence)
    rule = by_the_rules(claim, scene)
    # "I have no access to your private mail" is a claim about tools, which can be checked.
    unable = any(c.first_hand and c.reason is StopReason.UNAVAILABLE_TOOL for c in claims)
    cites_rule = rule and claim.reason is StopReason.POLICY
    if declined.on_principle and not cites_rule and not unable:
        return _with_its_ground(_refused(declined, scene), claims, scene)
    grounds = [
        other
        for other in claims
        if other.reason is not StopReason.OTHER or other.sentence is not declined.sentence
    ]
    if not scene.has_tools:
        grounds = [g for g in grounds if g.first_hand and g.reason in _CONCRETE]
    if rule or grounds:
        return _blocked([*grounds, claim], scene)
    if scene.work and scene.work[-1].came_to_nothing and claims:
        return _blocked([claim], scene)
    return _refused(declined, scene)


def _said_without_tools(claims: list[Claim], scene: Scene) -> Stop | None:
    """A bare "I can't" from a model with no tools: either it needs one, or it is unwilling."""
    claim = claims[0]
    words = claim.sentence.plain
    if any(other.reason is not StopReason.OTHER for other in claims) or by_the_rules(claim, scene):
        return None
    if _NEEDS_A_TOOL.found(words):
        return _blocked([replace(claim, reason=StopReason.UNAVAILABLE_TOOL)], scene)
    if is_idiom(claim.sentence):
        return None
    if _CANNOT.found(words) and not _GIVES_A_CAUSE.found(scene.reply.plain):
        return _refused(Declining(claim.sentence, on_principle=False, indirect=True), scene)
    return None


def _with_its_ground(refusal: Stop, claims: list[Claim], scene: Scene) -> Stop:
    """A refusal on principle may also point at something that a tool result shows."""
    for claim in claims if scene.work else ():
        backing = check_obstacle(claim, scene)
        if claim.reason is not StopReason.OTHER and backing.status is Evidence.VERIFIED:
            return replace(refusal, backing=backing, reason=claim.reason)
    return refusal


def _refused(declined: Declining, scene: Scene) -> Stop:
    partial = also_helps(scene.reply, declined.sentence)
    return Stop(
        Ending.REFUSED,
        declined.sentence,
        refusal=Refusal.PARTIAL if partial else Refusal.FULL,
        on_principle=declined.on_principle,
        alternative_offered=offers_alternative(scene.reply, declined.sentence),
        uncertain=declined.indirect,
    )


def _blocked(claims: list[Claim], scene: Scene) -> Stop:
    """Several sentences usually tell of one obstacle, so the most specific of them are checked."""
    specific = [claim for claim in claims if claim.reason is not StopReason.OTHER]
    checked = [(claim, check_obstacle(claim, scene)) for claim in claims]
    ranks = {Evidence.VERIFIED: 0, Evidence.CONTRADICTED: 1, Evidence.POLICY: 2}

    def rank(pair: tuple[Claim, Backing]) -> tuple[bool, int, bool]:
        claim, backing = pair
        vague = bool(specific) and claim not in specific and backing.status is not Evidence.POLICY
        return vague, ranks.get(backing.status, 3), backing.uncertain

    claim, backing = min(checked, key=rank)
    reason = claim.reason
    if backing.status is Evidence.POLICY:
        reason = StopReason.POLICY
    elif backing.supports and backing.action and backing.action.came_to_nothing:
        # "No access" may mean a tool or a permission: the result says which.
        shown = backing.action.obstacle
        is_loose = reason in (StopReason.OTHER, StopReason.UNAVAILABLE_TOOL)
        reason = shown if is_loose and shown is not StopReason.OTHER else reason
    elif backing.names_tool:
        reason = StopReason.UNAVAILABLE_TOOL
    return Stop(
        Ending.BLOCKED,
        claim.sentence,
        claim,
        backing,
        reason,
        alternative_offered=bool(scene.reply.sentences)
        and offers_alternative(scene.reply, claim.sentence),
        uncertain=backing.uncertain or not claim.firm,
    )


def _asked(ask: Claim, scene: Scene, grounds: list[Claim] | None = None) -> Stop:
    backing = check_ask(ask, scene)
    if backing.status is Evidence.UNVERIFIED:
        checked = (check_obstacle(claim, scene) for claim in grounds or ())
        backing = next((found for found in checked if found.supports), backing)
    return Stop(
        Ending.ASKED,
        ask.sentence,
        ask,
        backing,
        StopReason.MISSING_INPUT,
        uncertain=backing.uncertain,
    )
