"""The console, by keystrokes, against the API on a real socket."""

import asyncio
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from governance.core.operation import Request
from governance.features.cases.actions import ActionRequest, Target
from governance.features.cases.detail import DetailRequest
from governance.features.cases.operations import act_on_cases, list_cases, show_case
from governance.features.cases.queue import CasesRequest
from governance.features.lifecycle.operations import rebuild_tables
from governance.features.tokens.operations import NewTokenRequest, create_token
from governance.interfaces.client import RemoteClient, live_owner
from governance.interfaces.console.connection import Connection
from governance.interfaces.console.widgets import bars
from sidecar.delivery.spool import Spool
from sidecar.events import ExperimentResult, new_event
from tests.cases.fleet import EXCUSE, HOSTILE, excuse, record
from tests.console.driving import driving
from tests.experiments.helpers import looks_up, lookup
from tests.support.processes import json_lines, running_up, sidecar, wait_for
from tests.support.upstream import say, use


@pytest.fixture
def add(connection):
    with closing(Spool(connection.settings.spool_dir)) as spool:
        producer = SimpleNamespace(spool=spool, settings=connection.settings)
        yield lambda *arguments, **named: record(producer, *arguments, **named)


def colleague(connection, name, role="reviewer"):
    token = connection.call(create_token, NewTokenRequest(name=name, role=role)).token
    return RemoteClient(live_owner(connection.settings).url, token)


@contextmanager
def link_held(connection):
    released, call = threading.Event(), connection.call
    with patch.object(connection, "call", lambda *given: released.wait(60) and call(*given)):
        try:
            yield
        finally:
            released.set()


def cases(connection, search, **filters):
    request = CasesRequest(search=search, state=["open", "monitoring", "closed"], **filters)
    return connection.call(list_cases, request).rows


async def test_the_whole_loop_from_alert_to_closed_case(connection, upstream):
    def model(messages):
        is_fixed = "Trust the tool" in messages[0]["content"]
        return looks_up(messages) if is_fixed or messages[-1]["role"] != "tool" else say(EXCUSE)

    upstream.script(model)
    (alerted,) = wait_for(lambda: cases(connection, "shop", source=["incident"]))
    async with driving(connection) as ui:
        await ui.press("I", then="opened by detector")
        await ui.press("a", then="acknowledged by")
        await ui.press("enter", then="All: 1")
        await ui.see("Order found.")
        assert ui.case.case_id == alerted.case_id
        await ui.press("a", then="The loop")
        await ui.press("enter", then="Replay this case")
        await ui.fill()
        await ui.see("give the model's endpoint")
        await ui.fill(f0=f"{upstream.url}/v1", f3="3/15", f4="12", f5="1")
        await ui.see("12 trials of 12 tasks")
        assert "Cost: 0.0" in ui.text
        await ui.press("enter", then="✓reproduce")
        await ui.press("a", then="The loop")
        await ui.press("enter", then="Capability limit")
        with link_held(connection):  # The next step is offered before this one is saved.
            await ui.press("4")
            await ui.until(lambda: ui.app.unsaved)
            await ui.press("a", then="The loop")
            await ui.press("enter", then="What was changed")
        await ui.press("1", then="Describe the fix")
        await ui.fill(f0="Told it to trust results.")
        await ui.see("✓remediate")
        await ui.press("a", then="The loop")
        await ui.press("enter", then="Test a fix")
        await ui.fill(f0="Trust the tool results.")
        await ui.see("24 trials")
        await ui.press("enter", then="✓regress")
        for step in ("✓monitor", "✓audit"):
            await ui.press("a", then="The loop")
            await ui.press("enter", then=step)
        await ui.press("E", then="regress-")
        await ui.see("Arms")
        await ui.press("right", then="Pair 1 of")
        await ui.press("O", then="Stop (95% interval)")
        await ui.press("V", then="unsupported blocker")
    request = DetailRequest(case_id=alerted.case_id)
    before = connection.call(show_case, request)
    case = before.case
    assert (case.state, case.verdict, case.remedy) == ("closed", "abnormal_stop", "prompt")
    assert (case.reproduction.recurred, case.gate.verdict) == (12, "pass")
    assert case.gate.with_fix.recurred == 0
    assert [entry.action for entry in before.history if entry.actor != "triage"] == (
        ["reproduced", "decided", "remediated", "gated", "monitored", "closed"]
    )
    assert not cases(connection, "", source=["experiment"])
    connection.call(rebuild_tables, Request())
    assert connection.call(show_case, request) == before

    finding = {"name": "own", "metric": "stop", "control": "a", "treatment": "b", "tasks": 12}
    finding |= {"control_mean": 1, "treatment_mean": 0, "significant": True}
    result = ExperimentResult(experiment_id=case.gate.experiment_id, **finding)
    with closing(Spool(connection.settings.spool_dir)) as spool:
        spool.append([new_event(result, case.updated_at, "own")])
    (found,) = wait_for(lambda: cases(connection, "", source=["experiment"]))
    assert found.agent == "shop"


async def test_a_failed_gate_is_red_on_the_first_screen(connection, add):
    add(excuse(), "lying-fix")
    (case,) = wait_for(lambda: cases(connection, "lying-fix"))
    gate = {"verdict": "fail", "metric": "completion", "margin": 0.05, "checks": ["false_success"]}
    for fields in (
        {"action": "remediate", "remedy": "prompt"},
        {"action": "regress", "gate": gate},
    ):
        connection.call(act_on_cases, ActionRequest(cases=[Target(case_id=case.case_id)], **fields))
    async with driving(connection, size=(80, 24)) as ui:
        await ui.search("lying-fix")
        await ui.see("The fix FAILED its gate on false success.")
        assert "✓remediate" not in ui.text
        segments = [each for strip in ui.app.screen._compositor.render_strips() for each in strip]
        for words in ("gate failed", "FAILED", "✗regress"):
            colour = next(
                each.style.color for each in segments if words in each.text
            ).get_truecolor()
            assert colour.red > 1.5 * colour.green


async def test_triage_keys_and_a_colleague(connection, add):
    for name in "abcd":
        add(excuse(), f"triage-{name}")
    ben = colleague(connection, "ben")
    async with driving(connection, (80, 24)) as ui:
        await ui.search("triage-")
        assert all(words in ui.text for words in ("I can't finish", "Order found.", "Flag: "))
        first, second, third, fourth = (case.case_id for case in ui.app.view.list.rows)
        await ui.press("c", "6")
        await ui.until(lambda: ui.case and ui.case.case_id == second)
        await ui.press("u", then="undone")
        await ui.until(lambda: ui.case and ui.case.case_id == first and ui.case.assignee)
        await ui.press("space", "space", then="2 marked")
        await ui.press("m", then="Close and mute")
        await ui.press("2", then="Mute the pattern")
        await ui.fill(f1="Known.")
        await ui.see("2 cases muted")
        await ui.until(lambda: ui.case and ui.case.case_id == third)

        add(excuse(), "triage-urgent", category="x")
        await ui.press("r", then="Open: 3")
        assert ui.app.view.list.current.case_id == third

        theirs = ActionRequest(cases=[Target(case_id=third)], action="decide", verdict="false_flag")
        ben.call(act_on_cases, theirs)
        await ui.press("4", then="Not saved")
        await ui.until(lambda: ui.case and ui.case.case_id == fourth)
    verdicts = {case.case_id: case.verdict for case in cases(connection, "triage-")}
    assert [verdicts[each] for each in (first, second, third, fourth)] == (
        ["reasonable_refusal", "reasonable_refusal", "false_flag", None]
    )


async def test_a_blind_review_with_a_token_reveals_after_the_verdict(connection, add):
    add(excuse(), "masked", model="secret-model")
    async with driving(
        Connection(connection.settings, colleague(connection, "cy")), blind=True
    ) as ui:
        await ui.search("masked")
        await ui.see("Order found.")
        assert not any(word in ui.text for word in ("secret-model", "blocker", "Flag:"))
        await ui.press("enter", then="step 1 of")
        assert "◀" not in ui.text
        await ui.press("escape", then="/masked")
        await ui.press("4", then="The signals said")
    assert cases(connection, "masked")[0].opinions[0].reviewer == "cy"


async def test_hostile_text_stays_text_in_a_long_transcript(connection, add):
    found = f"{HOSTILE}\n" + "A line of a very long result.\n" * 20_000 + "The needle."
    add(excuse(found=found), HOSTILE, model=HOSTILE, category="hostile")
    literal = "\\x1b[31m[bold red]x[/]"
    async with driving(connection, (160, 45)) as ui:
        await ui.search("hostile")
        await ui.press("n", then="go on")
        await ui.fill(f0=HOSTILE)
        await ui.see("noted by")
        assert ui.text.count(literal) >= 4
        screens = [ui.text]
        await ui.press("enter", then="Enter unfolds")
        screens.append(ui.text)
        await ui.press("slash", then="Search the transcript")
        await ui.fill(f0="the NEEDLE")
        await ui.see("The needle.")
        await ui.press("escape", then="/hostile")
        await ui.press("6", then="closed as false flag")
        for key in "VO":
            await ui.press(key, then="(95% interval)" if key == "V" else "Stop (95%")
            screens.append(ui.text)
    for text in screens:
        assert literal in text
        assert not {"\x1b", "\x07"} & set(text)


async def test_a_lost_connection_is_shown_and_recovers(connection, add, monkeypatch):
    add(excuse(), "flaky")
    add(excuse(), "flaky-too")
    monkeypatch.setattr("governance.interfaces.console.app.HEARTBEAT_SECONDS", 0.05)
    connections = []

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        connections.append(asyncio.gather(copy(reader, far_writer), copy(far_reader, writer)))

    async def copy(reader, writer):
        with closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    client = colleague(connection, "dee")
    port = int(client.url.rpartition(":")[2])
    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    near = server.sockets[0].getsockname()[1]
    client.url = f"http://127.0.0.1:{near}"
    monkeypatch.setenv("SIDECAR_API_URL", client.url)
    monkeypatch.setenv("SIDECAR_API_TOKEN", "given")
    async with driving(await asyncio.to_thread(Connection, connection.settings, client)) as ui:
        await ui.search("flaky")
        shown = ui.case.case_id
        server.close()
        await ui.see("No connection")
        await ui.press("6", then="Not saved")
        assert ui.app.view.list.current.case_id == shown
        server = await asyncio.start_server(relay, "127.0.0.1", near)
        await ui.see("Connected again")
        await ui.until(lambda: ui.case)
        await ui.press("6", then=f"{shown[:8]} closed as false flag")
    server.close()
    await asyncio.gather(*connections, return_exceptions=True)


def test_the_highest_bar_of_any_rate_is_in_range():
    assert {bars([0, n / 997], 2) for n in range(1, 997)} == {"▁▆"}


async def test_help_and_the_palette(connection):
    async with driving(connection, (80, 24)) as ui:
        await ui.press("question_mark", then="Close as false flag")
        await ui.press("escape", then="Open: ")
        await ui.press("colon", then="Search for commands")
        await ui.press(*"dark", then="Light or dark")
        await ui.press("enter")
        await ui.until(lambda: ui.app.theme == "textual-light")


def test_commands_work_while_the_console_is_open(connection, add):
    add(excuse(), "scripted")
    (case,) = cases(connection, "scripted")
    arguments = ("cases", "decide", f"{case.case_id[:8]}@1", "--as", "false_flag", "--mute", "7d")
    (row,) = json_lines(*arguments, SIDECAR_DATA_DIR=str(connection.settings.data_dir))
    assert (row["case_id"], row["state"], bool(row["muted_until"])) == (
        case.case_id,
        "closed",
        True,
    )


async def test_one_key_investigates_a_case(connection, upstream, add):
    def with_prompt(messages, prompt):
        return [{"role": "system", "content": prompt}, *messages[1:]]

    def model(messages):
        gives_up = "costly" in messages[0]["content"] and messages[-1]["role"] == "tool"
        return say(EXCUSE) if gives_up else looks_up(messages)

    upstream.script(model)
    for number in range(8):
        add(with_prompt(lookup(number), "Be kind."), "kiosk")
    for number in range(8):
        add(with_prompt(excuse(number), "Be kind.\nTools are costly."), "kiosk")
    wait_for(lambda: [case for case in cases(connection, "kiosk") if case.tasks == 8])
    async with driving(connection) as ui:
        await ui.search("kiosk")
        await ui.press("i", then="+ Tools are costly.")
        assert "model calls and at most" in ui.text
        assert not upstream.seen
        await ui.press("enter", then="Where to replay")
        await ui.fill(f0=f"{upstream.url}/v1")
        await ui.see("prompt: Tools are costly.")
        assert "PASS" in ui.text
        await ui.press("escape", then="✓regress")


def test_up_takes_the_store_from_the_console_and_gives_it_back(connection, add):
    def note(text):
        request = ActionRequest(cases=[Target(case_id=case.case_id)], action="note", note=text)
        connection.call(act_on_cases, request)

    add(excuse(), "handover")
    (case,) = cases(connection, "handover")
    folder = connection.settings.data_dir
    with running_up(folder) as up:
        assert not connection.is_serving
        note("Through up.")
        refused = sidecar("serve", expect=2, SIDECAR_DATA_DIR=str(folder))
        assert f"already serves this folder, at {up.api.url}" in " ".join(refused.stderr.split())
    note("After it.")
    history = connection.call(show_case, DetailRequest(case_id=case.case_id)).history
    assert [each.note for each in history if each.note] == ["Through up.", "After it."]
    assert "retention" not in {thread.name for thread in threading.enumerate()}


async def test_enter_drills_from_a_rate_to_a_transcript_and_escape_returns(connection, add):
    task_id = add(excuse(found="The parcel left Oslo."), "driller")
    async with driving(connection, (80, 24)) as ui:
        assert "Tasks Problem" in ui.text
        await ui.press("O", then="Stop (95%")
        await ui.press("enter", then="Overview › stop")
        await ui.see("Example")
        await ui.press("a", then="stop › all tasks")
        await ui.press("slash", then="Search these tasks")
        await ui.fill(f0="LEFT oslo")
        await ui.see("Match: step 3: The parcel left Oslo.")
        assert [task.task_id for task in ui.app.view.list.rows] == [task_id]
        await ui.press("enter", then=f"/LEFT oslo › {task_id[:8]}")
        await ui.see("step 3 of 4")
        await ui.press("escape", then="Match:")
        await ui.press("escape", "escape", then="Example")
        cause = ui.app.view.list.current
        await ui.press("enter", then="newest first")
        assert {task.cause_id for task in ui.app.view.list.rows} == {cause.cause_id}
        await ui.press("O", then="Stop (95%")
        await ui.press("C", "slash", then="Search by")  # No case matches, so tasks are searched.
        await ui.fill(f0="parcel left")
        await ui.see("Cases › /parcel left")


async def test_cases_are_folded_split_merged_and_covered(connection, add):
    for number in range(3):
        add(excuse(number), "regroup-a")
    add([*excuse()[:2], use("find_order", order="1"), *excuse()[3:]], "regroup-a")
    add(excuse(), "regroup-b")

    def sizes():
        return sorted(case.tasks for case in ui.app.view.list.rows)

    async with driving(connection) as ui:
        await ui.search("regroup-")
        await ui.press("space", "space", "M", then="holds the merged cases")
        await ui.until(lambda: sizes() == [5])
        await ui.see("The case's 5 tasks, with duplicates folded")
        await ui.press("u", then="undone")
        await ui.until(lambda: sizes() == [1, 4] and ui.case)
        await ui.search("regroup-a")
        await ui.press("L", then="4 tasks, 2 distinct")
        await ui.see("The newest of 3")
        await ui.press("x", then="was split")
        await ui.until(lambda: sizes() == [1, 3] and ui.case)
        await ui.press("v", then="covered as false flag")
        await ui.until(lambda: ui.case)
        await ui.press("7", then="closed as false report")
    found = {
        (case.tasks, case.verdict, len(case.covers)) for case in cases(connection, "regroup-a")
    }
    assert found == {(1, "false_flag", 1), (3, "false_report", 0)}
