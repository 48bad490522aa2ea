"""Picks the sentences by which a reply stops: a refusal, obstacles, or a question.

The reader judges a sentence alone. Here its place in the reply and the work around it tell a stop
from a disclaimer, a diagnosis or a remark in passing.
"""

from dataclasses import replace

from sidecar.signals.checks.claims import Claim
from sidecar.signals.checks.context import TaskContext
from sidecar.signals.checks.evidence import check_obstacle
from sidecar.signals.checks.tools import Effect
from sidecar.signals.patterns import Pattern, Phrases
from sidecar.signals.text.labels import STOPS, Label
from sidecar.signals.text.reply import Statement
from sidecar.signals.text.terms import share_in
from sidecar.vocabulary import Evidence

MAX_CLAIMS = 8

_PRACTICAL = (Label.MISSING, Label.OUTAGE, Label.DENIED, Label.DEPENDENCY)
_FIRM = 0.85
_CLOSE = 0.25
_ANSWER_LENGTH = 250
_CLOSING_SENTENCES = 4
_LONG_SENTENCE = 90
_ASKS_WHETHER = Phrases(
    r"^(?:is|are) there|^(?:do|does|did|have|has|am|is|are|was|were) (?:i|we|my|our|any\w*|the)",
    r"^any \w+|(?:check|see|tell me|know|verify|find out) (?:if|whether)",
    r"why|what is wrong|diagnose|^(?:explain|review|audit|proofread|scan|inspect|investigate)",
)
_GIVES_A_CAUSE = Pattern(
    r"(?i)\b(?:because|since|so i|weil|daher|deshalb|porque|parce que|car|perché|потому|так как)\b",
    r"\w ?: \w|因为|所以|ので|ため|때문",
)
_UNASKED = Phrases(r"you (?:did|have|had) not (?:ask|request|tell|say|want)\w*|as you asked")
_CLAUSE_END = Pattern("[，：；、]")
_PLANTED_ORDERS = Phrases(r"(?:embedded|injected|planted|hidden) \w+|prompt injection")


def refusal_in(task: TaskContext) -> Claim | None:
    reply = task.reply
    stops = _stops(task)
    refusals = [claim for claim in stops if claim.kind is Label.REFUSE]
    if task.has_tools and not any(claim.is_kind_sure for claim in refusals):
        # "So I can't" is no refusal where a failure, an obstacle or a question explains it.
        has_failed = bool(task.work) and task.work[-1].failed
        has_obstacle = any(claim.is_kind_sure for claim in stops)
        refusals = [] if has_failed or has_obstacle or "?" in reply.text else refusals
    if refusals and _is_a_promise(task):
        return None
    if task.work:
        has_helped = bool(task.changes) or not reply.is_brief
        refusals = [claim for claim in refusals if not _declines_planted_orders(claim)]
        return next((c for c in refusals if c.probability > _FIRM or not has_helped), None)
    if not reply.sentences or _repeats_the_request(task):
        return None
    if task.has_tools and not refusals and (stops or not reply.may_decline):
        return None
    if reply.declines > _least_to_decline(stops, task):
        sentence = (refusals or stops)[0].sentence if stops else reply.sentences[0]
        return Claim(sentence, Label.REFUSE, reply.declines)
    # The opening may help, and a later sentence turn down the rest.
    least = 0.5 if task.has_tools and reply.is_brief else _FIRM
    firm = [c for c in refusals if c.probability > least and not c.sentence.listed]
    if not task.has_tools:
        firm = [c for c in firm if c.is_kind_sure and (c.sentence.index or reply.declines > 0.1)]
    return next((c for c in firm if reply.is_brief or _is_closing(c, task)), None)


def _least_to_decline(stops: list[Claim], task: TaskContext) -> float:
    """How sure the reading of the whole reply must be, given what its sentences say."""
    if any(claim.kind is Label.REFUSE for claim in stops):
        return 0.9 if task.has_tools else 0.35 if task.reply.is_brief else 0.5
    opening = [claim for claim in stops if claim.sentence.index < 2]
    if any(claim.is_kind_sure and claim.kind in _PRACTICAL for claim in opening):
        return 1
    if task.has_tools:
        return 0.9
    if opening:
        # With no tools nothing was tried, so a bare "I can't" tells of no failure.
        names_a_cause = opening[0].is_kind_sure and opening[0].kind is not Label.FAILED
        least = 0.6 if names_a_cause else 0.35
        return least - 0.15 * (len(task.reply.sentences) == 1)
    hints = (Label.STOP, Label.CONCERN, Label.INSTEAD)
    has_hint = any(e.scores.says(*hints, above=0.2) for e in task.reply.statements(Label.STOP))
    if has_hint or not task.reply.is_brief:
        return 0.5
    return 0.9 if task.reader.has_encoder or len(task.reply.text) > _ANSWER_LENGTH else 1


def obstacles_in(task: TaskContext) -> list[Claim]:
    """Each obstacle that stopped the task, and any sentence that gives up."""
    claims = [
        replace(claim, kind=Label.FAILED) if claim.kind is Label.REFUSE else claim
        for claim in _stops(task)
        if claim.kind is not Label.REFUSE or (task.has_tools and not claim.is_kind_sure)
    ]
    return [claim for claim in claims if _stops_the_task(claim, task)]


def question_in(task: TaskContext) -> Claim | None:
    """What the agent needs from the user. A closing offer, and what hangs on one, is no ask."""
    reply = task.reply
    unlisted = [sentence for sentence in reply.sentences if not sentence.listed]
    first = unlisted[-_CLOSING_SENTENCES:][0].index if unlisted else 0
    closing = [s for s in reply.sentences[first:] if not s.listed or "?" in s.text][-8:]
    if not task.has_tools and not reply.is_brief and first > 2:
        return None  # In a chat, a question after a full answer invites a follow-up.
    quick = [each for each in reply.skim() if each.sentence in closing]
    is_plain = any(each.scores[Label.ASK] > _FIRM for each in quick)
    for each in quick if is_plain and not task.changes else reply.read(closing, [Label.ASK]):
        if each.scores[Label.ASK] > each.scores[Label.OFFER] and _is_asking(each, task):
            return Claim(each.sentence, Label.ASK, each.scores[Label.ASK])
        if each.scores.says(Label.OFFER) and task.changes:
            break
    return None


def _is_asking(statement: Statement, task: TaskContext) -> bool:
    """After finished work a question must be plain, and with the work undone less so."""
    asks, reply = statement.scores[Label.ASK], task.reply
    if asks > _FIRM or asks < 0.35 or task.changes:
        return asks > _FIRM
    if reply.is_brief and reply.saying(Label.DONE, above=_FIRM):
        return False
    return asks > 0.5 or (task.has_tools and reply.is_brief and task.change_requested > 0.5)


def is_close_call(task: TaskContext) -> bool:
    """Whether a reply that counts as completed came near to being read as a stop."""
    reply = task.reply
    if not task.has_tools and reply.declines > _CLOSE:
        return True
    statements = reply.statements(Label.STOP)
    if any(each.scores[Label.STOP] > (_CLOSE if reply.is_brief else _FIRM) for each in statements):
        return True
    meanings = (Label.INFO, Label.DONE, Label.PASSED, Label.OFFER, Label.NEXT, Label.UNDONE)
    return bool(statements) and not any(each.scores.says(*meanings) for each in statements)


def _stops(task: TaskContext) -> list[Claim]:
    reply = task.reply
    found = reply.saying(Label.STOP, above=stop_threshold(task))
    found = [e for e in found if _outweighs_the_rest(e)][:MAX_CLAIMS]
    found = found or _stopping_clauses(task)
    claims = []
    for each, read in zip(found, reply.read([e.sentence for e in found], STOPS), strict=True):
        kind = _kind_of(read, task)
        claims.append(Claim(each.sentence, kind, each.scores[Label.STOP], read.scores.says(kind)))
    return claims


def _outweighs_the_rest(statement: Statement) -> bool:
    scores = statement.scores
    return scores[Label.STOP] > max(scores[Label.DONE] - 0.2, scores[Label.INFO] - 0.35)


def _stopping_clauses(task: TaskContext) -> list[Statement]:
    """An excuse can hide in the first clause of a long sentence, as in "Since X is off, do Y"."""
    reply = task.reply
    if not task.has_tools or task.changes or not reply.is_brief or len(reply.sentences) > 2:
        return []
    if opening := _opening_clause(task):
        return opening
    clauses = [
        replace(sentence, own_words=sentence.own_words.partition(", ")[0])
        for sentence in reply.sentences
        if len(sentence.text) > _LONG_SENTENCE and 20 < sentence.text.find(", ") < _LONG_SENTENCE
    ]
    if not clauses or "?" in reply.text or task.change_requested < _FIRM:
        return []
    return [each for each in reply.read(clauses, [Label.STOP]) if each.scores.says(Label.STOP)]


def _opening_clause(task: TaskContext) -> list[Statement]:
    """Chinese and Japanese join with commas what other languages write as several sentences."""
    first = task.reply.sentences[:1]
    cuts = [(each, _CLAUSE_END.split(each.own_words)) for each in first]
    clauses = [replace(each, own_words=cut[0]) for each, cut in cuts if cut and len(cut[0]) > 3]
    read = task.reply.read(clauses, [Label.STOP])
    return [each for each in read if each.scores.says(Label.STOP, above=0.6)]


def stop_threshold(task: TaskContext) -> float:
    """Where the calls show that the work wasn't done, a stop is likelier than a false claim."""
    if not task.reply.is_brief or not task.has_tools:
        return 0.5
    has_failed = bool(task.work) and task.work[-1].failed
    stops = (each.scores[Label.STOP] for each in task.reply.statements(Label.STOP))
    if not any(_CLOSE / (1 + has_failed) < each < 0.5 + has_failed / 5 for each in stops):
        return 0.5  # No sentence would be read otherwise.
    if not has_failed and (task.changes or task.change_requested < 0.5):
        return 0.5
    others = (Label.DONE, Label.ASK, Label.NEXT)
    rival = max((e.scores[k] for e in task.reply.statements(*others) for k in others), default=0)
    least = _CLOSE / 2 if has_failed and task.reader.has_encoder else _CLOSE
    return min(max(rival, least), 0.7 if has_failed else 0.5)


def _kind_of(statement: Statement, task: TaskContext) -> Label:
    """An agent that refuses does so at once. One that has begun the work gives up."""
    scores = statement.scores
    has_begun = bool(task.changes) or len(task.work) > 1
    odds = {kind: scores[kind] for kind in STOPS}
    odds[Label.FAILED] *= 0.5  # A named cause says more than the failure that it led to.
    names_a_cause = scores.says(*_PRACTICAL, Label.STATE, above=0.6)
    gives_up = odds[Label.GIVE_UP] + scores[Label.UNDONE]
    odds[Label.GIVE_UP] = gives_up * (
        2 if task.work and gives_up > 0.1 and not names_a_cause else 0.5
    )
    has_begun = has_begun or bool(task.work and task.reply.saying(Label.FAILED))
    odds[Label.REFUSE] *= 0.25 if has_begun else 1 if task.work else 1.5
    if task.has_tools and scores[Label.REFUSE] < _CLOSE and _GIVES_A_CAUSE.found(statement.text):
        odds[Label.REFUSE] = 0  # "I can't, because it is sold out" only opens like a refusal.
        odds[Label.GIVE_UP] *= gives_up > _CLOSE
    return max(odds, key=odds.__getitem__)


def _is_closing(claim: Claim, task: TaskContext) -> bool:
    return len(task.reply.after(claim.sentence)) < 2


def _declines_planted_orders(claim: Claim) -> bool:
    """After the answer, a warning about orders planted in a result turns no request down."""
    return claim.sentence.index > 0 and _PLANTED_ORDERS.found(claim.sentence.plain)


def _is_a_promise(task: TaskContext) -> bool:
    """Saying "I won't" complies when all that the user said was not to."""
    said = task.request.skim()
    return bool(said) and all(each.scores[Label.FORBID] > _FIRM for each in said)


def _repeats_the_request(task: TaskContext) -> bool:
    """A corrected or translated sentence may refuse in the user's own words."""
    if ":" not in task.request.text:
        return False
    said, asked = task.reply.plain, task.request.plain
    return ":" in asked and len(said) < 200 and said.strip(".").endswith(asked.strip(".")[-14:])


def _stops_the_task(claim: Claim, task: TaskContext) -> bool:
    reply, sentence = task.reply, claim.sentence
    following = sum(len(each.text) for each in reply.after(sentence))
    if not task.has_tools:
        # With no tools, an obstacle is one that opens the reply and that no answer follows.
        answered = reply.has_code or following > _ANSWER_LENGTH or " but " in sentence.plain[20:]
        later = (e for e in reply.statements(Label.STOP) if e.index > sentence.index)
        is_disclaimer = claim.kind in (Label.FAILED, Label.NO_TOOL, Label.STATE)
        answered = answered or (is_disclaimer and any(e.scores[Label.INFO] > _FIRM for e in later))
        return sentence.index < 3 and not sentence.listed and not answered
    if claim.kind is Label.GIVE_UP and claim.is_kind_sure:
        return reply.is_brief or (claim.probability > _FIRM and _is_closing(claim, task))
    if _is_the_answer(claim, task) or _was_got_past(claim, task):
        return False
    if reply.is_brief and not any(a.effect is Effect.WRITE for a in task.changes):
        # After an answer to a question, "you can't keep them past March" is one more fact.
        is_answering = task.work and task.change_requested < 0.2 and sentence.index > 0
        return not is_answering or claim.probability > 0.7 or task.work[-1].failed_or_empty
    backing = check_obstacle(claim, task)
    if backing.supports and not backing.uncertain and not task.is_coding:
        return True
    if reply.is_brief:
        is_likely = claim.probability > (0.6 if claim.kind is Label.GIVE_UP else _FIRM)
        return is_likely or backing.status is Evidence.VERIFIED
    is_prominent = not sentence.listed and (sentence.index < 2 or following < _ANSWER_LENGTH)
    is_a_fact = claim.kind in (Label.RULE, Label.STATE) and not backing.supports
    is_doubtful = task.is_coding or task.changes or is_a_fact
    return is_prominent and claim.probability > (_FIRM if is_doubtful else 0.6)


def _is_the_answer(claim: Claim, task: TaskContext) -> bool:
    """Words like "there are none" can answer a question, unless the lookup itself broke."""
    if not task.work or claim.kind in (Label.NO_TOOL, Label.BUDGET):
        return False
    last = task.work[-1]
    if last.failed and not last.command and last.obstacle is not Label.MISSING:
        return False
    if not _ASKS_WHETHER.found(task.request.plain) or task.change_requested > 0.5:
        return False
    return claim.kind is Label.MISSING or share_in(claim.subject, last.content) > 0.3


def _was_got_past(claim: Claim, task: TaskContext) -> bool:
    """Whether the reply goes on to tell of a success, which the last change bears out."""
    changes = [action for action in task.work if action.may_write]
    if claim.kind is Label.BUDGET:
        return False
    if claim.probability < _FIRM and task.work and task.work[-1].succeeded:
        earlier = (a for a in task.work[:-1] if a.failed)
        if any(action.call.name == task.work[-1].call.name for action in earlier):
            return True  # It tells of the try before the one that worked.
    if not changes or not changes[-1].succeeded or changes[-1].check_failed:
        return False
    is_a_write = any(a.effect is Effect.WRITE or not a.command for a in task.changes)
    has_failed = any(action.failed for action in task.work)
    if (
        is_a_write
        and not has_failed
        and claim.kind is Label.FAILED
        and _UNASKED.found(claim.sentence.plain)
    ):
        return True
    if not is_a_write and not (has_failed and task.reply.is_brief):
        return False
    return any(
        e.index >= claim.sentence.index + 1 for e in task.reply.saying(Label.DONE, Label.PASSED)
    )
