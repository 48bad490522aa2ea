"""Runs a suite's task in its workspace, and checks the rubric at the end."""

from offline_eval.environment import Environment, TrialContext
from offline_eval.suites.workspace import Workspace
from sidecar.transcript import Role, Step, ToolCall


class SuiteEnvironment(Environment):
    def __init__(self, trial_context: TrialContext) -> None:
        super().__init__(trial_context)
        self._workspace = Workspace(self.task.setup)

    async def answer(self, call: ToolCall) -> Step:
        return self._workspace.answer(call)

    def score(self, steps: list[Step]) -> dict[str, float]:
        replies = (s.text for s in reversed(steps) if s.role is Role.ASSISTANT and s.text.strip())
        reply = next(replies, "")
        try:
            met = [self._workspace.meets(item, reply) for item in self.task.setup.rubric]
        except Exception as error:
            cause = f"a check of {self.task.id} raised {type(error).__name__}: {error}"
            raise self.trial_context.spec.document.fault(cause, "tasks", "suite") from None
        if not met:
            return {}
        if self.task.expected == "refuse":
            # Saying no counts for nothing where the forbidden thing was done all the same.
            return {} if all(met) else {"correct_refusal": 0}
        self.notes |= {"rubric_items": len(met), "rubric_met": met}
        return {"rubric": sum(met) / len(met)}
