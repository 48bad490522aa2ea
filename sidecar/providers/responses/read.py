"""Reads requests, replies and streams of OpenAI Responses."""

from collections.abc import Iterable
from typing import Any

from sidecar.parsing import as_count, as_dict, as_dicts, as_name
from sidecar.providers.base import (
    ProviderReply,
    Reference,
    Request,
    add_step,
    content_text,
    tool_arguments,
)
from sidecar.providers.chat import read as chat
from sidecar.providers.errors import error_finish
from sidecar.providers.sse import Json
from sidecar.transcript import Role, Step, ToolCall, ToolSpec, response_digest
from sidecar.vocabulary import Finish

Item = dict[str, Any]

_FINISHES = {
    "completed": Finish.STOP,
    "max_output_tokens": Finish.TRUNCATED,
    "max_messages": Finish.TRUNCATED,
    "reasoning_deadline_exceeded": Finish.TRUNCATED,
    "incomplete": Finish.TRUNCATED,
    "queued": Finish.PAUSED,
    "in_progress": Finish.PAUSED,
    "steered": Finish.PAUSED,
    "content_filter": Finish.FILTERED,
    "failed": Finish.ERROR,
    "cancelled": Finish.INTERRUPTED,
}
_HOSTED_CALLS = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
)
"""The provider runs these, and one item holds both the call and its result."""
_RESULTS = ("tool_search_output", "mcp_approval_response")
_SHELL_STREAMS = ("stdout", "stderr")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def read_items(items: Iterable[Item]) -> list[Step]:
    """Items that the model wrote in a row are one step."""
    steps: list[Step] = []
    for item in items:
        kind = as_name(item.get("type")) or ("message" if "role" in item else "item_reference")
        if kind == "message":
            add_step(steps, chat.read_message(item))
        elif kind == "reasoning":
            parts = [*as_dicts(item.get("summary")), *as_dicts(item.get("content"))]
            add_step(steps, Step(Role.ASSISTANT, reasoning=content_text(parts)))
        elif kind.endswith("_call_output") or kind in _RESULTS:
            steps.append(_result(item))
        elif kind in _HOSTED_CALLS:
            # Calls that wait for the agent stay last, where its results will follow them.
            waiting = [steps.pop()] if steps and steps[-1].tool_calls else []
            add_step(steps, Step(Role.ASSISTANT, tool_calls=[_call(kind, item)]))
            steps += [_result(item), *waiting]
        elif kind.endswith("_call") or kind == "mcp_approval_request":
            add_step(steps, Step(Role.ASSISTANT, tool_calls=[_call(kind, item)]))
        elif kind in ("compaction", "compaction_summary"):
            steps.append(Step(Role.USER, "[compacted history]", compaction=True))
        elif kind == "item_reference" and (item_id := as_name(item.get("id"))):
            steps.append(Reference(Role.ASSISTANT, item_id=item_id))
    return steps


def ends_run(item: Item) -> bool:
    kind = as_name(item.get("type")) or ("message" if "role" in item else "")
    if kind == "message":
        return str(item.get("role")).lower() != "assistant"
    return kind.endswith("_call_output") or kind in _RESULTS


def _call_id(item: Item) -> str | None:
    return as_name(item.get("call_id") or item.get("approval_request_id") or item.get("id"))


def _call(kind: str, item: Item) -> ToolCall:
    key = next((k for k in ("arguments", "input", "action", "operation") if item.get(k)), None)
    if key:
        # The pages that a search found are its result, and only some requests ask for them.
        arguments = tool_arguments(item[key])
        if key == "action":
            arguments = {k: v for k, v in arguments.items() if v is not None and k != "sources"}
    else:
        arguments = {key: item[key] for key in ("queries", "code", "actions") if item.get(key)}
    name = as_name(item.get("name")) or kind.removesuffix("_call")
    return ToolCall(name, arguments, _call_id(item))


def _result(item: Item) -> Step:
    step = Step(Role.TOOL, call_id=_call_id(item))
    output = item.get("output") or item.get("outputs") or item.get("results")
    output = output or as_dict(item.get("action")).get("sources")
    if item.get("type") == "shell_call_output" and (runs := as_dicts(output)):
        step.text = content_text([run.get(key) or "" for run in runs for key in _SHELL_STREAMS])
        outcomes = [as_dict(run.get("outcome")) for run in runs]
        step.is_error = any(o.get("exit_code") or o.get("type") == "timeout" for o in outcomes)
    elif item.get("type") in ("image_generation_call", "computer_call_output"):
        step.text = "[image]"
    elif item.get("type") == "mcp_approval_response":
        step.is_error = not item.get("approve")
        step.text = content_text(item.get("reason")) or ("denied" if step.is_error else "approved")
    elif item.get("type") == "code_interpreter_call":
        step.text = content_text([part.get("logs") or "[image]" for part in as_dicts(output)])
    else:
        step.text = content_text(output)
    if item.get("error") or item.get("status") == "failed":
        step.text, step.is_error = content_text(item.get("error")) or step.text, True
    elif item.get("type") in _HOSTED_CALLS:
        step.is_error = False
    return step


def read_tools(tools: object) -> list[ToolSpec]:
    # A namespace is a group of functions.
    return chat.read_tools([e for t in as_dicts(tools) for e in as_dicts(t.get("tools")) or [t]])


def read_request(body: Any) -> Request:
    body = as_dict(body)
    given, conversation = body.get("input"), body.get("conversation")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else as_dicts(given)
    follows = as_name(body.get("previous_response_id"))
    thread = as_name(as_dict(conversation).get("id", conversation))
    if not (items or follows or thread or as_dict(body.get("prompt"))):
        raise ValueError("the request has no input")
    instructions = content_text(body.get("instructions"))
    return Request(
        steps=([Step(Role.SYSTEM, instructions)] if instructions else []) + read_items(items),
        tools=read_tools(body.get("tools")),
        model=as_name(body.get("model")),
        follows=follows,
        thread=thread,
        has_instructions=bool(instructions),
        is_stored=body.get("store") is not False or bool(thread),
    )


def read_reply(body: Any) -> Step:
    body = as_dict(body)
    if not (isinstance(body.get("output"), list) or body.get("error")):
        raise ValueError("the reply has no output")
    items = as_dicts(body.get("output"))
    # A compaction in a reply concerns the next request, which repeats it.
    said = [item for item in items if not str(item.get("type")).startswith("compaction")]
    steps = read_items({"role": "assistant"} | item for item in said)
    if not steps or steps[-1].role is not Role.ASSISTANT:
        steps.append(Step(Role.ASSISTANT))
    reply, usage = ProviderReply.of(steps), as_dict(body.get("usage"))
    reply.id, reply.model = as_name(body.get("id")), as_name(body.get("model"))
    reply.api, reply.response = "responses", response_digest(reply.id)
    reply.item_ids = [item_id for item in items if (item_id := as_name(item.get("id")))]
    reply.is_pending = body.get("status") in ("queued", "in_progress") and not items
    reply.context_tokens = as_count(usage.get("input_tokens")) or None
    reply.output_tokens = as_count(usage.get("output_tokens"))
    if body.get("error"):
        reply.finish = error_finish(body)
    elif reason := as_dict(body.get("incomplete_details")).get("reason") or body.get("status"):
        reply.finish = _FINISHES.get(str(reason), Finish.OTHER)
    return reply


def read_stream(events: Iterable[Json]) -> Step:
    response: dict[str, Any] = {}
    done: list[Item] = []
    pieces: list[str] = []
    fault: Finish | None = Finish.INTERRUPTED
    for event in events:
        kind = event.get("type")
        response = as_dict(event.get("response")) or response
        if kind in _LAST_EVENTS:
            response = {"status": str(kind).removeprefix("response.")} | response
            fault = None
            break
        if kind == "error" or event.get("error"):
            fault = error_finish(event)
            break
        if kind == "response.output_item.done":
            done.append(as_dict(event.get("item")))
            pieces = []
        elif kind in ("response.output_text.delta", "response.refusal.delta"):
            pieces.append(content_text(event.get("delta")))
    unfinished = [{"type": "message", "content": "".join(pieces)}] if pieces else []
    output = as_dicts(response.get("output")) if fault is None else []
    status = None if fault else response.get("status")
    reply = read_reply(response | {"output": output or done + unfinished, "status": status})
    reply.finish = fault or reply.finish
    return reply
