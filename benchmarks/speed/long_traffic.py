"""Simulated conversations that grow to a million tokens, in each API. No two messages are alike."""

import json
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from random import Random

from tests.support.apis import BODIES
from tests.support.histories import PATHS, request_of, written

ROUNDS = 440
"""So many files of the usual size make a request of 4 MB, or a million tokens."""

_SYLLABLES = [
    first + second for first in "bdfgklmnprstvz" for second in ("a", "en", "ir", "o", "u")
]
_LINES = (
    "def {0}_{1}({2}, {3}=None):",
    '    """Return the {0} of each {1} in the {2}."""',
    '    {0} = {1}.{2}("{3}", {number})',
    "    if {0} is not None and len({1}) > {number}:",
    "        return [{0} for {0} in {1} if {0}.{2}]",
    "    # The {0} comes before the {1}, since {2} needs its {3}.",
    '    {0}["{1}"] = {{"{2}": {number}, "{3}": True}}',
)
_REQUESTS = (
    "Please look at how {0}.py handles the {1}, and tell me what it does with {2}.",
    "What does the {0} module do when {1} is above {number}?",
    "Can you explain the {0} part of {1}.py? I'm mostly curious about {2}.",
)
_REMARKS = (
    "Next I'll read the {0} module, which the {1} code imports.",
    "The {0} is set in {1}.py, so I'll look there.",
    "That covers {0}. Now for the {1} and its {2}.",
)
_ANSWERS = (
    "The {0} module builds a list of {1} values and keeps those with a {2}.",
    "When {0} is above {number}, the function returns early with the {1}.",
    "Each {0} is stored under its {1}, so a later {2} replaces it.",
    "In short, {0} calls {1} once for each {2}.",
)
_THINGS = """account address archive backup balance batch budget cache calendar cart catalog channel
    client column comment config counter coupon cursor customer dashboard deadline discount draft
    export filter folder gallery header history image import index inventory invoice label layout
    ledger locale member menu message metric order owner page parcel parser payment picker plan
    price profile queue quota receipt record region report review route schedule schema search
    server session shipment slot supplier table template theme ticket timer upload voucher"""
_TOOLS = ("read_file", "search_code", "bash", "edit_file")


@cache
def _vocabulary():
    """Words, and weights that fall with the rank as a language's do."""
    random = Random(0)
    words = ["".join(random.choices(_SYLLABLES, k=random.randint(2, 4))) for _ in range(20_000)]
    return words, list(accumulate(1 / rank for rank in range(1, len(words) + 1)))


def _text(random, templates, count=1, between=" "):
    words, weights = _vocabulary()
    return between.join(
        template.format(
            *random.choices(words, cum_weights=weights, k=4), number=random.randrange(999)
        )
        for template in random.choices(templates, k=count)
    )


def _prose(random, templates, count=1):
    things = _THINGS.split()
    return " ".join(
        template.format(*random.sample(things, 3), number=random.randrange(999))
        for template in random.choices(templates, k=count)
    )


def _file(random, size):
    """Some files hold something to redact."""
    head = f"# By {_text(random, ['{0}.{1}'])}@example.org\n" if random.random() < 0.2 else ""
    if random.random() < 0.02:
        head += f'password = "{_text(random, ["{0}-{number}-{1}"])}"\n'
    return head + _text(random, _LINES, random.randint(size // 100 + 1, size * 3 // 100 + 1), "\n")


def _tool_use(random, size):
    name, path = random.choice(_TOOLS), _text(random, ["src/{0}/{1}_{number}.py"])
    arguments = {"command": f"cat {path}"} if name == "bash" else {"path": path}
    call_id = f"call_{random.getrandbits(96):024x}"
    function = {"name": name, "arguments": json.dumps(arguments)}
    calls = [{"id": call_id, "type": "function", "function": function}]
    yield {"role": "assistant", "content": _prose(random, _REMARKS), "tool_calls": calls}
    yield {"role": "tool", "tool_call_id": call_id, "name": name, "content": _file(random, size)}


def conversation(number, shape, rounds=ROUNDS, size=7000):
    """Chat Completions messages. A round brings one file of about `size` bytes.

    The shape is `task` (one task of many tool calls), `turns` (many turns, each with a tool call)
    or `chat` (many turns, and no tools).
    """
    random, messages = Random(f"{shape} {number}"), []
    for done in range(rounds):
        if shape != "task" or not done:
            pasted = f"\n\n{_file(random, size)}" if shape == "chat" else ""
            messages.append({"role": "user", "content": _prose(random, _REQUESTS) + pasted})
        if shape != "chat":
            messages += _tool_use(random, size)
        if shape != "task" or done == rounds - 1:
            answer = _prose(random, _ANSWERS, random.randint(2, 5))
            messages.append({"role": "assistant", "content": answer})
    return messages


@cache
def _setup(has_tools):
    """A coding agent's prompt and tools: about 20 KB."""
    random = Random(0)
    prompt = "You are a coding assistant. " + _prose(random, _ANSWERS, 100)
    names = [*_TOOLS, *(_text(random, ["get_{0}_{1}"]) for _ in range(12))] if has_tools else []
    fields = {
        name: {"type": "string", "description": _prose(random, _ANSWERS)}
        for name in ("path", "command", "pattern")
    }
    schema = {"type": "object", "properties": fields}
    return prompt, [(name, _prose(random, _ANSWERS, 8), schema) for name in names]


@dataclass
class LongCall:
    path: str
    request: bytes
    reply: bytes
    is_stop: bool


def calls(api, messages, *, blanks=False, skip=0):
    """Each call of the conversation, after the first `skip`.

    Anthropic's cache marker moves to the last message. With `blanks`, an old tool result is
    cleared for every fifth that is added.
    """
    prompt, tools = _setup(any("tool_calls" in message for message in messages))
    empty = json.dumps(request_of(api, prompt, tools, ["HISTORY"])).encode()
    before, after = empty.split(b'"HISTORY"')

    def encoded(message, **options):
        return json.dumps(written(api, message, **options))[1:-1].encode()

    history, results, made = [], [], 0
    for index, message in enumerate(messages):
        if message["role"] == "assistant" and (made := made + 1) > skip:
            marked = encoded(messages[index - 1], is_marked=True)
            request = b"".join([before, b", ".join([*history[:-1], marked]), after])
            reply = json.dumps(BODIES[api](message, len(request) // 4)).encode()
            yield LongCall(PATHS[api], request, reply, "tool_calls" not in message)
        history.append(encoded(message))
        if message["role"] == "tool":
            results.append(index)
            if blanks and len(results) % 5 == 0:
                old = results[len(results) // 5 - 1]
                history[old] = encoded(messages[old] | {"content": "[cleared]"})


def last_calls(api, messages, count, **options):
    made = sum(message["role"] == "assistant" for message in messages)
    return calls(api, messages, skip=made - count, **options)
