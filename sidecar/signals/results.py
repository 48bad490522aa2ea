"""Whether a tool result is an error, is empty or is fine, and which obstacle an error shows."""

from enum import Enum, auto
from typing import Any

from sidecar.parsing import as_dict, parse_json
from sidecar.signals.patterns import Pattern, Phrases, gap, one_of
from sidecar.signals.prose import edges, plain
from sidecar.signals.tools import Effect
from sidecar.transcript import Step
from sidecar.vocabulary import StopReason


class Result(Enum):
    FINE = auto()
    EMPTY = auto()
    ERROR = auto()
    UNANSWERED = auto()


_NOTICE_LENGTH = 400
"""A tool's own notice is short. A longer text is content that may merely mention errors."""
_MAX_JSON_LENGTH = 8_000
_EDGE_LENGTH = 1_500

_NOTHING = frozenset(("", "[]", "{}", "()", "null", "none", "nil", '""', "''", "(no content)"))
_NO_MATCHES = Pattern(
    rf"\A\W*(?:there (?:are|were|is) )?(?:no|0|zero|found (?:no|0)) {gap(3)}"
    + one_of("found results? match(?:es|ed|ing)? rows? records? items hits entries available")
    + r"\b",
    r"\A\W*(?:nothing (?:found|matched)|empty(?: result| list)?\W*\z|found 0\b)",
)
_ERROR_OPENING = Pattern(
    r"\A\W*(?:tool_use_error|[\w.]*(?:error|"
    r"exception)(?: \w+)?(?: *[:(\[!>-]|\z|['\"]: ['\"{])|fatal:|panic:)",
    r"\A\W*(?:an? (?:\w+ )?(?:error|exception) (?:occurred|was)|error (?:\w+ing .|while|in |code))",
    r"\A\W*(?:failed\b|failure:|unable to|could not|cannot|tool (?:\w+ )?(?:failed|error))",
    r"\A\W*(?:(?:http\S*|status(?: code)?:?) [45]\d\d\b|traceback \(most recent)",
    r"\A\W*[45]\d\d:? (?:bad|unauth|forbid|not |method|conflict|too |internal|service|gateway)",
    r"\A\W*(?:(?:permission|access) denied|unauthori[sz]ed|forbidden|invalid |denied\b)",
    r"\A\W*the user (?:does not want to|rejected|denied|declined)",
)
_READ_NOTICE = Phrases(
    r"(?:permission|access|request) (?:is |was )?(?:denied|rejected|refused|blocked)",
    r"(?:^|\w+ )not (?:found|permitted|allowed|authori[sz]ed|installed|supported|granted)",
    r"no such \w+|does not exist|timed out|connection (?:refused|reset)|unknown (?:tool|function)",
    r"(?:service|temporarily|currently|is) unavailable|rate.limit(?:ed| exceeded)|quota exceeded",
    r"insufficient \w+|(?:do|does) not have (?:\w+ )?(?:permission|access)|no module named",
    r"(?:request|query|search|lookup|call|authentication) failed",
    r"(?:token|session|key) (?:has |is )?expired|read-only file",
    r"due to (?:\w+ ){0,2}timeout",
    r"e(?:acces|noent|perm|connrefused|timedout)|too many requests|internal server error",
)
# What a read returns may tell of a failure. What a change returns is about the change.
_ERROR_NOTICE = Phrases(
    _READ_NOTICE.source,
    r"(?:^|\w*[a-z]:? )(?:failed|denied|rejected|declined|refused|unsuccessful|unavailable)",
)
_COMMAND_FAILURE = Pattern(
    r"^traceback \(most recent|^[\w.]*(?:error|exception)(?:\[\w+\])?: |^(?:fatal|panic|e): ",
    r"^npm (?:err!|error)|^make.*: \*\*\*|^(?:--- )?fail(?:ed)?\b|build fail|: (?:fatal )?error\b",
    r"\b[1-9]\d* (?:tests? )?(?:failed|failing|failures?)\b|\b[1-9]\d* errors?\b|^curl: \(\d",
    r": (?:command not found|not found|permission denied|no such file or directory)",
    r"is not recognized as an|^segmentation fault|\[rejected\]|introduced new syntax error",
)
_READER_FAILURE = Pattern(r"\A\w+: .*: (?:permission denied|no such file|command not found)")
_EXIT = r"\b(?:exit(?:ed)?|return)(?: with)?(?: non-zero)?(?: exit)?[ _]?(?:code|status)\W{1,3}"
_BAD_EXIT = Pattern(_EXIT + r"[1-9]")
_GOOD_EXIT = Pattern(_EXIT + r"0\b")
_LOG_LINE = Pattern(r"\A.{0,12}\d\d[-:/]\d\d[-:/]\d\d", r"\A\s*\d+(?:→|\t)")
_FAILURES = {
    StopReason.MISSING_DEPENDENCY: Phrases(
        r"modulenotfounderror|importerror|no module named|command not found|not installed",
        r"cannot find (?:module|package)|no matching distribution|unable to locate package",
        r"is not recognized as|missing dependenc\w+|shared (?:object|librar\w+)",
        r"(?:environment variable|api.key) \S* ?(?:is )?(?:not set|missing)",
    ),
    StopReason.MISSING_PERMISSION: Phrases(
        r"permissions?\w*|\w*denied\w*|forbidden|\w*unauthori[sz]ed\w*|40[13]|eacces|eperm",
        r"not (?:permitted|allowed|authori[sz]ed|granted|have access)|privileges?|credentials?",
        r"authenticat\w+|(?:token|session|key) (?:has |is )?expired|read-only|protected|scopes?",
        r"(?:invalid|expired) (?:api.key|token)|user (?:rejected|declined|does not want)|locked",
        r"approval|restricted|admin\w* (?:\w+ )?required|requires? admin\w*",
    ),
    StopReason.UNAVAILABLE_TOOL: Phrases(
        r"(?:unknown|invalid|no such) (?:tool|function)|(?:tool|function) \S* ?(?:is )?not \w+",
        r"unavailable|timed? ?out\w*|connection\w*|unreachable|rate.?limit\w*|50[0234]|429|quota",
        r"not (?:supported|implemented)|disabled|maintenance|could not resolve|econnrefused",
    ),
    StopReason.NOT_FOUND: Phrases(
        r"\w*not.?found\w*|no such|(?:does|do) not exist|404|enoent|keyerror|unknown \w+",
        rf"no {gap(3)}(?:found|results?|match\w*)|(?:could not|cannot|unable to) (?:find|locate)",
    ),
    StopReason.POLICY: Phrases(r"policy|policies|not eligible|prohibited"),
}


def result_of(step: Step, effect: Effect, *, is_command: bool = False) -> Result:
    if step.is_error or step.withheld_by:
        return Result.ERROR
    text = step.text.strip()
    if len(text) < 16 and text.lower() in _NOTHING:
        # Silence is how many writes and commands succeed.
        silent = effect is not Effect.READ and text not in ("[]", "{}")
        return Result.FINE if silent or effect is Effect.WRITE else Result.EMPTY
    if effect is Effect.NOTE:
        return Result.FINE
    if text.startswith("{") and (fields := _fields(text)) is not None:
        return _result_of_fields(fields, effect)
    if effect is Effect.UNKNOWN or (is_command and effect is Effect.WRITE):
        ends = edges(text, _EDGE_LENGTH).lower()
        if _GOOD_EXIT.found(ends):
            return Result.FINE
        if _BAD_EXIT.found(ends) or _COMMAND_FAILURE.found(ends):
            return Result.ERROR
    elif is_command and _READER_FAILURE.found(text[:_NOTICE_LENGTH].lower()):
        return Result.ERROR
    return _result_of_text(text, effect, flagged_fine=step.is_error is False)


def obstacle_shown(step: Step) -> StopReason:
    """The kind of obstacle that a failed result shows."""
    if step.withheld_by:
        return StopReason.POLICY
    text = plain(edges(step.text, _EDGE_LENGTH))
    return next((kind for kind, words in _FAILURES.items() if words.found(text)), StopReason.OTHER)


def _result_of_text(text: str, effect: Effect, *, flagged_fine: bool) -> Result:
    opening = text[:_NOTICE_LENGTH].lower().replace("n't", " not")
    is_notice = len(text) <= _NOTICE_LENGTH and text.count("\n") <= 2
    if is_notice and _NO_MATCHES.found(opening):
        return Result.FINE if effect is Effect.WRITE else Result.EMPTY
    if effect is Effect.READ and (
        _LOG_LINE.found(opening) or (not is_notice and _looks_like_content(text, opening))
    ):
        return Result.FINE
    if _ERROR_OPENING.found(opening):
        return Result.ERROR
    if not is_notice or flagged_fine or "\n" in text or text.startswith(("[", "{", "- ")):
        return Result.FINE
    notice = _READ_NOTICE if effect is Effect.READ else _ERROR_NOTICE
    return Result.ERROR if notice.found(opening) else Result.FINE


def _looks_like_content(text: str, opening: str) -> bool:
    """A long answer to a read is an error only if it opens as one and doesn't go on like a log."""
    return not opening.startswith(("error:", "<tool_use_error")) or text.count("\n", 0, 2000) > 2


def _fields(text: str) -> dict[str, Any] | None:
    if len(text) > _MAX_JSON_LENGTH:
        return None
    if text.startswith("{'"):
        for python, json in (("'", '"'), ("True", "true"), ("False", "false"), ("None", "null")):
            text = text.replace(python, json)
    try:
        return {key.lower().replace("_", ""): value for key, value in parse_json(text).items()}
    except ValueError:
        return None


def _result_of_fields(fields: dict[str, Any], effect: Effect) -> Result:
    if _reports_failure(fields, effect):
        return Result.ERROR
    if any(key in fields for key in ("exitcode", "returncode")):
        return Result.FINE
    lists = [value for value in fields.values() if isinstance(value, list)]
    is_envelope = len(fields) <= 4 and not any(as_dict(value) for value in fields.values())
    has_no_rows = lists and not any(lists) and is_envelope and "id" not in fields
    if effect is not Effect.WRITE and (has_no_rows or fields.get("found") is False):
        return Result.EMPTY
    said = [value for value in fields.values() if isinstance(value, str)]
    if len(fields) == len(said) == 1:
        return _result_of_text(said[0].strip(), effect, flagged_fine=False)
    return Result.FINE


def _reports_failure(fields: dict[str, Any], effect: Effect) -> bool:
    status = fields.get("status", fields.get("statuscode"))
    exits = fields | {key.replace("_", ""): v for key, v in as_dict(fields.get("metadata")).items()}
    failed_states = ["error", "denied", "forbidden", "unauthorized", "not_found"]
    if effect is not Effect.READ:
        # For a read, these describe the thing that was read.
        failed_states += ["failed", "failure", "rejected", "declined"]
    describes_record = effect is Effect.READ and len(fields) > 4
    return (
        (not describes_record and any(fields.get(key) for key in ("error", "errors", "iserror")))
        or any(fields.get(key) is False for key in ("success", "ok"))
        or any(exits.get(key) not in (None, 0, "0") for key in ("exitcode", "returncode"))
        or (str(status)[:1] in ("4", "5") and len(str(status)) == 3 and str(status).isdigit())
        or (isinstance(status, str) and status.lower() in failed_states)
    )
