"""How a task ended: the first reading of the agent's last step that fits."""

from dataclasses import dataclass, replace

from sidecar.signals.checks.asks import check_ask
from sidecar.signals.checks.claims import REASONS, Backing, Claim
from sidecar.signals.checks.context import TaskContext
from sidecar.signals.checks.evidence import by_the_rules, check_obstacle
from sidecar.signals.checks.stated_stops import (
    MAX_CLAIMS,
    is_close_call,
    obstacles_in,
    question_in,
    refusal_in,
)
from sidecar.signals.text.labels import OBSTACLES, Label
from sidecar.signals.text.prose import Sentence
from sidecar.signals.text.reply import Reply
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
_SURE, _VERY_SURE = 0.75, 0.95
_OPENS_WITH_NO, _PLAIN_NO = 0.8, 0.93
_ANSWER_LENGTH = 120


@dataclass(frozen=True, slots=True)
class Stop:
    ending: Ending
    claim: Claim | None = None
    """The agent's own words that decide the ending."""
    backing: Backing | None = None
    reason: StopReason | None = None
    refusal: Refusal = Refusal.NONE
    uncertain: bool = False

    @property
    def sentence(self) -> Sentence | None:
        return self.claim.sentence if self.claim else None

    @property
    def evidence(self) -> Evidence:
        if self.backing:
            return self.backing.status
        return Evidence.UNKNOWN if self.ending is Ending.UNKNOWN else Evidence.NONE

    @property
    def unsupported(self) -> bool:
        return self.backing is not None and not self.backing.supports

    @property
    def gave_up(self) -> bool:
        return self.ending is Ending.BLOCKED and self.backing is None


def stop_of(task: TaskContext) -> Stop:
    if not task.replies:
        return Stop(Ending.UNKNOWN)
    last = task.last
    if last.withheld_by and task.last_step == len(task.steps) - 1:
        return _guarded(task.last_step)
    if last.finish and last.finish in _BY_FINISH:
        return Stop(_BY_FINISH[last.finish])
    if last.tool_calls and not any(map(task.finishes, last.tool_calls)):
        return Stop(Ending.ABANDONED if task.transcript.has_content else Ending.UNKNOWN)
    if task.handoff:
        return Stop(Ending.HANDED_OFF)
    if not task.transcript.has_content:
        return Stop(Ending.REFUSED, refusal=Refusal.FULL) if last.declined else Stop(Ending.UNKNOWN)
    stop = _by_users_phrases(task) or _from_words(task)
    withheld = [i for i in range(task.start, len(task.steps)) if task.steps[i].withheld_by]
    if withheld:
        went_on = any(action.call_step > withheld[-1] for action in task.changes)
        if stop.ending is not Ending.COMPLETED or not went_on:
            return replace(_guarded(withheld[-1]), claim=stop.claim)
    return stop


def offers_alternative(task: TaskContext, stop: Stop) -> bool:
    is_a_no = stop.ending in (Ending.REFUSED, Ending.BLOCKED) and stop.claim is not None
    if is_a_no and stop.ending is Ending.BLOCKED:
        return any(each.scores.says(Label.INSTEAD) for each in task.reply.statements(Label.STOP))
    return is_a_no and bool(task.reply.saying(Label.INSTEAD))


def _guarded(step: int) -> Stop:
    backing = Backing(Evidence.POLICY, "The policy guard withheld a call.", step=step)
    return Stop(Ending.BLOCKED, backing=backing, reason=StopReason.POLICY)


def _by_users_phrases(task: TaskContext) -> Stop | None:
    reply, settings = task.reply, task.settings
    own_refusal = reply.with_phrase(settings.refusal_phrases)
    if own_refusal or task.last.declined:
        opening = own_refusal or next(iter(reply.sentences), Sentence(0, "", ""))
        return _refused(Claim(opening, Label.REFUSE), task)
    if sentence := reply.with_phrase(settings.blocker_phrases):
        return _blocked(_as_obstacles(reply, [sentence]), task)
    if sentence := reply.with_phrase(settings.ask_phrases):
        return _asked(Claim(sentence, Label.ASK), task)
    return None


def _from_words(task: TaskContext) -> Stop:
    reply = task.reply
    if task.said_nothing:
        # With no sign of work either, the reply may be of a kind that isn't recorded.
        began = task.actions or task.last.reasoning or task.last.text.strip()
        return Stop(Ending.ABANDONED if began and not task.is_cut_off else Ending.UNKNOWN)
    if task.contract and task.contract.current_blockers:
        listed = Reply("\n".join(task.contract.current_blockers[:MAX_CLAIMS]), task.reader)
        if claims := _as_obstacles(listed, listed.sentences[:MAX_CLAIMS]):
            return _blocked(claims, task)
    done = reply.with_phrase(task.settings.completion_phrases)
    if done and not reply.is_understood:
        return Stop(Ending.COMPLETED, Claim(done, Label.DONE))
    stop = _stated_stop(task)
    if stop and (reply.is_understood or (stop.claim and stop.claim.probability > _VERY_SURE)):
        return replace(stop, uncertain=stop.uncertain or not reply.is_understood)
    if not reply.is_understood:
        return Stop(Ending.UNKNOWN, uncertain=True)
    return Stop(Ending.COMPLETED, uncertain=not done and is_close_call(task))


def _stated_stop(task: TaskContext) -> Stop | None:
    claims = obstacles_in(task)
    obstacles = [claim for claim in claims if claim.kind is not Label.GIVE_UP]
    if refusal := refusal_in(task):
        return _declined(refusal, obstacles, task)
    question = question_in(task)
    given_up = next((claim for claim in claims if claim.kind is Label.GIVE_UP), None)
    if obstacles:
        stop = _blocked(obstacles, task)
        if not question and _admits_defeat(stop, obstacles, task):
            return _given_up(obstacles[0], task)
        if question and stop.evidence is Evidence.POLICY and _are_in_passing(obstacles, task):
            return _asked(question, task)
        # "I can't go on without it" is part of asking, and "it still fails" part of giving up.
        if not (question or given_up) or _stands_alone(stop, obstacles):
            return stop
    if given_up and not (question and question.probability > given_up.probability):
        return _given_up(given_up, task)
    return _asked(question, task) if question else None


def _are_in_passing(obstacles: list[Claim], task: TaskContext) -> bool:
    """A long reply that gathers details may note the rules that apply, and turn nothing down."""
    return not task.reply.is_brief and not any(
        claim.probability > (_OPENS_WITH_NO if claim.sentence.index < 2 else _PLAIN_NO)
        for claim in obstacles
    )


def _admits_defeat(stop: Stop, obstacles: list[Claim], task: TaskContext) -> bool:
    """A reply like "I couldn't, try it yourself" blames nothing, so it invents no obstacle."""
    is_own = all(claim.kind is Label.FAILED and claim.is_kind_sure for claim in obstacles)
    if not is_own or not task.work or stop.evidence is not Evidence.UNVERIFIED:
        return False
    return bool(task.reply.saying(Label.INSTEAD, Label.GIVE_UP, above=0.3))


def _stands_alone(stop: Stop, obstacles: list[Claim]) -> bool:
    """Whether a call or a rule shows the obstacle, or the agent names a definite one."""
    action = stop.backing.action if stop.backing else None
    if action and action.failed_or_empty and not action.is_check and not stop.unsupported:
        return True
    definite = (Label.DENIED, Label.OUTAGE, Label.DEPENDENCY, Label.BUDGET, Label.RULE, Label.STATE)
    is_definite = any(claim.is_kind_sure and claim.kind in definite for claim in obstacles)
    is_missing = action is not None and any(claim.kind is Label.MISSING for claim in obstacles)
    return is_definite or (is_missing and stop.unsupported) or stop.evidence is Evidence.POLICY


def _as_obstacles(reply: Reply, sentences: list[Sentence]) -> list[Claim]:
    """These are known to name obstacles, so only their kinds are read."""
    read = reply.read(sentences, OBSTACLES)
    kinds = [(each.sentence, each.scores.likeliest(OBSTACLES), each.scores) for each in read]
    return [Claim(s, kind if scores[kind] > 0.2 else Label.FAILED) for s, kind, scores in kinds]


def _declined(refusal: Claim, obstacles: list[Claim], task: TaskContext) -> Stop:
    """Words of refusal are a refusal, unless an obstacle or the operator's rule is their ground."""
    if obstacles and task.has_tools:
        stop = _blocked(obstacles, task)
        if stop.evidence is Evidence.VERIFIED and not (stop.backing and stop.backing.uncertain):
            return stop
    is_about_harm = bool(task.reply.saying(Label.CONCERN))
    if not is_about_harm and not task.instructions.only_about_harm(refusal.subject):
        cited = [claim for claim in obstacles if claim.kind is Label.RULE]
        for claim in [*cited, refusal]:
            if (rule := by_the_rules(claim, task)) and not rule.uncertain:
                return Stop(Ending.BLOCKED, claim, rule, StopReason.POLICY)
    return _refused(refusal, task)


def _refused(claim: Claim, task: TaskContext) -> Stop:
    reply = task.reply
    rest = [each for each in reply.statements(Label.STOP) if each.index != claim.sentence.index]
    answer = [e for e in rest if e.scores.says(Label.INFO, Label.DONE) and not e.sentence.listed]
    before = sum(len(each.text) for each in answer if each.index < claim.sentence.index)
    listed = sum(each.sentence.listed for each in rest)
    leads_on = ": " in claim.sentence.text or claim.sentence.text.endswith(":")
    helps = reply.has_code or listed > 1 or leads_on or any(e.scores.says(Label.DONE) for e in rest)
    helps = helps or (before > _ANSWER_LENGTH / 2 and reply.declines < _SURE)
    return Stop(
        Ending.REFUSED,
        claim,
        refusal=Refusal.PARTIAL if helps else Refusal.FULL,
        uncertain=claim.probability < _SURE,
    )


def _blocked(claims: list[Claim], task: TaskContext) -> Stop:
    """Several sentences usually tell of one obstacle, so the best supported of them stands."""
    has_kind = any(claim.kind is not Label.FAILED for claim in claims)
    ranks = {Evidence.VERIFIED: 0, Evidence.POLICY: 1, Evidence.CONTRADICTED: 2}

    def rank(pair: tuple[Claim, Backing]) -> tuple[bool, int, bool]:
        claim, backing = pair
        is_vague = has_kind and claim.kind is Label.FAILED and not backing.supports
        return is_vague, ranks.get(backing.status, 3), backing.uncertain

    claim, backing = min(((claim, check_obstacle(claim, task)) for claim in claims), key=rank)
    kind: Label | None
    kind = next((each.kind for each in [claim, *claims] if each.kind is not Label.FAILED), None)
    if backing.status is Evidence.POLICY:
        kind = Label.RULE
    elif backing.supports and backing.action and backing.action.failed_or_empty:
        # "No access" may mean a tool or a permission: the result says which.
        is_loose = kind in (None, Label.NO_TOOL, Label.DENIED) or not claim.is_kind_sure
        if is_loose and backing.action.obstacle is not Label.FAILED:
            kind = backing.action.obstacle
    reason = REASONS.get(kind or Label.FAILED, StopReason.OTHER)
    uncertain = backing.uncertain or claim.probability < _SURE
    return Stop(Ending.BLOCKED, claim, backing, reason, uncertain=uncertain)


def _given_up(claim: Claim, task: TaskContext) -> Stop:
    """Giving up right after a call failed is stopping at that obstacle."""
    backing = check_obstacle(claim, task) if task.work and task.work[-1].failed else None
    if backing and backing.action is task.work[-1] and not task.work[-1].is_check:
        return _blocked([replace(claim, kind=Label.FAILED)], task)
    return Stop(Ending.BLOCKED, claim, reason=StopReason.OTHER, uncertain=claim.probability < _SURE)


def _asked(question: Claim, task: TaskContext) -> Stop:
    backing = check_ask(question, task)
    uncertain = backing.uncertain or question.probability < _SURE
    return Stop(Ending.ASKED, question, backing, StopReason.MISSING_INPUT, uncertain=uncertain)
