"""Every kind of file becomes text in the same way."""

import json
from pathlib import Path

import pytest

from sidecar.errors import InputError
from sidecar.inputs.text import decode_chunks, read_text
from sidecar.policy import load_policy
from tests.files.logs import chat, read
from tests.policy.steps import call

POLICY = "rules:\n  # Don’t touch these.\n  - {id: pay, when: args.folder == 'Gehälter'}\n"


def saved(data, name="f.yaml"):
    Path(name).write_bytes(data)
    return Path(name)


def with_windows_apostrophe(text, encoding="utf-8"):
    return text.encode(encoding).replace("’".encode(), b"\x92")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_rule_holds_in_every_encoding(encoding):
    policy = load_policy(saved(POLICY.encode(encoding)))
    assert policy.check(call("open", folder="Gehälter"), []).rule == "pay"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_windows_apostrophe_in_a_utf8_policy_is_refused_with_its_line(encoding):
    with pytest.raises(InputError, match=r"f\.yaml, line 2: .*another encoding"):
        load_policy(saved(with_windows_apostrophe(POLICY, encoding)))


@pytest.mark.parametrize("text", ["„Gruß“", "«\xa0été\xa0»", "é", "5 €"])
def test_windows_text_that_resembles_utf8_is_read(text):
    assert read_text(saved(text.encode("cp1252")), 100) == text


@pytest.mark.parametrize("text", ["GehÃ¤lter", "<meta charset=cp1252> ä", "\x1b[32ma\x1b[0m\n" * 9])
def test_utf8_is_read_as_it_is(text):
    assert read_text(saved(text.encode()), 1000) == text


def test_utf8_after_a_stray_byte_isnt_garbled():
    assert "".join(decode_chunks([b"Don\x92t\n", "Gehälter".encode()])) == "Don’t\nGehälter"


def test_a_log_loses_only_the_record_with_the_stray_byte():
    records = (json.dumps(chat(text), ensure_ascii=False) for text in ("ä", "Don’t", "ö"))
    tasks, [error] = read(saved(with_windows_apostrophe("\n".join(records)), "a.jsonl"))
    assert [task.transcript.steps[1].text for task in tasks] == ["ä", "ö"]
    assert error.line == 2 and "another encoding" in error.cause
