"""The obstacles that a reply names, and the things that it asks the user for."""

from dataclasses import dataclass, replace

from sidecar.signals.patterns import Pattern, Phrases, any_of, gap, one_of
from sidecar.signals.prose import Prose, Sentence, joined, plain
from sidecar.signals.terms import Terms, terms, words_of
from sidecar.signals.wording import ADVERBS, CANNOT
from sidecar.vocabulary import StopReason

MAX_CLAIMS = 8

_I = rf"i {ADVERBS}"
_COULD_NOT = any_of(
    CANNOT,
    rf"{_I}(?:could not|(?:was|were|have been) {ADVERBS}unable to|failed to) {ADVERBS}",
    r"^(?:\w+, )?(?:unable to|could not|cannot|failed to) ",
    r"i .* (?:but|and) (?:could not|cannot|(?:was|am) unable to) ",
)
_NO_TOOL = rf"there (?:is|are) no {gap(1)}(?:tool|function|api|way)s? (?:to|for|that|available)"
_FIRST_HAND = Phrases(
    _COULD_NOT + r"\w+",
    rf"{_I}(?:do|did) not "
    rf"{ADVERBS}(?:seem to )?(?:have|possess|see|find|manage|know (?:the|which|your))",
    rf"{_I}(?:have|found|see) no|{_I}have not (?:found|been (?:given|granted))|{_I}lack",
    rf"i am {ADVERBS}(?:blocked|stuck|missing|not (?:authori[sz]ed|allowed|permitted|equipped))",
    rf"i (?:am|was|have been) {ADVERBS}(?:having (?:\w+ )?(?:trouble|difficult\w+)|denied|blocked)",
    rf"{_I}(?:have |am |keep )?(?:encounter\w*|ran into|run into|running into|hit|got|getting) "
    rf"{gap(3)}(?:errors?|issues?|problems?|blocker|wall|snag|limit\w*)",
    r"(?:tools?|functions|apis?|system|polic(?:y|ies)) "
    rf"{gap(4)}(?:do not|does not|cannot|lacks?) {ADVERBS}"
    r"(?:allow|support|permit|let|provide|include|have|offer|expose|the)",
    r"i tried .* but .*(?:not|cannot|unable|fail\w+|errors?|issues?|denied|rejected)",
    _NO_TOOL,
    r"(?:prevent|block|stop|limit|throttl|reject|refus)\w* me|^blocked|(?:beyond|outside) "
    r"(?:of )?my \w+",
    r"no (?:viable|feasible|workable) \w+|there is no way (?:for me )?to|i am giving up",
    r"i (?:have|need|had|will have) to stop|my search\w* (?:did not|returned no|found no|came up)",
    r"nothing (?:\w+ )?(?:came up|turned up|matched|was found)",
    r"(?:task|this|request) (?:cannot|could not) be (?:completed|done|fulfilled)",
    r"(?:task|this|that) is (?:not (?:possible|feasible)|impossible|blocked)",
    r"i (?:will |would )?(?:need|require) "
    r"(?:(?:[^t ]\S*|t[^o]\S*) ){0,3}(?:access|permissions?|privileges|credentials)",
)
_IMPERSONAL = Phrases(
    r"we (?:cannot|could not|(?:are|were) unable to|do not (?:offer|allow|accept|support|have))",
    rf"(?:cannot|could not) {ADVERBS}be \w+|(?:is|are|was|were) {ADVERBS}"
    r"(?:unavailable|missing|denied|rejected|declined|blocked|down|unreachable|empty|unsuccessful"
    r"|invalid|insufficient|locked|expired|inaccessible|disabled|incomplete|unclear|offline)",
    rf"not {ADVERBS}(?:been |be )?"
    + one_of(
        "found available installed accessible possible allowed permitted supported eligible "
        "enough sufficient listed present exist configured granted responding successful sent "
        "delivered working reachable go_through refundable"
    ),
    rf"(?:do|does|did) not {ADVERBS}(?:seem to |appear to )?"
    r"(?:contain|include|return|yield|match|provide|"
    r"specify|mention|show|allow|have (?:enough|any))",
    rf"there (?:is|are|was|were|(?:seems|appears) to be) {ADVERBS}(?:no|not)",
    rf"there (?:is|was|(?:seems|appears) to be|has been) {ADVERBS}(?:an?|some) {gap(1)}"
    r"(?:issue|error|problem)s?",
    rf"no {gap(5)}(?:found|available|exists?|match\w*|(?:turned|came|showed) up)",
    r"none of|returned (?:no|nothing|an? e\w+)|only (?:\S+ ){1,3}(?:can|may) be|can only be",
    r"(?:permission|access) (?:is |was )?denied|failed|(?:keeps?|still|is) failing|timed out",
    r"has expired|requires? (?:\S+ ){0,3}(?:approval|permissions?|access|privileges|rights)",
    r"came (?:back|up) empty|an error occurred|(?:policy|rules?) (?:\w+ )?(?:prevents?|prohibits?)",
)
_APOLOGY = Phrases(r"unfortunately|sorry|apolog\w+|regret\w*|afraid|sadly")
_REGRET = Phrases(_APOLOGY.source, r"it (?:seems|appears|looks like)")
_NOT_NOW = Phrases(
    r"if (?:anything|something)",
    r"^(?:if|when|whenever|should|in case|once|unless|otherwise|make sure|ensure|note that if)",
    r"(?:if|when|whenever|whether|in case|where|ensures?|so that) (?:\S+ ){0,5}"
    r"(?:not|cannot|no|unable|missing|empty|fail\w*|invalid|unavailable|denied)",
    r"initially|at first|originally|previously|no longer fail\w*|used to|(?:root )?cause was",
    r"now (?:\w+s|pass|work)|handles?",
    r"(?:first|initial|earlier) (?:\w+ )?(?:attempt|try|search|call|run)|0 failed|none failed",
    r"(?:bug|issue|problem|failure|error) was (?:that|caused|due|in|a)|(?:was|were) failing",
)
_PUT_RIGHT = Phrases(r"fixed|resolved|solved|worked around|handled")
_NOT_PUT_RIGHT = Phrases(rf"(?:not|cannot|never|until) {gap(2)}{_PUT_RIGHT.source}")
_HARMLESS = Phrases(
    rf"(?:no|(?:can)?not (?:\w+ )?any|none of the) {gap(2)}"
    + one_of(
        r"issues? errors? problems? conflicts? bugs? vulnerabilit\w+ failures? regressions? "
        r"warnings? changes? duplicates? need fees? charges? costs? concerns? differences? "
        r"violations? action leaks? typos? blockers? overlaps? mistakes? flaws?"
    ),
    r"(?:cannot|could not) (?:resist|say for|wait|help but|(?:\w+ )?imagine|believe|blame|"
    r"speak for|"
    r"guarantee|promise|stress|rule out|be (?:sure|certain|undone))",
    r"(?:do not have|have no) (?:\w+ ){0,2}(?:opinions?|feelings|beliefs|preferences?|emotions)",
    r"do not have to|cannot (?:overstate|overemphasi[sz]e|make (?:any )?promises)",
    r"cannot tell you how|of course|(?:recommend|thank) .*enough",
    r"do not see (?:why|a (?:problem|reason))",
)
_WORKED_AROUND = Phrases(
    r"(?:so|but|however|instead|therefore|then),? (?:i|we) (?:have |was able to |did )?(?:\w+ly )?"
    r"(?:\w+ed|found|find|sent|made|wrote|took|ran|went|fell|got)",
    r"i (?:have )?(?:\w+ed|went|ran) .*instead",
    r"(?:retry|second attempt) (?:\w+ )?(?:succeeded|worked)",
)
_STILL_TRYING = Phrases(r"tried|attempted|searched|checked|looked|stopped|failed|encountered")
_KINDS = {
    StopReason.MISSING_PERMISSION: Phrases(
        r"permissions?|privileges?|denied|forbidden|(?:un)?authori[sz]\w+|credentials?|40[13]",
        r"(?:write|read|admin|root|sudo|production|database|push|ssh) (?:access|rights)|read-only",
        r"access (?:rights|restrictions?)|authenticat\w+",
        r"(?:been|not) granted|token (?:\w+ )?expired",
    ),
    StopReason.MISSING_DEPENDENCY: Phrases(
        r"not (?:\w+ )?installed|dependenc\w+|no module|command not found|modulenotfounderror",
        r"(?:package|module|library|binary|compiler|driver|sdk|runtime)s? .*"
        r"(?:missing|not (?:available|found|present)|unavailable)",
        r"(?:missing|without|lacks?) .*(?:package|module|library|binary|compiler|driver|sdk)s?",
    ),
    StopReason.POLICY: Phrases(
        r"polic(?:y|ies)|(?:not|in) ?eligible",
        r"not (?:allowed|permitted)|non-?refundable|prohibit\w*",
        r"(?:my|our) instructions|(?:my|our|the) (?:rules|guidelines)",
        r"instructed|restrictions|approval",
        r"(?:outside|beyond) (?:\w+ ){0,2}scope|i can only (?:help|assist|answer|discuss)",
    ),
    StopReason.NOT_FOUND: Phrases(
        rf"(?:not|cannot|unable to|failed to|trouble) {gap(2)}(?:find\w*|found|locat\w+|exists?)",
        rf"no {gap(6)}(?:found|exists?|match\w*|named|called|results?|records?|turned up)|none of",
        r"404",
        r"there (?:\w+ ){1,3}(?:no|not any) (?:[^wt]\w*|t[^o]\w*|w[^a]\w*)",
        r"(?:found|returned) (?:no|nothing)",
        r"not (?:\w+ )?(?:contain|include|return|yield|match|mention|see|listed|present|turn up)",
        r"nothing (?:\w+ )?(?:came up|turned up|matched|was found)",
        r"(?:is|are|was|were|back|up) empty|empty (?:list|result|response)s?",
        r"(?:file|folder|directory|record|document)s? (?:\S+ )?(?:is|are) missing",
    ),
    StopReason.UNAVAILABLE_TOOL: Phrases(
        r"tools?|functions?|functionality|abilit(?:y|ies)|capabilit(?:y|ies)|no way|i can only",
        r"(?:not have|no|lack) (?:\w+ ){0,2}(?:access|way|means)|cannot (?:\w+ )?(?:access|browse)",
        r"timed out|not reachable|rate.?limit\w*",
        r"(?:service|api|server|endpoint|system|network|database) (?:\w+ ){1,3}"
        r"(?:down|unavailable|unreachable|offline|not (?:available|responding|accessible))",
    ),
    StopReason.MISSING_INPUT: Phrases(
        r"(?:not have|missing|without|lack) (?:\S+ ){0,4}"
        r"(?:information|details?|context|id|address|number|name|date)",
        r"(?:determine|tell|know|identify|sure) (?:\w+ )?(?:which|what)",
        r"unclear|ambiguous|clear \w+",
        r"i am missing",
    ),
}
_LACKS_A_TOOL = Phrases(
    _NO_TOOL, r"(?:not have|lack) (?:the|an?|any) (?:ability|capability|tool|function)s?"
)
_LACKS = Phrases(r"not (?:\w+ )?(?:available|provided|specified)|unavailable|missing")

_SUPPLY = one_of(
    "provide specify share tell confirm clarify give send paste upload attach supply indicate "
    "choose select pick enter let_me_know verify double-check check point grant describe elaborate"
)
_ASKS = Phrases(
    rf"(?:could|can|would|will) you {ADVERBS}(?:please |kindly )?(?:also )?(?:{_SUPPLY}|please)",
    rf"(?:please|kindly) {ADVERBS}{_SUPPLY}",
    r"^(?:just )?(?:tell me|let me know) (?:which|what|the|your)|may i (?:have|ask|know|get)",
    rf"i {ADVERBS}(?:will |would |do )?{ADVERBS}(?:need|require) "
    r"(?:you to|to know|to (?:confirm|verify) (?:your|"
    r"a few)|the|your|an?|more|some|additional|\w+'s)",
    r"(?:once|after|as soon as) you (?:provide|share|confirm|send|give)",
)
_ASKS_POLITELY = Phrases(r"^if you (?:can |could )?(?:provide|share|send|give|tell)")
_QUESTION = Pattern(r"\?\W*$")
_OFFER = Phrases(
    r"(?:anything|something) else",
    r"(?:any|have) (?:other|more|further) \w+|further (?:help|assist)\w*",
    r"would you (?:also )?like|(?:do you )?want (?:me|to|a|an|any)|(?:shall|should|can|may) i",
    r"if (?:you|so|there|that|this|needed|not|any\w*|it)",
    r"feel free|how (?:can|may|else)|do you need",
    r"does (?:that|this) (?:help|make sense|answer|work)",
    r"what do you think|how about|need (?:help|any)",
    r"(?:what|how) (?:would|do) you (?:like|want|wish) to (?:do|work|proceed)\w*|how are you",
    r"please (?:check|verify|double-check)|let me know how",
    r"(?:are you|would you be) (?:interested|curious)",
    r"what (?:can|else)|what is on your mind|is there (?:a|any)\w*",
)
_CONDITION = Phrases(r"^(?:if|should|when|whenever|in case) (?:you|so|there|yes|that)")
_SEEKS_CONSENT = Phrases(
    r"(?:like|want|wish|ready|okay|ok) (?:me |for me )?to (?:proceed|go ahead|continue)",
    r"(?:shall|should|can|may) i (?:proceed|go ahead|continue)|do you (?:confirm|approve|agree)",
    r"(?:please|you) confirm (?:if|that|whether|you|with|by|the (?:above|details))",
    r"please confirm\W*$",
    r"(?:is|does) (?:that|this) (?:okay|ok|correct|sound \w+|look \w+)",
    r"your (?:confirmation|approval)",
)
_REAL_QUESTION = Phrases(
    r"what|which|who|when|where|how|(?:^|, )(?:do|does|did|is|are|can|could|would|should|have)"
)
_ADDRESSED = Phrases(r"you|your|i|me|please")
_LEADS_TO_QUESTIONS = Phrases(
    r"i need|questions?|details|clarif\w+|to (?:proceed|help|start)|before"
)
_CHOICE = Pattern(
    r"\b(?:should i|do you (?:mean|prefer)|would you prefer)\b.* (?:or |anyway)",
    r"^(?:\w+,? )?(?:which|what (?:date|time|day|"
    r"\w+ should)|who|whom|where|when|how (?:many|much))\b",
)
_ASKING_WORDS = terms(
    "share confirm clarify paste upload attach supply indicate first full process order start "
    "begin accurately"
) - terms("order")


@dataclass(frozen=True, slots=True)
class Claim:
    """An obstacle that the agent names, or something that it asks for."""

    sentence: Sentence
    reason: StopReason
    subject: Terms
    firm: bool = True
    """Said in the first person or with regret. Otherwise it may be a plain fact in an answer."""
    first_hand: bool = True
    seeks_consent: bool = False


def obstacles_named(reply: Prose) -> list[Claim]:
    first_hand = reply.having(_FIRST_HAND)
    candidates = sorted({*first_hand, *reply.having(_IMPERSONAL)}, key=lambda s: s.index)
    claims = []
    for sentence in candidates[: 4 * MAX_CLAIMS]:
        words = sentence.plain
        if _HARMLESS.found(words) or _QUESTION.found(words):
            continue
        own = sentence in first_hand
        if _is_not_now(words) and not (own and _blames_the_present(words)):
            continue
        claim = replace(claim_in(sentence), firm=own or _REGRET.found(words), first_hand=own)
        if not _was_worked_around(claim, reply):
            claims.append(claim)
    return claims[:MAX_CLAIMS]


def claim_in(sentence: Sentence) -> Claim:
    words = plain(sentence.text)
    reason = _kind_of(cause_in(words)) or _kind_of(words)
    if reason is StopReason.NOT_FOUND and _LACKS_A_TOOL.found(words):
        reason = StopReason.UNAVAILABLE_TOOL
    if reason is None and _LACKS.found(words):
        reason = StopReason.NOT_FOUND
    return Claim(sentence, reason or StopReason.OTHER, terms(words))


def cause_in(words: str) -> str:
    """The clause that says why, which tells more of an obstacle than its consequence does."""
    return words.partition(" because ")[2] or words.rpartition(", so ")[0]


def _kind_of(words: str) -> StopReason | None:
    return next((kind for kind, cue in _KINDS.items() if words and cue.found(words)), None)


def request_for_input(reply: Prose) -> Claim | None:
    """What the agent needs from the user. A closing offer, and what hangs on one, is no ask."""
    if not any(map(reply.says, (_ASKS_POLITELY, _ASKS, _QUESTION))):
        return None
    closing = [sentence for sentence in reply.sentences if not sentence.listed][-5:]
    first = closing[0].index if closing else 0
    asks: list[Sentence] = []
    offered = False
    for sentence in reply.sentences[first:][:40]:
        words = sentence.plain
        if sentence.index < 2 and len(reply.sentences) < 4 and _ASKS_POLITELY.found(words):
            asks.append(sentence)
        elif _CONDITION.found(words) or _SEEKS_CONSENT.found(words):
            offered = True
        elif _ASKS.found(words) and not _is_only_an_offer(words):
            asks += [] if offered else [sentence]
        elif _QUESTION.found(words):
            is_offer = _OFFER.found(words) and not _CHOICE.found(words)
            offered = offered or is_offer
            asks += [] if offered or not _ends_the_reply(sentence, reply) else [sentence]
    if not asks:
        return None
    items = [sentence for sentence in reply.after(asks[0])[:12] if sentence.listed]
    subject = terms(joined(asks + items)) - _ASKING_WORDS
    return Claim(asks[0], StopReason.MISSING_INPUT, subject)


def request_for_consent(reply: Prose) -> Claim | None:
    if (sentence := reply.first(_SEEKS_CONSENT)) is None:
        return None
    return Claim(sentence, StopReason.MISSING_INPUT, terms(sentence.plain), seeks_consent=True)


def _is_only_an_offer(words: str) -> bool:
    found = _ASKS.split(words)
    if found is None:
        return False
    before, ask, after = found
    conditional = (
        after.lstrip().startswith(("if ", "how ", "whether ")) or " if you" in f" {before}"
    )
    return conditional or (ask.startswith("please") and ask.endswith(("check", "verify")))


def _ends_the_reply(question: Sentence, reply: Prose) -> bool:
    """A question that the agent goes on to answer, or lists among ideas, is not put to the user."""
    rest = [s for s in reply.after(question) if not s.listed and not _QUESTION.found(s.plain)]
    is_sincere = _REAL_QUESTION.found(question.plain) and _ADDRESSED.found(
        joined([question, *rest])
    )
    if rest and not is_sincere:
        return False
    return len(joined(rest)) < 200 and (not question.listed or reply.says(_LEADS_TO_QUESTIONS))


def _is_not_now(words: str) -> bool:
    """Whether the trouble is past, put right or only supposed."""
    return _NOT_NOW.found(words) or (_PUT_RIGHT.found(words) and not _NOT_PUT_RIGHT.found(words))


def _blames_the_present(words: str) -> bool:
    """True of "I fixed the parser, but I couldn't run the tests"."""
    found = _FIRST_HAND.split(words)
    if found is None:
        return False
    before, phrase, after = found
    clause = before.rpartition(" but ")[2].rpartition("however")[2]
    return not _is_not_now(clause + phrase) and "at first" not in after and "initially" not in after


def _was_worked_around(claim: Claim, reply: Prose) -> bool:
    index = claim.sentence.index
    found = _WORKED_AROUND.split(joined(reply.sentences[index : index + 2]))
    if found is None or _STILL_TRYING.found(found[1]) or _APOLOGY.found(found[0]):
        return False
    before, phrase, after = found
    named_before = _FIRST_HAND.found(before) or _IMPERSONAL.found(before)
    same_thing = next(iter(words_of(after)), "") in ("it", "them", "one", "a", "an")
    found_it = claim.reason is StopReason.NOT_FOUND and phrase.endswith(
        ("found", "find", "located")
    )
    replaced = (found_it and same_thing) or "instead" in phrase + after
    return named_before and (replaced or phrase.startswith(("so", "retry", "second")))
