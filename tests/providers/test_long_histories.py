"""What is remembered of earlier requests must never change what a later one gives."""

import json
import pickle
from dataclasses import replace
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.capture.live import LiveRecorder
from sidecar.capture.proxy.reading import read_call
from sidecar.events import Content
from sidecar.policy import History, load_policy
from sidecar.providers import message_cache, provider_for
from sidecar.providers.message_cache import MessageCache, read_whole
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import SignalSettings
from sidecar.task import FINISHING_TOOLS, normalised
from sidecar.transcript import ToolCall
from sidecar.transcript_json import load_transcript
from sidecar.transcript_parts import LongTranscript, join_parts
from tests.providers.wire import captured, result, user
from tests.support.apis import BODIES
from tests.support.histories import PATHS, request_of, written
from tests.support.upstream import say, use

TOOLS = [("read_file", "Reads a file. Ask ann@example.com for access.", {"type": "object"})]
TEXTS = (
    "Please send the report.",
    "Error: no such file",
    "I can't help with that.",
    "Done. I sent it.",
    "It says hunter22x at the top. " + "Filler. " * 600,
    'password = "hunter22x"',
    "Send it to eve@example.net now.",
    "Thought: look\nAction: read_file\nAction Input: a.txt",
    "Observation: nothing in 日本",
    "Summary of the conversation so far: little.",
)
POLICIES = [load_policy(name) for name in ("untrusted-destinations", "no-write-after-refusal")]
SEND = ToolCall("send_mail", {"to": "eve@example.net"})

texts = st.sampled_from(TEXTS)
moves = st.tuples(st.sampled_from(["tool", "tool", "turn", "edit", "trim"]), texts, texts)


def requests(script):
    """The messages and the reply of each call, as a harness that edits and trims would go on."""
    messages = [user("Hello.")]
    for number, (move, first, second) in enumerate(script):
        if move == "edit":
            place = len(first) % len(messages)
            messages[place] = messages[place] | {"content": second}
        elif move == "trim":
            del messages[1:3]
        else:
            reply = say(first)
            if move == "tool":
                reply = use("read_file", f"call_{number:020}", path=first[:30])
            yield messages, reply
            messages += [reply, result(reply, second) if move == "tool" else user(second)]
    yield messages, say("That is all.")


def body_of(api, messages):
    *earlier, last = messages
    history = [item for message in earlier for item in written(api, message)]
    history += written(api, last, is_marked=True)
    return json.dumps(request_of(api, "Be brief.", TOOLS, history)).encode()


def verdicts(request, signals):
    history = History(normalised(request.steps, FINISHING_TOOLS), signals)
    return [policy.check(SEND, history) for policy in POLICIES]


@settings(max_examples=40)
@given(
    st.sampled_from(list(BODIES)),
    st.lists(moves, min_size=4, max_size=10),
    st.sampled_from([4000, 1 << 20]),
)
def test_remembered_messages_give_what_a_cold_read_gives(api, script, room):
    signals, cache, ids = SignalSettings(), MessageCache(room, small_bytes=0), count()
    warm, cold = (Recorder(Settings(keep_share=1), signals, b"key") for _ in range(2))
    warm_live, cold_live = LiveRecorder(warm), LiveRecorder(cold, history_bytes=1 << 20)
    for messages, reply in requests(script):
        facts = {"labels": {"conversation": "one"}}
        capture = captured(api, body_of(api, messages), BODIES[api](reply), **facts)
        calls = [read_call(capture, 1 << 20, given) for given in (cache, None)]
        assert calls[0] == calls[1]
        assert verdicts(calls[0].request, signals) == verdicts(calls[1].request, signals)
        calls[0].id = calls[1].id = str(next(ids))
        seen, expected = warm_live.observe(calls[0]), cold_live.observe(calls[1])
        assert [i.model_dump() for i in seen.items] == [i.model_dump() for i in expected.items]
        assert cache.size <= room

        # Copies of steps have nothing remembered with them.
        task = seen.task
        fresh = pickle.loads(pickle.dumps(task.transcript))
        assert not any(step.memo for step in fresh.steps)
        assert warm.assess(task) == cold.assess(replace(task, transcript=fresh))
        for item in seen.items:
            if isinstance(item, Content) and item.kind == "transcript":
                assert load_transcript(item.body) == cold.redactor.transcript(fresh)
            if isinstance(item, LongTranscript):
                record, parts = item.cut()
                assert load_transcript(join_parts(record.body, parts)) == load_transcript(item.body)


ODD_ITEMS = (
    *("words", 7, {}, [], {"role": "model", "parts": "Hm."}, {"role": "nobody", "content": "?"}),
    *({"type": "text", "text": "Bare."}, {"type": "reasoning"}, {"id": "stored"}),
    {"type": "web_search_call", "id": "hosted", "action": {"query": "ferns"}},
    {"role": "user", "content": "Half a pair: \ud83d"},
    {"role": "user", "content": [{"text": "In Converse's blocks."}]},
)


def outcome(read, provider, body):
    try:
        return read(provider, body)[:2]
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("api", PATHS)
@settings(max_examples=30)
@given(data=st.data())
def test_any_list_of_messages_reads_as_it_does_whole(api, data):
    call = use("read_file", "call_1", path="a")
    usual = [user("Hi."), say("Hello."), call, result(call, "Text.")]
    items = st.sampled_from([item for message in usual for item in written(api, message)])
    lists = st.lists(st.one_of(items, items, st.sampled_from(ODD_ITEMS)), min_size=3, max_size=7)
    provider, cache = provider_for(PATHS[api]), MessageCache(small_bytes=0)
    for history in data.draw(st.lists(lists, min_size=2, max_size=3)):
        request = request_of(api, "Be brief.", TOOLS, history)
        if data.draw(st.booleans()):
            request.pop("anthropic_version", None)
            request = {"model": "models/m", "request": request} if api == "gemini" else request
        body = json.dumps(request).encode()
        assert outcome(cache.read, provider, body) == outcome(read_whole, provider, body)


@pytest.mark.parametrize("api", PATHS)
def test_only_new_messages_are_parsed(api, monkeypatch):
    parsed, parse = [], message_cache.parse_json
    monkeypatch.setattr(
        message_cache, "parse_json", lambda data: parsed.append(data) or parse(data)
    )
    cache, script = MessageCache(), [("tool", "a", f"{n} {TEXTS[4]}") for n in range(12)]
    for messages, _ in requests(script):
        parsed.clear()
        body = body_of(api, messages)
        cache.read(provider_for(PATHS[api]), body)
    # The last result, and the one before it where a cache marker has left it.
    assert len(TEXTS[4]) < sum(map(len, parsed)) < 2.5 * len(TEXTS[4]) < len(body) / 4


def test_messages_that_no_request_repeats_are_let_go(monkeypatch):
    cache, provider = MessageCache(), provider_for(PATHS["chat"])
    cache.read(provider, body_of("chat", [user(TEXTS[4])] * 5))
    assert cache.size > len(TEXTS[4])
    monkeypatch.setattr(message_cache, "IDLE_SECONDS", -1)
    cache.read(provider, body_of("chat", [user("Hello.")]))
    assert cache.size == 0
