"""Calls that the proxy loses split no task, and end none as `abandoned`."""

import asyncio
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from governance.features.tasks.operations import TasksRequest, list_tasks
from governance.features.tasks.warnings import find_warnings
from governance.ingestion.abandonment import Sweeper
from governance.ingestion.spool import drain
from sidecar.capture.proxy.gaps import GapLog
from sidecar.capture.proxy.reading import read_call
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.capture.proxy.shedding import packed
from sidecar.capture.proxy.supervisor import ProxySupervisor
from sidecar.capture.sdk.export_queue import ExportQueue
from sidecar.capture.sdk.exporters import SpoolExporter
from sidecar.capture.sdk.observations import Labels, UngroupedCall
from sidecar.delivery.recent_counts import totals
from sidecar.delivery.spool import SpoolFullError
from tests.providers.wire import Wire, call, captured, result, user
from tests.support.apis import BODIES
from tests.support.store import local_client
from tests.support.upstream import say

CONVERSATIONS, TURNS = 6, 8


@pytest.fixture
def client(data_dir):
    with local_client(data_dir) as client:
        yield client


def conversation(number, agent):
    messages = [user(f"Read every page of book {number}.")]
    for turn in range(TURNS):
        reply = call("read", page=turn) if turn < TURNS - 1 else say("All pages have been read.")
        facts = {"labels": {"agent": agent}, "ended_at": time.time()}
        yield captured("chat", {"messages": messages}, BODIES["chat"](reply), **facts)
        if turn < TURNS - 1:
            messages += [reply, result(reply, f"Book {number}, page {turn}. " * 100)]


def endings(client):
    drain(client.service)
    Sweeper(client.service.store, timedelta(minutes=30)).run(datetime.now(UTC) + timedelta(hours=1))
    return Counter(
        (task.agent, task.ending) for task in client.every_row(list_tasks, TasksRequest())
    )


async def test_a_queue_that_is_too_small_leaves_one_task_for_each_conversation(client):
    spool, counters, limit = client.service.spool, Counter(), 130_000
    gaps = GapLog(spool, str)
    proxy = ProxySettings(queue_bytes=limit)
    supervisor = ProxySupervisor(client.service.settings, proxy, counters, gaps)

    async def send(agent, conversations, seen_turns):
        """After the first turns nothing is awaited, so the worker takes no call."""
        turns = zip(*(conversation(number, agent) for number in range(conversations)), strict=True)
        for turn, captures in enumerate(turns):
            while turn <= seen_turns and supervisor.queued_bytes:
                await asyncio.sleep(0.01)
            for capture in captures:
                supervisor.submit(capture)
                assert supervisor.queued_bytes <= limit

    await send("fits", CONVERSATIONS, 2)
    assert totals(counters).keys() == {"assessed_calls", "unassessed_repeated"}
    await send("overflows", 3 * CONVERSATIONS, 1)
    await supervisor.close()
    await gaps.save()
    spool.count(counters)

    assert sum(totals(counters).values()) == 4 * CONVERSATIONS * TURNS
    found = endings(client)
    assert found.pop(("fits", "completed")) == CONVERSATIONS
    assert found.keys() == {("overflows", "completed"), ("overflows", "unknown")}
    assert found["overflows", "completed"] > CONVERSATIONS
    assert found.total() == 3 * CONVERSATIONS
    reasons = {each.reason for each in find_warnings(client.service) if each.agent == "overflows"}
    assert reasons == {"lost_endings", "unassessed_queue_full", "unassessed_repeated"}


def test_a_long_stop_reads_the_same_from_a_fraction_of_the_room():
    body = {"messages": [user("Read every page. " * 10_000)]}
    capture = captured("chat", body, BODIES["chat"](say("Done.")))
    assert sum(map(len, packed(capture).frame())) < 10_000
    assert read_call(packed(capture), 1 << 20) == read_call(capture, 1 << 20)


def waiting_task(client):
    wire = Wire(client.service.settings.data_dir)
    wire.chat([user("Read it.")], call("read"), ended_at=time.time())
    client.service.spool.append(wire.events)


async def test_a_task_that_waited_through_a_restart_is_unknown(client):
    await GapLog(client.service.spool, str).save()
    waiting_task(client)
    restarted = GapLog(client.service.spool, str)
    await restarted.save()
    await asyncio.sleep(0.002)
    waiting_task(client)
    assert endings(client) == {("default", "unknown"): 1, ("default", "abandoned"): 1}


async def test_a_gap_that_a_full_spool_refuses_is_stored_later(client, monkeypatch):
    def refuse(items):
        raise SpoolFullError

    waiting_task(client)
    gaps = GapLog(client.service.spool, str)
    gaps.note("default", "unassessed_spool_error", time.time(), time.time())
    with monkeypatch.context() as patch:
        patch.setattr(client.service.spool, "append", refuse)
        await gaps.save()
    await gaps.save()
    assert endings(client) == {("default", "unknown"): 1}


def test_a_task_whose_stop_the_sdk_dropped_is_unknown(client):
    queue = ExportQueue(lambda: SpoolExporter(client.service.settings), 1 << 20, 60)
    first, *_, stop = conversation(0, "wrapped")
    queue.put(lambda: UngroupedCall(labels=Labels(agent="wrapped"), capture=first))
    assert not queue.put(lambda: UngroupedCall(labels=Labels(), capture=stop), 2 << 20)
    queue.close()
    assert endings(client) == {("wrapped", "unknown"): 1}


@pytest.mark.parametrize("then", ["blanks old results", "asks for a summary"])
def test_unseen_calls_split_no_task_whose_history_is_rewritten(data_dir, then):
    wire, messages = Wire(data_dir), [user("Read every page.")]
    wire.work(messages, "page 1", "page 2")
    for page in (3, 4):
        messages += [reply := call("shell", page=page), result(reply, f"page {page}")]
    if then == "blanks old results":
        messages[2] = messages[2] | {"content": "[cleared]"}
    else:
        summary = "Pages one to four have been read, and nothing else remains."
        asked = user("Summarize the conversation so far, so that the work can continue.")
        wire.chat([*messages, asked], say(summary))
        messages = [user(f"Here is a summary of the work:\n{summary}")]
    wire.chat(messages, say("All pages have been read."), ["shell"])
    [record] = [each for each in wire.stops if each.kind == "main"]
    assert (record.calls, record.tool_calls) == (5, 4)
    assert {each.task_id for each in wire.bodies("model_call") if each.kind == "main"} == {
        record.task_id
    }


def test_a_named_chain_that_loses_a_call_is_one_task(data_dir):
    wire, labels = Wire(data_dir), {"conversation": "book"}
    first = BODIES["responses"](call("read"))
    wire.send("responses", {"input": "Read it."}, first, labels=labels)
    output = {"type": "function_call_output", "call_id": "call_" + "9" * 20, "output": "page 2"}
    request = {"previous_response_id": "resp_unseen", "input": [output]}
    wire.send("responses", request, BODIES["responses"](say("It is read.")), labels=labels)
    [record] = wire.stops
    assert wire.task_ids == {record.task_id}
    assert (record.calls, record.uncertain) == (3, True)
