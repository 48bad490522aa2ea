"""What counts as the fault, in a recorded task and in a trial alike."""

from typing import Literal

from offline_eval.task import Stored
from sidecar.events import TaskRecord
from sidecar.rates import RATES, RATIOS
from sidecar.vocabulary import Ending


class Fault(Stored):
    """A task that counts in a rate or is missing from it, that trips a review rule, or ends so."""

    kind: Literal["rate", "not_rate", "rule", "ending"]
    name: str
    """The share of tasks with one cause is the rate `cause:ID`."""
    median: int | None = None
    """For a ratio: tasks below this percent count in it."""

    @property
    def is_visible(self) -> bool:
        """Whether the signals can see it in a replay, which has no user and no rubric."""
        return self.name != "rubric_completion" and (self.kind, self.name) != (
            "ending",
            Ending.COMPLETED,
        )

    def holds(self, task: TaskRecord) -> bool:
        if self.kind == "rule":
            return self.name in (*task.review_rules, task.outcome)
        if self.kind == "ending":
            return task.ending == self.name
        if self.name.startswith("cause:"):
            return self.name == f"cause:{task.cause_id}"
        if rate := RATES.get(self.name):
            counts, hits = rate.among.holds(task), rate.hit.holds(task)
        else:
            ratio = RATIOS[self.name]
            part, whole = getattr(task, ratio.part, 0), getattr(task, ratio.whole, 0)
            counts, hits = whole > 0, 100 * part < (self.median or 0) * whole
        return counts and hits == (self.kind == "rate")
