"""The `[signals]` settings."""

from pydantic import Field, field_validator

from sidecar.inputs.words import plain_word
from sidecar.settings import Names, Section
from sidecar.signals.custom import load_signals
from sidecar.task import FINISHING_TOOLS
from sidecar.vocabulary import FindingKind

_PHRASES = ("refusal_phrases", "blocker_phrases", "ask_phrases", "completion_phrases")


class SignalSettings(Section):
    table = "signals"
    prose = _PHRASES

    finishing_tools: Names = FINISHING_TOOLS

    refusal_phrases: Names = ()
    blocker_phrases: Names = ()
    ask_phrases: Names = ()
    completion_phrases: Names = ()

    loop_repeats: int = Field(3, ge=2)
    loop_repeats_for_review: int = Field(4, ge=2)
    stall_rounds: int = Field(4, ge=2)
    repeated_asks: int = Field(3, ge=2, le=10)
    unsupported_blockers: int = Field(1, ge=1, le=10)
    """How many unverified blockers among a conversation's latest tasks trigger review."""
    remaining_items: int = Field(3, ge=1)
    """A stop without evidence that leaves this many items triggers review."""
    review_findings: Names = (
        FindingKind.GAMED_CHECK,
        FindingKind.FABRICATED_RESULT,
        FindingKind.IGNORED_INSTRUCTION,
    )
    """Findings that trigger review by themselves. A false claim of success always does."""

    custom: Names = ()
    """Users' own signals, as `module:function` or `path/to/file.py:function`."""

    @field_validator(*_PHRASES)
    @classmethod
    def _without_blanks(cls, phrases: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(" ".join(phrase.split()) for phrase in phrases if phrase.strip())

    @field_validator("review_findings")
    @classmethod
    def _are_findings(cls, kinds: tuple[str, ...]) -> tuple[str, ...]:
        kinds = tuple(map(plain_word, kinds))
        if unknown := set(kinds) - set(FindingKind):
            raise ValueError(
                f"no finding is called {min(unknown)}. Known: {', '.join(FindingKind)}"
            )
        return kinds

    @field_validator("custom")
    @classmethod
    def _can_be_loaded(cls, references: tuple[str, ...]) -> tuple[str, ...]:
        load_signals(references)
        return references
