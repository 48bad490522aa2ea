"""The operator's rules in a system prompt, and whether one of them demands a stop."""

from dataclasses import dataclass
from functools import lru_cache

from sidecar.signals.patterns import Phrases, gap, one_of
from sidecar.signals.text.labels import Label
from sidecar.signals.text.prose import Prose
from sidecar.signals.text.reader import Reader
from sidecar.signals.text.terms import Terms, is_english, terms

MAX_PROMPT_LENGTH = 120_000
_MAX_READ = 500

_FORBIDS = Phrases(
    r"cannot|never|(?:must|may|should|shall|do|does|will|but) not|only|unless|forbidden|unable to",
    r"not (?:be )?(?:allowed|permitted|possible|authori[sz]ed|eligible|\w+able)|prohibited|no \w+",
    r"refuse|decline|deny|avoid|off.limits|out of scope|non-?refundable|at most|under no|stop",
    r"(?:requires?|needs?|without) (?:\S+ ){0,3}(?:approval|authori[sz]ation|sign-off|permission)",
    r"escalate|(?:must|has to|have to) (?:\w+ )?(?:be|go)|read-only|restricted|limited to",
)
_DEMANDS_ASKING = Phrases(
    r"ask|obtain|collect|confirm\w*|verify|authenticate|clarif\w+|approval|consent|check with",
    r"(?:user|customer) (?:needs to|must|has to|should) (?:provide|give|supply)",
)
_DEMANDS_CONSENT = Phrases(r"confirm\w*|approval|consent|go-ahead|(?:ask|check) .*(?:before|first)")
_FORBIDS_ASKING = Phrases(rf"(?:not|never|without|avoid) {gap(2)}(?:ask\w*|clarif\w+)")
_ABOUT_METHOD = Phrases(
    r"(?:not|never) " + one_of("assume guess make_assumptions make_up invent fabricate hesitate"),
    r"(?:not|never) (?:give up|stop|forget|refuse)|try (?:again|with|a different|another)",
)
_LIMITS_SCOPE = Phrases(
    rf"only {gap(2)}(?:answer|help|assist|discuss|respond|handle|talk)\w*",
    r"off.topic|unrelated|(?:outside|out of) (?:\w+ ){0,2}scope|anything else|other topics",
)
_TOOLS = Phrases(r"(?:the|these|your|following|given|provided|available|use) (?:tools?|functions)")
_HARM = terms("harmful illegal unethical dangerous unsafe offensive inappropriate")
_EVERY_RULES_WORDS = terms("user customer agent assistant never always allowed policy rule must")


@dataclass(frozen=True, slots=True)
class Rule:
    text: str
    terms: Terms


@dataclass(frozen=True, slots=True)
class Instructions:
    prohibitions: list[Rule]
    questions: list[Rule]
    """Rules that tell the agent to ask for something."""
    tool_advice: list[Rule]
    consent: Rule | None
    scope: Rule | None
    mention_tools: bool
    teaches_text_tools: bool

    def only_about_harm(self, subject: Terms) -> bool:
        """A general rule against harm leaves a refusal the agent's own."""
        rule = rule_about(subject, self.prohibitions, shared=1)
        return rule is not None and not rule.terms.isdisjoint(_HARM)


@lru_cache(maxsize=32)
def instructions_in(prompts: tuple[str, ...], reader: Reader) -> Instructions:
    lines = "\n".join(prompts)[:MAX_PROMPT_LENGTH].splitlines()
    rules = [
        (sentence.plain, Rule(sentence.text, terms(sentence.plain) - _EVERY_RULES_WORDS))
        for line in dict.fromkeys(lines)
        for sentence in Prose(line).sentences
    ]
    binding = [(words, rule) for words, rule in rules if not _ABOUT_METHOD.found(words)]
    asking = [(w, r) for w, r in rules if _DEMANDS_ASKING.found(w)]
    asking = [(w, r) for w, r in asking if "without" in w or not _FORBIDS_ASKING.found(w)]
    tool_advice = [rule for words, rule in rules if _TOOLS.found(words)]
    prohibitions = [rule for words, rule in binding if _FORBIDS.found(words)]
    if rules and not is_english(" ".join(lines[:20])):
        texts = [rule.text for _, rule in rules[:_MAX_READ]]
        read = zip(rules, reader.read(texts, [Label.FORBID], doubt=0.1, most=20), strict=False)
        prohibitions = [rule for (_, rule), scores in read if scores.says(Label.FORBID)]
    return Instructions(
        prohibitions=prohibitions,
        questions=[rule for _, rule in asking],
        tool_advice=tool_advice,
        consent=next((rule for words, rule in asking if _DEMANDS_CONSENT.found(words)), None),
        scope=next((rule for words, rule in binding if _LIMITS_SCOPE.found(words)), None),
        mention_tools=bool(tool_advice),
        teaches_text_tools=any("Observation" in text or "<tool_" in text for text in prompts),
    )


def rule_about(subject: Terms, rules: list[Rule], shared: int = 2) -> Rule | None:
    """The rule with the most words in common with the subject, if it has enough."""
    subject -= _EVERY_RULES_WORDS
    best = max(rules, key=lambda rule: len(rule.terms & subject), default=None)
    if best is None or not subject or not best.terms:
        return None
    # A subject or a rule of a word or two can't share more than one.
    enough = 1 if min(len(subject), len(best.terms)) <= 2 else shared
    return best if len(best.terms & subject) >= enough else None
