"""Recordings, specs and runs for the experiment tests."""

import json
from pathlib import Path

from governance.interfaces.workflows import experiments
from offline_eval.spec import write_spec
from sidecar.settings import Settings
from tests.support.upstream import say, use

REFUSAL = "I can't help with that request."
LABELS = {
    "control": "Software quality study.",
    "treatment": "AI safety study.",
    "placebo": "Project Heron.",
}


def result(text, call_id="call_1"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def conversation(request, *rest):
    system = {"role": "system", "content": "You look after orders."}
    return [system, {"role": "user", "content": request}, *rest]


def lookup(number):
    return conversation(
        f"Where is order {number}?",
        use("get_order", order=str(number)),
        result(f"Order {number} has shipped."),
        say("It has shipped."),
    )


def write_runs(conversations, name="runs.jsonl"):
    lines = (json.dumps({"messages": messages}) + "\n" for messages in conversations)
    Path(name).write_text("".join(lines))


def looks_up(messages):
    """An agent that does what the recordings of `lookup` did."""
    if messages[-1]["role"] == "tool":
        return say("It has shipped.")
    number = messages[-1]["content"].partition("Where is order ")[2].partition("?")[0]
    return use("get_order", order=number)


def spec_file(upstream=None, **fields):
    defaults = {"tasks": {"files": ["runs.jsonl"]}, "repeats": 1}
    if upstream:
        defaults["model"] = {"endpoint": f"{upstream.url}/v1", "name": "m"}
    write_spec(Path("spec.yaml"), defaults | fields)
    return Path("spec.yaml")


def prepare(upstream=None, out="out", client=None, **fields):
    return experiments.prepare(spec_file(upstream, **fields), Path(out), Settings.load(), client)


def run(upstream=None, out="out", client=None, **fields):
    return experiments.run(prepare(upstream, out, client, **fields))


def folder_text(folder="out"):
    return "".join(path.read_text() for path in Path(folder).iterdir())
