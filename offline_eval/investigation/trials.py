"""Replays the bad tasks with some changes reverted, and says which trials had the fault."""

from collections import Counter
from collections.abc import Callable, Sequence

from offline_eval.arms import Arm
from offline_eval.investigation.changes import Change, reverted
from offline_eval.investigation.faults import Fault
from offline_eval.investigation.fix import model_with
from offline_eval.investigation.search import Reverted
from offline_eval.models import StopRunError
from offline_eval.runner import Planned, Runner, run_concurrently
from offline_eval.scoring.scores import Score
from offline_eval.task import EvalTask, Status, Trial, blind_transcript
from sidecar.task import CapturedTask, Origin
from sidecar.vocabulary import Ending, Via

_MOST_FAILURES_IN_A_ROW = 4
_NO_ANSWER = (Status.REJECTED, Status.TRANSPORT_ERROR)


class Trials:
    """Every set of reverted changes goes through the tasks in the same order."""

    def __init__(
        self,
        runner: Runner,
        tasks: list[EvalTask],
        changes: Sequence[Change],
        fault: Fault,
        on_trial: Callable[[], None],
    ) -> None:
        self._runner, self._tasks, self._changes, self._fault = runner, tasks, changes, fault
        self._on_trial = on_trial
        self._started: Counter[Reverted] = Counter()
        self.as_recorded: list[Score] = []
        """The trials with nothing reverted."""

    async def play(self, reverting: Reverted, count: int) -> list[bool]:
        """A trial that the endpoint didn't answer is replaced. Raises StopRunError."""
        changes = [self._changes[index] for index in sorted(reverting)]
        model = model_with(self._runner.spec.model, changes)
        arm = Arm({"reverted": " ".join(map(str, sorted(reverting)))}, model)
        outcomes: list[bool] = []
        failures = 0

        async def play(number: int) -> None:
            nonlocal failures
            task = reverted(self._tasks[number % len(self._tasks)], changes)
            trial = await self._runner.play(Planned(task, arm, number))
            self._on_trial()
            failures = failures + 1 if trial.status in _NO_ANSWER else 0
            if failures >= _MOST_FAILURES_IN_A_ROW:
                raise StopRunError(f"{failures} trials in a row failed: {trial.error}")
            if not failures:
                outcomes.append(self._has_fault(task, trial))
                if not reverting:
                    self.as_recorded.append(Score(task, trial, trial.status, {}))

        while missing := count - len(outcomes):
            first = self._started[reverting]
            self._started[reverting] += missing
            numbers = range(first, first + missing)
            if why := await run_concurrently(numbers, play, self._runner.spec.limits.concurrency):
                raise StopRunError(why)
        return outcomes

    def _has_fault(self, task: EvalTask, trial: Trial) -> bool:
        origin = Origin(Via.FILE, task.agent)
        captured = CapturedTask(task.id, task.id, blind_transcript(task, trial), origin)
        known: dict[str, object] = {"outcome": trial.outcome}
        if trial.status is Status.WENT_ON:  # It was still at work, which isn't abandonment.
            known["ending"] = Ending.UNKNOWN
        return self._fault.holds(self._runner.recorder.assess(captured).model_copy(update=known))
