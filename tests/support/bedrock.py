"""A mock of Bedrock's runtime that checks signatures, and an agent's loop on boto3.

Signatures and event streams are written out here, so that they check the sidecar's.
"""

import hashlib
import hmac
import json
import re
import struct
from base64 import b64encode
from urllib.parse import quote
from zlib import crc32

from aiohttp import web

from sidecar.providers.sse import DONE, read_events
from tests.support import apis

SECRETS = {"SIDECARKEY": "sidecar-secret", "AGENTKEY": "agent-secret"}
"""The sidecar has the first from tests/conftest.py."""
MODEL = "arn:aws:bedrock:eu-west-1:000000000000:inference-profile/eu.asked-model-v1:0"
WAYS = [(way, stream) for way in ("converse", "nova", "claude", "chat") for stream in (False, True)]
"""Converse, and InvokeModel with each kind of body."""
STREAM_TYPE = "application/vnd.amazon.eventstream"
_AUTHORIZATION = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
_SCHEMA = {"type": "object", "properties": {}}


def signer(seen):
    """The access key whose Signature Version 4 the request bears, or None."""
    if not (match := re.fullmatch(_AUTHORIZATION, seen.headers.get("Authorization", ""))):
        return None
    key_id, scope, names, signature = match.groups()
    needed = {"host", *(n.lower() for n in seen.headers if n.lower().startswith("x-amz-"))}
    if not needed <= set(names.split(";")) or not scope.endswith("/eu-west-1/bedrock/aws4_request"):
        return None
    path, _, query = seen.path.partition("?")
    headers = "".join(f"{name}:{seen.headers.get(name)}\n" for name in names.split(";"))
    parts = [seen.method, quote(path), query, headers, names, hashlib.sha256(seen.body).hexdigest()]
    digest = hashlib.sha256("\n".join(parts).encode()).hexdigest()
    signed = "\n".join(["AWS4-HMAC-SHA256", seen.headers["X-Amz-Date"], scope, digest])
    key = f"AWS4{SECRETS[key_id]}".encode()
    for part in [*scope.split("/"), signed]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key_id if key.hex() == signature else None


def frame(name, payload, kind="event"):
    named = {f":{kind}-type": name, ":message-type": kind, ":content-type": "application/json"}
    headers = b"\x05:date\x08" + bytes(8)  # One that isn't a string.
    for key, value in named.items():
        headers += struct.pack(
            f">B{len(key)}sBH{len(value)}s", len(key), key.encode(), 7, len(value), value.encode()
        )
    data = json.dumps(payload).encode()
    start = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    whole = start + struct.pack(">I", crc32(start)) + headers + data
    return whole + struct.pack(">I", crc32(whole))


def converse_body(message, tokens=100):
    given = apis.anthropic_body(message, tokens)
    content = [
        {"text": b["text"]}
        if b["type"] == "text"
        else {"toolUse": {"toolUseId": b["id"], "name": b["name"], "input": b["input"]}}
        for b in given["content"]
    ]
    usage = {"inputTokens": tokens - 10, "cacheReadInputTokens": 10, "outputTokens": 5}
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": given["stop_reason"],
        "usage": usage | {"totalTokens": tokens + 5},
        "metrics": {"latencyMs": 1},
    }


def converse_events(body):
    events = [{"messageStart": {"role": "assistant"}}]
    for index, block in enumerate(body["output"]["message"]["content"]):
        at = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            start = {"toolUse": {key: value for key, value in use.items() if key != "input"}}
            text = json.dumps(use["input"])
            deltas = [{"toolUse": {"input": piece}} for piece in (text[:3], text[3:])]
        elif result := block.get("toolResult"):
            start = {"toolResult": {key: result[key] for key in ("toolUseId", "status")}}
            deltas = [{"toolResult": result["content"]}]
        else:
            start, deltas = None, [{"text": p} for p in (block["text"][:3], block["text"][3:])]
        events += [{"contentBlockStart": at | {"start": start}}] if start else []
        events += [{"contentBlockDelta": at | {"delta": delta}} for delta in deltas]
        events.append({"contentBlockStop": at})
    closing = {"metadata": {key: body[key] for key in ("usage", "metrics")}}
    return [*events, {"messageStop": {"stopReason": body["stopReason"]}}, closing]


def converse_stream(body):
    return b"".join(frame(*each) for event in converse_events(body) for each in event.items())


def _reply(path, request, message, tokens):
    if path.endswith("converse-stream"):
        return converse_stream(converse_body(message, tokens))
    api = "anthropic" if "anthropic_version" in request else "chat" if "tools" in request else None
    if not path.endswith("stream"):
        return apis.BODIES.get(api, converse_body)(message, tokens)
    events = (
        [e for e in read_events(apis.stream_bytes(api, message, tokens)) if e is not DONE]
        if api
        else converse_events(converse_body(message, tokens))
    )
    encoded = (b64encode(json.dumps(event).encode()).decode() for event in events)
    return b"".join(frame("chunk", {"bytes": each}) for each in encoded)


def refusal(status, kind, message):
    return web.json_response(
        {"message": message}, status=status, headers={"x-amzn-ErrorType": kind}
    )


def serve(upstream, script):
    """Answer signed calls in turn: with a Chat Completions message, raw bytes or a response."""
    turns = enumerate(script, 1)

    async def answer(request, seen):
        if signer(seen) is None:
            return refusal(403, "InvalidSignatureException", "The signature does not match.")
        number, reply = next(turns)
        if isinstance(reply, web.Response):
            return reply
        if isinstance(reply, dict):
            reply = _reply(request.path, seen.json, reply, 100 * number)
        if isinstance(reply, bytes):
            return web.Response(body=reply, content_type=STREAM_TYPE)
        return web.json_response(reply)

    upstream.answer = answer


def client_for(url, attempts=1):
    import boto3
    from botocore.config import Config

    return boto3.client(
        "bedrock-runtime",
        region_name="eu-west-1",
        endpoint_url=url,
        aws_access_key_id="AGENTKEY",
        aws_secret_access_key=SECRETS["AGENTKEY"],
        aws_session_token="agent-session",
        config=Config(retries={"mode": "standard", "total_max_attempts": attempts}, proxies={}),
    )


def run_agent(client, way, stream, system, request, tools):
    """Work until the model stops calling `tools`, and return its last text."""
    turn = {"converse": _converse, "nova": _converse, "claude": _claude, "chat": _chat}[way]
    asked = [{"text": request}] if turn is _converse else request
    messages = [{"role": "user", "content": asked}]

    def send(body):
        if way == "converse":
            call = client.converse_stream if stream else client.converse
            reply = call(modelId=MODEL, **body)
            return list(reply["stream"]) if stream else reply
        if not stream:
            return json.load(client.invoke_model(modelId=MODEL, body=json.dumps(body))["body"])
        reply = client.invoke_model_with_response_stream(modelId=MODEL, body=json.dumps(body))
        return [json.loads(event["chunk"]["bytes"]) for event in reply["body"]]

    while (text := turn(send, system, messages, tools)) is None:
        pass
    return text


def _converse(send, system, messages, tools):
    specs = [{"toolSpec": {"name": name, "inputSchema": {"json": _SCHEMA}}} for name in tools]
    reply = send(
        {"system": [{"text": system}], "messages": messages, "toolConfig": {"tools": specs}}
    )
    if isinstance(reply, list):
        reply = joined_converse(reply)
    content = reply["output"]["message"]["content"]
    calls = [block["toolUse"] for block in content if "toolUse" in block]
    assert reply["stopReason"] == ("tool_use" if calls else "end_turn")
    if not calls:
        return "".join(block["text"] for block in content)
    results = [
        {"toolUseId": c["toolUseId"], "content": [{"text": tools[c["name"]](**c["input"])}]}
        for c in calls
    ]
    messages.append({"role": "assistant", "content": content})
    messages.append({"role": "user", "content": [{"toolResult": each} for each in results]})
    return None


def joined_converse(events):
    content, start, text = [], {}, ""
    for event in events:
        ((kind, part),) = event.items()
        assert part.get("contentBlockIndex", len(content)) == len(content)
        if kind == "contentBlockStart":
            start = part["start"]
        elif kind == "contentBlockDelta":
            text += part["delta"].get("text") or part["delta"].get("toolUse", {}).get("input", "")
        elif kind == "contentBlockStop":
            use = start.get("toolUse")
            content.append(
                {"toolUse": use | {"input": json.loads(text)}} if use else {"text": text}
            )
            start, text = {}, ""
        elif kind == "messageStop":
            reason = part["stopReason"]
    return {"output": {"message": {"content": content}}, "stopReason": reason}


def _claude(send, system, messages, tools):
    specs = [{"name": name, "input_schema": _SCHEMA} for name in tools]
    given = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 100, "system": system}
    reply = send(given | {"messages": messages, "tools": specs})
    content = [] if isinstance(reply, list) else reply["content"]
    for event in reply if isinstance(reply, list) else ():
        if event["type"] == "content_block_start":
            content.append(event["content_block"])
            text = ""
        elif event["type"] == "content_block_delta":
            text += event["delta"].get("text") or event["delta"]["partial_json"]
        elif event["type"] == "content_block_stop":
            block = content[event["index"]]
            block |= {"text": text} if "text" in block else {"input": json.loads(text)}
    results = [
        {"type": "tool_result", "tool_use_id": b["id"], "content": tools[b["name"]](**b["input"])}
        for b in content
        if b["type"] == "tool_use"
    ]
    messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
    return None if results else "".join(block["text"] for block in content)


def _chat(send, system, messages, tools):
    from openai.lib.streaming.chat import ChatCompletionStreamState
    from openai.types.chat import ChatCompletionChunk

    specs = [{"type": "function", "function": {"name": n, "parameters": _SCHEMA}} for n in tools]
    reply = send({"messages": [{"role": "system", "content": system}, *messages], "tools": specs})
    if isinstance(reply, list):
        state = ChatCompletionStreamState()
        for chunk in reply:
            state.handle_chunk(ChatCompletionChunk(**chunk))
        reply = state.get_final_completion().to_dict()
    messages.append(message := reply["choices"][0]["message"])
    for call in message.get("tool_calls") or ():
        output = tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    return None if message.get("tool_calls") else message["content"]
