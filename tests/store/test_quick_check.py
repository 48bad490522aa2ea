"""The quick check passes our own records, and nothing that Pydantic would refuse."""

import json
from functools import reduce
from operator import getitem

from benchmarks.speed.records import simulated_records
from governance.ingestion.ingest import _check_content, _check_event
from governance.ingestion.quick_check import plain_content, plain_event
from sidecar.events import Content
from sidecar.recording import Recorder, gap_event, retraction
from sidecar.settings import Settings
from tests.support.store import NOON

ODD = [
    *(None, True, -1, 0, 2, 2**32, 2**70, 1.0, 1.5, float("inf"), "", "1", "é" * 65, "x" * 201),
    *("\ud800", "2026-03-02T12:00:00", "2026-03-02 12:00:00+0100", "2026-02-30T12:00:00Z", [], {}),
    *([None], ["x" * 201], {"x" * 201: 1}, {"a": -1}, "decision.case_closed", "task_stop"),
    reduce(lambda inner, _: {"a": inner}, range(210), {}),
]


def places(value, path=()):
    inner = value.items() if isinstance(value, dict) else ()
    for key, each in enumerate(value[:1]) if isinstance(value, list) else inner:
        yield (*path, key)
        yield from places(each, (*path, key))


def variants(payload):
    for *path, key in places(json.loads(payload)):
        record = json.loads(payload)
        holder = reduce(getitem, path, record)
        for value in ODD:
            holder[key] = value
            yield json.dumps(record).encode()
        del holder[key]
        yield json.dumps(record).encode()


def test_it_passes_our_own_records_and_nothing_invalid():
    records = [*simulated_records(Recorder.load(Settings()), 30, NOON), retraction("t", NOON, 2)]
    records.append(gap_event("proxy", None, "restart", NOON, NOON))
    longest = sorted(records, key=lambda record: len(record.model_dump_json()))
    passed = 0
    for record in {getattr(each, "type", "content"): each for each in longest}.values():
        is_content, payload = isinstance(record, Content), record.model_dump_json().encode()
        quick, full = (plain_content, _check_content) if is_content else (plain_event, _check_event)
        assert quick(payload)
        for variant in filter(quick, variants(payload)):
            full(variant)
            passed += 1
    assert passed > 100
