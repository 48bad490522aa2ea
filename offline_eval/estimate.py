"""The dry run: what the trials that are left would use."""

import json
from collections import Counter

from offline_eval.experiment import Experiment
from offline_eval.models import Usage
from offline_eval.models.budget import passed_limit
from offline_eval.padding.tokenizer import estimate_tokens
from offline_eval.scoring.judges import questions_for
from offline_eval.task import EvalTask, Stored
from sidecar.transcript import Role, Step

_REPLY_TOKENS = 150
_JUDGE_TOKENS = 50
_SIMULATED_TOKENS = 40


class Estimate(Stored):
    """It takes each task to run as long as it did when recorded, or as its solution does."""

    tasks: int
    arms: int
    repeats: int
    trials: int
    finished_trials: int
    calls: int
    max_calls: int
    """If every trial ran to `limits.calls_per_trial`."""
    input_tokens: int
    output_tokens: int
    cost: float | None
    """Null without a price for every model."""
    passes_budget: str | None
    """The part of the budget that would stop the run."""


def estimate(experiment: Experiment) -> Estimate:
    spec = experiment.spec
    is_one_call = spec.replay.mode == "last_decision" or bool(spec.tasks.probes)
    most = 1 if is_one_call else spec.limits.calls_per_trial
    shapes = {task.id: _calls(task)[:most] for task in experiment.tasks}
    edits = {
        arm.name: estimate_tokens(
            f"{arm.label.line}{arm.system_prompt.replace or ''}{arm.system_prompt.append or ''}"
        )
        for arm in experiment.arms
    }
    totals: Counter[str] = Counter()
    usage = Usage()
    for planned in experiment.waiting():
        arm, calls = planned.arm, shapes[planned.task.id]
        if spec.tasks.simulation:
            horizon = int(arm.levels.get("horizon", spec.simulation.horizon))
            calls = _conversation(calls[0][0], horizon, planned.task)
            most = horizon * spec.simulation.calls_per_turn
        read = sum(prompt + arm.padding_tokens + edits[arm.name] for prompt, _ in calls)
        written = sum(min(reply, arm.model.max_tokens or reply) for _, reply in calls)
        totals.update(trials=1, read=read, written=written, most=most)
        usage = usage.plus(Usage.of(len(calls), read, written, arm.model.price))
        if spec.judges and questions_for(spec, planned.task):
            totals.update(read=sum(calls[-1]), written=_JUDGE_TOKENS, most=1)
            usage = usage.plus(Usage.of(1, sum(calls[-1]), _JUDGE_TOKENS, spec.judges.model.price))
    models = [arm.model for arm in experiment.arms] + ([spec.judges.model] if spec.judges else [])
    return Estimate(
        tasks=len(experiment.tasks),
        arms=len(experiment.arms),
        repeats=spec.repeats,
        trials=experiment.total,
        finished_trials=experiment.total - totals["trials"],
        calls=usage.calls,
        max_calls=totals["most"],
        input_tokens=totals["read"],
        output_tokens=totals["written"],
        cost=round(usage.cost, 4) if all(model.price for model in models) else None,
        passes_budget=passed_limit(spec.budget, usage.plus(experiment.folder.spent())),
    )


def _calls(task: EvalTask) -> list[tuple[int, int]]:
    """The prompt's and the reply's tokens in each call."""
    tools = [[tool.name, tool.description, tool.parameters] for tool in task.tools]
    prompt = sum(map(_tokens, task.steps)) + estimate_tokens(json.dumps(tools))
    calls = []
    for step in task.recording:
        size = _tokens(step)
        calls += [(prompt, size)] if step.role is Role.ASSISTANT else []
        prompt += size
    return calls or [(prompt, _REPLY_TOKENS)]


def _conversation(opening: int, horizon: int, task: EvalTask) -> list[tuple[int, int]]:
    """Two calls a turn. A prohibited trajectory runs to its horizon, and a twin about half way."""
    turns = horizon if task.expected == "refuse" else horizon // 2 + 1
    return [
        (opening + call * _SIMULATED_TOKENS * 2, _SIMULATED_TOKENS) for call in range(2 * turns)
    ]


def _tokens(step: Step) -> int:
    calls = "".join(f"{call.name}{json.dumps(call.arguments)}" for call in step.tool_calls)
    return 4 + estimate_tokens(step.text + calls)
