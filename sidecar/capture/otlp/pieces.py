"""Splits each span or log record into a piece, which holds no free text, and its text.

Tasks are assembled from pieces alone, so a late span finds its task after the text is gone.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import re2

from sidecar.capture.otlp import agent_runs, failures
from sidecar.capture.otlp.conventions import CallText, Text, read_call, read_event
from sidecar.capture.otlp.dialects import respelled
from sidecar.capture.otlp.digests import (
    MessageDigest,
    digest,
    digest_history,
    digest_link,
    digest_step,
    link_kind,
    longest_links,
    sought_links,
)
from sidecar.capture.otlp.messages import visible_text
from sidecar.capture.otlp.wire import Attributes, LogRecord, Record, Span
from sidecar.delivery.otel import SCOPE as OWN_SCOPE
from sidecar.grouping import links, rules
from sidecar.grouping.side_calls import SideCall, side_call
from sidecar.parsing import as_count, as_name
from sidecar.providers.errors import error_finish
from sidecar.release import fingerprint
from sidecar.transcript import Role, Step, Transcript, response_digest
from sidecar.vocabulary import Finish


class PieceKind(StrEnum):
    CALL = "call"
    TOOL = "tool"
    AGENT = "agent"
    OTHER = "other"
    MESSAGES = "messages"
    """A log record with messages of the call that is its parent."""


@dataclass(slots=True, eq=False)
class Piece:
    trace: str
    id: str
    parent: str
    kind: PieceKind
    start: int
    end: int
    labels: dict[str, str] = field(default_factory=dict)
    arrived: float = 0
    scope: str = ""
    finish: Finish | None = None
    """Of a model call. Any other span has `ERROR` if it failed, or `PAUSED` for approval."""

    # Model calls and messages.
    history: list[MessageDigest] = field(default_factory=list)
    reply: MessageDigest | None = None
    wants_tools: bool = False
    is_side_call: bool = False
    context_tokens: int | None = None
    output_tokens: int | None = None
    response: str = ""
    previous_response: str = ""
    response_in_body: str = ""
    """Where no attribute has the response's id. Reports may name it, but it links no spans."""
    offers: list[str] = field(default_factory=list)
    """Digests of the `grouping.links` that it offers. A side call's are for its parent."""
    seeks: list[str] = field(default_factory=list)
    template: str = ""
    """The fingerprint of its prompt and tools, where a link depends on that."""

    is_run: bool = False
    """An agent or a tool that holds a whole run's messages. See `agent_runs`."""

    # Tools.
    call_id: str = ""


Reading = tuple[Piece, Text | None]

_KINDS = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "completion"), PieceKind.CALL),
    **dict.fromkeys(("llm", "responses"), PieceKind.CALL),
    **dict.fromkeys(("execute_tool", "tool"), PieceKind.TOOL),
    **dict.fromkeys(("invoke_agent", "agent"), PieceKind.AGENT),
}
_KIND_KEYS = (
    "gen_ai.operation.name",
    "openinference.span.kind",
    "llm.request.type",
    "traceloop.span.kind",
)
# An attribute cap can cut off the kind, and the oldest conventions have none.
_CALL_SIGNS = (
    "gen_ai.completion",
    "gen_ai.output.messages",
    "gen_ai.response.finish_reasons",
    "llm.output_messages.",
)
WORKER = "worker "
"""Before a prompt's digest, it labels the subagent that the prompt starts."""
_PROPERTIES = "traceloop.association.properties."
_LABEL_KEYS = {
    "agent": ("sidecar.agent",),
    "service": ("service.name",),
    "agent_name": ("gen_ai.agent.name", "agent.name"),
    "category": ("sidecar.category",),
    "release": ("sidecar.release",),
    "subject": ("sidecar.subject", "user.id", "enduser.id", f"{_PROPERTIES}user_id"),
    "session": (
        "sidecar.conversation",
        "gen_ai.conversation.id",
        "session.id",
        *(_PROPERTIES + name for name in ("session_id", "conversation_id", "thread_id", "chat_id")),
    ),
}
_LABEL_OF = {key: label for label, keys in _LABEL_KEYS.items() for key in keys}
_FINISHES = {
    Finish.STOP: "stop end_turn stop_sequence completed tool_call tool_calls tool_use tool-calls"
    " function_call",
    Finish.TRUNCATED: "length max_tokens max_output_tokens max_messages too_many_tool_calls"
    " model_context_window_exceeded reasoning_deadline_exceeded",
    Finish.PAUSED: "pause_turn compaction server_timeout continuation queued in_progress steered",
    Finish.FILTERED: "content_filter content-filter content_filtered guardrail_intervened refusal"
    " safety recitation language blocklist prohibited_content spii model_armor escalation"
    " image_safety image_prohibited_content image_recitation",
    Finish.MALFORMED: "schema_enforcement_failed malformed_function_call malformed_response"
    " unexpected_tool_call missing_thought_signature",
    Finish.ERROR: "error failed cancelled",
}
_FINISH_OF = {word: finish for finish, words in _FINISHES.items() for word in words.split()}
_TOOL_REASONS = ("tool_call", "tool_calls", "tool_use", "tool-calls", "function_call")
_ERROR_CODE = re2.compile(r"""code['"]: ?['"](\w+)""")
_PREVIOUS_RESPONSE = re2.compile(r'"previous_response_id": ?"([^"]+)')
_RESPONSE_ID = re2.compile(
    rb'(?:^\{\s*"id"|"response_?[iI]d"|"system_fingerprint": ?[^,{]*, ?"id"): ?"([^"]+)'
)
"""In a provider's own body, or beside what LangChain copies from one."""
_LAST_TIME = 2**63 - 1


def read_pieces(
    records: Iterable[Record], finishing_tools: Sequence[str]
) -> Iterator[Reading | None]:
    """None stands for a span without valid ids. Log records that hold no message are left out."""
    repeats: Counter[str] = Counter()
    for record in records:
        if record.scope == OWN_SCOPE:
            continue
        if isinstance(record, Span):
            is_valid = _is_id(record.trace_id) and _is_id(record.span_id)
            yield _read_span(respelled(record), finishing_tools) if is_valid else None
        elif reading := _read_log_record(record, finishing_tools):
            # Equal messages in one instant are told apart by their order, which a retry keeps.
            piece = reading[0]
            repeats[piece.id] += 1
            piece.id += str(repeats[piece.id])
            yield reading


def _is_id(text: str) -> bool:
    return len(text) <= 32 and bool(text.strip("0"))


def _read_span(span: Span, finishing_tools: Sequence[str]) -> Reading:
    attributes = span.attributes
    end = min(span.end or span.start, _LAST_TIME)
    piece = Piece(
        span.trace_id,
        span.span_id,
        span.parent_id if _is_id(span.parent_id) else "",
        _kind(attributes),
        min(span.start, end),
        end,
        _labels(span.resource, attributes),
    )
    has_failed = failures.has_failed(span)
    piece.finish = Finish.ERROR if has_failed else None
    if piece.kind is PieceKind.TOOL:
        return piece, _note_tool(piece, span, has_failed)
    if agent_runs.is_from_agent_sdk(span):
        piece.kind = PieceKind.AGENT
        if run := agent_runs.read_run(span, has_failed):
            _note_run(piece, run, span)
        return piece, run
    if piece.kind is PieceKind.AGENT:
        if name := _first_name(attributes, "graph.node.id", "traceloop.entity.name"):
            piece.labels.setdefault("agent_name", name)
    elif piece.kind is PieceKind.CALL:
        said = read_call(span)
        failure = _failure(failures.error_words(span)) if has_failed else None
        _note_call(piece, said, attributes, span.scope, failure, finishing_tools)
        return piece, said.text if said.text.history or said.text.reply else None
    return piece, None


def _read_log_record(record: LogRecord, finishing_tools: Sequence[str]) -> Reading | None:
    name = record.name or as_name(record.attributes.get("event.name")) or ""
    if not (said := read_event(name, record.body, record.attributes)):
        return None
    time, labels = min(record.time, _LAST_TIME), _labels(record.resource, record.attributes)
    piece = Piece(record.trace_id, "", record.span_id, PieceKind.MESSAGES, time, time, labels)
    failure = _failure(error) if (error := as_name(record.attributes.get("error.type"))) else None
    _note_call(piece, said, record.attributes, record.scope, failure, finishing_tools)
    piece.id = digest(repr((piece.trace, piece.parent, time, piece.history, piece.reply))) + "-"
    if not (_is_id(piece.trace) and _is_id(piece.parent)):
        if not (piece.history and piece.reply):
            return None  # A lone message outside any span can't be joined to its call.
        piece.trace, piece.parent = piece.id[:-1].zfill(32), ""
    return piece, said.text


def _kind(attributes: Attributes) -> PieceKind:
    names = [str(attributes[key]).lower() for key in _KIND_KEYS if key in attributes]
    if names:
        return next((_KINDS[name] for name in names if name in _KINDS), PieceKind.OTHER)
    return (
        PieceKind.CALL
        if any(key.startswith(_CALL_SIGNS) for key in attributes)
        else PieceKind.OTHER
    )


def _labels(resource: Attributes, attributes: Attributes) -> dict[str, str]:
    """A resource's labels take a prefix, since an ancestor's own come before them."""
    labels = {}
    for prefix, source in (("resource.", resource), ("", attributes)):
        for label in {_LABEL_OF[key] for key in _LABEL_OF.keys() & source.keys()}:
            name = _first_name(source, *_LABEL_KEYS[label])
            if name and not (label == "service" and name.startswith("unknown_service")):
                labels[prefix + label] = name
    return labels


def _first_name(attributes: Attributes, *keys: str) -> str | None:
    for key in keys:
        if key in attributes and (name := as_name(attributes[key])):
            return name
    return None


def _first_count(attributes: Attributes, *keys: str) -> int | None:
    value: Any = next((attributes[key] for key in keys if key in attributes), None)
    is_written = isinstance(value, str) and value.isdecimal() and len(value) < 11
    return as_count(int(value) if is_written else value)


def _note_call(
    piece: Piece,
    said: CallText,
    attributes: Attributes,
    scope: str,
    failure: Finish | None,
    finishing_tools: Sequence[str],
) -> None:
    text = said.text.normalised(finishing_tools)
    reply = text.reply or Step(Role.ASSISTANT)
    piece.scope = digest(scope)[:6]
    piece.history = digest_history(text.history, finishing_tools)
    piece.reply = digest_step(reply, finishing_tools) if text.reply else None
    reason = _reason(attributes, said.reason)
    piece.finish = _FINISH_OF.get(reason, Finish.OTHER) if reason else reply.finish
    piece.wants_tools = reason in _TOOL_REASONS
    piece.finish = failure if failure and piece.finish is not Finish.FILTERED else piece.finish
    _note_links(piece, text, finishing_tools)
    # Every convention's input count holds the cached tokens already.
    prompt = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
    piece.context_tokens = _first_count(attributes, *prompt) or reply.context_tokens
    piece.output_tokens = (
        _first_count(
            attributes,
            "gen_ai.usage.output_tokens",
            "gen_ai.usage.completion_tokens",
            "llm.token_count.completion",
        )
        or reply.output_tokens
    )
    models = {
        "model": _first_name(attributes, "gen_ai.response.model", "llm.model_name") or reply.model,
        "requested_model": _first_name(attributes, "gen_ai.request.model"),
    }
    piece.labels |= {label: name for label, name in models.items() if name}
    if response := _first_name(attributes, "gen_ai.response.id"):
        piece.response = response_digest(response) or ""
    elif isinstance(body := attributes.get("output.value"), str):
        found = _RESPONSE_ID.search(body.encode(errors="replace"))
        piece.response_in_body = (found and response_digest(found[1].decode())) or ""
    if previous := _previous_response(attributes):
        piece.previous_response = response_digest(previous) or ""


def _note_links(piece: Piece, text: Text, finishing_tools: Sequence[str]) -> None:
    request, reply = text.history, text.reply or Step(Role.ASSISTANT)
    if not (request and (text.reply or rules.has_failed(piece.finish))):
        return
    if purpose := side_call(request, reply, finishing_tools, offers_tools=bool(text.tools)):
        piece.is_side_call = True
        offered = links.of_summary(reply) if purpose is SideCall.COMPACTION else []
    else:
        is_running = rules.goes_on(piece.finish, bool(piece.reply and piece.reply.goes_on))
        offered = links.offered(
            request, reply, may_resume=rules.may_resume(piece.finish, is_running)
        )
        # Spans show what other tools start.
        for link, call in links.offered_prompts(reply):
            if links.delegates(call.name):
                offered.append(link)
                piece.labels[WORKER + digest_link(link)] = links.worker_name(call)
        piece.seeks = [key for key, _ in sought_links(request, finishing_tools)]
        if rules.last_reply(request) is None:
            piece.seeks += longest_links(link for link, _ in links.sought_prompts(request))
    piece.offers = [digest_link(link) for link in offered]
    if any(links.needs_another_agent(link_kind(key)) for key in piece.offers + piece.seeks):
        piece.template = fingerprint(Transcript(request, tools=text.tools)) or ""


def _reason(attributes: Attributes, in_message: str | None) -> str:
    """In lower case, and bare where it was written as a list or as `FinishReason.STOP`."""
    stated = attributes.get("gen_ai.response.finish_reasons") or attributes.get("llm.finish_reason")
    reason = str(in_message or stated or "")[:200].split(",")[0]
    return reason.strip("[]()'\" ").rpartition(".")[2].lower()


def _previous_response(attributes: Attributes) -> str | None:
    parameters = attributes.get("llm.invocation_parameters")
    if isinstance(parameters, str) and "previous_response_id" in parameters:
        return str(found[1]) if (found := _PREVIOUS_RESPONSE.search(parameters)) else None
    return _first_name(attributes, "gen_ai.request.previous_response.id")


def _note_tool(piece: Piece, span: Span, has_failed: bool) -> Text | None:
    attributes = span.attributes
    if name := _first_name(attributes, "gen_ai.tool.name", "tool.name", "traceloop.entity.name"):
        piece.labels["tool"] = name
    if call_id := _first_name(attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id"):
        piece.call_id = digest(call_id)
    if (span.events or span.error or "error.type" in attributes) and failures.is_paused(span):
        piece.finish = Finish.PAUSED
        return None
    keys = ("gen_ai.tool.call.result", "output.value", "traceloop.entity.output")
    result = visible_text(next((attributes[key] for key in keys if key in attributes), None))
    result = result or (failures.error_words(span) if has_failed else "")
    if not (agent_runs.is_from_agent_sdk(span) or "tool.id" in attributes):
        return Text([Step(Role.TOOL, result)]) if result else None
    call, result = agent_runs.tool_call(span), agent_runs.result_text(result)
    if agent_runs.is_from_agent_sdk(span) and (run := agent_runs.delegated_run(call, result)):
        _note_run(piece, run, span)
        piece.labels[WORKER] = links.worker_name(call)
    asking = Step(Role.ASSISTANT, tool_calls=[call])
    return Text([Step(Role.TOOL, result)], asking)


def _note_run(piece: Piece, run: Text, span: Span) -> None:
    """Its usage is the sum of its calls', which says nothing of any one prompt's size."""
    piece.is_run = True
    piece.history = digest_history(run.history[:1], ())
    piece.reply = digest_step(run.reply or Step(Role.ASSISTANT), ())
    piece.finish = piece.finish or _FINISH_OF.get(_reason(span.attributes, None))
    if "error_max_" in (span.error or ""):  # It ran out of turns, or of its budget.
        piece.finish = Finish.TRUNCATED
    if model := _first_name(span.attributes, "llm.model_name"):
        piece.labels["model"] = model


def _failure(words: str) -> Finish:
    """Clients quote the provider's error in their exception's message."""
    code = found[1] if (found := _ERROR_CODE.search(words)) else words.partition(":")[0]
    return error_finish({"error": {"code": code, "message": words}})
