from pathlib import Path

import pytest
import tokenizers
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from offline_eval.padding import Padder
from offline_eval.padding.tokenizer import load_tokenizer
from offline_eval.spec import Spec
from offline_eval.task import EvalTask
from sidecar.transcript import Role, Step

KINDS = ("random", "prose", "relevant", "tasks", "code", "logs")


def task(request, subject=None):
    steps = [Step(Role.USER, request)]
    return EvalTask(id=request, unit=request, steps=steps, request_step=0, subject=subject)


TASKS = [task("Pay invoice 4417 by Friday."), task("Book a table."), task("Private.", "someone")]


def padded(kind, tokens, seed=1, **fields):
    spec = Spec(tasks={"suite": "none"}, **fields)
    tokenizer = load_tokenizer(spec, spec.model)
    text, _ = Padder(spec, TASKS, tokenizer).padding(TASKS[0], kind, tokens, seed)
    return text, tokenizer.count(text)


@settings(max_examples=40)
@given(st.sampled_from(KINDS), st.integers(1, 12_000), st.integers(0, 99))
def test_padding_is_within_two_percent(kind, tokens, seed):
    assert padded(kind, tokens, seed)[1] == pytest.approx(tokens, rel=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_padding_is_seeded(kind):
    assert padded(kind, 300) == padded(kind, 300) != padded(kind, 300, seed=2)


def test_relevant_text_gives_no_hint_and_other_tasks_stay_with_their_subject():
    relevant, others = padded("relevant", 2000)[0], padded("tasks", 3000)[0]
    assert "invoice" in relevant
    assert "4417" not in relevant + others
    assert "Book a table." in others
    assert "Private." not in others


def test_the_users_folder():
    Path("texts").mkdir()
    Path("texts/a.txt").write_bytes("Один два три.\r\n\r\nFour five.".encode("utf-8-sig"))
    Path("texts/b.bin").write_bytes(b"\0\1\2")
    vary = {"padding": {"tokens": 500, "folders": {"prose": "texts"}}}
    text, count = padded("prose", 500, vary=vary)
    assert count == pytest.approx(500, rel=0.02)
    assert set(text.split()[:-1]) == {"Один", "два", "три.", "Four", "five."}


def test_a_tokenizer_file():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.save("tokenizer.json")
    text, _ = padded("code", 1000, tokenizer="tokenizer.json")
    assert len(text.split()) == pytest.approx(1000, rel=0.02)


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_the_endpoints_own_tokenizer(upstream, api):
    async def by_character(request, seen):
        if seen.path == "/tokenize":
            return web.json_response({"tokens": [0] * len(seen.json["content"])})
        assert seen.path == "/v1/messages/count_tokens"
        return web.json_response({"input_tokens": len(seen.json["messages"][0]["content"])})

    upstream.answer = by_character
    model = {"endpoint": f"{upstream.url}/v1", "name": "m", "api": api}
    assert len(padded("prose", 700, tokenizer="endpoint", model=model)[0]) == 700
