"""Follows the recipes of docs/architecture.md in a copy of the package."""

import json
import shutil
import urllib.request

import pytest
from aiohttp import web

from sidecar.providers.sse import read_events
from tests.support.apis import sse
from tests.support.manual import Page
from tests.support.processes import json_lines, running_up
from tests.support.shared import ROOT

ASKED = {"model": "m", "turns": [{"who": "user", "text": "Tidy the shed."}]}
CALLS = [{"id": "1", "tool": "sweep", "args": {}}, {"id": "2", "tool": "wipe", "args": {}}]


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """The variables with which a command runs the copy."""
    folder = tmp_path_factory.mktemp("extended")
    package = shutil.copytree(ROOT / "sidecar", folder / "sidecar")
    blocks = Page(ROOT / "docs/architecture.md").blocks("python")
    provider, log_format = (next(b for b in blocks if n in b) for n in ("ACME =", "FORMAT ="))

    def add(path, code, registry, statement, opening, name):
        path.parent.mkdir(exist_ok=True)
        path.write_text(code)
        registry.write_text(
            registry.read_text().replace(f"\n{opening}", f"\n{statement}\n{opening}{name}, ")
        )

    providers, formats = package / "providers", package / "capture/files/formats"
    statement = "from sidecar.providers.acme import ACME"
    add(
        providers / "acme/__init__.py",
        provider,
        providers / "__init__.py",
        statement,
        "PROVIDERS = (",
        "ACME",
    )
    statement = "from sidecar.capture.files.formats import dialogue"
    add(
        formats / "dialogue.py",
        log_format,
        formats / "__init__.py",
        statement,
        "FORMATS = (",
        "dialogue.FORMAT",
    )
    return {"PYTHONPATH": str(folder)}


def test_a_new_provider_is_guarded_and_recorded(extended, upstream, data_dir, tmp_path):
    async def answer(request, seen):
        calls = CALLS if len(seen.json["turns"]) == 1 else []
        if seen.json.get("stream"):
            events = sse({"text": "Su"}, {"text": "re."}, {"calls": calls}, {"done": True})
            return web.Response(body=events, content_type="text/event-stream")
        return web.json_response({"text": "Sure.", "calls": calls, "done": True})

    def post(body):
        request = urllib.request.Request(f"{up.url}/acme/generate", json.dumps(body).encode())
        with urllib.request.urlopen(request, timeout=60) as response:
            data = response.read()
        return next(read_events(data)) if body.get("stream") else json.loads(data)

    upstream.answer = answer
    (tmp_path / "policy.yaml").write_text("rules: [{id: no-wipes, tools: wipe}]")
    flags = ("--upstream", upstream.url, "--policy", "policy.yaml", "--enforce")
    with running_up(data_dir, *flags, **extended) as up:
        for stream in (False, True):
            reply = post(ASKED | {"stream": stream})
            assert reply["calls"] == CALLS[:1]
            assert reply["text"].startswith("Sure.")
            assert "no-wipes" in reply["text"]
            later = [reply | {"who": "assistant"}, {"who": "tool", "answers": "1", "text": "swept"}]
            assert post({"turns": ASKED["turns"] + later, "stream": stream})["text"] == "Sure."
        assert [(task.calls, task.tool_calls) for task in up.tasks(2)] == [(2, 1)] * 2


def test_a_new_log_format_and_a_new_provider_are_read_from_files(extended, tmp_path):
    lines = [{"by": "user", "says": "Hello"}, {"by": "assistant", "says": "Good morning."}]
    records = [
        {"bot": "porter", "dialogue": lines},
        {"agent": "gardener", "request": ASKED, "response": {"text": "Sure.", "done": True}},
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
    tasks = json_lines("analyze", "log.jsonl", **extended)
    assert sorted((t["agent"], t["calls"]) for t in tasks) == [("gardener", 1), ("porter", 1)]
