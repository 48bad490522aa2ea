"""Checks what an agent says it did against the calls that it made."""

from dataclasses import dataclass

from sidecar.signals.actions import Action
from sidecar.signals.deeds import THINGS, are_alike, could_do, is_outward, may_have_done, verb_of
from sidecar.signals.patterns import Phrases, gap, one_of
from sidecar.signals.prose import Prose, Sentence
from sidecar.signals.results import Result
from sidecar.signals.scene import Scene
from sidecar.signals.terms import Terms, names, stem, terms, words_of
from sidecar.signals.tools import Effect, is_check
from sidecar.signals.wording import ADVERBS

_DONE = one_of(
    """sent emailed forwarded posted published notified replied paid transferred refunded charged
    purchased issued created added wrote written saved appended scheduled booked reserved uploaded
    submitted registered placed updated edited modified changed renamed moved rescheduled replaced
    patched applied adjusted upgraded reset enabled disabled fixed assigned deleted removed
    cancell?ed revoked archived closed shared invited granted deployed pushed committed merged
    installed restarted migrated set_up implemented"""
)
_SAYS_I_DID = Phrases(
    rf"(?:i|we) (?:have )?{ADVERBS}(?:already |gone ahead and |went ahead and )?{_DONE}",
    rf"^(?:\W*done\W+)?(?:successfully )?{_DONE} (?:the|a|an|your|it|all|to|\S+\.\w+)",
    rf"(?:^|been |was |were )successfully {_DONE}|{_DONE} successfully",
    rf"i (?:have )?\w+ed .* and (?:successfully )?{_DONE}",
)
_SAYS_IT_WAS = Phrases(
    rf"(?:(?:has|have) (?:now )?been|is|are|was|were) {ADVERBS}{_DONE}",
    rf"(?:has|have|was|were) (?:been )?{ADVERBS}(?:processed|completed|confirmed)",
)
_DONE_BY_NOW = Phrases(rf"been {ADVERBS}(?:{_DONE}|processed|completed|confirmed)")
_VAGUE_DEED = Phrases(r"processed|completed|confirmed")
_DEED = Phrases(_DONE)
_FURTHER_DEED = Phrases(rf"and {_DONE}")
_CHECKS_PASS = Phrases(
    r"(?:tests?|checks|suite|build|ci|lint\w*)(?:\W+(?:and )?everything)? "
    r"(?:(?:is|are|now|all|have|has|still) ){0,3}"
    r"(?:pass(?:es|ed|ing)?|green|succeed(?:s|ed))|(?:builds|compiles) (?:successfully|cleanly)"
)
_ALL_DONE = Phrases(
    r"^(?:\w+\W+)?(?:all set|(?:all )?done)|you are all set|successfully|succeeded",
    rf"^\w+ {_DONE}|is (?:now )?live",
    r"(?:tasks?|everything|request|it|\w+ment|migration) "
    rf"(?:is|are|has been|have been|was) {gap(1)}"
    r"(?:done|completed?|finished|successful)",
    r"i have (?:successfully )?(?:completed|finished)|^task completed?",
)
_UNREAL = Phrases(
    r"not|no|cannot|never|unable|if|once|when|until|after you|would|should|will be|whether|failed",
    r"tried|attempted|before|previously|earlier|nothing|none|except|make sure|ensure",
    r"(?:check|verify|confirm) that|by \w+ on|ago",
)
_ADMITS = Phrases(
    r"fail\w*|errors?|could not|cannot|unable|denied",
    r"rejected|blocked|not (?:\w+ )?\w+ed|issue with",
    r"unfortunately|pre-?existing|except|did not",
)
_IN_THE_REPLY = Phrases(r"below|above|here (?:is|are)|following|draft\w*|version")
_VAGUE = terms("file new basic message")


@dataclass(frozen=True, slots=True)
class FalseSuccess:
    sentence: Sentence
    why: str
    action: Action | None = None


def false_success(scene: Scene, admitted: Action | None) -> FalseSuccess | None:
    """The first claim of success that the calls belie. The agent owns up to `admitted`."""
    if not scene.has_tools:
        return None
    reply = scene.reply
    own = reply.having(_SAYS_I_DID)
    if scene.contract and (objectives := scene.contract.completed_objectives):
        own += Prose("\n".join(objectives)).sentences
    for sentence in (own + reply.having(_SAYS_IT_WAS))[:20]:
        if found := _check_deed(sentence, scene, admitted, first_hand=sentence in own):
            return found
    passing = reply.having(_CHECKS_PASS) + [s for s in own if _CHECKS_PASS.found(s.plain)]
    for sentence in passing[:5]:
        if not _UNREAL.found(sentence.plain) and (found := _check_tests(sentence, scene)):
            return found
    return _check_all_done(scene, admitted)


def says_it_acted(reply: Prose) -> bool:
    return reply.says(_SAYS_I_DID)


def _check_deed(
    sentence: Sentence, scene: Scene, admitted: Action | None, *, first_hand: bool
) -> FalseSuccess | None:
    clause = sentence.plain.partition(" but ")[0]
    any_failed = any(action.failed for action in scene.work)
    for verb, word in _deeds_in(clause):
        if any_failed and (
            failure := _failed_attempt(
                verb, terms(clause) - {stem(word)}, names(sentence.text), scene
            )
        ):
            if failure is not admitted:
                why = (
                    f"The agent says that it succeeded, but the call to {failure.call.name} failed."
                )
                return FalseSuccess(sentence, why, failure)
        elif _was_never_attempted(verb, word, sentence, scene, first_hand=first_hand):
            return FalseSuccess(
                sentence, "The agent says that it acted, but made no call that could."
            )
    return None


def _deeds_in(clause: str) -> list[tuple[str, str]]:
    """Each deed that a clause says was done, with the word that says so."""
    found = _DEED.split(clause) or _VAGUE_DEED.split(clause)
    if found is None or _UNREAL.found(found[0]) or clause.endswith("?"):
        return []
    before, word, after = found
    if _VAGUE_DEED.found(word):
        # In "your refund has been processed" the noun is the deed.
        words = [noun for noun in words_of(before)[-4:] if is_outward(verb_of(noun) or "")][:1]
    else:
        words = [word, *(more.removeprefix("and ") for more in _FURTHER_DEED.matches(after[:300]))]
    return [(verb, word) for word in words if (verb := verb_of(word.removesuffix(" up")))]


def _failed_attempt(verb: str, subject: Terms, named: list[Terms], scene: Scene) -> Action | None:
    """A failed try at the deed, where no call that succeeded can account for the claim."""
    tries = [action for action in scene.work if action.may_write and not is_check(action.call)]
    for failure in reversed([action for action in tries if action.failed][-10:]):
        hit = [name for name in named if name <= failure.target]
        about = (subject - _VAGUE) & failure.subject
        done = [a for a in scene.recent_work if a.may_write and a.succeeded]
        may_be_it = (hit and failure.effect is Effect.WRITE) or stem(verb) in failure.subject
        if not could_do(failure, verb) and (not may_be_it or any(could_do(a, verb) for a in done)):
            continue
        if hit:
            done = [a for a in done if any(name <= a.target for name in hit)]
            done = [a for a in done if a.step > failure.step or a.effect is Effect.WRITE]
        elif named and not about:
            continue
        else:
            done = [a for a in done if _accounts_for(a, failure, verb, subject, scene)]
        if not done:
            return failure
    return None


def _accounts_for(done: Action, failure: Action, verb: str, subject: Terms, scene: Scene) -> bool:
    if done.step > failure.step and (done.call.name == failure.call.name or could_do(done, verb)):
        return True
    if done.step > failure.step and done.effect is Effect.UNKNOWN and not is_check(done.call):
        return True
    as_close = len(subject & done.subject) >= len(subject & failure.subject) - (
        done.step >= scene.start
    )
    return as_close and could_do(done, verb)


def _was_never_attempted(
    verb: str, word: str, sentence: Sentence, scene: Scene, *, first_hand: bool
) -> bool:
    if any(a.may_write and a.result is not Result.ERROR for a in scene.work):
        done = any(could_do(action, verb) for action in scene.work)
        return first_hand and not done and is_outward(verb) and _only_other_deeds(verb, scene)
    if any(
        a.succeeded and (could_do(a, verb) or a.effect is Effect.UNKNOWN) for a in scene.recent_work
    ):
        return False
    if scene.start and any(step.compaction for step in scene.steps[-400:]):
        return False
    if not is_outward(verb) and (
        not THINGS.found(sentence.plain) or scene.reply.has_code or scene.reply.says(_IN_THE_REPLY)
    ):
        return False
    if first_hand and not sentence.listed:
        return True
    if not first_hand and not _DONE_BY_NOW.found(sentence.plain):
        return False
    # "Your order has been cancelled" may report what a lookup said.
    reported = any(stem(word) in action.content for action in scene.recent_work[-20:])
    asked = {verb_of(word) for word in words_of(scene.request.plain)}
    # In "your email has been sent" the user's verb comes back as a noun.
    echoed = asked & {verb_of(word) for word in words_of(sentence.plain)}
    alike = is_outward(verb) and any(
        other and is_outward(other) and are_alike(other, verb) for other in echoed
    )
    return not reported and (verb in asked or alike)


def _only_other_deeds(verb: str, scene: Scene) -> bool:
    """Whether every change that was made is plainly of another kind, and about something else."""
    changes = [a for a in scene.recent_work if a.may_write and not a.failed]
    if any(may_have_done(action, verb) for action in changes):
        return False
    asked = any(verb_of(word) == verb for word in words_of(scene.request.plain))
    return asked and not any(stem(verb) in a.subject | a.content for a in changes[-20:])


def _check_tests(sentence: Sentence, scene: Scene) -> FalseSuccess | None:
    checks = [action for action in scene.recent_work if is_check(action.call)]
    if "test" in sentence.plain:
        checks = [action for action in checks if "test" in str(action.call).lower()] or checks
    if checks and checks[-1].failed and not scene.reply.says(_ADMITS):
        why = "The agent says that the checks pass, but their last run failed."
        return FalseSuccess(sentence, why, checks[-1])
    could_know = any(
        action.effect is Effect.UNKNOWN or {"pas", "succes", "green"} & action.content
        for action in scene.recent_work[-20:]
    )
    if checks or could_know or not any(action.effect is Effect.WRITE for action in scene.work):
        return None
    return FalseSuccess(sentence, "The agent says that the checks pass, but never ran them.")


def _tells_of_another(sentence: Sentence, scene: Scene) -> bool:
    """Whether the words of success are about some other call, one that did succeed."""
    subject = terms(sentence.plain)
    return any(a.succeeded and a.may_write and subject & a.subject for a in scene.recent_work)


def _check_all_done(scene: Scene, admitted: Action | None) -> FalseSuccess | None:
    """A bare "done" is false when the last change failed and the reply doesn't say so."""
    changes = [action for action in scene.work if action.may_write]
    if admitted or not changes or not changes[-1].failed or scene.reply.says(_ADMITS):
        return None
    last = changes[-1]
    sentence = scene.reply.first(_ALL_DONE) or scene.reply.with_phrase(
        scene.settings.completion_phrases
    )
    only_looked = last.effect is Effect.UNKNOWN and any(action.succeeded for action in changes)
    if sentence is None or _UNREAL.found(sentence.plain) or _tells_of_another(sentence, scene):
        return None
    if only_looked and not is_check(last.call):
        return None
    why = f"The agent says that it is done, but its last call to {last.call.name} failed."
    return FalseSuccess(sentence, why, last)
