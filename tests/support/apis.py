"""One scripted agent in each API: the upstream's replies, and each official client's loop.

A script is a list of Chat Completions messages (`say`, `use`), which `serve` translates.
"""

import json
from itertools import count

from aiohttp import web

from sidecar.providers import provider_for
from tests.support import upstream as chat

APIS = ("chat", "responses", "anthropic", "gemini")
PROXIED_APIS = (*APIS, "interactions")
"""With those that only the proxy is tested on. Bedrock is in `bedrock.py`."""
MODEL = "served-model"
_ids = count(1)


def sse(*events):
    """The bytes of these events. Those with a `type` are named after it."""
    return b"".join(
        (f"event: {event['type']}\n" if "type" in event else "").encode()
        + f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()
        for event in events
    )


def _calls(message):
    """The id, name and arguments (as JSON text) of each tool call."""
    calls = message.get("tool_calls", [])
    return [(c.get("id"), c["function"]["name"], c["function"]["arguments"]) for c in calls]


def _pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def responses_body(message, tokens=100):
    output = []
    if text := message.get("content"):
        part = {"type": "output_text", "text": text, "annotations": []}
        output.append({"type": "message", "role": "assistant", "content": [part]})
    for call_id, name, arguments in _calls(message):
        call = {"call_id": call_id, "name": name, "arguments": arguments}
        output.append({"type": "function_call", **call})
    usage = {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5}
    usage["input_tokens_details"] = {"cached_tokens": tokens // 2, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    return {
        "id": f"resp_{next(_ids)}",
        "object": "response",
        "created_at": 1,
        "model": MODEL,
        "status": "completed",
        "output": [item | {"id": f"item_{next(_ids)}", "status": "completed"} for item in output],
        "usage": usage,
    }


def responses_events(body):
    opening = body | {"status": "in_progress", "output": [], "usage": None}
    events = [{"type": "response.created", "response": opening}]
    for index, item in enumerate(body["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {"content": []} if item["type"] == "message" else {"arguments": ""}
        events.append({"type": "response.output_item.added", **at, "item": item | empty})
        for part in item.get("content", []):
            at["content_index"] = 0
            events.append(
                {"type": "response.content_part.added", **at, "part": part | {"text": ""}}
            )
            delta = {"type": "response.output_text.delta", **at, "logprobs": []}
            events += [delta | {"delta": piece} for piece in _pieces(part["text"])]
        delta = {"type": "response.function_call_arguments.delta", **at}
        events += [delta | {"delta": piece} for piece in _pieces(item.get("arguments", ""))]
        events.append({"type": "response.output_item.done", **at, "item": item})
    events.append({"type": f"response.{body['status']}", "response": body})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def anthropic_body(message, tokens=100):
    content = [{"type": "text", "text": message["content"]}] if message.get("content") else []
    for call_id, name, arguments in _calls(message):
        content.append(
            {"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)}
        )
    cached = tokens // 2
    usage = {"input_tokens": tokens - cached, "cache_read_input_tokens": cached, "output_tokens": 5}
    return {
        "id": f"msg_{next(_ids)}",
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "content": content,
        "stop_reason": "tool_use" if _calls(message) else "end_turn",
        "usage": usage,
    }


def anthropic_events(body):
    opening = {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": body | opening}, {"type": "ping"}]
    for index, block in enumerate(body["content"]):
        if block["type"] == "text":
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            empty, pieces = {"input": {}}, _pieces(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        at = {"index": index}
        events.append({"type": "content_block_start", **at, "content_block": block | empty})
        events += [{"type": "content_block_delta", **at, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", **at})
    closing = {"delta": {"stop_reason": body["stop_reason"]}, "usage": body["usage"]}
    return [*events, {"type": "message_delta", **closing}, {"type": "message_stop"}]


def gemini_body(message, tokens=100):
    parts = [{"text": message["content"]}] if message.get("content") else []
    for _, name, arguments in _calls(message):
        parts.append({"functionCall": {"name": name, "args": json.loads(arguments)}})
    usage = {"promptTokenCount": tokens, "cachedContentTokenCount": tokens // 2}
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "modelVersion": MODEL,
        "usageMetadata": usage | {"candidatesTokenCount": 3, "thoughtsTokenCount": 2},
    }


def gemini_events(body):
    parts = []
    for part in body["candidates"][0]["content"]["parts"]:
        parts += [{"text": piece} for piece in _pieces(part["text"])] if "text" in part else [part]
    chunks = [{"content": {"role": "model", "parts": [part]}} for part in parts]
    chunks[-1]["finishReason"] = body["candidates"][0]["finishReason"]
    return [body | {"candidates": [chunk]} for chunk in chunks]


def interactions_body(message, tokens=100):
    steps = [{"type": "thought", "signature": "c2lnbmVk"}]
    if text := message.get("content"):
        steps.append({"type": "model_output", "content": [{"type": "text", "text": text}]})
    for call_id, name, arguments in _calls(message):
        call = {"id": call_id, "name": name, "arguments": json.loads(arguments)}
        steps.append({"type": "function_call", **call})
    usage = {"total_input_tokens": tokens, "total_output_tokens": 3, "total_thought_tokens": 2}
    status = "requires_action" if _calls(message) else "completed"
    head = {"id": f"v1_{next(_ids)}", "object": "interaction", "model": MODEL, "status": status}
    return head | {"steps": steps, "usage": usage}


def interactions_events(body):
    head = {key: body[key] for key in ("id", "object", "model", "status")}
    events = [("interaction.created", {"interaction": head | {"status": "in_progress"}})]
    for index, step in enumerate(body["steps"]):
        opening = {"type": step["type"]}
        if step["type"] == "thought":
            deltas = [{"type": "thought_signature", "signature": step["signature"]}]
        elif step["type"] == "model_output":
            deltas = [{"type": "text", "text": p} for p in _pieces(step["content"][0]["text"])]
        elif step["type"] == "function_call":
            opening, pieces = step | {"arguments": {}}, _pieces(json.dumps(step["arguments"]))
            deltas = [{"type": "arguments_delta", "arguments": piece} for piece in pieces]
        else:
            opening, deltas = step, []
        events.append(("step.start", {"index": index, "step": opening}))
        events += [("step.delta", {"index": index, "delta": delta}) for delta in deltas]
        events.append(("step.stop", {"index": index}))
    events.append(("interaction.completed", {"interaction": head | {"usage": body["usage"]}}))
    return [event | {"event_type": kind} for kind, event in events]


BODIES = {
    "chat": chat.completion,
    "responses": responses_body,
    "anthropic": anthropic_body,
    "gemini": gemini_body,
    "interactions": interactions_body,
}
EVENTS = {
    "responses": responses_events,
    "anthropic": anthropic_events,
    "gemini": gemini_events,
    "interactions": interactions_events,
}


def stream_bytes(api, message, tokens=100):
    """A whole streamed reply."""
    if api == "interactions":
        events = interactions_events(interactions_body(message, tokens))
        named = (f"event: {event['event_type']}\n".encode() + sse(event) for event in events)
        return b"".join([*named, b"event: done\ndata: [DONE]\n\n"])
    if api != "chat":
        return sse(*EVENTS[api](BODIES[api](message, tokens)))
    *pieces, done = chat.chunks(message)
    usage = chat.completion(message, tokens) | {"object": "chat.completion.chunk", "choices": []}
    return b"".join([*pieces, sse(usage), done])


async def respond(request, seen, message, tokens=100):
    """Answer with `message` in the API that the request speaks, streamed if it asks."""
    api = provider_for(request.path).name
    if not (seen.json.get("stream") or "streamGenerateContent" in request.path):
        return web.json_response(BODIES[api](message, tokens))
    if api == "gemini" and request.query.get("alt") != "sse":
        return web.json_response(gemini_events(gemini_body(message, tokens)))
    response = await chat.open_stream(request)
    await response.write(stream_bytes(api, message, tokens))
    return response


def serve(upstream, script):
    """Answer calls with these messages in turn. The Nth prompt has 100 × N tokens."""
    turns = enumerate(script, 1)

    async def answer(request, seen):
        number, message = next(turns)
        return await respond(request, seen, message, 100 * number)

    upstream.answer = answer


def client_for(api, url, **options):
    """The API's official client, pointed at `url`."""
    if api in ("gemini", "interactions"):
        from google import genai

        return genai.Client(api_key="test-key", http_options={"base_url": url, **options})
    if api == "anthropic":
        import anthropic

        return anthropic.Anthropic(api_key="test-key", base_url=url, **options)
    import openai

    return openai.OpenAI(api_key="test-key", base_url=f"{url}/v1", **options)


def run_agent(api, client, system, request, tools, *, stream=False, **options):
    """Work until the model stops calling `tools` (functions by name), and return its last text."""
    loop = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "gemini": _gemini}
    loop = (loop | {"interactions": _interactions})[api]
    specs = [{"name": name, "description": f"Runs {name}."} for name in tools]
    return loop(client, system, request, tools, specs, stream, **options)


_SCHEMA = {"type": "object", "properties": {}}


def _chat(client, system, request, tools, specs, stream):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": request}]
    specs = [{"type": "function", "function": spec | {"parameters": _SCHEMA}} for spec in specs]
    while True:
        given = {"model": "asked-model", "messages": messages, "tools": specs}
        if stream:
            usage = {"include_usage": True}
            with client.chat.completions.stream(**given, stream_options=usage) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**given).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.to_dict())
        for call in message.tool_calls:
            output = tools[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": output})


def _responses(client, system, request, tools, specs, stream, chained=False):
    specs = [{"type": "function", **spec, "parameters": _SCHEMA} for spec in specs]
    given = {"model": "asked-model", "instructions": system, "tools": specs}
    items = [{"role": "user", "content": request}]
    while True:
        if stream:
            with client.responses.stream(**given, input=items) as events:
                response = events.get_final_response()
        else:
            response = client.responses.create(**given, input=items)
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return response.output_text
        if chained:
            given["previous_response_id"], items = response.id, []
        else:
            items += [item.to_dict(warnings=False) for item in response.output]
        for call in calls:
            output = tools[call.name](**json.loads(call.arguments))
            items.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": output}
            )


def _anthropic(client, system, request, tools, specs, stream):
    messages = [{"role": "user", "content": request}]
    specs = [spec | {"input_schema": _SCHEMA} for spec in specs]
    given = {"model": "asked-model", "max_tokens": 100, "system": system, "tools": specs}
    while True:
        if stream:
            with client.messages.stream(**given, messages=messages) as events:
                message = events.get_final_message()
        else:
            message = client.messages.create(**given, messages=messages)
        results = [
            {"type": "tool_result", "tool_use_id": b.id, "content": tools[b.name](**b.input)}
            for b in message.content
            if b.type == "tool_use"
        ]
        if not results:
            return message.content[0].text
        messages.append({"role": "assistant", "content": message.content})
        messages.append({"role": "user", "content": results})


def _gemini(client, system, request, tools, specs, stream):
    from google.genai.types import Part

    config = {"system_instruction": system, "tools": [{"function_declarations": specs}]}
    session, message = client.chats.create(model="asked-model", config=config), request
    while True:
        chunks = (
            [*session.send_message_stream(message)] if stream else [session.send_message(message)]
        )
        message = [
            Part.from_function_response(name=c.name, response={"output": tools[c.name](**c.args)})
            for chunk in chunks
            for c in chunk.function_calls or []
        ]
        if not message:
            return "".join(chunk.text for chunk in chunks)


def _interactions(client, system, request, tools, specs, stream, chained=False):
    specs = [{"type": "function", **spec, "parameters": _SCHEMA} for spec in specs]
    given = {"model": "asked-model", "system_instruction": system, "tools": specs, "store": chained}
    history = [{"type": "user_input", "content": [{"type": "text", "text": request}]}]
    while True:
        reply = client.interactions.create(**given, input=history, stream=stream)
        reply = _joined_interaction(reply) if stream else reply.model_dump(mode="json")
        calls = [step for step in reply["steps"] if step["type"] == "function_call"]
        assert reply["status"] == ("requires_action" if calls else "completed")
        if not calls:
            return "".join(p["text"] for s in reply["steps"] for p in s.get("content") or [])
        history += reply["steps"]
        if chained:
            given["previous_interaction_id"], history = reply["id"], []
        for call in calls:
            output = tools[call["name"]](**call["arguments"])
            named = {"call_id": call["id"], "name": call["name"]}
            history.append({"type": "function_result", **named, "result": output})


def _joined_interaction(events):
    steps, pieces = [], []
    for event in events:
        if event.event_type == "step.start":
            assert event.index == len(steps)
            steps.append(event.step.model_dump(mode="json"))
            pieces = []
        elif event.event_type == "step.delta" and event.delta.type == "text":
            pieces.append(event.delta.text)
            steps[event.index]["content"] = [{"type": "text", "text": "".join(pieces)}]
        elif event.event_type == "step.delta" and event.delta.type == "arguments_delta":
            pieces.append(event.delta.arguments)
        elif event.event_type == "step.stop" and pieces and "arguments" in steps[event.index]:
            steps[event.index]["arguments"] = json.loads("".join(pieces))
        elif event.event_type == "interaction.completed":
            last = event.interaction
    return {"id": last.id, "status": last.status, "steps": steps}
