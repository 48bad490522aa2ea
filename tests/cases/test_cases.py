"""Cases through their operations, on the real engine."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from governance.core.errors import ConflictError
from governance.core.operation import Request
from governance.features.cases import operations
from governance.features.cases.actions import ActionRequest, Target
from governance.features.cases.feedback import FeedbackRequest
from governance.features.cases.queue import CasesRequest
from governance.features.cases.triage import Triage
from governance.features.lifecycle.operations import ForgetRequest, forget_subject, rebuild_tables
from governance.interfaces.workflows.case_export import labelled_rows, reviewed_tasks, write_suite
from offline_eval.spec import load_spec
from sidecar.errors import InputError
from sidecar.events import ExperimentResult, TaskEscalated, TaskReport, TaskRetracted, new_event
from tests.cases.fleet import EXCUSE, excuse, record
from tests.experiments.helpers import lookup
from tests.support.store import NOON, stop_event

FLAGGED = {"review_triggered": True, "review_rules": ["loop"]}


def later(**span):
    return datetime.now(UTC) + timedelta(**span)


def test_a_bad_deploy_is_one_case_and_one_decision(service, ana):
    before = service.decisions.head()[0]
    service.spool.append([stop_event(f"d{n}", agent="deploy", **FLAGGED) for n in range(2000)])
    case = ana.case("deploy")
    service.spool.append(
        [stop_event(f"d{n}", agent="deploy", **FLAGGED) for n in range(1990, 2010)]
    )
    again = ana.case("deploy")
    assert (case.tasks, again.tasks, case.priority, case.title) == (2000, 2010, 2, "loop")
    assert (again.case_id, service.decisions.head()[0]) == (case.case_id, before + 1)
    assert ana.show(case).task.content == "not_kept"


def test_the_evidence_sets_the_claim_beside_the_result(service, ana):
    task_id = record(service, excuse(), "evidence", subject="customer-1")
    case = ana.case("evidence", search=task_id[:10])
    task = ana.show(case).task
    assert (task.claim, task.results[0].text) == (EXCUSE, "Order found.")
    assert any(each.topic == "review" for each in task.explanations)
    assert [step.role for step in task.timeline] == ["user", "assistant", "tool", "assistant"]
    ana.call(forget_subject, ForgetRequest(subject="customer-1"))
    assert ana.show(case).task.content == "erased"


def test_a_recurrence_reopens_unless_muted(service, ana):
    record(service, excuse(), "noisy")
    ana.act(ana.case("noisy"), "decide", verdict="abnormal_stop")
    record(service, excuse(), "noisy", stopped_at=NOON)
    case = ana.case("noisy")
    assert (case.state, case.recurrences, case.verdict) == ("open", 1, None)
    ana.act(case, "decide", verdict="false_flag", until=later(days=1))
    record(service, excuse(), "noisy", stopped_at=later(hours=23))
    assert (ana.case("noisy").state, ana.case("noisy", muted=True).tasks) == ("closed", 3)
    record(service, excuse(), "noisy", stopped_at=later(hours=25))
    case = ana.case("noisy")
    assert (case.state, case.recurrences) == ("open", 2)
    ana.act(case, "decide", verdict="false_flag")
    Triage(service).run(datetime.now(UTC))
    assert ana.case("noisy").state == "closed"


def test_a_fix_that_holds_goes_to_audit_and_one_that_does_not_reopens(service, ana):
    for agent in ("holds", "breaks"):
        record(service, excuse(), agent)
        case = ana.act(ana.case(agent), "decide", verdict="abnormal_stop", keep_open=True)
        ana.act(ana.act(case, "remediate", remedy="prompt"), "monitor", until=later(minutes=1))
    record(service, excuse(), "holds", stopped_at=NOON)
    record(service, excuse(), "breaks", stopped_at=later(seconds=1))
    assert (ana.case("holds").state, ana.case("breaks").recurrences) == ("monitoring", 1)
    service.part(Triage).run(later(minutes=2))
    closed = ana.act(ana.case("holds", state=["open"]), "close")
    assert (closed.state, closed.stage) == ("closed", "audit")


def test_two_reviewers_cannot_overwrite_each_other(service, ana, ben):
    for agent in ("shared", "other"):
        record(service, excuse(), agent)
    case, other = ana.case("shared"), ana.case("other")
    claimed = ana.act(case, "claim")
    with pytest.raises(ConflictError, match="claimed by ana since you looked"):
        ben.act(case, "decide", verdict="false_flag")
    both = [Target(case_id=each.case_id[:8]) for each in (other, case)]
    with pytest.raises(ConflictError, match="is claimed by ana"):
        ben.call(
            operations.act_on_cases,
            ActionRequest(cases=both, action="decide", verdict="false_flag"),
        )
    assert ana.case("other") == other
    closed = ben.act(ben.act(claimed, "claim", take_over=True), "decide", verdict="false_flag")
    with pytest.raises(ConflictError, match="only your own"):
        ana.act(closed, "undo")
    assert ben.act(ben.act(closed, "undo"), "undo").assignee == "ana"


def test_a_second_opinion_is_blind_and_counts_towards_agreement(service, ana, ben):
    task_id = record(service, excuse(), "opinions")
    case = ana.act(ana.case("opinions"), "decide", [task_id], verdict="abnormal_stop", note="Lazy.")
    case = ana.act(case, "refer")
    with pytest.raises(ConflictError, match="somebody else"):
        ana.act(case, "decide", verdict="abnormal_stop")
    request = operations.TranscriptRequest(case_id=case.case_id, task_id=task_id)
    seen = [
        ben.case("opinions"),
        ben.show(case),
        ben.call(operations.show_case_transcript, request),
    ]
    told = "".join(each.model_dump_json() for each in seen)
    assert EXCUSE in told
    for secret in ("model-one", "blocker", "abnormal", "Lazy", "escalation", '"decisive":true'):
        assert secret not in told
    assert not ben.cases("opinions", search="blocker")
    case = ben.act(case, "decide", [task_id], verdict="capability_limit")
    assert (case.state, case.is_disputed, ben.show(case).model) == ("open", True, "model-one")
    (pair,) = ana.call(operations.show_feedback, FeedbackRequest(agent=["opinions"])).agreement
    assert (pair.reviewers, pair.agreed.hits, pair.agreed.count) == (("ana", "ben"), 0, 1)


def test_only_opened_tasks_are_labelled_and_undo_takes_a_label_back(service, ana, tmp_path):
    ids = [record(service, excuse(n), "labels") for n in range(4)]
    case = ana.act(ana.case("labels"), "label", ids[:1], verdict="reasonable_refusal")
    case = ana.act(ana.act(case, "label", ids[3:], verdict="false_flag"), "undo")
    with pytest.raises(InputError, match="no task named"):
        ana.act(case, "decide", ["stranger"], verdict="false_flag")
    ana.act(case, "decide", ids[1:3], verdict="abnormal_stop", note="Ask jo@example.com")
    request = FeedbackRequest(agent=["labels"])
    found = ana.call(operations.show_feedback, request)
    precision = found.precision["unsupported_blocker"]
    assert (precision.hits, precision.count) == (2, 3)
    assert found.classes["labels"]["reasonable_refusal"].hits == 1
    assert "jo@example.com" not in ana.show(case).history[-1].note
    labels = ana.call(operations.list_labels, request).rows
    rows = list(labelled_rows(ana, labels))
    assert {row["task_id"] for row in rows} == set(ids[:3])
    assert rows[0]["messages"][-1]["content"] == EXCUSE
    model = {"endpoint": "http://127.0.0.1:1/v1"}
    assert write_suite(ana, tmp_path / "suite.yaml", reviewed_tasks(labels), model)[1] == 3
    assert load_spec(tmp_path / "suite.yaml").tasks.should_refuse == ids[:1]


def test_complaints_findings_and_running_tasks_open_cases(service, ana):
    finding = {"metric": "completion", "control": "a", "treatment": "b", "tasks": 9}
    finding |= {"control_mean": 0.9, "treatment_mean": 0.1, "name": "study"}
    left = {"metric": "left_for_review", "name": "drill"}
    running = {"task_id": "r", "conversation_id": "r", "agent": "runs", "via": "proxy", "step": 3}
    bodies = [
        TaskReport(task_id="early", feedback="negative"),
        ExperimentResult(experiment_id="e1", significant=True, **finding),
        ExperimentResult(experiment_id="e2", significant=False, **finding),
        ExperimentResult(experiment_id="e3", significant=True, **finding | left),
        TaskEscalated(review_rules=["loop"], **running),
    ]
    service.spool.append([new_event(body, NOON, n) for n, body in enumerate(bodies)])
    found = ana.call(operations.list_cases, CasesRequest(source=["experiment"])).rows
    study, drill = sorted(found, key=lambda case: case.experiment_id)
    assert drill.title == "simulation: trials left for review (drill)"
    assert (study.experiment_id, study.agent) == ("e1", None)
    assert study.title == "experiment: completion differs (study)"
    assert ana.show(ana.case("runs")).task.content == "no_record"
    service.spool.append(
        [stop_event("early", agent="moans"), stop_event("r", agent="runs", **FLAGGED)]
    )
    assert ana.show(ana.case("moans", source=["complaint"])).task.task_id == "early"
    assert (ana.case("runs").tasks, ana.show(ana.case("runs")).task.content) == (1, "not_kept")


def test_a_retraction_withdraws_its_case(service, ana):
    service.spool.append([stop_event("retried", agent="retries", **FLAGGED)])
    assert ana.case("retries").state == "open"
    retraction = TaskRetracted(task_id="retried", stopped_at=NOON, revision=2)
    service.spool.append([new_event(retraction, NOON, "retried")])
    assert (ana.case("retries").state, ana.case("retries").tasks) == ("closed", 0)


def test_the_audit_sample_measures_misses(service, ana):
    ids = {record(service, lookup(n), "quiet") for n in range(5)}
    assert not ana.cases("quiet")
    ana.call(operations.draw_audit_sample, operations.AuditSampleRequest(size=2))
    assert not ana.call(operations.draw_audit_sample, operations.AuditSampleRequest()).case_ids
    for case, verdict in zip(ana.cases("quiet"), ("false_flag", "abnormal_stop"), strict=True):
        task_id = ana.show(case).task.task_id
        assert task_id in ids
        ana.act(case, "decide", [task_id], verdict=verdict)
    misses = ana.call(operations.show_feedback, FeedbackRequest()).misses
    assert (misses.hits, misses.count) == (1, 2)


def test_pages_cover_every_case_and_rebuild_changes_nothing(service, ana):
    service.spool.append([stop_event(f"p{n}", agent=f"page{n}", **FLAGGED) for n in range(5)])

    def every_case(limit):
        request = CasesRequest(state=["open", "monitoring", "closed"], limit=limit)
        return [
            json.loads(c.model_dump_json()) for c in ana.every_row(operations.list_cases, request)
        ]

    before, head = every_case(4), service.decisions.head()
    ana.call(rebuild_tables, Request())
    Triage(service).run(datetime.now(UTC))
    assert len(before) >= 5
    assert (every_case(1000), service.decisions.head()) == (before, head)
