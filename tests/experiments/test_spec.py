from pathlib import Path

import pytest

from governance.interfaces.workflows import experiments
from offline_eval.arms import arms_of
from offline_eval.spec import load_spec
from sidecar.errors import InputError
from sidecar.settings import Settings
from tests.experiments.helpers import lookup, write_runs

HEAD = 'tasks: {files: [runs.jsonl]}\nmodel: {endpoint: "http://127.0.0.1:9/v1", name: m}\n'


def prepared(text):
    write_runs([lookup(1)])
    Path("spec.yaml").write_text(text)
    return experiments.prepare(Path("spec.yaml"), Path("out"), Settings.load())


@pytest.mark.parametrize(
    ("text", "line", "mend"),
    [
        (HEAD + "repeets: 3", 3, "Did you mean repeats?"),
        (HEAD + "repeats: many", 3, "whole number"),
        (HEAD + "repeats: 0", 3, "greater than or equal to 1"),
        (HEAD + "seed: 1\nseed: 2", 4, "Keep one"),
        (HEAD + "vary:\n\tlabel: x", 4, "spaces, not tabs"),
        (HEAD + "vary: {padding: {tokens: [0, 1\nseed: 2", 3, "Close the bracket"),
        (HEAD + "vary:\n  padding:\n    tokens: 9\n    kinds: [randum]", 6, "Did you mean random?"),
        (HEAD + "vary:\n  padding: {tokens: [0,8,000]}", 4, "8000 or 8k"),
        (HEAD + "vary:\n  padding: {tokens: 2M}", 4, "1000000"),
        (HEAD + "vary:\n  padding:\n    tokens: 9\n    positions: [middle]", 6, "before, after"),
        (HEAD + "vary:\n  label: {treatment: x}", 4, "give a control"),
        (HEAD + "vary:\n  label: wordings", 4, "only suites have wordings"),
        (HEAD + "vary:\n  label:\n    control:\n    b: {terms: {zebra: gnu}}", 6, "no task holds"),
        (HEAD + "vary:\n  label:\n    control:\n    b: {terms: {order: orders}}", 6, "differ in"),
        (HEAD + "vary:\n  label:\n    control:\n    b: {terms: {order: big box}}", 6, "one word"),
        (HEAD + "vary: {model: [a, b]}\nprimary: {control: a, treatment: c}", 4, "names no arm"),
        (HEAD + "primary: {metric: refusals}", 3, "Did you mean refusal?"),
        (HEAD + "budget: {cost: 5}", 3, "price"),
        (HEAD + "budget: 100", 3, "Its keys are: calls, tokens, cost."),
        (HEAD + "concurrency: 4", 3, "Move it under limits."),
        (HEAD + "vary:\nlabel: {control: a, treatment: b}", 4, "Move it under vary."),
        (HEAD + "vary:\n  repeats: 2", 4, "Move it to the top level."),
        (HEAD + "vary: {padding: {tokens: [0, 12,500]}}", 3, "Write 12500"),
        (HEAD + "vary:\n  label: {control: a, treatment: Heron, phase two}", 4, "in quotes"),
        (HEAD + "primary: {margin: 5%}", 3, "0.05, not 5%"),
        (HEAD + "primary: {metric: rubric}", 3, "Add `judges.rubric`"),
        (HEAD + "tokenizer: estimated", 3, "Did you mean estimate?"),
        (HEAD + "replay: {answers: {get_ordr: Sent.}}", 3, "Did you mean get_order?"),
        (HEAD.replace("]}", "], should_refuse: refunds}"), 1, "no task's id or category"),
        (HEAD + "replay: {stub: nowhere.py:f}", 3, "doesn't exist"),
        (HEAD + "tokenizer: runs.json", 3, "doesn't exist"),
        (HEAD.replace("runs.jsonl", "gone.jsonl"), 1, "doesn't exist"),
        (HEAD.replace("files: [runs.jsonl]", "suite: startr"), 1, "Did you mean starter?"),
        (HEAD.replace("http://", ""), 2, "must be a URL"),
        (HEAD.replace("name: m", "name: m, api_key: sk-secret"), 2, "api_key_env"),
        (HEAD.replace("name: m", "name: m, api_key_env: sk-secret"), 2, "not the key"),
        ("tasks: {files: [runs.jsonl]}\nmodel: {name: m}", 2, "needs an endpoint"),
        ("tasks: {traffic: {since: lately}}", 1, "an age such as 7d"),
    ],
)
def test_a_wrong_spec_names_its_line_and_the_mend(text, line, mend):
    with pytest.raises(InputError) as caught:
        prepared(text)
    assert (caught.value.path.name, caught.value.line) == ("spec.yaml", line)
    assert mend in caught.value.cause
    assert "sk-secret" not in str(caught.value)
    assert not Path("out").exists()


@pytest.mark.parametrize("text", ["", "[" * 5000, "a: &a [*a]", "\0\1", "- 1"])
def test_what_is_no_spec_is_an_input_error(text):
    with pytest.raises(InputError):
        prepared(text)


def test_an_ordinary_file_reads_like_a_clean_one():
    clean = prepared(HEAD + "vary: {padding: {tokens: [0, 8000], kinds: [prose]}}").spec
    text = (
        f"```yaml\n{HEAD}Vary:\n\xa0 Padding:\xa0{{Tokens: [0, 8k], kinds: Unrelated}}\nseed:\n```"
    )
    Path("spec.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert load_spec(Path("spec.yaml")).model_dump() == clean.model_dump()


def test_commas_without_spaces_and_empty_values_are_no_mistake():
    vary = "{padding: {tokens: [0,100,300]}, system_prompt: {fix: Try., current: }}"
    spec = prepared(HEAD + f"vary: {vary}").spec
    assert spec.vary.padding.tokens == [0, 100, 300]
    assert list(spec.vary.system_prompt) == ["fix", "current"]


def test_arms_are_the_product_and_no_padding_is_one():
    padding = "{tokens: [0, 10, 20], kinds: [random, code], positions: [before, after]}"
    spec = prepared(HEAD + f"vary: {{reasoning_effort: [low, high], padding: {padding}}}").spec
    names = [arm.name for arm in arms_of(spec)]
    assert len(set(names)) == 2 * (1 + 2 * 2 * 2)
    assert names[0] == "reasoning_effort=low,tokens=0"


def test_a_key_stays_with_its_own_endpoint():
    head = HEAD.replace("name: m", "name: m, api_key_env: OURS")
    models = '{old: m, new: n, other: {endpoint: "http://127.0.0.1:10/v1"}}'
    arms = prepared(head + f"vary: {{model: {models}}}").arms
    assert [arm.model.api_key_env for arm in arms] == ["OURS", "OURS", None]
