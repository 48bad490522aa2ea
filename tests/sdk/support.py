"""Reads back what the SDK stored, and serves its intake on a real socket."""

import asyncio
import json
import threading
from collections import Counter
from contextlib import AsyncExitStack, closing, contextmanager
from dataclasses import dataclass

from aiohttp import web

from sidecar.capture.intake import intake_routes
from sidecar.delivery.spool import Spool
from sidecar.process.serving import listening


class Stored:
    """The spool of a data directory."""

    def __init__(self, data_dir):
        with closing(Spool(data_dir / "spool")) as spool:
            records = spool.read(max_bytes=1 << 30)
            self.counters = spool.counters()
        self.text = b"\n".join(record.payload for record in records).decode()
        self._items = [json.loads(record.payload) for record in records]

    def events(self, kind):
        return [item for item in self._items if item.get("type", item.get("kind")) == kind]

    def bodies(self, kind):
        return [item["body"] for item in self.events(kind)]

    @property
    def tasks(self):
        """The last word on each task that stands, oldest first."""
        standing = {}
        for item in self._items:
            if item.get("type") == "task_stop":
                standing[item["body"]["task_id"]] = item["body"]
            elif item.get("type") == "task_retracted":
                del standing[item["body"]["task_id"]]
        return list(standing.values())

    @property
    def task(self):
        [task] = self.tasks
        return task

    @property
    def steps(self):
        return self.bodies("transcript")[-1]["steps"]


def flushed(sidecar, data_dir):
    assert sidecar.flush(60), sidecar.losses
    return Stored(data_dir)


@contextmanager
def in_background(context):
    """Hold an async context open on a thread of its own."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(context(stack), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@dataclass
class Intake:
    url: str
    counters: Counter


def running_intake(settings, port=0, middlewares=()):
    async def start(stack):
        app, counters = web.Application(middlewares=middlewares), Counter()
        await stack.enter_async_context(intake_routes(app, settings, counters))
        url = await stack.enter_async_context(listening(app, "127.0.0.1", port, 1, flag="--port"))
        return Intake(url, counters)

    return in_background(start)
