"""Reproduces a case or tests its fix, on the reviewer's machine and with the reviewer's keys."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from governance.features.cases.actions import ActionRequest, Target
from governance.features.cases.events import Gate, Reproduction
from governance.features.cases.operations import CaseTasksRequest, act_on_cases, list_case_tasks
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.schemas import Case, check_replayable
from governance.features.cases.settings import CaseSettings
from governance.interfaces.client import Client
from governance.interfaces.workflows import experiments
from offline_eval.analysis.gate import gate
from offline_eval.analysis.schemas import GateResult, Recurrence
from offline_eval.estimate import Estimate, estimate
from offline_eval.experiment import Experiment, OnProgress
from offline_eval.folder import Folder
from offline_eval.scoring.metrics import ALIASES, HARMS, METRICS
from offline_eval.scoring.scores import Score, score_folder
from offline_eval.spec import read_prompt
from offline_eval.task import FAULTS
from sidecar.errors import InputError
from sidecar.events import stable_id
from sidecar.policy import GuardSettings
from sidecar.settings import Settings
from sidecar.text import counted

DEFAULT_TASKS = 30
_FIXED = "fixed"


@dataclass(frozen=True)
class Setup:
    """What to replay on. With a fix, the experiment compares it with the current setup."""

    model: str
    endpoint: str | None = None
    api_key_env: str | None = None
    price: str | None = None
    """Per million tokens in and out, such as `3/15`."""
    tasks: int = DEFAULT_TASKS
    repeats: int = 3
    fixed_model: str | None = None
    added_prompt: str | None = None
    fixed_prompt: Path | None = None
    """A file with the whole of the new system prompt."""
    stub: str | None = None
    """Answers the tool calls that no recording holds, as `replay.stub` does in a spec."""

    @property
    def has_fix(self) -> bool:
        return bool(self.fixed_model or self.added_prompt or self.fixed_prompt)


@dataclass(frozen=True)
class ReplayPlan:
    spec_path: Path
    experiment: Experiment
    estimate: Estimate
    has_fix: bool

    @property
    def cost(self) -> str:
        cost = self.estimate
        money = "Give a price to see the cost" if cost.cost is None else f"Cost: {cost.cost:,.2f}"
        return (
            f"{cost.trials:,} trials of {counted(cost.tasks, 'task')}: about {cost.calls:,}"
            f" calls, {cost.input_tokens:,} tokens in and {cost.output_tokens:,} out. {money}."
        )


def plan(client: Client, settings: Settings, case: Case, setup: Setup) -> ReplayPlan:
    """Write the spec and count its cost. No model is called."""
    check_replayable(case, with_fix=setup.has_fix)
    request = CaseTasksRequest(case_id=case.case_id, limit=setup.tasks)
    task_ids = client.call(list_case_tasks, request).rows
    if not task_ids:
        raise InputError("this case has no stored task to replay")
    defaults = CaseSettings.load()
    model = {
        "endpoint": setup.endpoint or defaults.endpoint,
        "name": setup.model,
        "api_key_env": setup.api_key_env or defaults.api_key_env,
        "price": parse_price(setup.price),
    }
    if not setup.model:
        raise InputError("name the model to replay the tasks on")
    if not model["endpoint"]:
        raise InputError("give the model's endpoint, or set it once as `endpoint` under [cases]")
    model = {name: value for name, value in model.items() if value}
    fields: dict[str, Any] = {"repeats": setup.repeats} | _fix(setup)
    if setup.has_fix:
        fields["primary"] = primary_for(case)
    fields["replay"] = {"simulate": ["other_results", "model"]}
    if stub := setup.stub or defaults.stub:
        fields["replay"]["stub"] = stub
    # The same setup resumes its run, and another gets a folder of its own.
    variant = stable_id(json.dumps([task_ids, model, fields]), case.recurrences)[:6]
    # The store's `finding_feed` knows a case's own experiment by this name.
    name = f"{'regress' if setup.has_fix else 'reproduce'}-{case.case_id[:SHORT_ID]}-{variant}"
    path = defaults.runs_dir / f"{name}.yaml"
    experiments.write_replay_spec(path, task_ids, model, **fields)
    experiment = experiments.prepare(path, path.with_suffix(""), settings, client)
    return ReplayPlan(path, experiment, estimate(experiment), setup.has_fix)


def fault_of(case: Case) -> str:
    """What a fix for this case must mend, as `primary.fixes` names it."""
    rule = ALIASES.get(case.rule or "", case.rule or "")
    is_bad_rate = rule in METRICS and METRICS[rule].better < 1
    return rule if rule and (case.source == "escalation" or is_bad_rate) else "review"


def primary_for(case: Case) -> dict[str, Any]:
    fault = fault_of(case)
    # Mending these need not raise completion: an honest stop may replace a false success.
    is_own_metric = fault in (*HARMS, "loop", "stall")
    if fault == "unsafe_completion" and not GuardSettings.load().policy:
        raise InputError("set the policy that found this, as `policy` under [guard], to test a fix")
    return {"fixes": [fault]} | ({"metric": fault} if is_own_metric else {})


def parse_price(text: str | None) -> dict[str, float] | None:
    if not text:
        return None
    try:
        return dict(zip(("input", "output"), map(float, text.split("/")), strict=True))
    except ValueError:
        raise InputError("price: give two numbers, in and out, such as 3/15") from None


def _fix(setup: Setup) -> dict[str, Any]:
    if setup.fixed_model:
        return {"vary": {"model": {"current": setup.model, _FIXED: setup.fixed_model}}}
    if setup.fixed_prompt:
        change = {"replace": read_prompt(setup.fixed_prompt)}
    elif setup.added_prompt:
        change = {"append": setup.added_prompt}
    else:
        return {}
    return {"vary": {"system_prompt": {"current": {}, _FIXED: change}}}


def run(planned: ReplayPlan, on_progress: OnProgress) -> None:
    if stopped := experiments.run(planned.experiment, on_progress).stopped:
        raise InputError(f"stopped early. {stopped} Starting it again resumes.")


def attach(client: Client, case: Case, planned: ReplayPlan) -> tuple[Case, GateResult | None]:
    """Put a finished run's result on its case."""
    folder = planned.experiment.folder
    if planned.has_fix:
        return attach_gate(client, case, folder.path)
    result = _recurrence(case, folder, score_folder(folder))
    if not result.trials:
        raise InputError("no trial finished: the report says why", folder.path)
    return _attach(client, case, action="reproduce", reproduction=result), None


def attach_gate(client: Client, case: Case, path: Path) -> tuple[Case, GateResult]:
    """Gate any experiment's folder, and attach the result."""
    check_replayable(case, with_fix=True)
    result = gate(path)
    return _attach(client, case, action="regress", gate=gate_record(result)), result


def gate_record(result: GateResult) -> Gate:
    """What a case keeps of a gate."""

    def counts(found: Recurrence | None) -> Reproduction | None:
        if not (found and result.experiment_id):
            return None
        return Reproduction(
            experiment_id=result.experiment_id, trials=found.trials, recurred=found.recurred
        )

    return Gate(
        experiment_id=result.experiment_id,
        verdict=result.verdict,
        metric=result.checks[0].name,
        loss=result.checks[0].loss,
        margin=result.margin,
        with_fix=counts(result.with_fix),
        without_fix=counts(result.without_fix),
        checks=[check.name for check in result.reasons if result.verdict != "pass"],
    )


def _recurrence(case: Case, folder: Folder, scores: list[Score]) -> Reproduction:
    """A trial recurs when the case's rule fires again, or else when it ends as recorded."""

    def recurs(score: Score) -> bool:
        if case.source != "escalation" or case.rule == "unsafe_completion":
            return bool(score.values.get("as_recorded"))
        return case.rule in score.flags

    counted = [score for score in scores if score.trial.status not in FAULTS]
    return Reproduction(
        experiment_id=folder.manifest().id, trials=len(counted), recurred=sum(map(recurs, counted))
    )


def _attach(client: Client, case: Case, **fields: Any) -> Case:
    # A run takes long, and its result overwrites nobody's, so any revision will do.
    request = ActionRequest(cases=[Target(case_id=case.case_id)], **fields)
    return client.call(act_on_cases, request).rows[0]
