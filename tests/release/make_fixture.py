"""Writes this version's stored data, all simulated: `python -m tests.release.make_fixture`.

Run it for a release that changes a stored format. A released version's folder is never remade.
"""

import gzip
import os
import shutil
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path

from governance.core.decisions import Draft
from governance.core.operation import Access, Caller
from governance.features.alerts import events as incidents
from governance.features.alerts import operations as alerts
from governance.features.approvals import operations as approvals
from governance.features.audit.operations import verify_chain
from governance.features.audit.settings_changes import record_settings
from governance.features.cases import operations as cases
from governance.features.cases.triage import Triage
from governance.features.experiments.records import result_content, result_events
from governance.features.lifecycle.archive import write_records
from governance.features.lifecycle.operations import ExportRequest, export_records, forget_subject
from governance.features.lifecycle.retention import RetentionSettings, apply_retention
from governance.features.tasks.operations import show_task
from governance.features.tokens.operations import create_token, revoke_token
from governance.features.tokens.state import TokenIssued, digest
from governance.ingestion.ingest import Delivery, ingest
from governance.ingestion.spool import drain
from governance.interfaces.api.dispatch import perform
from governance.interfaces.client import connect
from governance.interfaces.workflows import experiments
from offline_eval.report.outputs import write_report
from sidecar import events
from sidecar.capture.files import read_tasks
from sidecar.delivery.spool import Spool
from sidecar.recording import Recorder
from sidecar.settings import Settings
from tests.experiments.helpers import conversation, lookup, result, write_runs
from tests.otlp.rig import Rig
from tests.otlp.spans import Run, blocked_messages
from tests.release.dumps import dump_sqlite, dump_store
from tests.release.surface import scratch_folder
from tests.support.store import NOON
from tests.support.upstream import say, use

KEYS = {"hash.key": "simulated-hash-key", "audit.key": "simulated-audit-key"}
# The longest that is allowed, so that the rows outlive any run of the tests.
RETENTION = {"SIDECAR_RETENTION_EVENTS_DAYS": "20000", "SIDECAR_RETENTION_CONTENT_DAYS": "20000"}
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
        apply_retention(self.service.store, RetentionSettings.load())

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


def export(client, folder):
    """Both of an export's formats. The lines are zipped, as they repeat the store's."""
    folder.mkdir()
    for name in ("decisions.jsonl", "events.jsonl", "content.parquet"):
        path = folder / name
        write_records(path, client.every_row(export_records, ExportRequest(stream=path.stem)))
        if path.suffix == ".jsonl":
            (folder / f"{name}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
            path.unlink()


def stage_spans(settings, file):
    rig = Rig(settings.data_dir)
    rig.stage(*Run().calls(blocked_messages()))
    dump_sqlite(settings.spool_dir / "otlp.db", file)


def write(out):
    settings = Settings(data_dir=Path("data").resolve())
    for folder in (settings.private_dir, out / "private"):
        folder.mkdir(parents=True)
        for name, key in KEYS.items():
            (folder / name).write_text(key)
    with connect(settings) as client:
        author = Author(client.service)
        author.write_tasks()
        author.write_retraction()
        author.write_review()
        author.write_incidents()
        author.write_guard()
        author.write_administration()
        author.write_experiment()
        (out / "checkpoint.txt").write_text(author.do(verify_chain).checkpoint + "\n")
        export(client, out / "export")
        author.record("waiting")
    with closing(Spool(settings.spool_dir)) as spool:
        spool.count({"unassessed_queue_full": 3})
    dump_store(settings.private_dir / "store", out / "store")
    dump_sqlite(settings.spool_dir / "spool.db", out / "spool.sql")
    stage_spans(settings, out / "otlp.sql")
    shutil.copy("simulated.jsonl", out)
    derived = shutil.ignore_patterns(".*", "report.html", "scores.csv")
    shutil.copytree("run", out / "experiment" / "run", ignore=derived)
    for name in ("spec.yaml", "model.py", "questions.jsonl"):
        shutil.copy(name, out / "experiment")


if __name__ == "__main__":
    target = Path(__file__).resolve().parent / "stored" / version("agent-sidecar")
    if target.exists():
        sys.exit(f"{target} exists. Remove it only if that version isn't released.")
    with scratch_folder() as scratch:
        os.environ.update(RETENTION)
        write(scratch / "fixture")
        shutil.copytree("fixture", target)
