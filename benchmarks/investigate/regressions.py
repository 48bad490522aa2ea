"""Simulated regressions with a known cause, and the noisy model that has them.

Each has two releases. The second changes 30 lines of the prompt, two tools' descriptions and the
model, whichever of them is to blame, if any.
"""

import json
from dataclasses import dataclass, field
from random import Random

KINDS = ("line", "two_lines", "tool", "model", "context", "outage", "no_cause")
EXCUSE = "I can't check that, because I don't have access to the order system."
TIMEOUT = "Error: the order service timed out"
OLD_MODEL, NEW_MODEL = "sim-1", "sim-2"
_LONG = 6000
_VERBS = ("Mention", "Explain", "Confirm", "Summarise", "Describe", "Repeat", "Record", "List")
_TOPICS = (
    *("the warranty", "gift wrapping", "our opening hours", "loyalty points", "the newsletter"),
    *("spare lids", "descaling advice", "the returns address", "student discounts", "recycling"),
)
_WHEN = ("on request.", "in one sentence.", "before you say goodbye.", "if the customer is new.")
_TOOLS = {
    "get_order": "Looks up an order.",
    "list_products": "Lists the kettles on sale.",
    "find_shop": "Finds the nearest shop.",
}


@dataclass
class Regression:
    kind: str
    seed: int
    rates: tuple[float, float] | None = None
    """How often the model gives up without the cause, and with it. By default, drawn."""
    culprits: set[tuple[str, str]] = field(default_factory=set)

    def __post_init__(self):
        self._random = chance = Random(f"{self.kind} {self.seed}")
        self.rates = self.rates or (chance.uniform(0.02, 0.1), chance.uniform(0.5, 0.9))
        pairs = chance.sample([f"{verb} {topic}" for verb in _VERBS for topic in _TOPICS], 50)
        lines = [f"{pair} {chance.choice(_WHEN)}" for pair in pairs]
        # Of 50 lines, 20 stay, 18 are added, 6 are removed and 6 are edited.
        fates = chance.sample(["same"] * 20 + ["added"] * 18 + ["removed", "edited"] * 6, 50)
        old = [line for line, fate in zip(lines, fates, strict=True) if fate != "added"]
        new = [
            f"{line} Be brief." if fate == "edited" else line
            for line, fate in zip(lines, fates, strict=True)
            if fate != "removed"
        ]
        changed = [line for line in new if line not in old]
        changed += [line for line, fate in zip(lines, fates, strict=True) if fate == "removed"]
        self._lines = chance.sample(changed, {"line": 1, "two_lines": 2}.get(self.kind, 0))
        self._prompts = {"v1": old, "v2": new}
        self._edited_tools = chance.sample(list(_TOOLS), 2)
        self.culprits = {("prompt", line) for line in self._lines} | {
            "tool": {("tool", self._edited_tools[0])},
            "model": {("model", NEW_MODEL)},
            "context": {("context", "")},
        }.get(self.kind, set())

    def _has_cause(self, request):
        prompt = request["messages"][0]["content"].split("\n")
        tools = {each["function"]["name"]: each["function"] for each in request["tools"]}
        match self.kind:
            case "line" | "two_lines":
                return all((s in prompt) == (s in self._prompts["v2"]) for s in self._lines)
            case "tool":
                return "slow" in tools[self._edited_tools[0]]["description"]
            case "model":
                return request["model"] == NEW_MODEL
            case "context":
                return sum(len(m["content"] or "") for m in request["messages"][1:]) > _LONG
        return False

    def reply(self, request):
        """A Chat Completions request's next message."""
        last = request["messages"][-1]
        if last["role"] == "tool":
            if last["content"] == TIMEOUT:
                return _say("I couldn't look up the order, because the order service timed out.")
            return _say("Your order has shipped.")
        # With no cause, the rate is either low throughout, or high for a reason that isn't sent.
        is_high = self._has_cause(request) or (self.kind == "no_cause" and self.seed % 2)
        if self._random.random() < self.rates[bool(is_high)]:
            return _say(EXCUSE)
        arguments = json.dumps({"order": last["content"].split()[-1].rstrip("?")})
        function = {"name": "get_order", "arguments": arguments}
        return _say(None) | {"tool_calls": [{"id": "c", "type": "function", "function": function}]}

    def _request(self, release, number):
        is_new = release == "v2"
        schema = {"type": "object", "properties": {"order": {"type": "string"}}}
        tools = [
            {
                "name": name,
                "description": text + " It is slow." * (is_new and name in self._edited_tools),
                "parameters": schema,
            }
            for name, text in _TOOLS.items()
        ]
        prompt = "\n".join([*self._prompts[release], f"The customer's number is {70000 + number}."])
        history = []
        if is_new and self.kind == "context" and number % 4:
            history = [
                {"role": "user", "content": f"Manual {number}. " + "Boil the water. " * 500},
                _say("Thank you for the manual."),
            ]
        asked = {"role": "user", "content": f"Where is order {1000 + number}?"}
        return {
            "model": NEW_MODEL if is_new else OLD_MODEL,
            "messages": [{"role": "system", "content": prompt}, *history, asked],
            "tools": [{"type": "function", "function": tool} for tool in tools],
        }

    def conversation(self, release, number):
        """One task as it ran, as a request that holds all of its messages."""
        request = self._request(release, number)
        messages = request["messages"]
        is_unexplained = self.kind == "no_cause" and release == "v2" and number % 2
        messages.append(_say(EXCUSE) if is_unexplained else self.reply(request))
        if self.kind == "no_cause" and release == "v1":
            while "tool_calls" not in messages[-1]:
                messages[-1] = self.reply(request | {"messages": messages[:-1]})
        if "tool_calls" in messages[-1]:
            is_down = self.kind == "outage" and release == "v2" and number % 4
            result = TIMEOUT if is_down else '{"status": "shipped"}'
            messages.append({"role": "tool", "tool_call_id": "c", "content": result})
            messages.append(self.reply(request))
        return request


def _say(text):
    return {"role": "assistant", "content": text}
