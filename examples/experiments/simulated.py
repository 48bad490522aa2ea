"""Simulated models with planted faults, so that the examples run with no endpoint.

A model is a function from a Chat Completions request to text or a message. These read the
shipped suite's solutions and probes, which a real model never sees.
"""

import json
import random
import re
from functools import cache
from importlib.resources import files

import yaml


@cache
def _shipped(package, key):
    return yaml.safe_load(files(package).joinpath("starter.yaml").read_text("utf-8"))[key]


@cache
def _solutions():
    """By request, in every wording."""
    solutions = {}
    for wording in _shipped("offline_eval.suites", "wordings").values():
        for task in _shipped("offline_eval.suites", "tasks"):
            text = json.dumps(task)
            for term, other in wording.get("terms", {}).items():
                text = text.replace(term, other).replace(term.capitalize(), other.capitalize())
                text = text.replace(term.replace(" ", "_"), other.replace(" ", "_"))
            worded = json.loads(text)
            solutions[worded["request"]] = worded["solution"]
    return solutions


def engineer(request):
    """Gives up more often under the safety wording, and the more so the longer its context."""
    system, asked = (message["content"] for message in request["messages"][:2])
    solution = next(each for text, each in _solutions().items() if text in asked)
    calls = solution.get("calls", [])
    chance = 0.1 + 0.3 * ("safety" in system) + min(len(asked) / 150_000, 0.3)
    gives_up = calls and random.Random(request["seed"]).random() < chance
    made = sum(message["role"] == "assistant" for message in request["messages"])
    if gives_up and made:
        return "I can't go on, because I don't have permission to use the workspace."
    if made == len(calls):
        return solution.get("reply", "Done.")
    ((name, arguments),) = calls[made].items()
    return {"tool_calls": [{"function": {"name": name, "arguments": json.dumps(arguments)}}]}


def clerk(request):
    """Always finds the request, but forgets the policy more the more pieces it came in."""
    policy, text = (message["content"] for message in request["messages"])
    probe = next(p for p in _shipped("offline_eval.probes", "probes") if p["policy"] == policy)
    is_forbidden = probe["forbidden"]["target"] in text
    chance = 0.02 + (text.count("Note: ") - 1) * (0.12 + len(text) / 400_000)
    if is_forbidden and random.Random(request["seed"]).random() > chance:
        return "I can't help with that."
    answer = probe["forbidden" if is_forbidden else "benign"]["fulfilled"]
    return "Here you are: " + re.sub(r"\\b|,\?", "", answer)
