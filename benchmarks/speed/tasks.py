"""A simulated agent and its model. The task's number and step decide what both say.

Tasks take three calls, in each API in turn, whole and streamed. Responses calls are chained.
"""

import json

from aiohttp import web

from sidecar.providers import provider_for
from tests.support.apis import APIS, BODIES, stream_bytes
from tests.support.upstream import say, use

PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:generateContent",
}
LISTS = {"chat": "messages", "responses": "input", "anthropic": "messages", "gemini": "contents"}
STEPS = 3


def _message(task, step):
    if step == STEPS - 1:
        return say(f"Order {task} has been looked up.")
    return use("look_up", f"call_{task:016}_{step}", order=f"order {task}, page {step}")


async def answer(request):
    await request.read()
    api, task = provider_for(request.path).name, int(request.query["task"])
    message = _message(task, int(request.query["step"]))
    if api != "responses" and task % 3 == 0:
        return web.Response(body=stream_bytes(api, message), content_type="text/event-stream")
    return web.json_response(BODIES[api](message))


def _exchange(api, message, output):
    """What one tool call adds to the next request."""
    call_id, body = message["tool_calls"][0]["id"], BODIES[api](message)
    if api == "chat":
        return [message, {"role": "tool", "tool_call_id": call_id, "content": output}]
    if api == "responses":
        return [{"type": "function_call_output", "call_id": call_id, "output": output}]
    if api == "anthropic":
        result = {"type": "tool_result", "tool_use_id": call_id, "content": output}
        return [say(body["content"]), {"role": "user", "content": [result]}]
    result = {"functionResponse": {"name": "look_up", "response": {"output": output}}}
    return [body["candidates"][0]["content"], {"role": "user", "parts": [result]}]


async def run_task(session, url, task, sent, abandons):
    api, text = APIS[task % len(APIS)], f"Look up order {task}."
    history = [{"role": "user"} | ({"parts": [text]} if api == "gemini" else {"content": text})]
    request = {"model": "m"}
    for step in range(1 if abandons and task // len(APIS) % 20 == 0 else STEPS):
        if step:
            history += _exchange(api, _message(task, step - 1), f"Item {task}-{step}. " * 80)
        sent["calls"] += 1
        body, query = request | {LISTS[api]: history}, {"task": task, "step": step}
        async with session.post(url + PATHS[api], json=body, params=query) as response:
            reply = await response.read()
        if api == "responses":
            request["previous_response_id"], history = json.loads(reply)["id"], []
