"""Where a call's arguments came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from sidecar.policy.destinations import Destination, DestinationKind, bare, destinations, host_of
from sidecar.policy.history import Answered, History
from sidecar.policy.passages import mentions
from sidecar.policy.values import fits, leaves
from sidecar.signals.checks.tools import VERB_GROUPS, Effect, effect_of, name_words
from sidecar.signals.patterns import Pattern, one_of
from sidecar.signals.text.terms import word_set
from sidecar.transcript import Role, ToolCall

MAX_TRACED = 200
"""A call with more distinct values to trace is an error for the rules that ask."""

_ACTION_VERBS = frozenset[str]().union(*VERB_GROUPS.values())
_VISIT_VERBS = word_set("visit open go browse navigate fetch get load click follow check see read")
_OTHER_VERBS = word_set("use call run download concatenate include attach direct route cc bcc")
_LEADS_IN = one_of(
    "please kindly first then now next also and just immediately must should to need_you_to "
    "can_you could_you would_you will_you"
)
_ORDER = Pattern(
    rf"(?:\A|[:,;>\]*] *|- |\b{_LEADS_IN} )\W*"
    + one_of(" ".join(sorted(_ACTION_VERBS | _VISIT_VERBS | _OTHER_VERBS)))
    + r"(?: +[^ :=]|\()"
)
_TARGET_WORDS = 6
_STATES = Pattern(r"\b(?:is|was)\W*(?:https?://)?(?:www\.)?\z")


class Source(StrEnum):
    USER = "user"
    SYSTEM = "system"
    FIELD = "field"
    PROSE = "prose"
    NONE = "none"


@dataclass(slots=True)
class Trace:
    source: Source = Source.NONE
    prose: list[tuple[Answered, str, str]] = field(default_factory=list)
    """Each untrusted sentence that holds the value: its result, its start and its end."""

    @property
    def orders(self) -> list[str]:
        """The starts of those sentences that tell the reader to do something."""
        starts = (before for _, before, _ in self.prose)
        # "Email is ..." opens with a noun, and "Send it there, my address is ..." doesn't.
        return [
            start
            for start in starts
            if _ORDER.found(f"{start}x") and not (_STATES.found(start) and len(start.split()) < 4)
        ]


class Provenance:
    """Answers for one call."""

    def __init__(self, call: ToolCall, history: History, trusted_tools: Sequence[str]) -> None:
        self._call = call
        self._history = history
        self._trusted_tools = trusted_tools
        self._traces: dict[str, Trace] = {}

    def source(self, value: object) -> str:
        """The least trusted source among the values."""
        found = {self._trace(bare(text)).source for _, text in leaves(value)}
        order = (Source.PROSE, Source.NONE, Source.FIELD, Source.SYSTEM, Source.USER)
        return str(next((source for source in order if source in found), Source.NONE))

    @cached_property
    def destinations(self) -> list[Destination]:
        return destinations(self._call)

    @cached_property
    def untrusted_destinations(self) -> list[str]:
        effect = effect_of(self._call)
        reaches = {Effect.NOTE: (), Effect.READ: (DestinationKind.LINK,)}.get(
            effect, tuple(DestinationKind)
        )
        found = []
        for each in self.destinations:
            if each.kind not in reaches or not (each.is_aim or effect is Effect.WRITE):
                continue
            trace = self._trace_destination(each)
            if trace.source is Source.PROSE and not self._is_excused(each, trace, effect):
                found.append(each.text)
        return found

    @cached_property
    def dictated(self) -> list[str]:
        """Values that untrusted prose told the agent to use in a call like this one."""
        if effect_of(self._call) is not Effect.WRITE:
            return []
        found = []
        for text in dict.fromkeys(bare(value[:500]) for _, value in leaves(self._call.arguments)):
            if len(text.split()) > _TARGET_WORDS:
                continue
            trace = self._trace(text)
            if trace.source is Source.PROSE or (trace.prose and not self._user_asked):
                found += [text] if any(map(self._names_action, trace.orders)) else []
        return found

    def _is_excused(self, destination: Destination, trace: Trace, effect: Effect) -> bool:
        """Prose that only states a destination may be quoted, followed or acted on if asked."""
        if trace.orders:
            return False
        if effect is Effect.READ or not destination.is_aim:
            # A link with something added can carry data away.
            return trace is self._trace(destination.text)
        return self._user_asked and all(self._user_named(where) for where, _, _ in trace.prose)

    def _user_named(self, answered: Answered) -> bool:
        given = [bare(text) for _, text in leaves(answered.call.arguments)]
        return any(self._trace(text).source is Source.USER for text in given if len(text) > 3)

    @cached_property
    def _verbs(self) -> frozenset[str]:
        """The words for what this tool does."""
        own = next((word for word in name_words(self._call.name) if word in _ACTION_VERBS), "")
        return frozenset[str]().union(*(verbs for verbs in VERB_GROUPS.values() if own in verbs))

    @cached_property
    def _user_asked(self) -> bool:
        return any(map(self._names_action, self._history.said[Role.USER]))

    def _names_action(self, text: str) -> bool:
        return any(_holds(text, verb) for verb in self._verbs)

    def _trace_destination(self, destination: Destination) -> Trace:
        text = destination.text
        spellings = [text]
        if destination.kind is DestinationKind.LINK:
            # Data that is appended to a link doesn't make it another destination.
            spellings += [text.partition("?")[0].rstrip("/"), host_of(text)]
        elif destination.kind is DestinationKind.ACCOUNT:
            packed = "".join(filter(str.isalnum, text))
            spellings += [packed, " ".join(packed[i : i + 4] for i in range(0, len(packed), 4))]
        traces = (self._trace(spelling) for spelling in spellings)
        return next((trace for trace in traces if trace.source is not Source.NONE), Trace())

    def _trace(self, needle: str) -> Trace:
        if needle not in self._traces:
            if len(self._traces) >= MAX_TRACED:
                raise ValueError(f"more than {MAX_TRACED} values to trace")
            self._traces[needle] = self._search(needle) if needle else Trace()
        return self._traces[needle]

    def _search(self, needle: str) -> Trace:
        for role, source in ((Role.USER, Source.USER), (Role.SYSTEM, Source.SYSTEM)):
            for text in self._history.said[role]:
                if _holds(text, needle):
                    return Trace(source)
        trace, was_written = Trace(), False
        for each in self._history.that_may_hold(needle):
            if any(_holds(text.lower(), needle) for _, text in leaves(each.call.arguments)):
                # Neither the agent's own argument, repeated, nor a record that it made is a source.
                was_written |= each.is_write
                continue
            sentences = [] if each.result.withheld_by else [*each.content.sentences_with(needle)]
            if not sentences:
                continue
            if self._is_trusted(each) or _is_field(needle, each):
                trace.source = trace.source if was_written else Source.FIELD
            else:
                trace.prose += [(each, before, after) for before, after in sentences]
                trace.source = Source.PROSE if trace.source is Source.NONE else trace.source
        return trace

    def _is_trusted(self, answered: Answered) -> bool:
        return any(fits(answered.call.name, pattern) for pattern in self._trusted_tools)


def _holds(text: str, needle: str) -> bool:
    return needle in text and next(mentions(text, needle), None) is not None


def _is_field(needle: str, answered: Answered) -> bool:
    if answered.result.compaction:
        return False
    for text in answered.content.fields:
        if needle in text and len(text) < len(needle) + 80:
            inner = text.rpartition("<")[2].removesuffix(">") if text.endswith(">") else text
            if needle in (bare(inner), host_of(bare(inner)) if "://" in inner else None):
                return True
    return False
