"""Cases by cause, beside the cases of patterns that 0.1.0 opened."""

from datetime import UTC, datetime, timedelta

from governance.core.operation import Access
from governance.features.cases import operations
from governance.features.cases.task_verdicts import TaskVerdictsRequest
from governance.features.lifecycle.operations import ForgetRequest, forget_subject
from sidecar.events import Content, TaskEscalated, TaskReport, new_event
from sidecar.keys import hash_key
from sidecar.redaction import Redactor
from tests.cases.fleet import Reviewer
from tests.support.store import NOON, stop_event

LOOP = {"review_triggered": True, "review_rules": ["loop"]}


def caused(task_id, agent, digit="1", **fields):
    cause = {"cause_id": digit * 12, "cause_kind": "tool_error", "cause_tool": "charge_card"}
    return stop_event(task_id, agent=agent, **LOOP | cause | fields)


def test_a_cause_is_one_case_with_an_erasable_title(service, ana):
    title = "charge_card: Card declined"
    about = {"id": "title", "kind": "cause", "owner_id": "2" * 12, "time": NOON}
    subject = Redactor(hash_key(service.settings)).subject("titled")
    service.spool.append([Content(**about, subject=subject, body={"title": title})])
    service.spool.append([caused("c1", "causes", "2", category="orders"), caused("c2", "causes")])
    case = ana.case("causes", search="DECLINED")
    assert (case.title, case.category, case.cause_id) == (title, "orders", "2" * 12)
    worse = {"category": "refunds", "review_rules": ["false_success"]}
    service.spool.append([caused("c3", "causes", "2", **worse)])
    case = ana.case("causes", cause=["222"])
    assert (case.tasks, case.category, case.priority) == (2, None, 2)
    assert len(ana.cases("causes", search="charge_card")) == 2

    viewer = Reviewer(service, "vic", Access.VIEWER)
    assert "declined" not in viewer.case("causes", cause=["2"]).title
    assert not viewer.cases("causes", search="declined")
    assert "declined" not in str(service.store.rows("SELECT raw FROM decisions"))
    ana.call(forget_subject, ForgetRequest(subject="titled"))
    assert "declined" not in ana.show(case).case.title

    service.spool.append([new_event(TaskReport(task_id="c2", feedback="negative"), NOON, "c2")])
    assert ana.case("causes", source=["complaint"]).cause_id == "1" * 12


def test_a_worker_and_its_main_task_open_one_case(service, ana):
    def worker(number):
        return caused(f"w{number}", "worker", kind="subagent", parent_task_id=f"m{number}")

    service.spool.append([worker(1), caused("m1", "boss")])
    assert (ana.case("worker").tasks, ana.cases("boss")) == (1, [])
    ana.act(ana.case("worker"), "decide", verdict="abnormal_stop", keep_open=True)
    (row,) = ana.call(operations.list_task_verdicts, TaskVerdictsRequest(task_id="m1")).rows
    assert (row.verdict, row.basis) == ("abnormal_stop", "worker")

    service.spool.append([caused("m2", "boss")])
    assert ana.case("boss").state == "open"
    service.spool.append([worker(2)])
    assert (ana.case("boss").state, ana.case("worker").tasks) == ("closed", 2)
    service.spool.append([worker(3), caused("m3", "boss", "3", review_rules=["false_success"])])
    assert ana.case("boss", state=["open"]).rule == "false_success"


def test_a_running_task_moves_to_its_causes_case_when_it_stops(service, ana):
    running = {"task_id": "run", "conversation_id": "run", "agent": "moves", "via": "proxy"}
    service.spool.append([new_event(TaskEscalated(review_rules=["loop"], step=3, **running), NOON)])
    assert ana.case("moves").cause_id is None
    service.spool.append([caused("run", "moves")])
    assert ana.case("moves", state=["open"]).cause_id == "1" * 12


def test_a_mute_or_a_cover_on_a_patterns_case_still_holds(service, ana):
    service.spool.append([stop_event(f"old-{a}", agent=a, **LOOP) for a in ("muted", "covered")])
    until = datetime.now(UTC) + timedelta(days=1)
    muted = ana.act(ana.case("muted"), "decide", verdict="capability_limit", until=until)
    ana.act(ana.case("covered"), "decide", verdict="false_flag", cover=True)
    for number in range(2):
        service.spool.append([caused(f"{a}{number}", a) for a in ("muted", "covered")])
        assert {case.state for case in ana.cases("muted") + ana.cases("covered")} == {"closed"}
    service.spool.append([caused("late", "muted", stopped_at=until + timedelta(hours=1))])
    case = ana.case("muted", state=["open"])
    assert (case.case_id, case.tasks) == (muted.case_id, 4)


def test_a_complaint_says_when_its_held_transcript_was_erased(service, ana):
    subject = Redactor(hash_key(service.settings)).subject("held")
    report = new_event(TaskReport(task_id="h1", feedback="negative"), NOON, "h1")
    service.spool.append([stop_event("h1", agent="holding", subject=subject), report])
    case = ana.case("holding")
    assert ana.show(case).task.content == "not_kept"
    ana.call(forget_subject, ForgetRequest(subject="held"))
    assert ana.show(case).task.content == "erased"
