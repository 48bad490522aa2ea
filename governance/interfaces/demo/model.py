"""The simulated model: it follows the scripts, as a function and as a server."""

import asyncio
import json
import random
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

from aiohttp import web

from governance.interfaces.demo.scripts import (
    GIVE_UP_SHARE,
    GIVES_UP,
    LONG_CONTEXT,
    ORDER_NUMBER,
    PROMPTS,
    SCRIPTS,
    Script,
)
from sidecar.process.serving import listening


def old_model(request: dict[str, Any]) -> dict[str, Any]:
    return _reply(request, give_up_share=0)


def new_model(request: dict[str, Any]) -> dict[str, Any]:
    return _reply(request, GIVE_UP_SHARE)


def _reply(request: dict[str, Any], give_up_share: float) -> dict[str, Any]:
    messages = request["messages"]
    asked = next(message["content"] for message in messages if message["role"] == "user")
    script = _script_for(asked[-200:], messages[0]["content"])
    is_long = len(asked) > LONG_CONTEXT
    if is_long and random.Random(request.get("seed")).random() < give_up_share:
        return {"role": "assistant", "content": GIVES_UP[script.category].last_word}
    reply = json.dumps(script.reply(sum(message["role"] == "tool" for message in messages)))
    for number in ORDER_NUMBER.findall(asked[-200:])[-1:]:
        reply = ORDER_NUMBER.sub(number, reply)
    return dict(json.loads(reply))


def _script_for(asked: str, prompt: str) -> Script:
    """Any change to the prompt stands for a fix: the model then does its category's usual work."""
    words = ORDER_NUMBER.sub("", asked)
    script = next(each for each in SCRIPTS if words.endswith(ORDER_NUMBER.sub("", each.request)))
    if prompt == PROMPTS[script.agent]:
        return script
    alike = (each for each in SCRIPTS if each.category == script.category)
    return max(alike, key=lambda each: each.weight)


def answer_tool(name: str, arguments: dict[str, Any]) -> str | None:
    """What the tool returns in the usual work, which a fixed model goes on to do."""
    usual_first = sorted(SCRIPTS, key=lambda script: script.weight, reverse=True)
    return next((use.result for each in usual_first for use in each.uses if use.tool == name), None)


async def _answer(request: web.Request) -> web.Response:
    body = await request.json()
    reply = old_model(body)
    finish = "tool_calls" if "tool_calls" in reply else "stop"
    return web.json_response(
        {
            "model": body["model"],
            "choices": [{"index": 0, "message": reply, "finish_reason": finish}],
            "usage": {"prompt_tokens": len(json.dumps(body)) // 4, "completion_tokens": 20},
        }
    )


@asynccontextmanager
async def _listening() -> AsyncIterator[str]:
    app = web.Application()
    app.router.add_post("/v1/chat/completions", _answer)
    async with listening(app, "127.0.0.1", 0, 1, flag="--port") as url:
        yield url


@contextmanager
def model_server() -> Iterator[str]:
    """Serve on a thread, and yield the URL."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    url = loop.run_until_complete(stack.enter_async_context(_listening()))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield url
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
