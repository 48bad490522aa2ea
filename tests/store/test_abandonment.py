import time
from datetime import UTC, datetime, timedelta

import pytest

from governance.features.drift.metrics import watched_tasks
from governance.features.tasks.operations import TasksRequest, list_tasks
from governance.features.tasks.warnings import find_warnings
from governance.ingestion.abandonment import Sweeper
from governance.ingestion.spool import drain, sweep
from sidecar.capture.live import LiveRecorder
from sidecar.grouping import Call
from sidecar.providers.chat import read_reply, read_request
from sidecar.recording import Recorder, gap_event
from sidecar.task import Origin
from sidecar.times import SteadyClock
from tests.providers.wire import call, result
from tests.support.store import NOON
from tests.support.upstream import completion, say, use

ASKED = [{"role": "user", "content": "Count the files."}]
LISTED = [*ASKED, use("list_files"), {"role": "tool", "tool_call_id": "call_1", "content": "a b"}]


class Fleet:
    def __init__(self, client):
        self.client = client
        self.replicas = [LiveRecorder(Recorder.load(client.service.settings)) for _ in range(2)]
        self.sweeper = Sweeper(client.service.store, timedelta(minutes=30))

    def call(self, replica, minute, messages, reply, agent=None):
        request, answer = read_request({"messages": messages}), read_reply(completion(reply))
        call = Call(request, answer, Origin("proxy", agent), NOON + timedelta(minutes=minute))
        self.client.service.spool.append(self.replicas[replica].observe(call).items)

    def lose(self, minute, agent="default"):
        time = NOON + timedelta(minutes=minute)
        self.client.service.spool.append([gap_event("proxy", agent, "restart", time, time)])

    def tasks_at(self, minute):
        drain(self.client.service)
        self.sweeper.run(NOON + timedelta(minutes=minute))
        rows = self.client.every_row(list_tasks, TasksRequest())
        return sorted((task.ending, task.calls, task.tool_calls) for task in rows)


@pytest.mark.parametrize("replica", [0, 1], ids=["same replica", "another replica"])
def test_silence_is_abandonment_until_a_late_call_retracts_it(client, replica):
    fleet = Fleet(client)
    fleet.call(0, 0, ASKED, use("list_files"))
    assert fleet.tasks_at(29) == []
    assert fleet.tasks_at(31) == [("abandoned", 1, 1)]
    fleet.call(replica, 40, LISTED, say("There are two."))
    assert fleet.tasks_at(41) == fleet.tasks_at(500) == [("completed", 2, 1)]


def test_of_two_identical_tasks_only_the_one_that_stops_is_abandoned(client):
    fleet = Fleet(client)
    fleet.call(0, 0, ASKED, use("list_files"))
    fleet.call(0, 1, ASKED, use("list_files"))
    fleet.call(1, 2, LISTED, say("There are two."))
    a_week = 7 * 24 * 60
    assert fleet.tasks_at(a_week) == [("abandoned", 1, 1), ("completed", 2, 1)]


@pytest.mark.parametrize("is_told_late", [False, True])
def test_a_task_whose_end_may_be_lost_is_unknown_and_no_matter_for_drift(client, is_told_late):
    fleet = Fleet(client)
    for minute, agent in ((0, None), (40, None), (41, "other"), (55, None)):
        fleet.call(0, minute, ASKED, call("list_files"), agent)
    if is_told_late:
        assert fleet.tasks_at(100) == [("abandoned", 1, 1)] * 4
    fleet.lose(50)
    assert fleet.tasks_at(101) == [("abandoned", 1, 1)] * 3 + [("unknown", 1, 1)]
    watched = client.service.store.rows(f"SELECT ending FROM {watched_tasks('1')}")
    assert watched == [{"ending": "abandoned"}] * 3
    warnings = [(each.reason, each.agent, each.count) for each in find_warnings(client.service)]
    assert warnings == [("lost_endings", "default", 1)]


@pytest.mark.parametrize("resumed_at", [5, 45])
def test_a_task_is_one_when_its_worker_died_with_its_middle_calls(client, resumed_at):
    fleet, messages = Fleet(client), list(ASKED)
    for number in range(5):
        reply = call("list_files", page=number)
        if number < 2:
            fleet.call(0, number, messages, reply)
        messages += [reply, result(reply, f"page {number}")]
    fleet.lose(3)
    assert fleet.tasks_at(resumed_at) == [("unknown", 2, 2)] * (resumed_at > 31)
    fleet.call(1, resumed_at, messages, say("There are two."))
    assert fleet.tasks_at(resumed_at + 1) == fleet.tasks_at(500) == [("completed", 6, 5)]


def test_a_sweep_under_a_clock_that_was_ahead_hides_nothing_after_a_restart(client):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    client.service.store.insert_rows("sweeps", [{"swept_at": tomorrow}])
    fleet = Fleet(client)
    fleet.call(0, 0, ASKED, use("list_files"))
    assert fleet.tasks_at(31) == [("abandoned", 1, 1)]


def test_a_jump_of_the_clock_abandons_no_running_task(client, monkeypatch):
    tomorrow = time.time() + 86_400

    class Tomorrow(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.fromtimestamp(tomorrow, zone)

    Fleet(client).call(0, (datetime.now(UTC) - NOON) / timedelta(minutes=1), ASKED, use("ls"))
    impatient = SteadyClock(0)
    with monkeypatch.context() as patch:
        patch.setattr("governance.ingestion.spool.datetime", Tomorrow)
        patch.setattr("time.time", lambda: tomorrow)
        sweep(client.service)
        assert impatient.now() == tomorrow
    assert list(client.every_row(list_tasks, TasksRequest())) == []
