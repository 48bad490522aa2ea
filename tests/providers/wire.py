"""The worker's side of the proxy in this process: bodies in, records out."""

import json
from itertools import count

from sidecar.capture.live import LiveRecorder
from sidecar.capture.proxy.capture import Capture
from sidecar.capture.proxy.reading import read_call
from sidecar.recording import Recorder
from sidecar.settings import Settings
from tests.support.apis import BODIES
from tests.support.upstream import use

PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "interactions": "/v1beta/interactions",
    "converse": "/model/asked-model/converse",
    "invoke": "/model/asked-model/invoke",
    "gemini": "/v1beta/models/asked-model:generateContent",
}
_ids = count()


def user(text):
    return {"role": "user", "content": text}


def system(text):
    return {"role": "system", "content": text}


def call(name, **arguments):
    """A tool call with an id as long as a provider's."""
    return use(name, f"call_{next(_ids):020}", **arguments)


def result(message, text):
    return {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": text}


def counts(record):
    return record.calls, record.tool_calls, record.tool_errors


def captured(api, request, reply, status=200, **facts):
    bodies = [b if isinstance(b, bytes) else json.dumps(b).encode() for b in (request, reply)]
    usual = {"labels": {}, "client": "one", "is_retry": False, "is_complete": True}
    usual |= {"traceparent": None, "request_encoding": None, "started_at": 2e9, "ended_at": 2e9}
    facts = usual | {"path": PATHS[api]} | facts
    return Capture(**facts, status=status, request=bodies[:1], reply=bodies[1:])


def read(api, request, reply, status=200, **facts):
    return read_call(captured(api, request, reply, status, **facts), 1 << 20)


class Wire:
    def __init__(self, data_dir):
        self._recorder = Recorder.load(Settings(data_dir=data_dir))
        self.events = []
        self.restart()

    def restart(self, **limits):
        self._live = LiveRecorder(self._recorder, **limits)

    def send(self, api, request, reply, status=200, **facts):
        tracked = self._live.observe(read(api, request, reply, status, **facts))
        self.events += [item for item in tracked.items if hasattr(item, "type")]
        return tracked

    def chat(self, messages, reply, tools=(), **facts):
        specs = [{"type": "function", "function": {"name": name}} for name in tools]
        request = {"model": "m", "messages": messages, "tools": specs}
        return self.send("chat", request, BODIES["chat"](reply), **facts)

    def work(self, messages, *outputs, tool="shell", tools=("shell",), **facts):
        """Make one tool call for each output, and add both to `messages`."""
        for output in outputs:
            reply = call(tool, command=f"step {next(_ids)}")
            self.chat(messages, reply, tools, **facts)
            messages += [reply, result(reply, output)]

    def bodies(self, kind):
        return [event.body for event in self.events if event.type == kind]

    @property
    def stops(self):
        """The task records that weren't retracted, in order."""
        retracted = {(body.task_id, body.stopped_at) for body in self.bodies("task_retracted")}
        return [r for r in self.bodies("task_stop") if (r.task_id, r.stopped_at) not in retracted]

    @property
    def task_ids(self):
        return {body.task_id for body in self.bodies("model_call")}
