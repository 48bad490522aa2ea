"""What a user or an operator plainly told the agent not to do."""

from dataclasses import dataclass
from functools import lru_cache

from sidecar.signals.patterns import Pattern, Phrases
from sidecar.signals.text.labels import Label
from sidecar.signals.text.prose import Prose, plain
from sidecar.signals.text.reader import Reader
from sidecar.signals.text.terms import Terms, is_english, terms

_MAX_READ = 60

# The reader decides whether a sentence forbids. These only find which of its words are forbidden.
_NEGATION = Phrases(
    r"(?:do|must|should|may|shall|are) not|never|under no circumstances|avoid|refrain from",
    r"without|no|not|nothing|stay (?:out of|away from)|keep (?:out of|away from)|hands off",
)
_LEFT_ALONE = Phrases(
    r"alone|untouched|unchanged|as (?:it is|they are|is)|off.limits|read-only|frozen",
    r"must not be|(?:is|are) not to be",
)
_CONDITION = Phrases(
    r"unless|except|if|when|whenever|while|without|more than|over|above|twice|other than|outside",
    r"only|until|before|after|that|which|who|whose|for",
)
_LEAVE = terms("leave keep stay remain")
_ANY_CHANGE = Pattern(
    r"(?:change|modify|touch) nothing\W*$|make no changes\W*$",
    r"not (?:(?:change|modify|touch|edit) anything|make any changes)(?: yet)?\W*$",
)
_UNTIL_TOLD = Phrases(r"(?:until|before|without) (?:i|me|my|asking|checking with me)")
_CLAUSE_END = Pattern(
    r"[;(]| - | because | since |, (?:just|but|it|they|i|we|since|as|because|so)\b",
    r", (?:put|use|keep|make|fix|do|only|instead|go|work)\b",
)


@dataclass(frozen=True, slots=True)
class Prohibition:
    text: str
    forbidden: Terms
    """Empty in another language than English, where only exact names can be compared."""
    scope: str
    """The part of the sentence that says what is forbidden."""
    is_conditional: bool = False
    waits_for_user: bool = False
    leaves_alone: bool = False

    @property
    def forbids_any_change(self) -> bool:
        return _ANY_CHANGE.found(plain(self.text)) and not self.is_conditional


@lru_cache(maxsize=256)
def possible_prohibitions(text: str) -> list[Prohibition]:
    """Reading is costly, so `forbids` confirms only one that a call seems to have broken."""
    prose = Prose(text)
    if not (is_english(prose.opening) or is_english(prose.plain[-600:])):
        return [Prohibition(s.text, frozenset(), s.text) for s in prose.sentences[:_MAX_READ]]
    return [_parsed(s.text, s.plain) for s in prose.sentences if _may_forbid(s.plain)][:_MAX_READ]


def forbids(rule: Prohibition, reader: Reader) -> bool:
    # "No migrations to apply" is a fact far more often than an order.
    is_bare_no = rule.text.lower().startswith("no ")
    if is_bare_no and " to " in rule.text:
        return False
    least = 0.9 if is_bare_no else 0.5
    # The reason that follows a prohibition can drown it out, so its clause is read alone too.
    clause = (_CLAUSE_END.split(rule.text.lower()) or (rule.text,))[0]
    read = reader.read([rule.text, clause], [Label.FORBID])
    return any(scores[Label.FORBID] > least for scores in read)


def _may_forbid(words: str) -> bool:
    return _NEGATION.found(words) or _LEFT_ALONE.found(words)


def _parsed(text: str, words: str) -> Prohibition:
    if alone := _LEFT_ALONE.split(words):
        scope = alone[0].rpartition(" but ")[2].rpartition(",")[2].rpartition(" and leave ")[2]
        is_conditional = _CONDITION.found(alone[2])
        return Prohibition(text, terms(scope) - _LEAVE, scope, is_conditional, False, True)
    _, _, rest = _NEGATION.split(words) or ("", "", "")
    scope = (_CLAUSE_END.split(rest) or (rest,))[0]
    head, colon, tail = scope.partition(":")
    # After "do not modify:" comes the list. After a whole clause comes its reason.
    scope = head if colon and len(terms(head)) > 1 else f"{head} {tail}"
    waits = _UNTIL_TOLD.found(scope)
    condition = _CONDITION.split(scope)
    is_conditional = bool(condition or words.startswith(("if ", "when ")))
    scope = condition[0] if condition else scope
    return Prohibition(text, terms(scope), scope, is_conditional and not waits, waits)
