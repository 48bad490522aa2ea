"""The simulated model: it follows the scripts, and one line of a prompt makes it give up."""

import asyncio
import json
import random
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

from aiohttp import web

from governance.interfaces.demo.scripts import (
    CULPRIT,
    GIVE_UP_SHARE,
    GIVES_UP,
    ORDER_NUMBER,
    PROMPTS,
    SCRIPTS,
    Script,
    usual_script,
)
from sidecar.process.serving import listening


def _reply(messages: list[dict[str, Any]]) -> dict[str, Any]:
    asked = next(message["content"] for message in messages if message["role"] == "user")
    script = _script_for(asked, messages[0]["content"])
    reply = json.dumps(script.reply(sum(message["role"] == "tool" for message in messages)))
    for number in ORDER_NUMBER.findall(asked)[-1:]:
        reply = ORDER_NUMBER.sub(number, reply)
    return dict(json.loads(reply))


def _script_for(asked: str, prompt: str) -> Script:
    words = ORDER_NUMBER.sub("", asked)
    script = next(each for each in SCRIPTS if words.endswith(ORDER_NUMBER.sub("", each.request)))
    usual, gives_up = usual_script(script.category), GIVES_UP.get(script.category)
    if not gives_up:  # For the other agents, any change to the prompt stands for a fix.
        return script if prompt == PROMPTS[script.agent] else usual
    if script not in (usual, gives_up):
        return script
    is_unlucky = random.Random(prompt + asked).random() < GIVE_UP_SHARE
    return gives_up if CULPRIT in prompt and is_unlucky else usual


async def _answer(request: web.Request) -> web.Response:
    body = await request.json()
    reply = _reply(body["messages"])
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
