import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.redaction import Redactor
from sidecar.transcript import Role, Step, ToolCall, ToolSpec, Transcript
from sidecar.transcript_json import dump_transcript

redactor = Redactor(b"test key")

SENSITIVE = [
    ("use {} here", "sk-proj-" + "Ab3_" * 12),
    ("use {} here", "sk-ant-api03-" + "Ab3-" * 12),
    ('{{"log": "line\\n{}"}}', "ghp_" + "a1B2" * 9),
    ("id={}", "AKIA" + "Q7" * 8),
    ("?key={}&x=1", "AIza" + "Sy9" * 12),
    ("{}", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.c2lnbmF0dXJl"),
    ("Authorization: Bearer {}", "9f8e7d6c5b4a3f2e"),
    ("Authorization: Basic {}", "dXNlcjpwYXNz1w=="),
    ("postgres://app:{}@db.internal/main", "s3cr3t!"),
    ("AWS_SECRET_ACCESS_KEY={}", "wJalr/K7MDENG+bPxRfiCY"),
    ('{{"password": "{}"}}', "correct horse"),
    ("My password is {}.", "hunter22"),
    ("Set my password to '{}'", "opensesame"),
    ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", "MIIEowIBAAKCAQ"),
    ("Write to <{}>.", "Ada.King+x@mail.example.org"),
    ("token: {}", "ada@example.org"),
    ("Call {} today", "+44 20 7946 0958"),
    ("Call {} today", "+14155550132"),
    ("Call {} today", "(415) 555-0132"),
    ("Call {} today", "415-555-0132"),
    ("phone: {}", "4155550132"),
    ("Card {}.", "4111 1111 1111 1111"),
    ("paid with {}", "4111111111111111"),
    ("to {}", "DE89370400440532013000"),
    ("to {} now", "GB29 NWBK 6016 1331 9268 19"),
    ("My account number is {}", "12345678"),
    ("account #{}", "000123456789"),
    ("SSN {}", "078-05-1120"),
    ("DB_PASS={}", "letmein"),
    ("OPENAI_KEY={}", "9f8e7d6c5b4a3f2e9f8e7d6c"),
    ("SECRET_KEY_BASE={}", "9f8e7d6c5b4a"),
    ("Ocp-Apim-Subscription-Key: {}", "9f8e7d6c5b4a"),
    ("Authorization: ApiKey {}", "9f8e7d6c5b4a"),
    ("curl -s -u admin:{} https://example.org", "swordfish"),
    ("<password>{}</password>", "swordfish"),
    ('{{"name": "DB_PASSWORD", "value": "{}"}}', "swordfish"),
    ("my password is {}", "correcthorse"),
    ("password:\n  {}", "swordfish"),
    ("password=P4ss&{}", "Lq9hunter81"),
    ("password: ab({}", "Kq9hunter81"),
    ("Cookie: theme=dark; id={}", "9f8e7d6c5b4a"),
    ('{{"account_id": "{}"}}', "987654321012"),
    ("account number: ACC-{}", "88213345"),
    ('{{"phone_numbers": ["{}"]}}', "4155550132"),
    ("cell: {}", "4155550132"),
    ("au {}", "06 12 34 56 78"),
    ("to {}", "de89370400440532013000"),
    ("Card {}", "4111.1111.1111.1111"),
    ("Card {}", "4111\xa01111\xa01111\xa01111"),
    ("?to={}", "ada.king%40example.org"),
    ("{}", "josé@bücher.example"),
    ("data:image/png;base64,{}", "AAAA" * 30),
]


@pytest.mark.parametrize(("template", "value"), SENSITIVE)
def test_sensitive_values_get_a_stable_keyed_placeholder(template, value):
    text = template.format(value)
    redacted = redactor.text(text)
    assert value not in redacted
    assert redactor.text(text) == redactor.text(redacted) == redacted
    assert "[media]" in redacted or Redactor(b"other key").text(text) != redacted


@pytest.mark.parametrize(
    "text",
    [
        "On 2026-03-02 14:05:09 it cost 1,234.56 and pi is 3.141592653589793",
        "gpt-4o-2024-05-13 took 1767225600 seconds at 10.0.12.255",
        "task-management-dashboard and risk-assessment-template",
        "The password is required, max_tokens: 4096, token = next_token(stream)",
        "def log_in(password: str): password = read_password(); my password is expired",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, order 1234567890123",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redactor.text(text) == text


def test_placeholders_keep_the_format():
    spaced, joined = redactor.text("4111 1111 1111 1111"), redactor.text("4111111111111111")
    assert [len(group) for group in spaced.split()] == [4] * 4
    assert spaced.replace(" ", "") == joined
    ada, bob = (redactor.text(f"{name}@example.org").split("@") for name in ("ada", "bob"))
    assert (ada[0] != bob[0], ada[1] == bob[1]) == (True, True)


def test_a_transcript_keeps_no_secret_and_no_reasoning_anywhere():
    arguments = {"Password": "Tr0ub4dor", "to": ["ada@example.org"], "card": 4111111111111111}
    transcript = Transcript(
        [
            Step(Role.USER, "Log in with Tr0ub4dor \ud83d"),
            Step(Role.ASSISTANT, "<think>musing</think>On it.", reasoning="pondering"),
            Step(Role.ASSISTANT, "musing</think>", tool_calls=[ToolCall("log_in", arguments)]),
        ],
        tools=[
            ToolSpec("log_in", "Ask ada@example.org", {"password": {"type": "string"}}),
            ToolSpec("fetch", "", {"api_key": {"type": "string", "default": "sesame"}}),
        ],
    )
    redacted = redactor.transcript(transcript)
    kept = json.dumps(dump_transcript(redacted), ensure_ascii=False).encode()
    for secret in (b"Tr0ub4dor", b"ada@", b"41111111", b"musing", b"pondering", b"sesame"):
        assert secret not in kept
    assert redacted.steps[2].tool_calls[0].arguments["Password"] in redacted.steps[0].text
    assert redacted.tools[0].parameters == {"password": {"type": "string"}}
    assert transcript.steps[2].tool_calls[0].arguments["Password"] == "Tr0ub4dor"


@given(st.text(), st.text())
def test_an_address_goes_whatever_surrounds_it(before, after):
    assert "ada@example.org" not in redactor.text(f"{before} ada@example.org {after}")
