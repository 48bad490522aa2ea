"""Investigates an alert or a case, on the reviewer's machine and with the reviewer's keys."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from governance.features.cases import events
from governance.features.cases.actions import MAX_NOTE_LENGTH, ActionRequest, Target
from governance.features.cases.comparison import Comparison
from governance.features.cases.operations import ComparisonRequest, act_on_cases, compare_case_tasks
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.report import FIX_LINE
from governance.features.cases.schemas import Case, words
from governance.features.cases.settings import CaseSettings
from governance.features.experiments.operations import sample_traffic
from governance.features.experiments.traffic import SampleRequest
from governance.interfaces.client import Client
from governance.interfaces.workflows import case_replays, experiments
from offline_eval.analysis.gate import gate
from offline_eval.experiment import OnProgress
from offline_eval.folder import REPORT
from offline_eval.investigation.changes import model_of
from offline_eval.investigation.evidence import Evidence
from offline_eval.investigation.fix import GATE, FixExperiment, write_fix
from offline_eval.investigation.investigator import estimate_cost, find_cause
from offline_eval.investigation.schemas import Investigation
from offline_eval.replay.recordings import Recording, can_replay
from offline_eval.spec import BudgetSpec, Spec
from sidecar.errors import InputError
from sidecar.inputs.documents import Document
from sidecar.settings import Settings

_GATE_REPEATS = 2
_REMEDIES: dict[str, events.Remedy] = {"prompt": "prompt", "tool": "tools", "model": "model"}


@dataclass(frozen=True)
class Options:
    """What is left out comes from `[cases]`, and the model from the bad tasks."""

    endpoint: str | None = None
    model: str | None = None
    api_key_env: str | None = None
    price: str | None = None
    stub: str | None = None
    budget: int = 1500
    tasks: int = 20


@dataclass
class Inquiry:
    """An investigation under way."""

    comparison: Comparison
    report: Investigation
    evidence: Evidence | None = None
    """None where there is nothing to replay."""
    id: str = ""

    def row(self) -> dict[str, object]:
        case, found = self.comparison.case, self.comparison
        ids = {"case_id": case.case_id, "incident_id": case.incident_id}
        about = found.model_dump(
            mode="json", include={"summary", "worker", "rate", "baseline_rate"}
        )
        return ids | about | self.report.model_dump(mode="json")


def compare(client: Client, name: str, options: Options) -> Inquiry:
    """What differs, and what a search would cost. No model is called."""
    found = client.call(compare_case_tasks, ComparisonRequest(case_id=name))
    groups = (found.bad, found.baseline, found.beside)
    ids = [task_id for group in groups for task_id in group]
    sampled = client.call(sample_traffic, SampleRequest(ids=ids)).tasks if found.bad else []
    recordings = {
        each.record.task_id: Recording(each.record, each.transcript)
        for each in sampled
        if can_replay(each.transcript)
    }
    bad, baseline, beside = ([recordings.pop(i) for i in ids if i in recordings] for ids in groups)
    if not (bad and found.fault):
        why = _why_no_tasks(found.case)
        return Inquiry(found, Investigation(outcome="nothing_to_replay", sentence=why))
    evidence = Evidence(found.fault, bad, baseline, beside, list(recordings.values()))
    inquiry = Inquiry(found, evidence.report(), evidence, secrets.token_hex(12))
    if found.fault.is_visible:
        spec = _spec(inquiry, options)
        inquiry.report.estimate = estimate_cost(evidence, spec, options.tasks)
    else:
        inquiry.evidence, inquiry.report.outcome = None, "nothing_to_replay"
        inquiry.report.sentence = (
            "The signals see no fault in these tasks, so a replay couldn't tell a bad trial from"
            " a good one. A custom signal for the fault would let it."
        )
    return inquiry


def _why_no_tasks(case: Case) -> str:
    if case.source == "experiment":
        return "This case is an experiment's finding. Its cause is what the experiment varied."
    if case.rule in ("silence", "lag"):
        return f"An alert on {words(case.rule)} is about the traffic. See `sidecar status`."
    return "None of its tasks has a kept transcript with a request and a reply."


def _spec(inquiry: Inquiry, options: Options) -> Spec:
    assert inquiry.evidence
    defaults = CaseSettings.load()
    model = {
        "endpoint": options.endpoint or defaults.endpoint,
        "name": options.model or model_of(inquiry.evidence.bad),
        "api_key_env": options.api_key_env or defaults.api_key_env,
        "price": case_replays.parse_price(options.price),
    }
    stub = options.stub or defaults.stub
    fields = {
        # The store's `finding_feed` knows a case's own experiment by this name.
        "name": f"regress-{inquiry.comparison.case.case_id[:SHORT_ID]}-{inquiry.id[:6]}",
        "tasks": {"traffic": {"ids": inquiry.comparison.bad}},
        "model": {name: value for name, value in model.items() if value},
        "repeats": _GATE_REPEATS,
        "replay": {"simulate": ["other_results", "model"]} | ({"stub": stub} if stub else {}),
        "budget": {"calls": options.budget},
    }
    return Document(value=fields).read_as(Spec)


def search(inquiry: Inquiry, options: Options, settings: Settings, on_progress: OnProgress) -> None:
    """Find the cause, write the fix and gate it. The store isn't needed meanwhile."""
    evidence, case = inquiry.evidence, inquiry.comparison.case
    assert evidence
    spec, warnings = _spec(inquiry, options), list[str]()
    if not spec.model.endpoint:
        raise InputError("give the model's endpoint, or set it once as `endpoint` under [cases]")
    if not spec.model.name:
        raise InputError("the tasks don't name their model. Give its name.")
    spec.primary = spec.primary.model_copy(update=case_replays.primary_for(case))
    context = experiments.context_for(settings, warn=warnings.append)
    report, fix = find_cause(evidence, spec, context.recorder, on_progress)
    report.estimate, inquiry.report = inquiry.report.estimate, report
    if not fix:
        return
    folder = CaseSettings.load().runs_dir / f"fix-{case.case_id[:SHORT_ID]}-{inquiry.id[:6]}"
    report.fix = write_fix(folder, evidence, fix)
    spec.budget = BudgetSpec(calls=max(options.budget - report.calls, 1))
    experiment = FixExperiment(spec, folder / GATE, context, evidence, fix, options.tasks)
    _gate(report, experiment, on_progress)
    report.notes += warnings


def _gate(report: Investigation, experiment: FixExperiment, on_progress: OnProgress) -> None:
    folder = experiment.folder
    stopped = experiments.run(experiment, on_progress).stopped
    report.gate, report.report = gate(folder.path), str(folder.path / REPORT)
    report.calls += folder.spent().calls
    # The gate's notes say the same of more trials.
    said = {note.partition(":")[0] for note in report.gate.notes}
    report.notes = [note for note in report.notes if note.partition(":")[0] not in said]
    report.notes += report.gate.notes
    if not any(check.name == "healthy" for check in report.gate.checks):
        report.notes.append("No healthy task was replayed, so the gate saw only the case's own.")
    if stopped:
        why = "--budget is spent." if stopped.startswith("budget") else stopped
        report.notes.append(f"The gate stopped early: {why}")


def record(client: Client, inquiry: Inquiry) -> Case:
    """Put the findings on the case. The text goes in a note, which is redacted content."""
    report = inquiry.report
    kinds = [each.kind for each in report.culprits]
    lines = [report.sentence, *(f"{each.kind}: {each.text}" for each in report.culprits)]
    if report.fix:
        lines += [f"{FIX_LINE}{Path(report.fix.diff_file).resolve()}", report.fix.diff]
    case, seen = inquiry.comparison.case, report.reproduction
    cases, note = [Target(case_id=case.case_id)], "\n".join(lines)[:MAX_NOTE_LENGTH]
    if report.outcome == "inconclusive" and case.investigation and case.investigation.culprit_kinds:
        # A run with no answer doesn't replace a cause that was found.
        request = ActionRequest(cases=cases, action="note", note=f"Investigated again. {note}")
        return client.call(act_on_cases, request).rows[0]
    request = ActionRequest(
        cases=cases,
        action="investigate",
        note=note,
        investigation={"outcome": report.outcome, "culprit_kinds": kinds, "calls": report.calls},
        reproduction=seen
        and events.Reproduction(experiment_id=inquiry.id, trials=seen.count, recurred=seen.hits),
        gate=report.gate and case_replays.gate_record(report.gate),
        remedy=next((_REMEDIES[kind] for kind in kinds if kind in _REMEDIES), "other"),
    )
    return client.call(act_on_cases, request).rows[0]
