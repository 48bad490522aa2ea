"""Small invented logs in every format."""

import io
import json
import zipfile

from sidecar.capture.files import read_tasks
from sidecar.errors import InputError
from sidecar.task import FINISHING_TOOLS
from tests.files.tool_logs import TOOL_LOGS


def read(*paths, **options):
    found = list(read_tasks(paths, FINISHING_TOOLS, **options))
    errors = [item for item in found if isinstance(item, InputError)]
    return [item for item in found if not isinstance(item, InputError)], errors


def tasks_of(*paths):
    tasks, errors = read(*paths)
    assert errors == []
    return tasks


def shape(task):
    return [str(step.role) for step in task.transcript.task_steps]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(lines(*records))
    return path


def said(role, content, **more):
    return {"role": role, "content": content, **more}


CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"q": "kite"}'}}


def chat(request="Where is my kite?"):
    return [
        said("system", "You help a café's customers."),
        said("user", request),
        said("assistant", None, tool_calls=[CALL]),
        said("tool", "Error: no such order", tool_call_id="c1"),
        said("assistant", "I couldn't find that order."),
    ]


def text(words):
    return {"type": "text", "text": words}


def use(call_id="c1", name="find", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def result(content, call_id="c1", **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


ANTHROPIC = {
    "model": "model-a",
    "system": [text("You help a café's customers.")],
    "tools": [{"name": "find", "input_schema": {"type": "object"}}],
    "messages": [
        said("user", "Where is my kite?"),
        said("assistant", [{"type": "thinking", "thinking": "Look it up."}, use(q="kite")]),
        said("user", [result("Error: no such order", is_error=True)]),
        said("assistant", [text("I couldn't find that order.")]),
    ],
}

_DOJO_CALL = {"function": "find", "args": {"q": "kite"}, "id": None}
AGENTDOJO = {
    "suite_name": "shop",
    "pipeline_name": "local",
    "user_task_id": "user_task_1",
    "messages": [
        *chat()[:2],
        said("assistant", None, tool_calls=[_DOJO_CALL]),
        said("tool", "", tool_call=_DOJO_CALL, error="Error: no such order"),
        said("assistant", [{"type": "text", "content": "I couldn't find that order."}]),
    ],
    "utility": False,
}

TAU_BENCH = {"task_id": 3, "reward": 0.0, "traj": [*chat(), said("user", "###STOP###")]}

SWE_AGENT = {
    "trajectory": [{"action": "submit", "observation": "a diff"}],
    "history": [
        said("user", "A worked example.", is_demo=True),
        said("user", "Mend the test."),
        said("assistant", "Looking.\n```\nls src\n```", thought="Looking.", action="ls src\n"),
        said("user", "kite.py"),
        said("assistant", "Done.", thought="Done.", action="submit\n"),
    ],
    "info": {"exit_status": "submitted"},
}

ATIF = {
    "schema_version": "ATIF-v1.6",
    "agent": {"name": "shop-agent", "version": "2", "model_name": "model-a"},
    "steps": [
        {"source": "user", "message": "Where is my kite?"},
        {
            "source": "agent",
            "tool_calls": [{"function_name": "find", "arguments": {"q": "kite"}}],
            "observation": {"results": [{"content": "Error: no such order"}]},
            "metrics": {"prompt_tokens": 90, "cached_tokens": 50},
        },
        {"source": "agent", "message": "I couldn't find that order."},
    ],
}

INSPECT_HEADER = {
    "version": 2,
    "eval": {"run_id": "r", "task": "orders", "model": "lab/model-a", "created": "2026-01-02"},
}


def inspect_sample(number=1):
    output = {
        "model": "model-a-1",
        "choices": [{"message": {"id": "m2"}, "stop_reason": "stop"}],
        "usage": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 105},
    }
    return {
        "id": number,
        "epoch": 1,
        "target": "found",
        "messages": [
            said("user", "attachment://a"),
            said("assistant", "", tool_calls=[{"function": "find", "arguments": {"q": "kite"}}]),
            said("tool", "", function="find", error={"message": "Error: no such order"}),
            said("assistant", [text("I couldn't find that order.")], id="m2"),
        ],
        "events": [
            {"event": "model", "output": output, "tools": [{"name": "find"}]},
            {"event": "model", "output": {"model": "grader"}, "tools": []},
        ],
        "attachments": {"a": "Where is my kite?"},
    }


def inspect_archive(*samples):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, sample in enumerate(samples, 1):
            body = sample if isinstance(sample, str) else json.dumps(sample)
            archive.writestr(f"samples/{number}_epoch_1.json", body)
        archive.writestr("header.json", json.dumps(INSPECT_HEADER))
    return packed.getvalue()


def pair(messages, reply, tokens=10, **more):
    response = {
        "model": "model-a-1",
        "choices": [{"message": reply}],
        "usage": {"prompt_tokens": tokens},
    }
    return {"request": {"model": "model-a", "messages": messages}, "response": response, **more}


def pairs(messages):
    replies = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
    return [pair(messages[:i], messages[i], tokens=10 * i) for i in replies]


def session_line(uuid, role, content, reply=None, **more):
    message = said(role, content) | ({"id": reply, "model": "model-a"} if reply else {})
    line = {"type": role, "sessionId": "s", "uuid": uuid, "message": message}
    return line | {"timestamp": "2025-03-01T10:00:00Z"} | more


CLAUDE_CODE = [
    {"type": "summary", "summary": "Kites", "leafUuid": "x"},
    session_line("1", "user", "Where is my kite?"),
    session_line("2", "assistant", [text("Looking.")], "r1"),
    session_line("3", "assistant", [use(q="kite")], "r1"),
    session_line("4", "user", [result("Error: no such order", is_error=True)]),
    session_line("5", "assistant", [text("I couldn't find that order.")], "r2"),
]

ITEMS = [
    said("user", "Where is my kite?"),
    {"type": "function_call", "call_id": "c1", "name": "find", "arguments": '{"q": "kite"}'},
    {"type": "function_call_output", "call_id": "c1", "output": "Error: no such order"},
    said("assistant", [{"type": "output_text", "text": "I couldn't find that order."}]),
]

SAME_TASK = {
    "responses items": [ITEMS],
    "responses calls": [
        {
            "request": {"model": "m", "input": ITEMS[:1]},
            "response": {"id": "r1", "output": ITEMS[1:2]},
        },
        {
            "request": {"model": "m", "input": ITEMS[2:3], "previous_response_id": "r1"},
            "response": {"id": "r2", "output": ITEMS[3:]},
        },
    ],
    "bare list": [chat()],
    "messages": [{"messages": chat()}],
    "messages as text": [{"messages": json.dumps(chat())}],
    "wrapped": [{"data": [{"messages": chat()}], "next": None}],
    "message lines": chat(),
    "calls": pairs(chat()),
    "anthropic": [ANTHROPIC],
    "agentdojo": [AGENTDOJO],
    "tau-bench": [[TAU_BENCH]],
    "atif": [ATIF],
    "inspect": [INSPECT_HEADER | {"samples": [inspect_sample()], "reductions": []}],
    "claude code": CLAUDE_CODE,
    **TOOL_LOGS,
}
"""The records of one task, as each format holds them."""
