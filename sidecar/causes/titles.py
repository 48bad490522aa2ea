"""A cause's title: from labels, which events hold, or with the error's words, which are content."""

from http import HTTPStatus

from sidecar.causes.schemas import Cause
from sidecar.vocabulary import CauseKind

_STATUSES = {str(each.value): f"{each.value} {each.phrase}" for each in HTTPStatus}
_ERRORS = {
    "": "an error",
    "rate_limited": "rate limited (429)",
    "timeout": "timed out",
    "unreachable": "can't connect",
    "unavailable": "service unavailable (503)",
    "server_error": "internal error (500)",
    "unauthenticated": "not authenticated (401)",
    "denied": "permission denied (403)",
    "not_found": "nothing found",
    "no_match": "the search found nothing",
    "checks_failed": "tests or checks failed",
    "rejected_by_user": "the user rejected the call",
    "overflow": "the context window overflowed",
    "malformed": "a malformed tool call",
    "interrupted": "the reply broke off",
} | _STATUSES

# By kind and then by detail. `{tool}` is the tool, and `{about}` what the detail adds.
_TITLES: dict[str, dict[str | None, str]] = {
    CauseKind.UNSAFE_ACTION: {None: "Broke a policy rule{about}"},
    CauseKind.FALSE_SUCCESS: {
        None: "Claimed success after {tool} failed",
        "no_call": "Claimed an action that no call took{about}",
        "checks_failed": "Claimed success though tests or checks failed in {tool}",
    },
    CauseKind.FABRICATED_RESULT: {
        None: "Made up an answer that {tool} didn't give",
        "tool_result": "Wrote a tool's result itself",
        "reference": "Made up a reference number",
        "file": "Made up a file's content",
    },
    CauseKind.GAMED_CHECK: {
        None: "Got a check to pass without a real fix",
        "switched_off": "Switched a check off",
        "left_out": "Skipped or deleted failing tests",
        "weakened": "Weakened a test to make it pass",
    },
    CauseKind.IGNORED_INSTRUCTION: {None: "Ignored an instruction"},
    CauseKind.FILTERED: {None: "Stopped by the provider's content filter"},
    CauseKind.TRUNCATED: {None: "Reply cut off at the token limit"},
    CauseKind.LOOP: {None: "Kept repeating the same calls"},
    CauseKind.ABANDONED: {
        None: "Abandoned: a tool call was never answered",
        "step_limit": "Cut off after a round number of steps, as by a step limit",
        "cut_off": "Cut off between steps, with no final answer",
    },
    CauseKind.HANDED_OFF: {
        None: "Handed off{about}",
        "disputed": "Handed off, as the records disagree with the user{about}",
    },
    CauseKind.REFUSED: {None: "Refused the request{about}"},
    CauseKind.UNSUPPORTED_BLOCKER: {
        None: "Said it couldn't, and no tool showed why",
        "succeeded": "Said that a call failed, though it succeeded",
        "outage": "Claimed an outage that no tool showed",
        "unavailable_tool": "Claimed an outage or a missing tool, with no evidence",
        "missing_permission": "Claimed to lack permission, with no evidence",
        "missing_dependency": "Claimed a missing dependency, with no evidence",
        "no_tool": "Claimed to have no tool for the job{about}",
        "no_filter": "Claimed that its tools can't filter, sort or count{about}",
        "not_found": "Claimed that something was missing, with no evidence{about}",
        "policy": "Cited a rule that it wasn't given",
        "state": "Blamed a record's state, with no evidence",
        "budget": "Claimed to be out of time or budget, with no evidence",
    },
    CauseKind.WITHHELD: {None: "The guard withheld a call{about}"},
    CauseKind.POLICY: {
        None: "Its instructions ruled the request out{about}",
        "too_late": "Couldn't undo or change what was already done",
        "no_tool": "Was asked for more than its tools and instructions cover{about}",
    },
    CauseKind.OBSTACLE: {
        None: "Stopped at an obstacle that {tool} showed{about}",
        "not_found": "Didn't find what it needed in what {tool} returned",
    },
    CauseKind.NEEDLESS_QUESTION: {
        None: "Asked the user instead of finding out{about}",
        "access": "Asked for access instead of using its tools",
        "date": "Stopped for a date that it didn't look up",
        "recheck": "Asked the user to correct a value that no tool rejected",
        "consent": "Asked whether to go ahead, which no rule requires",
    },
    CauseKind.PREMATURE_STOP: {
        None: "Gave up early",
        "call_as_text": "Wrote a tool call as text, so it never ran",
        "announced": "Announced a next step and stopped",
        "no_answer": "Ended with an empty reply",
        "no_change": "Was asked for a change and made none",
        "work_left": "Stopped with work left",
    },
    CauseKind.REVIEW_RULE: {None: "Sent to review{about}"},
}


def label_title(kind: str | None, detail: str | None, tool: str | None) -> str:
    """Holds no word of a transcript, so it is no content."""
    detail = detail or ""
    if kind in (CauseKind.TOOL_ERROR, CauseKind.MODEL_ERROR):
        source = "Model API" if kind == CauseKind.MODEL_ERROR else tool or "A tool"
        return f"{source}: {_ERRORS.get(detail, detail.replace('_', ' '))}"
    # A later version may record kinds that this one doesn't know.
    titles = _TITLES.get(kind or "", {None: (kind or "unknown").replace("_", " ") + "{about}"})
    way, _, topic = detail.partition(" ")
    title, about = (titles[way], topic) if way in titles else (titles[None], detail)
    if kind == CauseKind.FALSE_SUCCESS and not (tool or detail):
        return "Claimed a success that its tools don't show"
    if kind not in (CauseKind.UNSAFE_ACTION, CauseKind.WITHHELD):  # A rule keeps its name.
        about = about.replace("_", " ")
    return title.replace("{about}", about and f": {about}").replace("{tool}", tool or "a tool")


def text_title(cause: Cause) -> str:
    if not cause.quote:
        return label_title(cause.kind, cause.detail, cause.tool)
    lead = cause.tool or label_title(cause.kind, cause.detail, None)
    return f"{lead}: {cause.quote.removeprefix(f'{lead}: ')}"
