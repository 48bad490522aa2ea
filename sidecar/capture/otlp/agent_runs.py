"""The Claude Agent SDK through OpenInference, which has no span for a model call.

An agent span holds the prompt and every reply of a run, and tool spans hold the results. Of a
subagent's run there are only its tool spans, within the tool that started it.
"""

from collections.abc import Callable
from dataclasses import replace

from sidecar.capture.otlp.conventions import Text, flattened_replies
from sidecar.capture.otlp.messages import join_replies, structured, visible_text
from sidecar.capture.otlp.wire import Span
from sidecar.grouping.links import delegates
from sidecar.parsing import as_dict, as_name
from sidecar.providers.base import tool_arguments
from sidecar.transcript import Role, Step, ToolCall

_LOST_PROMPT = "[The start of the run wasn't recorded.]"


def is_from_agent_sdk(span: Span) -> bool:
    """By its instrumentor's name, or by its own where an export has lost that."""
    return span.scope.endswith("claude_agent_sdk") or span.name.startswith("ClaudeAgentSDK.")


def read_run(span: Span, has_failed: bool) -> Text | None:
    """The prompt and the replies, without results. None for a subagent's span, which has none."""
    attributes, replies = span.attributes, list[Step]()
    # The SDK gives each block of a reply as a message.
    for block in flattened_replies(attributes):
        is_same_reply = replies and not replies[-1].tool_calls
        replies[-1:] = (
            join_replies([replies[-1], block]) if is_same_reply else [*replies[-1:], block]
        )
    prompt = visible_text(attributes.get("input.value"))
    if not (replies or prompt):
        return None
    # At its limit of attributes a span loses its first ones or its last, by the SDK's version.
    is_cut = span.dropped_attributes > 0
    if is_cut and prompt and replies and not replies[-1].tool_calls:
        replies.pop()  # It may not be the run's last.
    if not replies or (replies[-1].tool_calls and not has_failed):
        answer = "" if has_failed else visible_text(attributes.get("output.value"))
        replies.append(Step(Role.ASSISTANT, answer))
    opening = Step(Role.USER, prompt or _LOST_PROMPT * is_cut, compaction=is_cut)
    return Text([opening, *replies[:-1]], replies[-1])


def tool_call(span: Span) -> ToolCall:
    attributes = span.attributes
    name, call_id = (as_name(attributes.get(key)) for key in ("tool.name", "tool.id"))
    return ToolCall(name or "", tool_arguments(attributes.get("input.value")), call_id)


def delegated_run(call: ToolCall, answer: str) -> Text | None:
    """A subagent's prompt and answer. One that runs in the background has no answer here."""
    prompt, is_answer = call.arguments.get("prompt"), answer and "async_launched" not in answer[:99]
    if not (delegates(call.name) and isinstance(prompt, str) and is_answer):
        return None
    return Text([Step(Role.USER, prompt)], Step(Role.ASSISTANT, answer))


def result_text(result: str) -> str:
    """What the model saw of a result, which the span holds as JSON."""
    value = structured(result)
    fields = as_dict(value)
    if isinstance(value, str | list):
        return visible_text(value)
    if "stdout" in fields:
        return "\n".join(str(fields[key]) for key in ("stdout", "stderr") if fields.get(key))
    return visible_text(fields["content"]) if isinstance(fields.get("content"), list) else result


def with_results(run: Text, result_of: Callable[[ToolCall], Step | None]) -> list[Step]:
    steps = []
    for step in [*run.history, *filter(None, [run.reply])]:
        steps.append(step)
        for call in step.tool_calls:
            if result := result_of(call):
                steps.append(replace(result, call_id=call.id, tool_name=call.name))
    return steps
