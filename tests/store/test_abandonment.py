from datetime import timedelta

import pytest

from governance.features.tasks.operations import TasksRequest, list_tasks
from governance.ingestion.abandonment import Sweeper
from governance.ingestion.spool import drain
from sidecar.capture.live import LiveRecorder
from sidecar.grouping import Call
from sidecar.providers.chat import read_reply, read_request
from sidecar.recording import Recorder
from sidecar.task import Origin
from tests.support.store import NOON
from tests.support.upstream import completion, say, use

ASKED = [{"role": "user", "content": "Count the files."}]
LISTED = [*ASKED, use("list_files"), {"role": "tool", "tool_call_id": "call_1", "content": "a b"}]


class Fleet:
    def __init__(self, client):
        self.client = client
        self.replicas = [LiveRecorder(Recorder.load(client.service.settings)) for _ in range(2)]
        self.sweeper = Sweeper(client.service.store, timedelta(minutes=30))

    def call(self, replica, minute, messages, reply):
        request, answer = read_request({"messages": messages}), read_reply(completion(reply))
        call = Call(request, answer, Origin("proxy"), NOON + timedelta(minutes=minute))
        self.client.service.spool.append(self.replicas[replica].observe(call).items)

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
