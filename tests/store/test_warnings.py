"""Traffic that gives no task, or none that can be judged, is reported with its cause and fix."""

import json
import logging
import re
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest
from aiohttp import web

from governance.core.operation import Request
from governance.features.tasks.operations import show_status
from governance.features.tasks.warnings import _FINISHING_TOOL
from governance.interfaces.settings import SECTIONS
from sidecar import http_client
from sidecar.capture.warnings import _CAUSES, WarningLog, counter_warnings
from sidecar.delivery.recent_counts import RecentCount, count_for
from sidecar.delivery.spool import Spool
from sidecar.events import ModelCall, new_event
from tests.otlp.spans import Run, blocked_messages, no_content, request
from tests.support.processes import json_lines, running_up, sidecar, wait_for
from tests.support.store import local_client, stop_event
from tests.support.upstream import completion, say

ASKED = json.dumps({"messages": [{"role": "user", "content": "Hello."}]}).encode()
CHAT = "/v1/chat/completions"


@pytest.fixture
def up(upstream, data_dir):
    async def answer(request, seen):
        if "portal" in seen.path:
            return web.Response(text="<html>Please log in</html>")
        return web.json_response(completion(say("Good morning.")))

    upstream.answer = answer
    flags = ("--upstream", upstream.url)
    with running_up(data_dir, *flags, SIDECAR_PROXY_MAX_BODY_BYTES="2000") as running:
        yield running


def test_the_log_status_doctor_and_rates_name_the_agent_the_cause_and_the_fix(up):
    def post(path, body=ASKED, **headers):
        http_client.request(up.url + path, body, headers, timeout=60)

    def export(service, spans):
        body = request(spans, resource={"service.name": service})
        post("/v1/traces", body, **{"Content-Type": "application/x-protobuf"})

    for path in (CHAT, "/v1/embeddings", "/v1/vector_stores"):
        post(f"/agents/healthy{path}")
    export("traced", [*Run().calls(blocked_messages()), Run().span({"http.method": "GET"})])
    up.tasks(2)
    post("/agents/legacy/v1/completions")
    post(f"/agents/walled/portal{CHAT}")
    post(f"/agents/ada@example.com{CHAT}", ASKED + b" " * 2000)
    post(f"/agents/lost/upstreams/typo{CHAT}")
    export("bare", [Run().span({"http.method": "GET"})])
    export("mute", Run().calls(blocked_messages(), no_content))
    expected = {
        "unknown_api_requests": ("Agent legacy: 1 POST request", "docs/proxy.md"),
        "unassessed_unparsed": ("Agent walled: 1 call", "--upstream"),
        "unassessed_too_large": ("over the size limit", "SIDECAR_PROXY_MAX_BODY_BYTES"),
        "refused_no_upstream": ("Agent lost: 1 POST request got 404", "/upstreams/NAME"),
        "otlp_received": ("Agent bare: 1 OTLP record", "instrumentation"),
        "mostly_unknown": ("Agent mute: 1 of 1 tasks", "GENAI_CAPTURE_MESSAGE_CONTENT"),
    }
    words = [each for pair in expected.values() for each in pair]
    wait_for(lambda: all(each in up.log.read_text() for each in words))
    outputs = [sidecar(name, COLUMNS="400").stdout for name in ("status", "doctor", "rates")]
    for output in (up.log.read_text(), *outputs):
        assert [each for each in words if each not in output] == []
        assert not re.search("Agent (healthy|traced)|ada@example", output)
    assert up.log.read_text().count("Agent walled") == 1
    (status,) = json_lines("status")
    assert sorted(each["reason"] for each in status["warnings"]) == sorted(expected)
    metrics = http_client.request(f"{up.url}/metrics", timeout=60).body.decode()
    assert "walled" not in metrics + str(status["counters"])

    as_json = sidecar("rates", "--agent", "mute", "--json")
    assert json.loads(as_json.stdout)["tasks"] == 1
    assert "Agent mute" in as_json.stderr and "Agent walled" not in as_json.stderr


def warnings_after(data_dir, events):
    with closing(Spool(data_dir / "spool")) as spool:
        spool.append(events)
    with local_client(data_dir) as client:
        warnings = client.call(show_status, Request()).warnings
    return {each.agent: (each.reason, each.count) for each in warnings}


def test_only_an_agents_majority_of_unjudged_tasks_is_a_warning(data_dir):
    tasks = {
        "half": [{"ending": "unknown"}, {}],
        "most": [{"ending": "unknown"}] * 2 + [{}] + [{"kind": "auxiliary"}] * 5,
        "submits": [{"ending": "abandoned"}] * 3 + [{}],
        "crashed-once": [{"ending": "abandoned"}],
        "titles": [{"kind": "auxiliary"}] * 3,
    }
    events = [
        stop_event(f"{agent}{number}", agent=agent, **fields)
        for agent, each in tasks.items()
        for number, fields in enumerate(each)
    ]
    assert warnings_after(data_dir, events) == {
        "most": ("mostly_unknown", 2),
        "submits": ("mostly_abandoned", 3),
        "titles": ("only_side_calls", 3),
    }


def test_calls_whose_tasks_never_stop(data_dir):
    def calls(agent, seconds_ago):
        time = datetime.now(UTC) - timedelta(seconds=seconds_ago)
        for task_id in (f"{agent}1", f"{agent}2"):
            ids = {"task_id": task_id, "conversation_id": task_id, "awaits": task_id}
            yield new_event(ModelCall(**ids, agent=agent, via="proxy", step=1), time, task_id)

    events = [*calls("stuck", 300), *calls("busy", 0), *calls("fine", 300)]
    events.append(stop_event("done", agent="fine"))
    assert warnings_after(data_dir, events) == {"stuck": ("no_task_stopped", 2)}


def test_losses_are_told_apart_by_agent_and_forgotten_after_a_day(data_dir):
    counters = Counter(unassessed_queue_full=2)
    count_for(counters, "unassessed_queue_full", "busy by night", 3)
    with closing(Spool(data_dir / "spool")) as spool:
        spool.count(counters)
        found = counter_warnings(spool.recent_counts())
        assert [(each.agent, each.count) for each in found] == [(None, 2), ("busy by night", 3)]
        with patch("time.time", return_value=datetime.now(UTC).timestamp() + 25 * 3600):
            assert spool.recent_counts() == []
        assert spool.counters() == {"unassessed_queue_full": 5}


def test_an_agents_other_requests_are_no_warning_while_its_calls_wait_for_the_worker():
    now = datetime.now(UTC)
    counts = [RecentCount(name, "a", 1, now) for name in ("relayed_calls", "unknown_api_requests")]
    assert counter_warnings(counts) == []
    assert [each.reason for each in counter_warnings(counts[1:])] == ["unknown_api_requests"]


def test_agents_cant_grow_the_counters_without_bound():
    counters = Counter()
    for number in range(2000):
        count_for(counters, "assessed_calls", f"agent{number}")
    assert len(counters) <= 800 and counters["assessed_calls"] == 2000


def test_the_log_leaves_out_what_happened_before_the_start(caplog):
    start, second = datetime.now(UTC), timedelta(seconds=1)
    log = WarningLog(since=start)
    with caplog.at_level(logging.WARNING):
        for count, time in enumerate([start - second, start + second, start + 2 * second], 1):
            log.write(counter_warnings([RecentCount("unassessed_fault", "a", count, time)]))
    assert [message[:18] for message in caplog.messages] == ["Agent a: 2 records"]


def test_every_setting_that_a_fix_names_exists():
    fixes = " ".join([*(fix for _, _, fix in _CAUSES.values()), *_FINISHING_TOOL])
    known = {f"SIDECAR_{s.table}_{key}".upper() for s in SECTIONS for key in s.model_fields}
    assert set(re.findall(r"SIDECAR_\w+", fixes)) <= known
