"""One invented task, in the shapes that agents and tracing tools write."""

import json

ASKED, FAILURE, ANSWER = "Where is my kite?", "Error: no such order", "I couldn't find that order."
QUERY = {"q": "kite"}
MODEL = "model-a"


def at(second):
    return f"2025-03-01T10:00:{second:02}Z"


def words(text):
    return [{"type": "text", "text": text}]


def codex(line_type, second=0, **payload):
    return {"timestamp": at(second), "type": line_type, "payload": payload}


def codex_says(role, text, second=0):
    content = [{"type": "input_text", "text": text}]
    return codex("response_item", second, type="message", role=role, content=content)


def codex_calls(output, call_id="c1"):
    call = {"type": "function_call", "name": "find", "arguments": json.dumps(QUERY)}
    return [
        codex("response_item", **call, call_id=call_id),
        codex("response_item", type="function_call_output", call_id=call_id, output=output),
    ]


def codex_counts(last, total):
    info = {
        "last_token_usage": {"input_tokens": last},
        "total_token_usage": {"input_tokens": total},
    }
    return codex("event_msg", type="token_count", info=info)


CODEX = [
    codex("session_meta", id="s1", cli_version="0.150.0", base_instructions={"text": "Be brief."}),
    codex("event_msg", type="task_started", turn_id="turn-a"),
    codex_says("user", "<environment_context>a shop</environment_context>"),
    codex("turn_context", model=MODEL),
    codex_says("user", ASKED),
    codex_calls(FAILURE)[0],
    codex("event_msg", type="item_completed", item={"id": "c1", "status": "failed"}),
    codex_calls(FAILURE)[1],
    codex_counts(50, 50),
    codex_says("assistant", ANSWER),
    codex_counts(90, 140),
    codex("event_msg", type="task_complete"),
]
OLD_CODEX = [
    {"id": "s1", "timestamp": at(0), "instructions": None},
    {"record_type": "state"},
    *(line["payload"] for line in CODEX if line["type"] == "response_item"),
]


def gemini(message_id, kind, content, **more):
    return {"id": message_id, "timestamp": at(1), "type": kind, "content": content, **more}


def gemini_call(status, name="find", **response):
    result = [{"functionResponse": {"id": "c1", "name": name, "response": response}}]
    call = {"id": "c1", "name": name, "args": QUERY, "status": status}
    return gemini("m2", "gemini", "", toolCalls=[call | ({"result": result} if response else {})])


GEMINI_HEADER = {"sessionId": "s1", "projectHash": "p", "startTime": at(0)}
GEMINI_MESSAGES = [
    gemini("m0", "user", [{"text": "<session_context>a shop</session_context>"}]),
    gemini("m1", "user", [{"text": ASKED}]),
    gemini_call("error", error=FAILURE),
    gemini("m3", "user", gemini_call("error", error=FAILURE)["toolCalls"][0]["result"]),
    gemini("m4", "gemini", ANSWER, model=MODEL, tokens={"input": 90, "cached": 40}),
]
GEMINI = [
    GEMINI_HEADER,
    *GEMINI_MESSAGES[:2],
    gemini_call("scheduled"),
    {"$set": {"lastUpdated": at(1)}},
    *GEMINI_MESSAGES[2:],
]


def opencode(role, *parts, **info):
    times = {"created": 1740823200000, "completed": 1740823201000}
    return {"info": {"role": role, "modelID": MODEL, "time": times} | info, "parts": list(parts)}


def opencode_tool(**state):
    return {"type": "tool", "tool": "find", "callID": "c1", "state": {"input": QUERY} | state}


OPENCODE = {
    "info": {"id": "ses_1", "version": "1.2.0", "directory": "/shop", "time": {}},
    "messages": [
        opencode("user", *words(ASKED), id="msg_1"),
        opencode("assistant", {"type": "step-start"}, opencode_tool(status="error", error=FAILURE)),
        opencode("assistant", *words(ANSWER), tokens={"input": 50, "cache": {"read": 40}}),
    ],
}


def pi(entry_id, role, content, **more):
    message = {"role": role, "content": content, **more}
    return {"type": "message", "id": entry_id, "timestamp": at(1), "message": message}


PI = [
    {"type": "session", "version": 3, "id": "s1", "timestamp": at(0), "cwd": "/shop"},
    {"type": "model_change", "id": "e0", "modelId": MODEL},
    pi("e1", "user", ASKED),
    pi("e2", "assistant", [{"type": "toolCall", "id": "c1", "name": "find", "arguments": QUERY}]),
    pi("e3", "toolResult", words(FAILURE), toolCallId="c1", isError=True),
    pi("e4", "assistant", words(ANSWER), model=MODEL, usage={"input": 50, "cacheRead": 40}),
]


def copilot(kind, **data):
    return {"type": kind, "timestamp": at(1), "data": data}


COPILOT = [
    copilot("session.start", sessionId="s1", selectedModel=MODEL),
    copilot("hook.start", hookType="userPromptSubmitted", input={"prompt": ASKED}),
    copilot("user.message", content=ASKED),
    copilot(
        "assistant.message", toolRequests=[{"toolCallId": "c1", "name": "find", "arguments": QUERY}]
    ),
    copilot("tool.execution_complete", toolCallId="c1", success=False, error={"message": FAILURE}),
    copilot("assistant.message", content=ANSWER),
]


def event(event_id, **fields):
    return {"id": event_id, "timestamp": at(1), "source": "agent", **fields}


OPENHANDS_STATE = {
    "agent": {"llm": {"model": MODEL}},
    "workspace": {},
    "execution_status": "finished",
    "stats": {
        "usage_to_metrics": {"a": {"token_usages": [{"response_id": "r2", "prompt_tokens": 90}]}}
    },
}
OPENHANDS = [
    event("e1", kind="MessageEvent", llm_message={"role": "user", "content": words(ASKED)}),
    event("e2", kind="ActionEvent", tool_name="find", tool_call={"arguments": json.dumps(QUERY)}),
    event(
        "e3",
        kind="ObservationEvent",
        action_id="e2",
        observation={"content": words(FAILURE), "is_error": False, "exit_code": 1},
    ),
    event(
        "e4",
        kind="MessageEvent",
        llm_message={"role": "assistant", "content": words(ANSWER)},
        llm_response_id="r2",
    ),
]

CALL = {"id": "c1", "function": {"name": "find", "arguments": json.dumps(QUERY)}}
_OLD_METADATA = {
    "function_name": "find",
    "tool_call_id": "c1",
    "model_response": {
        "id": "r1",
        "model": MODEL,
        "choices": [{"message": {"tool_calls": [CALL]}}],
    },
}
OLD_OPENHANDS = [
    event(7, source="user", action="message", args={"content": ASKED}),
    event(8, source="user", action="recall", args={"query": ASKED}),
    event(9, action="run", args={"command": "find kite"}, tool_call_metadata=_OLD_METADATA),
    event(10, observation="run", cause=9, content=FAILURE, extras={"metadata": {"exit_code": 2}}),
    event(11, action="message", args={"content": ANSWER}),
]

CHAT = [
    {"role": "user", "content": ASKED},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": FAILURE, "tool_call_id": "c1"},
    {"role": "assistant", "content": ANSWER},
]

MINI_SWE_AGENT = {
    "trajectory_format": "mini-swe-agent-1.1",
    "info": {"exit_status": "Submitted", "config": {"model": {"model_name": MODEL}}},
    "messages": [
        *CHAT[:2],
        CHAT[2] | {"extra": {"returncode": 1}},
        CHAT[3] | {"extra": {"response": {"usage": {"prompt_tokens": 90}}}},
        {"role": "exit", "content": "", "extra": {"exit_status": "Submitted"}},
    ],
}

TAU2_RUN = {
    "task_id": "4",
    "termination_reason": "user_stop",
    "agent_cost": 0.1,
    "reward_info": {"reward": 0.0},
    "messages": [
        {"role": "assistant", "content": "Hi! How can I help you today?"},
        {"role": "user", "tool_calls": [{"id": "u1", "name": "look", "requestor": "user"}]},
        {"role": "tool", "id": "u1", "content": "An empty shed.", "requestor": "user"},
        CHAT[0],
        {"role": "assistant", "tool_calls": [{"id": "c1", "name": "find", "arguments": QUERY}]},
        {"role": "tool", "id": "c1", "content": FAILURE, "error": True, "requestor": "assistant"},
        CHAT[3] | {"usage": {"prompt_tokens": 90}},
        {"role": "user", "content": "###STOP###"},
    ],
}
TAU2_INFO = {
    "agent_info": {"llm": MODEL},
    "environment_info": {"domain_name": "shop", "policy": "Be brief."},
}
TAU2 = {"info": TAU2_INFO, "tasks": [{"id": "4"}], "simulations": [TAU2_RUN]}


def langchain(name, content, **more):
    path = ["langchain", "schema", "messages", name]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": {"content": content, **more}}


LANGCHAIN = [
    langchain("HumanMessage", ASKED),
    langchain("AIMessage", "", tool_calls=[{"id": "c1", "name": "find", "args": QUERY}]),
    langchain("ToolMessage", FAILURE, tool_call_id="c1", status="error"),
    langchain("AIMessage", ANSWER, usage_metadata={"input_tokens": 90}),
]


def run(second, run_type, name, **fields):
    place = {
        "id": f"run-{second}",
        "trace_id": "run-0",
        "parent_run_id": (second and "run-0") or None,
    }
    times = {"start_time": at(second), "end_time": at(second if second else 9)}
    return place | times | {"run_type": run_type, "name": name} | fields


def chat_run(second, reply):
    return run(
        second,
        "llm",
        "ChatModel",
        inputs={"messages": [LANGCHAIN[:reply]]},
        outputs={"generations": [[{"message": LANGCHAIN[reply]}]]},
        extra={"metadata": {"ls_model_name": MODEL}},
    )


LANGSMITH = [
    run(0, "chain", "porter"),
    chat_run(1, 1),
    run(2, "tool", "find", outputs={"output": LANGCHAIN[2]}),
    chat_run(3, 3),
]


def observation(second, kind, **fields):
    place = {"id": f"obs-{second}", "traceId": "trace-1", "parentObservationId": None}
    return place | {"type": kind, "startTime": at(second), "endTime": at(second)} | fields


def generation(second, reply):
    offered = {"role": "tool", "content": {"type": "function", "function": {"name": "find"}}}
    return observation(
        second,
        "GENERATION",
        input=json.dumps([*CHAT[:reply], offered]),
        output=json.dumps(CHAT[reply]),
        model=MODEL,
        usageDetails={"input": 50, "input_cache_read": 40, "output": 5, "total": 95},
    )


OBSERVATIONS = [
    generation(1, 1),
    observation(2, "TOOL", name="find", level="ERROR", statusMessage=FAILURE),
    generation(3, 3),
]
LANGFUSE_TRACE = {"id": "trace-1", "timestamp": at(0), "name": "porter", "sessionId": "s1"}
LANGFUSE = {"trace": LANGFUSE_TRACE, "observations": OBSERVATIONS}


def phoenix_row(second, kind, **attributes):
    ids = {"context.trace_id": "ab" * 16, "context.span_id": f"{second:016}"}
    times = {"start_time": at(second), "end_time": at(second)}
    status = {"status_code": "ERROR" if kind == "TOOL" else "OK", "span_kind": kind}
    return ids | times | status | {f"attributes.{k}": v for k, v in attributes.items()}


def phoenix_call(second, reply):
    messages = [{f"message.{key}": value for key, value in each.items()} for each in CHAT]
    messages[1]["message.tool_calls"] = [{"tool_call": CALL}]
    llm = {"input_messages": messages[:reply], "output_messages": [messages[reply]]}
    llm |= {"model_name": MODEL, "token_count": {"prompt": 90.0}}
    return phoenix_row(second, "LLM", llm=llm, tool=None)


PHOENIX = [phoenix_call(1, 1), phoenix_row(2, "TOOL", tool={"name": "find"}), phoenix_call(3, 3)]


def phoenix_span(row):
    """As the API lists it."""
    nested = {"context": {}, "attributes": {}}
    for key, value in row.items():
        group, _, name = key.partition(".")
        (nested[group] if name else nested)[name or key] = value
    return nested


TOOL_LOGS = {
    "codex": CODEX,
    "old codex": OLD_CODEX,
    "gemini cli": GEMINI,
    "gemini cli document": [GEMINI_HEADER | {"messages": GEMINI_MESSAGES}],
    "opencode": [OPENCODE],
    "pi": PI,
    "copilot cli": COPILOT,
    "openhands": [OPENHANDS_STATE, *OPENHANDS],
    "old openhands": [OLD_OPENHANDS],
    "openhands evaluation": [{"instance_id": "kite-1", "history": OLD_OPENHANDS}],
    "mini-swe-agent": [MINI_SWE_AGENT],
    "tau2": [TAU2],
    "langsmith": LANGSMITH,
    "langsmith nested": [LANGSMITH[0] | {"child_runs": LANGSMITH[1:]}],
    "langfuse": [LANGFUSE],
    "langfuse api": [LANGFUSE_TRACE | {"input": CHAT[:1], "observations": OBSERVATIONS}],
    "langfuse table": [{"data": OBSERVATIONS[::-1], "meta": {}}],
    "phoenix table": PHOENIX,
    "phoenix api": [{"data": [phoenix_span(row) for row in PHOENIX]}],
}
