"""A model that gives the reply that each request names in a header, so that it parses nothing."""

import asyncio
import sys

import uvloop
from aiohttp import web


async def _answer(request):
    async for _ in request.content.iter_any():
        pass
    await asyncio.sleep(float(request.headers.get("x-seconds", 0)))
    return web.Response(text=request.headers.get("x-reply", "{}"), content_type="application/json")


if __name__ == "__main__":
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", _answer)
    port, loop = int(sys.argv[1]), uvloop.new_event_loop()
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, loop=loop)
