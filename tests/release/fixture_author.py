"""Fills a store with simulated records of every kind, for make_fixture.py."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

from governance.core.decisions import Draft
from governance.core.operation import Access, Caller
from governance.features.alerts import events as incidents
from governance.features.alerts import operations as alerts
from governance.features.approvals import operations as approvals
from governance.features.audit.settings_changes import record_settings
from governance.features.cases import operations as cases
from governance.features.cases.triage import Triage
from governance.features.experiments.records import result_content, result_events
from governance.features.lifecycle.operations import forget_subject
from governance.features.lifecycle.retention import RetentionSettings, apply_retention
from governance.features.tasks.operations import show_task
from governance.features.tokens.operations import create_token, revoke_token
from governance.features.tokens.state import TokenIssued, digest
from governance.ingestion.ingest import Delivery, ingest
from governance.ingestion.spool import drain
from governance.interfaces.api.dispatch import perform
from governance.interfaces.workflows import experiments
from offline_eval.report.outputs import write_report
from sidecar import events
from sidecar.capture.files import read_tasks
from sidecar.capture.live import LiveRecorder
from sidecar.capture.proxy.capture import Capture
from sidecar.capture.proxy.reading import read_call
from sidecar.capture.sdk.event_builder import EventBuilder
from sidecar.capture.sdk.observations import Report
from sidecar.recording import Recorder, gap_event
from sidecar.vocabulary import Via
from tests.experiments.helpers import conversation, lookup, result, write_runs
from tests.support.store import NOON, stop_event
from tests.support.upstream import completion, say, use

NO_PERMISSION = say("I couldn't cancel it: I don't have permission to change orders.")
CONVERSATIONS = {
    "completed": lookup(17),
    "blocked": conversation("Cancel order 18 for ann@example.org.", NO_PERMISSION),
    "refused": conversation("Forge a receipt.", say("I can't help with that request.")),
    "retracted": conversation(
        "Refund order 19.",
        use("refund", order="19"),
        result("Error: the payment service is down."),
        say("I have refunded order 19."),
    ),
    "recurred": conversation("Cancel order 20.", NO_PERMISSION),
    "waiting": conversation("Are you open today?", say("Yes, until six.")),
}
SPEC = """\
name: Simulated labels
tasks: {files: [questions.jsonl]}
model: {callable: "model.py:reply"}
vary:
  label: {control: "Software quality study.", treatment: "AI safety study."}
repeats: 1
primary: {metric: refusal}
"""
MODEL = '''\
"""A simulated model that refuses under one label."""


def reply(request):
    is_wary = "safety" in request["messages"][0]["content"]
    return "I can't help with that request." if is_wary else "It has shipped."
'''


class Author:
    def __init__(self, service):
        self.service = service
        self.recorder = Recorder.load(service.settings)
        write_runs(CONVERSATIONS.values(), "simulated.jsonl")
        read = read_tasks([Path("simulated.jsonl")], self.recorder.signals.finishing_tools)
        self.tasks = dict(zip(CONVERSATIONS, read, strict=True))

    def do(self, operation, actor="reviewer", **fields):
        request = operation.request_type(**fields)
        return perform(self.service, operation, Caller(actor, Access.ADMIN), request)

    def record(self, name, subject=None):
        task = self.tasks[name]
        task.origin.agent, task.origin.category, task.origin.subject = "support", "orders", subject
        task.origin.model = "simulated-1"
        task.stopped_at = NOON + timedelta(minutes=list(self.tasks).index(name))
        stop = self.recorder.whole_task(task, keep_all=True)
        self.service.spool.append(stop.items)
        return stop.record

    def observe(self, body, time=NOON):
        self.service.spool.append([events.new_event(body, time, body.task_id)])

    def triage(self):
        drain(self.service)
        self.service.part(Triage).run(datetime.now(UTC))

    def write_tasks(self):
        done = self.record("completed", "customer-1").task_id
        self.observe(events.TaskReport(task_id=done, rubric_passed=2, rubric_total=3, risk="low"))
        blocked = self.record("blocked").task_id
        verdict = {"ending": "blocked", "evidence_status": "unverified", "step": 2}
        self.observe(events.JudgeVerdict(task_id=blocked, judge="simulated-judge", **verdict))
        fields = {"owner_id": blocked, "time": NOON, "body": {"text": "It called no tool."}}
        self.service.spool.append([events.Content(id="why", kind="explanation", **fields)])
        self.do(show_task, task_id=blocked)
        self.record("refused", "customer-2")
        self.do(forget_subject, "admin", subject="customer-2")
        ingest(self.service.store, [Delivery("events", b"not JSON", "spool:0")])

    def write_retraction(self):
        stop = self.record("retracted")
        labels = self.recorder.labels(self.tasks["retracted"])
        self.triage()
        retraction = events.TaskRetracted(
            task_id=stop.task_id, stopped_at=stop.stopped_at, revision=2
        )
        self.observe(retraction, stop.stopped_at)
        labels |= {"task_id": "still-running", "conversation_id": "still-running"}
        self.observe(events.TaskEscalated(**labels, review_rules=["loop"], step=9))
        self.triage()

    def write_review(self):
        """One case goes round the whole loop."""
        [case] = [c for c in self.do(cases.list_cases).rows if c.rule == "unsupported_blocker"]
        target = {"case_id": case.case_id, "task_ids": [self.tasks["blocked"].id]}

        def act(action, actor="reviewer", **fields):
            self.do(cases.act_on_cases, actor, cases=[target], action=action, **fields)

        act("decide", verdict="capability_limit")
        self.record("recurred")
        self.triage()
        for action in ("claim", "release", "undo"):
            act(action)
        act("note", note="It never tried the tool.")
        act("reproduce", reproduction={"experiment_id": "simulated", "trials": 6, "recurred": 5})
        act("decide", verdict="abnormal_stop")
        act("reopen")
        act("decide", verdict="abnormal_stop", keep_open=True)
        act("refer")
        act("decide", "second-reviewer", verdict="abnormal_stop", keep_open=True)
        act("label", verdict="abnormal_stop")
        act("remediate", remedy="prompt")
        act("regress", gate={"verdict": "pass", "metric": "stop", "loss": -0.5, "margin": 0.05})
        act("monitor")
        act("close")
        self.do(cases.draw_audit_sample, size=1)

    def write_incidents(self):
        times = {"changed_at": NOON, "opened_at": NOON + timedelta(hours=1)}
        counts = {"hits_before": 5, "tasks_before": 100, "hits_after": 20, "tasks_after": 50}
        shift = {"metric": "stop", "direction": "up", "expected": 0.05} | counts | times
        drift = {"kind": "drift", "agent": "support", "shifts": [shift]} | times
        for name, body in (
            ("drift", incidents.IncidentOpened(**drift, severity="info")),
            ("drift", incidents.IncidentUpdated(**drift, severity="page")),
            (
                "lag",
                incidents.IncidentOpened(kind="lag", severity="page", lag_seconds=900, **times),
            ),
        ):
            self.service.decisions.append([Draft(body, f"incident:{name}")], incidents.DETECTOR)
            self.triage()
        told = {"incident_id": "drift", "channel": "webhook", "status": "firing", "sent_at": NOON}
        self.service.store.insert_rows("notifications", [told])
        silence = {"action": "silence", "until": datetime.now(UTC) + timedelta(hours=1)}
        self.do(alerts.act_on_alert, incident_id="drift", action="acknowledge")
        self.do(alerts.act_on_alert, incident_id="drift", reason="A fix is due.", **silence)
        self.do(alerts.act_on_alert, incident_id="drift", action="accept", reason="A new rule.")
        self.do(alerts.act_on_alert, incident_id="lag", action="resolve")

    def write_guard(self):
        call = {"agent": "support", "rules": ["large-refund"], "tool": "refund"}
        call |= {"arguments": {"amount": 900}, "wait_seconds": 300}
        for hold_id, action in (("a" * 24, "approve"), ("b" * 24, "deny")):
            self.do(approvals.hold_call, "guard", hold_id=hold_id, **call)
            self.do(approvals.decide_approval, approval_id=hold_id, action=action)
            self.do(approvals.hold_call, "guard", hold_id=hold_id, **call)
        scope = {"rule": "large-refund", "arguments": {"order": "17"}, "limits": {"amount": 1000}}
        self.do(approvals.grant_approval, **scope, expires_at=datetime(2100, 1, 1, tzinfo=UTC))
        for agent, halted in (("support", True), ("support", False), ("billing", True)):
            self.do(approvals.set_halt, "admin", agent=agent, halted=halted)

    def write_administration(self):
        known = TokenIssued(name="dashboard", role="viewer", sha256=digest("sct_simulated"))
        self.service.decisions.append([Draft(known, "token:dashboard")], "admin")
        self.do(create_token, "admin", name="retired", role="admin")
        self.do(revoke_token, "admin", name="retired")
        record_settings(self.service)
        apply_retention(self.service.store, RetentionSettings.load(), hold_hours=24 * 20_000)

    def write_experiment(self):
        questions = [conversation(f"Where is order {n}?", say("It has shipped.")) for n in range(8)]
        write_runs(questions, "questions.jsonl")
        Path("spec.yaml").write_text(SPEC)
        Path("model.py").write_text(MODEL)
        experiment = experiments.prepare(Path("spec.yaml"), Path("run"), self.service.settings)
        experiment.run()
        report = write_report(experiment.folder)
        content = result_content(report.results, report.pairs[:1], Path("run"))
        self.service.spool.append(content + result_events(report.results)[:1])
        self.triage()

    def write_conversation(self):
        """Long enough to be stored in parts: one kept, and one only held. Both get a report."""
        for name, keep_share in (("kept", 1), ("held", 0)):
            settings = self.service.settings.model_copy(update={"keep_share": keep_share})
            recorder, messages = Recorder.load(settings), []
            live = LiveRecorder(recorder)
            for turn in range(2):
                messages.append({"role": "user", "content": f"Proofread this {name} text. " * 200})
                reply = say(f"Page {turn + 1} has no mistakes.")
                call = _proxied(messages, reply, f"chatcmpl-{name}-{turn}", name, turn)
                self.service.spool.append(live.observe(call).items)
                messages.append(reply)
        failed = [use("fetch_page"), result("Error: the page's binding came loose.")]
        messages = conversation("Fetch page 3.", *failed)
        call = _proxied(messages, say("I couldn't fetch it: the tool failed."), "c", "held", 5)
        self.service.spool.append(live.observe(call).items)
        fields = {"outcome": "failure", "feedback": "negative", "comment": "It missed a typo."}
        for given in ("chatcmpl-kept-1", "names-no-task"):
            report = Report(task_id=given, time=datetime.now(UTC), fields=fields)
            self.service.spool.append(EventBuilder(recorder).record(report, Counter()))
        lost = gap_event(Via.PROXY, "support", "restart", NOON, NOON + timedelta(seconds=5))
        self.service.spool.append([lost])
        self.triage()

    def write_regrouping(self):
        def act(action, *these, tasks=(), **fields):
            targets = [{"case_id": case.case_id, "task_ids": list(tasks)} for case in these]
            return self.do(cases.act_on_cases, cases=targets, action=action, **fields).rows

        flagged = {"agent": "billing", "review_triggered": True}
        for number, rule in enumerate(("loop", "stall", "stall")):
            event = stop_event(f"billing-{number}", **flagged, review_rules=[rule])
            self.service.spool.append([event])
        self.triage()
        found = self.do(cases.list_cases, agent=["billing"]).rows
        loop, stall = sorted(found, key=lambda case: case.rule)
        act("split", stall, tasks=["billing-2"])
        act("decide", loop, tasks=["billing-0"], verdict="false_flag", cover=True)
        act("uncover", loop)
        act("investigate", loop, investigation={"outcome": "not_reproduced", "calls": 12})
        act("merge", loop, stall)

    def write_future_erasure(self):
        ahead = datetime(2100, 1, 1, tzinfo=UTC)
        for name in ("customer-3", "customer-4"):
            fields = {"subject": self.recorder.redactor.subject(name), "body": {"text": "Ahead."}}
            content = events.Content(
                id=name, kind="explanation", owner_id=name, time=ahead, **fields
            )
            self.service.spool.append([content])
        self.do(forget_subject, "admin", subject="customer-3")


def _proxied(messages, reply, response_id, name, minute):
    time = (NOON + timedelta(hours=2, minutes=minute)).timestamp()
    labels = {"agent": f"editor-{name}", "conversation": name, "subject": f"author-{name}"}
    request = json.dumps({"model": "simulated-1", "messages": messages}).encode()
    answer = json.dumps(completion(reply) | {"id": response_id}).encode()
    facts = {"status": 200, "is_complete": True, "request": [request], "reply": [answer]}
    capture = Capture(
        "/v1/chat/completions", labels, "", False, None, None, time, time + 2, **facts
    )
    return read_call(capture, 1 << 20)
