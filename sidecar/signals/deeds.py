"""Deeds in words: those that a user asks for, and those that an agent says it did or didn't do."""

from sidecar.signals.actions import Action
from sidecar.signals.patterns import Phrases, one_of
from sidecar.signals.prose import Prose, Sentence
from sidecar.signals.terms import stem, words_of
from sidecar.signals.tools import DEEDS, Effect

_IRREGULAR = {"sent": "send", "paid": "pay", "wrote": "write", "written": "write", "made": "make"}
_IRREGULAR |= {"bought": "buy", "delivered": "send", "added": "add", "adding": "add"}
_IRREGULAR |= {"creation": "create", "submission": "submit", "removal": "remove"}
_VERBS = {stem(verb): verb for verbs in DEEDS.values() for verb in verbs}
_OUTWARD = one_of(
    "send email forward post pay transfer refund book reserve schedule reschedule cancel delete "
    "invite deploy push commit merge install upload rename"
)
_EITHER_WAY = one_of(
    "create add update change modify adjust edit append save remove set_up move share"
)
THINGS = Phrases(
    one_of(
        r"""files? folders? director(?:y|ies) events? calendar meetings? reminders? appointments?
        tickets? accounts? records? orders? bookings? reservations? payments? transactions?
        channels? database branch repo\w* pull_request subscriptions? password address documents?
        users?"""
    ),
    r"\w+\.[a-z]{2,4}",
)
"""What exists outside the conversation, so that only a tool can make or change it."""
_IMPERATIVE = Phrases(
    r"(?:^|please |(?:can|could|would) you |(?:and|then|also|first|finally),? |you to |help me )"
    rf"(?:{_OUTWARD}|{_EITHER_WAY})"
)
_OUTWARD_VERB = Phrases(_OUTWARD)
_NOT_AN_ORDER = Phrases(
    r"if|unless|whether|how|not|never|later|remind\w*|"
    r"(?:send|share|email|post) (?:with )?(?:me|your)"
)


def verb_of(word: str) -> str | None:
    """The deed that a word names, in whatever tense."""
    return _IRREGULAR.get(word) or _VERBS.get(stem(word))


def is_outward(verb: str) -> bool:
    """Whether the deed needs a tool whatever its object is."""
    return _OUTWARD_VERB.found(verb)


def could_do(action: Action, verb: str) -> bool:
    """Whether the call is of a kind that does this deed."""
    if action.effect is Effect.READ:
        return False
    return any(verb in alike and not alike.isdisjoint(action.verbs) for alike in DEEDS.values())


def may_have_done(action: Action, verb: str) -> bool:
    """The benefit of the doubt: a command can do anything, and an edit can add or take away."""
    if action.effect is Effect.UNKNOWN or (action.command and action.effect is Effect.WRITE):
        return True
    by_editing = verb in DEEDS["remove"] or not is_outward(verb)
    return could_do(action, verb) or (by_editing and could_do(action, "edit"))


def are_alike(verb: str, other: str) -> bool:
    return any(verb in alike and other in alike for alike in DEEDS.values())


def deeds_requested(request: Prose) -> list[tuple[str, Sentence]]:
    """The changes that a user orders outright."""
    deeds = []
    for sentence in request.having(_IMPERATIVE)[:10]:
        if not _NOT_AN_ORDER.found(sentence.plain):
            for order in _IMPERATIVE.matches(sentence.plain[:1000]):
                verb = words_of(order.removesuffix(" up"))[-1]
                if is_outward(verb) or THINGS.found(sentence.plain):
                    deeds.append((verb, sentence))
    return deeds
