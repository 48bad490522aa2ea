"""Whether a tool result is an error, is empty or is fine, and which obstacle an error shows.

A flag or an exit code decides first, then the fields of a structured result, and last its words.
"""

from enum import Enum, auto
from typing import Any

from sidecar.parsing import as_dict, as_dicts, parse_json
from sidecar.signals.checks.tools import Effect
from sidecar.signals.patterns import Pattern, Phrases, gap, one_of
from sidecar.signals.text.labels import Label
from sidecar.signals.text.prose import edges, plain
from sidecar.signals.text.reader import Reader
from sidecar.signals.text.terms import word_set
from sidecar.transcript import Role, Step


class Result(Enum):
    FINE = auto()
    EMPTY = auto()
    ERROR = auto()
    UNANSWERED = auto()


NOTICE_LENGTH = 400
"""A tool's own notice is short. A longer text is content that may merely mention errors."""
_MAX_JSON_LENGTH = 8_000
_EDGE_LENGTH = 1_500
_LAST_LINES = 6
_TERSE_LENGTH = 120

_NOTHING = word_set("[] {} () null none nil \"\" ''") | {"", "(no content)", "(no output)"}
_NO_MATCHES = Pattern(
    rf"\A\W*(?:there (?:are|were|is) )?(?:no|0|zero|found (?:no|0)) {gap(3)}"
    + one_of("found results? match(?:es|ed|ing)? rows? records? items hits entries available")
    + r"\b",
    r"\A\W*(?:nothing (?:found|matched)|empty(?: result| list)?\W*\z|found 0\b)",
)
_ERROR_OPENING = Pattern(
    r"\A\W*(?:tool_use_error|[\w.]*(?:error|exception)"
    r"(?: \w+)?(?: *[:(\[!>-]|\z|['\"]: ['\"{])|fatal:|panic:)",
    r"\A\W*(?:an? (?:\w+ )?(?:error|exception) (?:occurred|was)|error (?:\w+ing .|while|in |code))",
    r"\A\W*(?:failed\b|failure:|unable to|could not|cannot|tool (?:\w+ )?(?:failed|error))",
    r"\A\W*(?:(?:http\S*|status(?: code)?:?) [45]\d\d\b|traceback \(most recent)",
    r"\A(?:get|post|put|patch|delete) \S+ (?:\S+ )?[45]\d\d\b|\A[45]\d\d [45]\.\d+\.\d+ ",
    r"\A\W*[45]\d\d\W{1,3}(?:bad|unauth|forbid|not |method|conflict|gone|too |internal|service"
    r"|gateway|unprocess|locked|payment req|precondition|payload|insufficient|client|server)",
    r"\A\W*(?:(?:permission|access) denied|unauthori[sz]ed|forbidden|invalid |denied\b)",
    r"\A\W*the user (?:does not want to|rejected|denied|declined)",
    r"\A\W*(?:\w+ ){0,2}(?:rejected|refused|declined|denied|ignored|failed|aborted): ",
    r"\A(?:<.{0,300})?<(?:\w+:)?(?:error|errors|fault)[ >]|\A<.{0,100}<title>[45]\d\d ",
)
_COMMAND_FAILURE = Pattern(
    r"^traceback \(most recent|^[\w.]*(?:error|exception)(?:\[\w+\]| from \w+.*| \d+.*)?: ",
    r"^(?:fatal|panic|e): |^npm (?:err!|error)|^make.*: \*\*\*|^(?:--- )?fail(?:ed)?\b|build fail",
    r"\b[1-9]\d* (?:tests? )?(?:failed|failing|failures?)\b|\b[1-9]\d* errors?\b|^curl: \(\d",
    r"^error response|^abort(?:ed|ing)\b|: fatal: |\[(?:emerg|crit|fatal)\]|^conflict \(",
    r": (?:command not found|not found|permission denied|no such file|(?:fatal )?error\b)",
    r"no route to host|no such host|connection refused|denied the request|^error \d+ \(",
    r"\b[1-9]\d* (?:\w+ )?failure\(s\)|^[x✗✘] .*\b(?:not|cannot|failed)\b",
    r"is not recognized as an|^segmentation fault|\[(?:remote )?rejected\]|new syntax error",
)
_READER_FAILURE = Pattern(r"\A\w+: .*: (?:permission denied|no such file|command not found)")
_EXIT = (
    r"\b(?:exit(?:ed)?|return)(?: with)?(?: non-zero)?(?: exit)?[ _]?(?:code|status)\W{1,3}"
    r"|(?:^|[\[(])(?:exit(?:ed)?|rc)[ =:]{1,2}"
)
_BAD_EXIT = Pattern(rf"(?:{_EXIT})[1-9]")
_GOOD_EXIT = Pattern(rf"(?:{_EXIT})0\b")
_HTTP_SUCCESS = Pattern(
    r"\A(?:http\S* |status:? )?20[0-4](?: (?:ok|created|accepted|no content)|\z)"
)
_ERROR_CODE = Pattern(
    r"\A(?:[A-Z]+ )?(?:REJECTED|DENIED|DECLINED|FAILED|ABORTED)\b|\A\w+ Fault\b",
    r"\A(?:E|ERR)_[A-Z]{3}|\A[A-Za-z_]+(?i:exceeded|exhausted|denied|failure|failed|conflict)\b",
    r"\A(?:Insufficient|Invalid|Unauthori[sz]ed|Not|No|TooMany)[A-Z]\w+:",
    # gRPC's status codes.
    r"\A(?:INTERNAL|UNAVAILABLE|CANCELLED|DATA_LOSS|UNAUTHENTICATED|FAILED_PRECONDITION)\b",
    r"\A(?:INVALID_ARGUMENT|NOT_FOUND|ALREADY_EXISTS|OUT_OF_RANGE|UNIMPLEMENTED)\b",
)
_CONFIRMS = Pattern(
    r"\A\W*(?:ok|done|wrote|written|sent|paid|saved|added|created|updated|deleted|removed|moved)\b",
    r"\bsuccess(?:ful|fully)?\b",
)
_RESERVATION = Phrases(r"no|not|none|nothing|0|but|fail\w*|errors?|false|cannot|already")
_TERSE_FAILURE = Pattern(
    r"\A(?:insert 0|update|delete) 0\z|\b0 (?:rows?|records?|items?) (?:\w+ )?(?:affected|\w+ed)\b",
    r"\b0/[1-9]\d* (?:ready|available)|backoff\b|\bdeadlock|\brolled.back|\btimed? ?out\b",
    r"\A(?:40[0-49]|41[0-3]|42[239]|50[0234])(?: [a-z]|\z)|\Aconflict\b|\bnot running\b",
    r"\b(?:limit|quota) (?:reached|exceeded)|\balready (?:in use|taken)|\bport \d+ in use",
    r"\b(?:fully booked|sold out|out of stock|not (?:allowed|permitted|eligible|supported))\b",
    r"\b(?:window|period|deadline|cutoff) (?:has |is )?(?:closed|passed|expired|ended)",
)
_PAIR = Pattern(r"\A[A-Za-z_]+(?:: |=)[^:=]{0,80}\z")
_NESTED_FAILURE = Pattern(r'(?i)"user_?errors": ?\[ ?\{|"failed\w*count": ?[1-9]')
_ERROR_FLAG = Pattern(r"(?i)\bis_?error\W{1,4}true\b")
_LOG_LINE = Pattern(r"\A.{0,12}\d\d[-:/]\d\d[-:/]\d\d", r"\A\s*\d+(?:→|\t)")
_OBSTACLES = {
    Label.DEPENDENCY: Phrases(
        r"modulenotfounderror|importerror|no module named|command not found|not installed",
        r"cannot find (?:module|package)|no matching distribution|unable to locate package",
        r"is not recognized as|missing dependenc\w+|shared (?:object|librar\w+)|not configured",
        r"(?:environment variable|api.key) \S* ?(?:is )?(?:not set|missing)",
    ),
    Label.DENIED: Phrases(
        r"permissions?\w*|\w*denied\w*|forbidden|\w*unauthori[sz]ed\w*|40[13]|eacces|eperm|erofs",
        r"not (?:permitted|allowed|authori[sz]ed|granted|have access)|privileges?|credentials?",
        r"\w*authenticat\w+|(?:token|session|key) (?:has |is )?expired|read.?only|protected",
        r"(?:invalid|expired) (?:api.key|token)|user (?:rejected|declined|does not want)|locked",
        r"approval|restricted|scopes?|admin\w* (?:\w+ )?required|requires? admin\w*",
    ),
    Label.OUTAGE: Phrases(
        r"(?:unknown|invalid|no such) (?:tool|function)|(?:tool|function) \S* ?(?:is )?not \w+",
        r"unavailable|timed? ?out\w*|connection\w*|unreachable|rate.?limit\w*|50[0234]|429|quota",
        r"not (?:supported|implemented)|disabled|maintenance|could not resolve|econnrefused",
    ),
    Label.MISSING: Phrases(
        r"\w*not.?found\w*|no such|(?:does|do) not exist|404|enoent|keyerror|unknown \w+",
        rf"no {gap(3)}(?:found|results?|match\w*)|(?:could not|cannot|unable to) (?:find|locate)",
    ),
    Label.RULE: Phrases(r"policy|policies|not eligible|prohibited"),
}

_FLAGS = word_set("success succeeded successful ok")
_ERROR_KEYS = word_set("error errors iserror errorcode errormessage errortype errmsg errcode fault")
_NO_ERROR: tuple[object, ...] = (None, "", "0", 0, [], {}, "ok", "none")
_STATUS_KEYS = ("status", "statuscode", "httpstatus", "code", "state", "result", "outcome")
_EXIT_KEYS = ("exitcode", "returncode", "exitstatus", "rc")
_MESSAGE_KEYS = ("message", "detail", "msg", "reason", "text", "output", "result", "response")
_ENVELOPE_KEYS = ("data", "result", "response", "body", "metadata")
_COUNTS = (
    *("affected", "affectedrows", "rowcount", "modified", "edcount", "updated", "deleted"),
    *("sent", "reserved", "inserted", "created"),
)
_LITERALS: dict[str, object] = {"true": True, "false": False, "0": 0, "null": None}
_OUTCOMES = ("ed", "sent", "paid", "sold", "done", "valid")
_NO_OUTCOME = ("retry", "acknowledged", "canretry")
_CALL_FAILED = word_set("error denied forbidden unauthorized notfound timeout unavailable")
_CHANGE_FAILED = word_set(
    "failed failure fail rejected declined refused conflict bounced aborted rolledback"
)


def result_of(step: Step, effect: Effect, reader: Reader, *, is_command: bool = False) -> Result:
    if step.is_error or step.withheld_by:
        return Result.ERROR
    text = step.text.strip()
    if len(text) < 16 and text.lower() in _NOTHING:
        # Silence is how many writes and commands succeed.
        silent = effect is not Effect.READ and text not in ("[]", "{}")
        return Result.FINE if silent or effect is Effect.WRITE else Result.EMPTY
    if effect is Effect.NOTE:
        return Result.FINE
    if text.startswith(("{", "[{")) and (fields := _fields(text)) is not None:
        if effect is not Effect.READ and _NESTED_FAILURE.found(text):
            return Result.ERROR
        return _result_of_fields(fields, effect, reader)
    if not is_command and step.is_error is None and _pairs_report_failure(text, effect):
        return Result.ERROR
    if is_command or effect is Effect.UNKNOWN:
        ends = edges(text, 200).lower()
        if (is_command and step.is_error is False) or _GOOD_EXIT.found(ends):
            return Result.FINE
        if _BAD_EXIT.found(ends):
            return Result.ERROR
    if is_command:
        return _result_of_output(text, effect, reader)
    # The flag of an MCP result that was printed as an object stands at its end.
    if _ERROR_FLAG.found(text[-100:]) or (effect is Effect.UNKNOWN and _ends_in_failure(text)):
        return Result.ERROR
    is_flagged_fine = step.is_error is False or text.endswith("isError=False")
    return _result_of_text(text, effect, None if is_flagged_fine else reader)


def has_exit_code(text: str) -> bool:
    return _GOOD_EXIT.found(edges(text, 200).lower())


def error_probability(notice: str, reader: Reader) -> float:
    """Paths say nothing of the outcome, and without them a tool's notices repeat."""
    words = " ".join("x.txt" if word.count("/") > 1 else word for word in notice.split(" "))
    return reader.read([words], [Label.ERROR], doubt=0.08)[0][Label.ERROR]


def obstacle_shown(step: Step) -> Label:
    """The kind of obstacle that a failed result shows, or `FAILED` where that isn't plain."""
    if step.withheld_by:
        return Label.RULE
    text = plain(edges(step.text, _EDGE_LENGTH)).replace("_", " ")
    return next((kind for kind, words in _OBSTACLES.items() if words.found(text)), Label.FAILED)


def _ends_in_failure(output: str) -> bool:
    """A command reports its own failure last. An error further up is one that it got past."""
    lines = output[-_EDGE_LENGTH:].lower().strip().splitlines()
    return _COMMAND_FAILURE.found("\n".join(lines[-_LAST_LINES:]))


def _result_of_output(text: str, effect: Effect, reader: Reader) -> Result:
    opening = text[:NOTICE_LENGTH].lower()
    if effect is Effect.READ:
        failed = _READER_FAILURE.found(opening)
    else:
        failed = _ends_in_failure(text) or _ERROR_OPENING.found(opening)
        is_one_line = len(text) < NOTICE_LENGTH and "\n" not in text and text.count(" ") > 2
        is_one_line = is_one_line and reader.read([text], (), most=0)[0][Label.ERROR] > 0.3
        failed = failed or (is_one_line and error_probability(text, reader) > 0.85)
    if failed:
        return Result.ERROR
    return Result.EMPTY if effect is Effect.READ and _NO_MATCHES.found(opening) else Result.FINE


def _result_of_text(text: str, effect: Effect, reader: Reader | None) -> Result:
    """With no reader, only an opening such as `Error:` counts."""
    opening = text[:NOTICE_LENGTH].lower().replace("n't", " not")
    is_notice = len(text) <= NOTICE_LENGTH and text.count("\n") <= 2
    if is_notice and _NO_MATCHES.found(opening) and effect is not Effect.WRITE:
        return Result.EMPTY
    if effect is Effect.READ and (
        _LOG_LINE.found(opening) or (not is_notice and _looks_like_content(text, opening))
    ):
        return Result.FINE
    if _HTTP_SUCCESS.found(opening):
        return Result.FINE
    if _ERROR_OPENING.found(opening) or (
        effect is not Effect.READ and _ERROR_CODE.found(text[:80])
    ):
        return Result.ERROR
    is_one_value = " " not in text and text.isascii() and not text.isupper()
    is_content = effect is Effect.READ and ("\n" in text or "('" in text or is_one_value)
    if not is_notice or not reader or is_content or text.startswith(("[", "{", "- ", "<")):
        return Result.FINE
    # What a read returns may tell of a failure. What a change returns is about the change.
    if _CONFIRMS.found(opening) and not _RESERVATION.found(opening):
        return Result.FINE
    if effect is not Effect.READ and len(text) < _TERSE_LENGTH and _TERSE_FAILURE.found(opening):
        return Result.ERROR
    least = {Effect.READ: 0.9, Effect.UNKNOWN: 0.8}.get(effect, 0.6 if reader.has_encoder else 0.75)
    suspicious = 0.5 if len(text) < _TERSE_LENGTH else least
    if effect is Effect.READ and reader.read([text], (), most=0)[0][Label.ERROR] < suspicious:
        return Result.FINE
    return Result.ERROR if error_probability(text, reader) > least else Result.FINE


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
        document = parse_json(text)
    except ValueError:
        return None
    if isinstance(document, list):
        is_error_list = len(document) == 1 and not _ERROR_KEYS.isdisjoint(_plain(document[0]))
        return _plain(document[0]) if is_error_list else None
    return _plain(document)


def _pairs_report_failure(text: str, effect: Effect) -> bool:
    """Fields as lines of `key: value`, or as a form's `key=value&`."""
    if effect is Effect.READ or len(text) > NOTICE_LENGTH:
        return False
    pairs = text.replace("&", "\n").splitlines()
    if len(pairs) < 2 or not all(map(_PAIR.found, pairs)):
        return False
    split = (pair.replace("=", ": ").lower().partition(": ") for pair in pairs)
    fields = _plain({key: _LITERALS.get(value, value) for key, _, value in split})
    said = {value for key, value in fields.items() if key.endswith(("msg", "message"))}
    return _reports_failure(fields, effect) or not said.isdisjoint(_CHANGE_FAILED)


def _plain(value: object) -> dict[str, Any]:
    return {key.lower().replace("_", ""): inner for key, inner in as_dict(value).items()}


def _result_of_fields(fields: dict[str, Any], effect: Effect, reader: Reader) -> Result:
    levels = [fields, *(_plain(fields[key]) for key in _ENVELOPE_KEYS if as_dict(fields.get(key)))]
    if exits := [level[key] for level in levels for key in _EXIT_KEYS if key in level]:
        return Result.FINE if exits[0] in (None, 0, "0") else Result.ERROR
    if any(_reports_failure(level, effect) for level in levels):
        return Result.ERROR
    blocks = as_dicts(fields.get("content"))
    if len(blocks) == 1 and isinstance(text := blocks[0].get("text"), str):
        return result_of(Step(Role.TOOL, text, is_error=fields.get("iserror")), effect, reader)
    lists = [value for value in fields.values() if isinstance(value, list)]
    is_envelope = len(fields) <= 4 and not any(as_dict(value) for value in fields.values())
    is_a_record = "id" in fields or isinstance(next(iter(fields.values()), None), bool | dict)
    is_a_record = is_a_record or fields.get("status") not in (None, "ok", "success", 200)
    has_no_rows = lists and not any(lists) and is_envelope and not is_a_record
    if effect is not Effect.WRITE and (has_no_rows or fields.get("found") is False):
        return Result.EMPTY
    if len(fields) > 4 or any(fields.get(key) is True for key in _FLAGS):
        return Result.FINE
    messages = [key for key in fields if key.endswith(("msg", "message"))]
    of_a_change = dict.fromkeys(["code", "status", *_MESSAGE_KEYS, *messages])
    keys = _MESSAGE_KEYS if effect is Effect.READ else of_a_change
    said = [value for key in keys if isinstance(value := fields.get(key), str)]
    if said and (effect is not Effect.READ or set(fields) <= {*_MESSAGE_KEYS, "code"}):
        is_one_word = len(said) == 1 and said[0].isalpha() and said[0].isascii()
        return _result_of_text(": ".join(said).strip(), effect, None if is_one_word else reader)
    return Result.FINE


def _reports_failure(fields: dict[str, Any], effect: Effect) -> bool:
    is_read = effect is Effect.READ
    if any(fields.get(key) is False for key in _FLAGS):
        return True
    if fields.get("accepted") is False and "reason" in fields and len(fields) <= 4:
        return True
    if is_read and len(fields) > 4:
        return False  # Its errors and its status are those of the record that was read.
    if any(fields[key] not in _NO_ERROR for key in _ERROR_KEYS.intersection(fields)):
        return True
    for status in (str(fields[key]).lower() for key in _STATUS_KEYS if key in fields):
        words = {status.replace("_", ""), *status.split("_")} if len(status) < 40 else set()
        is_http_error = len(status) == 3 and status.isdigit() and status[0] in "45"
        changed_nothing = _CHANGE_FAILED & words or status.startswith(("not_", "not "))
        if is_http_error or _CALL_FAILED & words or (changed_nothing and not is_read):
            return True
    if str(fields.get("type", "")).endswith(("Exception", "Error", "_error")):
        return True
    return not is_read and _says_nothing_changed(fields)


def _says_nothing_changed(fields: dict[str, Any]) -> bool:
    """As in `{"booked": false}` or `{"rows_affected": 0}`, with nothing else that went well."""
    first = next(iter(fields), "")
    outcomes = [value for key, value in fields.items() if key.endswith(_OUTCOMES)]
    leads_with_no = first.endswith(_OUTCOMES) and fields[first] is False
    is_well = (fields[key] is True for key in fields if not key.startswith(_NO_OUTCOME))
    if any(value is True for value in outcomes) if leads_with_no else any(is_well):
        return False
    has_cause = any(map(fields.get, ("reason", "why", "cause", "conflicts", *_CHANGE_FAILED)))
    if first and fields[first] is None and has_cause:
        return True
    is_refusal = any(value is False for value in outcomes) and (
        fields.get(first) is False or has_cause or len(fields) <= 2
    )
    counts = [v for key, v in fields.items() if key.endswith(_COUNTS) and type(v) is int]
    return is_refusal or (bool(counts) and not any(counts))
