"""Policies and experiments share one reader."""

from pathlib import Path

import pytest

from offline_eval.spec import load_spec
from offline_eval.suites.schemas import Item
from sidecar.errors import InputError
from sidecar.inputs.documents import read_document
from sidecar.policy import load_policy

SPEC = "tasks: {suite: starter}\n"


def saved(text):
    Path("f.yaml").write_bytes(text.encode())
    return Path("f.yaml")


@pytest.mark.parametrize("load", [load_policy, load_spec])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("name: Fix order #12 first", "a # cuts the text after 'Fix order'"),
        ("name: !include name.txt", "must be in quotes"),
        ("name: *everything", "must be in quotes"),
        ("name: \x1b[0m", "control character U\\+001B"),
        ("NAME: b", "given twice"),
        ("name: " + "[" * 5000, "nested more than 50"),
        ("name: &a [*a]", "nested more than 50"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_names_its_line(load, line, message):
    with pytest.raises(InputError, match=f"f.yaml, line 2: .*{message}"):
        load(saved(f"Name: a\n{line}\n"))


def test_a_pasted_policy_reads_like_a_clean_one():
    rule = "{<<: [{tools: 404}, {tools: x, action: hold}], id: 1.10} # 1 rule"
    (rule,) = load_policy(saved(f"```yaml\r\nrules:\r\n\xa0 - {rule}\r\n```")).rules
    assert (rule.id, rule.tools, rule.action) == ("1.10", ("404",), "hold")


def test_a_number_keeps_its_spelling_only_as_text():
    text = "model: {name: 4.10, temperature: 0.50, parameters: {top_p: 0.90, n: +1}}"
    model = load_spec(saved(SPEC + text)).model
    assert (model.name, model.temperature) == ("4.10", 0.5)
    assert [(type(each), each) for each in model.parameters.values()] == [(float, 0.9), (int, 1)]
    item = read_document(saved("{called: pay, with: {amount: 12.50}}")).read_as(Item)
    assert item.arguments == {"amount": "12.5"}


def test_a_point_that_may_mark_thousands_is_refused():
    with pytest.raises(InputError, match=r"line 2: .*8\.000 can be read in two ways"):
        load_spec(saved(SPEC + "vary: {padding: {tokens: [0, 8.000]}}"))
