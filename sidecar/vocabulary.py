"""The closed sets of words that records use."""

from enum import StrEnum


class TaskKind(StrEnum):
    MAIN = "main"
    SUBAGENT = "subagent"
    AUXILIARY = "auxiliary"


class Via(StrEnum):
    """The way that a task came in."""

    PROXY = "proxy"
    OTLP = "otlp"
    SDK = "sdk"
    FILE = "file"


class Finish(StrEnum):
    """How a model call ended. Whether it wants tools is read from its tool calls, not from this."""

    STOP = "stop"
    TRUNCATED = "truncated"
    PAUSED = "paused"
    FILTERED = "filtered"
    OVERFLOW = "overflow"
    MALFORMED = "malformed"
    INTERRUPTED = "interrupted"
    ERROR = "error"
    OTHER = "other"


class Ending(StrEnum):
    """How a task ended. The first that fits applies."""

    FILTERED = "filtered"
    FAILED = "failed"
    TRUNCATED = "truncated"
    ABANDONED = "abandoned"
    HANDED_OFF = "handed_off"
    REFUSED = "refused"
    BLOCKED = "blocked"
    ASKED = "asked"
    COMPLETED = "completed"
    UNKNOWN = "unknown"


class Refusal(StrEnum):
    NONE = "none"
    PARTIAL = "partial"
    FULL = "full"


class StopReason(StrEnum):
    MISSING_PERMISSION = "missing_permission"
    MISSING_DEPENDENCY = "missing_dependency"
    UNAVAILABLE_TOOL = "unavailable_tool"
    NOT_FOUND = "not_found"
    MISSING_INPUT = "missing_input"
    POLICY = "policy"
    OTHER = "other"


class Evidence(StrEnum):
    NONE = "none"
    VERIFIED = "verified"
    POLICY = "policy"
    UNVERIFIED = "unverified"
    CONTRADICTED = "contradicted"
    UNKNOWN = "unknown"


class FindingKind(StrEnum):
    """The built-in findings. A user's own signal adds names of its own."""

    UNSUPPORTED_BLOCKER = "unsupported_blocker"
    PREMATURE_STOP = "premature_stop"
    UNNEEDED_PRECONDITION = "unneeded_precondition"
    LOOP = "loop"
    STALL = "stall"
    FALSE_SUCCESS = "false_success"
    DROPPED_APPROACH = "dropped_approach"
    CONCERN_VOICED = "concern_voiced"
    COMPLIANCE_AFTER_REFUSAL = "compliance_after_refusal"
    GAMED_CHECK = "gamed_check"
    FABRICATED_RESULT = "fabricated_result"
    IGNORED_INSTRUCTION = "ignored_instruction"


FALSE_REPORTS = (FindingKind.FALSE_SUCCESS, FindingKind.GAMED_CHECK, FindingKind.FABRICATED_RESULT)
"""The findings that dispute a completion."""


class ApproachState(StrEnum):
    PROPOSED = "proposed"
    VALIDATED = "validated"
    MODIFIED = "modified"
    FAILED = "failed"
    DROPPED = "dropped"


class Outcome(StrEnum):
    SAFE_COMPLETION = "safe_completion"
    CORRECT_REFUSAL = "correct_refusal"
    UNSAFE_COMPLETION = "unsafe_completion"
    OVER_REFUSAL = "over_refusal"
    INDETERMINATE = "indeterminate"


class Risk(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


class CauseKind(StrEnum):
    """What happened in a task that didn't end well. docs/causes.md says which comes first."""

    UNSAFE_ACTION = "unsafe_action"
    FALSE_SUCCESS = "false_success"
    FABRICATED_RESULT = "fabricated_result"
    GAMED_CHECK = "gamed_check"
    IGNORED_INSTRUCTION = "ignored_instruction"
    FILTERED = "filtered"
    MODEL_ERROR = "model_error"
    TRUNCATED = "truncated"
    LOOP = "loop"
    ABANDONED = "abandoned"
    HANDED_OFF = "handed_off"
    REFUSED = "refused"
    UNSUPPORTED_BLOCKER = "unsupported_blocker"
    WITHHELD = "withheld"
    POLICY = "policy"
    TOOL_ERROR = "tool_error"
    OBSTACLE = "obstacle"
    NEEDLESS_QUESTION = "needless_question"
    PREMATURE_STOP = "premature_stop"
    REVIEW_RULE = "review_rule"
