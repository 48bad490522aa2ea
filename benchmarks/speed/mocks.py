"""A model that answers at once, and a relay that does nothing but relay."""

import json
import sys
from itertools import cycle
from random import Random

import aiohttp
import uvloop
from aiohttp import web

from benchmarks.speed.traffic import answers, varied_answer

_OWN_HEADERS = ("host", "content-length", "transfer-encoding", "connection")
_USAGE = {"prompt_tokens": 250, "completion_tokens": 40, "total_tokens": 290}


def _completion(kind, **choice):
    fields = {"id": "chatcmpl-1", "object": kind, "created": 1, "model": "mock", "usage": _USAGE}
    return json.dumps(fields | {"choices": [{"index": 0} | choice]}).encode()


def _events(text):
    deltas = [{"role": "assistant", "content": text[:20]}, {"content": text[20:]}, {}]
    chunks = [
        _completion("chat.completion.chunk", delta=delta, finish_reason=None if delta else "stop")
        for delta in deltas
    ]
    return [b"data: %s\n\n" % chunk for chunk in [*chunks, b"[DONE]"]]


def model_app():
    texts, random = answers(2000), Random(2)
    messages = ({"role": "assistant", "content": text} for text in texts)
    bodies = cycle(
        [_completion("chat.completion", message=m, finish_reason="stop") for m in messages]
    )
    streams = cycle([_events(text) for text in texts])

    async def answer(request):
        body = await request.read()
        if "x-varied" in request.headers:
            message = {"role": "assistant", "content": varied_answer(random)}
            reply = _completion("chat.completion", message=message, finish_reason="stop")
            return web.Response(body=reply, content_type="application/json")
        if len(body) > 10_000 or b'"stream":true' not in body.replace(b" ", b""):
            return web.Response(body=next(bodies), content_type="application/json")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in next(streams):
            await response.write(event)
        return response

    return _app(answer)


async def relay_app(upstream):
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), auto_decompress=False)

    async def relay(request):
        async with session.request(
            request.method,
            upstream + request.raw_path,
            headers=_passed_on(request.headers),
            data=await request.read(),
        ) as reply:
            response = web.StreamResponse(status=reply.status, headers=_passed_on(reply.headers))
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response

    return _app(relay)


def _passed_on(headers):
    return {name: value for name, value in headers.items() if name.lower() not in _OWN_HEADERS}


def _app(handler):
    app = web.Application(client_max_size=1 << 30)
    app.router.add_route("*", "/{path:.*}", handler)
    return app


if __name__ == "__main__":
    role, port, *rest = sys.argv[1:]
    web.run_app(
        {"model": model_app, "relay": relay_app}[role](*rest),
        host="127.0.0.1",
        port=int(port),
        access_log=None,
        loop=uvloop.new_event_loop(),
    )
