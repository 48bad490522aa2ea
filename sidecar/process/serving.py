"""What every HTTP server of ours shares: listening, health, and stopping on a signal."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from typing import Any, TypeVar

from aiohttp import web
from yarl import URL

from sidecar.errors import InputError

Result = TypeVar("Result")


async def healthy(request: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})


def error_response(status: int, message: str) -> web.Response:
    """In the shape that the providers' clients show. AWS's look for the outer `message`."""
    return web.json_response(
        {"error": {"type": "sidecar_error", "message": message}, "message": message},
        status=status,
        headers={"Retry-After": "1"} if status == 503 else None,
    )


def bearer_token(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


@asynccontextmanager
async def listening(
    app: web.Application, host: str, port: int, shutdown_seconds: float, *, flag: str
) -> AsyncIterator[str]:
    """Yield the URL. Bodies reach handlers undecoded, and a client that leaves cancels its own."""
    runner = web.AppRunner(
        app,
        access_log=None,
        auto_decompress=False,
        handler_cancellation=True,
        shutdown_timeout=shutdown_seconds,
        max_line_size=65_536,
        max_field_size=65_536,
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise InputError(
                f"can't listen on {host}:{port}: {cause}. Choose another port with {flag}."
            ) from None
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        yield str(URL.build(scheme="http", host=reachable, port=runner.addresses[0][1]))
    finally:
        await runner.cleanup()


@asynccontextmanager
async def on_a_thread(context: AbstractContextManager[Result]) -> AsyncIterator[Result]:
    """Enter and leave a context that blocks, off the loop that relays calls."""
    stack = ExitStack()
    try:
        yield await asyncio.to_thread(lambda: stack.enter_context(context))
    finally:
        await asyncio.to_thread(stack.close)


def stop_signal() -> asyncio.Event:
    """Set by the first SIGTERM or Ctrl-C. A second one ends the process at once."""
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()

    def handle(number: int) -> None:
        if stop.is_set():
            os._exit(128 + number)
        stop.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, handle, number)
    return stop


def run(main: Coroutine[Any, Any, Result]) -> Result:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)
