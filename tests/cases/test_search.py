"""Searching tasks by text, tool, model and id, and the evidence of any task."""

import io
from datetime import UTC, datetime

from rich.console import Console

from governance.core.operation import Access
from governance.features.cases.operations import EvidenceRequest, show_task_evidence
from governance.features.tasks.operations import TasksRequest, list_tasks
from governance.interfaces.rendering.evidence import task_view
from sidecar.providers.chat import read_request
from sidecar.recording import Recorder
from sidecar.task import CapturedTask, Origin
from sidecar.transcript import Transcript
from sidecar.vocabulary import Via
from tests.cases.fleet import EXCUSE, Reviewer, excuse, record
from tests.experiments.helpers import conversation, result
from tests.store.test_reports import TRACE, Traffic
from tests.support.upstream import say, use

SEARCHES = {
    "too many REQUESTS": "charge",  # Across a line break.
    "zurück (5%) [a+b]": "charge",
    'say "hi" to C:\\temp': "charge",  # In a call's arguments, where JSON escapes it.
    "charge_car": "charge",
    "tool:charge_card": "charge",
    "MODEL-two": "charge",
    "model:model-one order": "order",
    "model:model-one too many": "",
    "tool:get_order tool:charge_card": "",
    '"tool:get_order"': "",
    "arguments": "",  # A key of the stored JSON.
    "only in the prompt": "",
    "') OR 1 --{x:String}": "",
}


def test_search(service):
    steps = conversation(
        "Geld ZURÜCK (5%) [a+b]",
        use("charge_card", note='Say "hi" to C:\\temp'),
        result("Error: 429 Too Many\n  Requests"),
        say("The card can't be charged."),
    )
    steps[0]["content"] = "Only in the prompt."
    ids = {"charge": record(service, steps, "searched", model="model-two")}
    ids["order"] = record(service, excuse(), "searched")
    ana, viewer = Reviewer(service), Reviewer(service, "vi", Access.VIEWER)

    def found(client, search):
        rows = client.call(list_tasks, TasksRequest(agent=["searched"], search=search)).rows
        return " ".join(name for name, id in ids.items() if id in {r.task_id for r in rows})

    assert {search: found(ana, search) for search in SEARCHES} == SEARCHES
    assert found(ana, ids["order"][:8]) == "order"
    assert [found(viewer, each) for each in ("too many", "charge_card")] == ["", "charge"]
    request = EvidenceRequest(task_id=ids["charge"][:8], search="tool:charge many requests")
    match = ana.call(show_task_evidence, request).task.match
    assert (match.step, match.text) == (3, "Many\n  Requests")
    assert show_task_evidence.access is Access.REVIEWER


def test_a_held_conversation_is_found_by_each_turn_and_by_the_users_own_ids(service, ana):
    traffic = Traffic(service.settings.data_dir)
    first = [{"role": "user", "content": "About a walrus. " + "Some more. " * 1000}]
    second = [*first, say("Noted."), {"role": "user", "content": "And a narwhal?"}]
    labels = {"agent": "zoo", "conversation": "Visit 7"}
    service.spool.append(traffic.call("resp_One", first, say("Noted."), **labels).items)
    service.spool.append(traffic.call("resp_Two", second, at=9, trace=TRACE, **labels).items)
    service.spool.append(traffic.report("resp_Two", comment="It forgot the tusk."))
    turns = {"walrus": [1], "NARWHAL": [2], "resp_One": [1], f"id:{TRACE}": [2], "Visit 7": [2, 1]}
    turns["the tusk"] = [2]
    found = {text: ana.call(list_tasks, TasksRequest(search=text)).rows for text in turns}
    assert {text: [task.turn for task in rows] for text, rows in found.items()} == turns
    assert service.store.value("SELECT count() FROM all_content WHERE kind = 'part'")


def test_evidence_says_a_finding_once_and_names_the_agents_other_tools(service, ana):
    recorder = Recorder.load(service.settings)
    for task_id, steps in (("ab" * 12, excuse()), ("cd" * 12, [*excuse()[:2], say(EXCUSE)])):
        transcript = Transcript(read_request({"messages": steps}).steps, 1)
        task = CapturedTask(
            task_id, task_id, transcript, Origin(Via.FILE, "terse"), datetime.now(UTC)
        )
        service.spool.append(recorder.whole_task(task, keep_all=True).items)
    evidence = ana.call(show_task_evidence, EvidenceRequest(task_id="cd" * 12)).task
    console = Console(width=120, file=io.StringIO())
    console.print(*task_view(evidence, 120))
    shown = console.file.getvalue()
    assert "Its other tasks call: get_order" in shown
    assert [shown.count(each) for each in ("I can't finish", "Where is order", "show")] == [1, 1, 1]
