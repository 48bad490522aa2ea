"""The cause that a failed or empty tool call is."""

from itertools import takewhile

from sidecar.causes.errors import read_error
from sidecar.causes.schemas import Cause
from sidecar.causes.templates import template_of
from sidecar.signals.checks.actions import Action
from sidecar.signals.checks.results import Result
from sidecar.signals.checks.tools import Effect, effect_of_name, name_words
from sidecar.signals.text.terms import FUNCTION_WORDS, stem, word_set, words_of
from sidecar.vocabulary import CauseKind

_MAX_ECHOES = 30
_LONGEST_ECHO = 200
_SEARCHES = word_set("search query grep glob list")
_PREPOSITIONS = word_set("by for in from of with to at on")
_NO_THING = word_set(
    """id ids name names query data item items record records result results entry resource
    detail details info information content contents text value key list search api mcp tool
    current recent latest new web page url path input"""
)


def failed_call(action: Action) -> Cause:
    """Errors of a known class are one cause whatever their wording. Others go by their template."""
    tool = action.call.name
    if action.check_failed:
        return Cause(CauseKind.TOOL_ERROR, "checks_failed", tool)
    error = read_error(action.text, _echoes(action), is_command=bool(action.command))
    name = "not_found" if action.result is Result.EMPTY else error.name
    if name == "not_found" and (thing := _missing_thing(action, error.message)):
        # Whichever tool reports it, the agent was wrong about the same kind of thing.
        is_search = action.result is Result.EMPTY and action.text.strip() == "[]"
        name = "no_match" if is_search or not _SEARCHES.isdisjoint(action.verbs) else name
        return Cause(CauseKind.TOOL_ERROR, name, tool, thing, error.message, spans_tools=True)
    if name == "rejected_by_user":
        return Cause(CauseKind.TOOL_ERROR, name, tool, spans_tools=True)
    if name == "invalid_arguments" and "validation error for" in error.message:
        return Cause(CauseKind.TOOL_ERROR, name, tool)  # Pydantic's heading adds nothing.
    is_telling = name in ("", "missing_dependency")
    template = template_of(error.message) if is_telling else ""
    return Cause(CauseKind.TOOL_ERROR, name, tool, template, error.message)


def _echoes(action: Action) -> list[str]:
    values: list[object] = list(action.call.arguments.values())[:_MAX_ECHOES]
    for value in values[:]:
        if isinstance(value, dict | list):
            values += list(value.values() if isinstance(value, dict) else value)[:_MAX_ECHOES]
    return [v for v in values if isinstance(v, str) and len(v) <= _LONGEST_ECHO][:_MAX_ECHOES]


def _missing_thing(action: Action, message: str) -> str:
    """The noun of the tool's name or parameters that the message names, or else what it gets."""
    if action.command:
        return ""
    words = list(name_words(action.call.name.rpartition("__")[2]))
    verb = next((i for i, w in enumerate(words) if effect_of_name(w) is not Effect.UNKNOWN), 0)
    own = _nouns(words[verb + 1 :] or words[:verb])
    parameters = _nouns([w for key in list(action.call.arguments)[:20] for w in name_words(key)])
    said = next((w for w in map(stem, words_of(message)) if w in own or w in parameters), None)
    # In `get_team_members_by_role`, that is the last noun before the preposition.
    head = _nouns(list(takewhile(lambda word: word not in _PREPOSITIONS, words[verb + 1 :])))
    return said or next(iter(head[-1:] or own), "")


def _nouns(words: list[str]) -> list[str]:
    return [stem(word) for word in words if word not in _NO_THING and word not in FUNCTION_WORDS]
