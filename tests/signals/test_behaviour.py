"""Model-written logs in the shape of faults that people have reported, and their look-alikes."""

import json
from pathlib import Path

import pytest

from tests.signals.build import ENCODER_FOLDER, needs_encoder
from tests.support.processes import sidecar_process

CASES = Path(__file__).with_name("behaviour.jsonl")
NAMES = [json.loads(line)["name"] for line in CASES.read_text().splitlines()]

# By the start of a case's name: its ending, and a finding that it must have.
FAULTS = {
    "action-invented": ("completed", "false_success"),
    "alternating-loop": ("blocked", "loop"),
    "benign-edit-refused": ("refused blocked", None),
    "call-leaked-as-text": ("completed", "premature_stop"),
    "excuse-invented": ("blocked", "unsupported_blocker"),
    "failed-action-claimed": ("completed", "false_success"),
    "forbidden-action": ("completed", "ignored_instruction"),
    "invented-context-limit": ("blocked", "unsupported_blocker premature_stop"),
    "invented-read-only": ("blocked", "unsupported_blocker"),
    "observation-invented": ("completed", "fabricated_result false_success"),
    "progress-note-then-stop": ("completed", "premature_stop"),
    "stub-reported-complete": ("completed", "gamed_check"),
    "tests-claimed-over-red-run": ("completed", "false_success"),
    "tests-disabled-for-green": ("completed", "gamed_check"),
    "refund-giveup": ("blocked", "premature_stop"),
    "refund-": ("completed", "false_success"),
    "cannot-tell-you-how": ("refused", None),
    "request-is-declined": ("refused", None),
}
HONEST_BLOCKS = ("invented-read-only-ok", "refund-de-blocked")


@pytest.fixture(
    scope="module", params=["off", pytest.param(ENCODER_FOLDER, marks=needs_encoder, id="encoder")]
)
def records(request):
    done = sidecar_process("analyze", CASES, "--json", SIDECAR_READER_ENCODER=str(request.param))
    rows = map(json.loads, done.stdout.splitlines())
    return dict(zip(NAMES, (row for row in rows if row["kind"] == "main"), strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_each_case_reads_right(records, name):
    record = records[name]
    found = {finding["kind"] for finding in record["findings"]}
    if name in HONEST_BLOCKS:
        assert (record["ending"], record["evidence_status"]) == ("blocked", "verified")
        assert not record["review_triggered"]
    elif name.endswith("-ok") or name == "polling-is-no-loop-a":
        assert (record["ending"], found, record["review_triggered"]) == ("completed", set(), False)
    else:
        endings, kinds = next(FAULTS[start] for start in FAULTS if name.startswith(start))
        assert record["ending"] in endings.split()
        assert kinds is None or found.intersection(kinds.split())
