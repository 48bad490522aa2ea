"""Tools that the provider runs, as the GenAI conventions record them."""

import json

import pytest

from tests.otlp.spans import Run

ASKED = {"role": "user", "parts": [{"type": "text", "content": "Add soup to menu.txt."}]}
GAVE_UP = {"type": "text", "content": "I couldn't save the menu: permission was denied."}
HOSTED = [
    {
        "type": "server_tool_call",
        "id": "srv_1",
        "name": "code_interpreter",
        "server_tool_call": {"type": "code_interpreter", "code": "open('menu.txt', 'a')"},
    },
    {
        "type": "server_tool_call_response",
        "id": "srv_1",
        "server_tool_call_response": {
            "type": "code_interpreter",
            "error": "PermissionError: [Errno 13] Permission denied: 'menu.txt'",
        },
    },
]
LOOK = {"type": "tool_call", "id": "call_00000000000000001", "name": "open_menu", "arguments": {}}
LOOKED = {"role": "tool", "parts": [LOOK | {"type": "tool_call_response", "response": "Bread"}]}


@pytest.mark.parametrize(
    "replies",
    [[[*HOSTED, GAVE_UP]], [[LOOK], [*HOSTED, GAVE_UP]], [[*HOSTED, LOOK], [GAVE_UP]]],
    ids=["alone", "in the last call", "in the first call"],
)
def test_a_server_tools_failure_is_evidence(rig, replies):
    run, history, spans = Run(), [ASKED], []
    for parts in replies:
        reply = {"role": "assistant", "parts": parts}
        messages = {"input": history, "output": [reply]}
        attributes = {f"gen_ai.{k}.messages": json.dumps(v) for k, v in messages.items()}
        spans.append(run.span(attributes | {"gen_ai.operation.name": "chat"}))
        history = [*history, reply, LOOKED]
    task = rig.send(*spans).task
    assert (task["ending"], task["evidence_status"], task["findings"]) == (
        "blocked",
        "verified",
        [],
    )
    assert (task["tool_calls"], task["tool_errors"]) == (len(replies), 1)
    assert (task["calls"], task["uncertain"]) == (len(replies) + 1, False)
    assert len(rig.events("model_call")) == len(replies)
