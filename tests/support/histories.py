"""A history of Chat Completions messages, written as each API's request holds it."""

import json

from tests.support import apis

PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "interactions": "/v1beta/interactions",
    "converse": "/model/asked-model/converse",
    "invoke": "/model/asked-model/invoke",
    "gemini": "/v1beta/models/asked-model:generateContent",
}


def request_of(api, prompt, tools, history):
    """Each tool is a name, a description and a schema."""
    specs = [
        {"name": name, "description": text, "parameters": schema} for name, text, schema in tools
    ]
    typed = [{"type": "function", **spec} for spec in specs]
    if api == "chat":
        messages = [{"role": "system", "content": prompt}, *history]
        functions = [{"type": "function", "function": spec} for spec in specs]
        return {"model": "m", "messages": messages, "tools": functions}
    if api == "responses":
        return {"model": "m", "instructions": prompt, "input": history, "tools": typed}
    if api == "interactions":
        return {"model": "m", "system_instruction": prompt, "input": history, "tools": typed}
    if api == "gemini":
        system, declared = {"parts": [{"text": prompt}]}, [{"functionDeclarations": specs}]
        return {"contents": history, "systemInstruction": system, "tools": declared}
    if api == "converse":
        listed = [{"toolSpec": {"name": n, "inputSchema": {"json": s}}} for n, _, s in tools]
        return {"system": [{"text": prompt}], "messages": history, "toolConfig": {"tools": listed}}
    listed = [{"name": n, "description": text, "input_schema": s} for n, text, s in tools]
    request = {"model": "m", "system": prompt, "messages": history, "tools": listed}
    return request | {"anthropic_version": "bedrock-2023-05-31"} if api == "invoke" else request


def written(api, message, *, is_marked=False):
    """The items that stand for one message. `is_marked` asks the provider to cache up to it."""
    if api == "chat":
        return [message]
    if api == "converse":
        blocks = _converse_blocks(message) + [{"cachePoint": {"type": "default"}}] * is_marked
        return [{"role": _side(message), "content": blocks}]
    if api in ("anthropic", "invoke"):
        blocks = _anthropic_blocks(message)
        if is_marked and blocks:
            blocks[-1] |= {"cache_control": {"type": "ephemeral"}}
        return [{"role": _side(message), "content": blocks}]
    return {"responses": _responses, "gemini": _gemini, "interactions": _interactions}[api](message)


def _side(message):
    return "assistant" if message["role"] == "assistant" else "user"


def _anthropic_blocks(message):
    if message["role"] == "assistant":
        return apis.anthropic_body(message)["content"]
    if message["role"] == "user":
        return [{"type": "text", "text": message["content"]}]
    result = {"tool_use_id": message["tool_call_id"], "content": message["content"]}
    return [{"type": "tool_result", **result}]


def _converse_blocks(message):
    said = [{"text": message["content"]}] if message.get("content") else []
    if message["role"] == "tool":
        return [{"toolResult": {"toolUseId": message["tool_call_id"], "content": said}}]
    for call in message.get("tool_calls", []):
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        said.append({"toolUse": {"toolUseId": call["id"], "name": name, "input": arguments}})
    return said


def _responses(message):
    if message["role"] == "assistant":
        return [item | {"id": "item"} for item in apis.responses_body(message)["output"]]
    if message["role"] == "user":
        return [message]
    result = {"call_id": message["tool_call_id"], "output": message["content"]}
    return [{"type": "function_call_output", **result}]


def _gemini(message):
    if message["role"] == "assistant":
        return [apis.gemini_body(message)["candidates"][0]["content"]]
    part = {"text": message["content"]}
    if message["role"] == "tool":
        response = {"output": message["content"]}
        part = {"functionResponse": {"name": message.get("name"), "response": response}}
    return [{"role": "user", "parts": [part]}]


def _interactions(message):
    if message["role"] == "assistant":
        return apis.interactions_body(message)["steps"]
    if message["role"] == "user":
        return [{"type": "user_input", "content": [{"type": "text", "text": message["content"]}]}]
    result = {"call_id": message["tool_call_id"], "result": message["content"]}
    return [{"type": "function_result", **result}]
