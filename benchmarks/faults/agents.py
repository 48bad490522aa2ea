"""Simulated agents that call through a proxy, and note each call that fails."""

import http.client
import itertools
import json
import threading
import time

from aiohttp import web

from tests.support.upstream import completion, say, use

_TOOLS = 8
_PAUSE_SECONDS = 0.02
_PATIENCE_SECONDS = 10


async def answer(request, seen):
    """The model: it reads some files, and then names the task that it was given."""
    messages = seen.json["messages"]
    if len(messages) > 1:
        return web.json_response(completion(say(f"Done: {messages[0]['content']}")))
    calls = [use("read", f"call_{n}", file=n)["tool_calls"][0] for n in range(_TOOLS)]
    return web.json_response(completion(say(None) | {"tool_calls": calls}))


class Agent(threading.Thread):
    def __init__(self, port, names):
        super().__init__(daemon=True)
        self.calls, self.failures = 0, []
        self.stop = threading.Event()
        self._names = names
        self._numbers = itertools.count()
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=_PATIENCE_SECONDS)

    def run(self):
        while not self.stop.wait(_PAUSE_SECONDS):
            started = time.monotonic()
            try:
                self._task(f"{self.name}-task-{next(self._numbers)}".lower())
            except (OSError, ValueError, KeyError, http.client.HTTPException):
                self.failures.append((started, time.monotonic()))
                self._connection.close()
                self.stop.wait(0.2)
        self._connection.close()

    def _task(self, name):
        self._names.add(name)
        messages = [{"role": "user", "content": name}]
        messages.append(self._call(name, messages))
        messages += [
            {"role": "tool", "tool_call_id": call["id"], "content": f"contents of {call['id']}"}
            for call in messages[-1]["tool_calls"]
        ]
        if self._call(name, messages)["content"] != f"Done: {name}":
            raise ValueError("another task's answer")

    def _call(self, name, messages):
        self.calls += 1
        body = json.dumps({"model": "simulated", "messages": messages}).encode()
        headers = {"Content-Type": "application/json", "x-sidecar-category": name}
        self._connection.request("POST", "/v1/chat/completions", body, headers)
        return json.load(self._connection.getresponse())["choices"][0]["message"]
