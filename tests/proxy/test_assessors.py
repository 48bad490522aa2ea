"""Tasks come out the same whichever process assesses them."""

import time
from types import SimpleNamespace

import pytest

from sidecar.capture import assessors
from sidecar.capture.otlp.engine import Export
from sidecar.capture.otlp.wire import OtlpSignal
from sidecar.capture.proxy.worker import ProxyWorker
from sidecar.settings import Settings
from sidecar.signals.text.batching import run_together
from sidecar.signals.text.labels import Label
from sidecar.signals.text.reader import Reader
from tests.conformance.scenarios import SCENARIOS
from tests.conformance.test_ways_in import compared, parents, records_of
from tests.conformance.ways_in import otlp_spans, request_body, response_body
from tests.otlp.rig import Rig, spooled
from tests.otlp.spans import request
from tests.providers.wire import captured


@pytest.fixture
def start_assessor(monkeypatch):
    """It gets every stop that can leave its worker."""
    monkeypatch.setattr(assessors, "_CHUNK", 1)
    monkeypatch.setattr(assessors, "_CHUNKS_IN_FLIGHT", 1000)
    started = []

    def start(pool, settings):
        pool._others.append(other := assessors._Assessor(settings))
        started.append(pool)
        assert other.connection.poll(120)
        return other

    yield start
    for pool in started:
        pool.close()


def tasks_of(events):
    found = {name: records_of(events, name) for name in SCENARIOS}
    return {name: (list(map(compared, each)), parents(each)) for name, each in found.items()}


def test_the_proxys_tasks_are_the_same_with_an_assessor_and_when_it_dies(data_dir, start_assessor):
    def new_worker():
        publisher = SimpleNamespace(emit=items.extend)
        return ProxyWorker(Settings(data_dir=data_dir), 1 << 20, publisher)

    def tasks_by(worker):
        items.clear()
        results, _ = worker.process(calls)
        assert set(results) == {"assessed_calls"}
        return tasks_of([item.model_dump(mode="json") for item in items])

    items, calls = [], []
    for name, scenario in SCENARIOS.items():
        for call in scenario.calls:
            facts = {"labels": {"agent": name}, "started_at": time.time(), "ended_at": time.time()}
            bodies = request_body(call), response_body(call), (call.error or [200])[0]
            calls.append(captured("chat", *bodies, **facts))
    alone, helped, left = new_worker(), new_worker(), new_worker()
    other = start_assessor(helped.assessors, Settings(data_dir=data_dir))
    sent, send = [], other.send
    other.send = lambda chunk: (sent.append(chunk), send(chunk))
    expected = tasks_by(alone)
    assert tasks_by(helped) == expected
    assert len(sent) > len(SCENARIOS) / 2

    left.assessors._others.append(helped.assessors._others.pop())
    other.send = lambda chunk: (other.process.kill(), send(chunk))
    assert tasks_by(left) == expected
    assert other.process.returncode


def test_spans_give_the_same_tasks_with_an_assessor(tmp_path, start_assessor):
    alone, helped = Rig(tmp_path / "alone"), Rig(tmp_path / "helped")
    start_assessor(helped.engine._finalizer.assessors, helped.settings)
    for name in SCENARIOS:
        spans = otlp_spans(name, has_trace_per_call=True)
        export = Export(OtlpSignal.TRACES, request(spans, resource={"service.name": name}))
        for rig in (alone, helped):
            rig.engine.stage([export], rig.now)
    found = tasks_of(spooled(helped.wait(1).data_dir))
    assert found == tasks_of(spooled(alone.wait(1).data_dir))
    counts = {name: len(tasks) for name, (tasks, _) in found.items()}
    assert counts == {name: len(scenario.tasks) for name, scenario in SCENARIOS.items()}


def test_assessments_share_the_encoders_passes():
    reader, passes = Reader(), []

    def logits(texts):
        passes.append(len(texts))
        return [reader._quick(text)[0] for text in texts]

    def job(number):
        first, second = f"It is order {number}.", f"That leaves {number}."
        return lambda: [reader.read([text], [Label.DONE], doubt=-1) for text in (first, second)]

    reader._encoder = SimpleNamespace(logits=logits)
    results, read = run_together(reader, [job(number) for number in range(10)])
    assert (passes, len(read)) == ([10, 10], 20)
    assert results == [job(number)() for number in range(10)]
