"""A scripted model server on a real socket, and replies in the Chat Completions format."""

import asyncio
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass

from aiohttp import web


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Upstream:
    """Set `answer` to `async (request, seen) -> response`. `seen` lists what arrived."""

    def __init__(self):
        self.url = None
        self.seen = []
        self.answer = None

    def script(self, decide):
        """Answer chat calls with `decide(messages) -> message`, streamed on request."""

        async def answer(request, seen):
            return await chat_response(request, seen.json, decide(seen.json["messages"]))

        self.answer = answer

    async def handle(self, request):
        seen = Seen(request.method, request.raw_path, request.headers.copy(), await request.read())
        self.seen.append(seen)
        return await self.answer(request, seen)


@contextmanager
def running_upstream():
    upstream, loop = Upstream(), asyncio.new_event_loop()
    app = web.Application(client_max_size=1 << 30)
    app.router.add_route("*", "/{path:.*}", upstream.handle)
    runner = web.AppRunner(
        app, auto_decompress=False, handler_cancellation=True, shutdown_timeout=1
    )
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    upstream.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield upstream
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def say(text):
    return {"role": "assistant", "content": text}


def use(name, call_id="call_1", **arguments):
    call = {"type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    if call_id:
        call["id"] = call_id
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def finish_reason(message):
    return "tool_calls" if message.get("tool_calls") else "stop"


def completion(message, prompt_tokens=100):
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "served-model",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason(message)}],
        "usage": {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": 5,
            "total_tokens": prompt_tokens + 5,
        },
    }


def chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1}
    body = json.dumps(head | {"model": "served-model", "choices": [choice]}, ensure_ascii=False)
    return f"data: {body}\n\n".encode()


def chunks(message):
    yield chunk({"role": "assistant"})
    text = message.get("content") or ""
    for start in range(0, len(text), 7):
        yield chunk({"content": text[start : start + 7]})
    for index, call in enumerate(message.get("tool_calls", [])):
        opening = {"name": call["function"]["name"], "arguments": ""}
        yield chunk({"tool_calls": [call | {"index": index, "function": opening}]})
        arguments = call["function"]["arguments"]
        for piece in (arguments[:3], arguments[3:]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, finish_reason(message))
    yield b"data: [DONE]\n\n"


async def open_stream(request):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    return response


async def chat_response(request, body, message):
    if not body.get("stream"):
        return web.json_response(completion(message, 100 * len(body["messages"])))
    response = await open_stream(request)
    for piece in chunks(message):
        await response.write(piece)
    return response
