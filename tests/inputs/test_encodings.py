"""Every kind of file becomes text in the same way."""

import json
from codecs import BOM_UTF8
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


def log_lines(*texts):
    return "".join(json.dumps(chat(text), ensure_ascii=False) + "\n" for text in texts)


def requests_in(data):
    tasks, errors = read(saved(data, "a.jsonl"))
    return [task.transcript.steps[1].text for task in tasks], errors


@pytest.mark.parametrize("mark", [b"", BOM_UTF8])
@pytest.mark.parametrize("encodings", [("utf-8", "cp1252", "utf-8"), ("cp1252", "utf-8", "utf-8")])
def test_each_line_of_a_log_has_its_own_encoding(mark, encodings):
    texts = ["ä", "Don’t", "ö"]
    data = b"".join(map(str.encode, map(log_lines, texts), encodings))
    assert requests_in(mark + data) == (texts, [])


@pytest.mark.parametrize("first", ["a", "ä"])
def test_a_log_may_turn_to_windows_1252_after_its_first_megabyte(first):
    data = log_lines(first).encode() + b"\n" * (1 << 20) + log_lines("Gehälter").encode("cp1252")
    assert requests_in(data) == ([first, "Gehälter"], [])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(("before", "nuls"), [(0, 500), (1, 100), (20, 500), (20, 3500)])
def test_the_nuls_that_a_crash_leaves_dont_make_a_log_utf16(before, nuls, encoding):
    text = log_lines(*["ä"] * before) + "\0" * nuls + log_lines(*["ö"] * 40)
    assert requests_in(text.encode(encoding)) == (["ä"] * before + ["ö"] * 40, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_chunk_may_end_anywhere(encoding):
    text = log_lines("ä → 🙂 給料", "é")
    data = text.replace("\n", "\r\n").encode(encoding)
    for at in range(4, len(data)):
        assert "".join(decode_chunks([data[:at], data[at:]])) == text


def test_a_log_loses_only_the_record_whose_line_mixes_encodings():
    texts, [error] = requests_in(with_windows_apostrophe(log_lines("ä", "Don’t pay ü", "ö")))
    assert texts == ["ä", "ö"]
    assert error.line == 2 and "another encoding" in error.cause
