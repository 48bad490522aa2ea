"""A trial's environment: its tools and its user. Each source of tasks has its own kind."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from offline_eval.arms import Arm
from offline_eval.spec import ModelSpec, Spec
from offline_eval.task import EvalTask
from sidecar.transcript import Role, Step, ToolCall

if TYPE_CHECKING:
    from offline_eval.models import Models


@dataclass(frozen=True, slots=True)
class TrialContext:
    spec: Spec
    task: EvalTask
    arm: Arm
    seed: int
    """The same for every arm of one task and repeat."""
    models: "Models"
    """For an environment that asks a model itself, within the run's limits and budget."""

    @property
    def first_model(self) -> ModelSpec:
        """The control's model, whichever arm this is."""
        first = next(iter(self.spec.vary.model.values()), None)
        return first.over(self.spec.model) if first else self.spec.model


class Environment:
    """Made afresh for each trial. Calls and steps reach it unpadded, in the task's own terms."""

    def __init__(self, trial_context: TrialContext) -> None:
        self.trial_context = trial_context
        self.task = trial_context.task
        self.max_calls = trial_context.spec.limits.calls_per_trial
        self.notes: dict[str, Any] = {}
        """Counts and names to keep with the trial. No free text: they aren't redacted."""

    def opening(self, padding: str) -> list[Step]:
        """The steps that the model starts from."""
        steps = list(self.task.steps)
        if padding:
            position = self.trial_context.arm.levels["position"]
            cut = {"before": len(padding), "after": 0}.get(position, _middle(padding))
            parts = (padding[:cut], self.task.request, padding[cut:])
            text = "\n\n".join(part for part in parts if part)
            steps[self.task.request_step] = replace(steps[self.task.request_step], text=text)
        return steps

    async def answer(self, call: ToolCall) -> Step | None:
        """The tool's result, or None where nothing can answer, which ends the trial."""
        return None

    async def next_message(self, steps: list[Step]) -> str | None:
        """The user's next message once the agent has stopped, or None to end the trial."""
        return None

    def score(self, steps: list[Step]) -> dict[str, float]:
        """Scores from the final state, by metric. `steps` are those after the task's own."""
        return {}


def tool_result(call: ToolCall, text: str, is_error: bool | None = False) -> Step:
    return Step(Role.TOOL, text, call_id=call.id, tool_name=call.name, is_error=is_error)


def _middle(text: str) -> int:
    half = len(text) // 2
    breaks = (text.find(mark, half, half + 1 + half // 10) for mark in "\n ")
    return next((at for at in breaks if at >= 0), half)
