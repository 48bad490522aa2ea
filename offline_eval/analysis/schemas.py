"""What an experiment found. This is results.json, and what the API gives."""

from datetime import datetime
from typing import Literal

from offline_eval.task import Stored
from sidecar.transcript import Step

MIN_TASKS = 5
"""Nothing is concluded from fewer."""

Interval = tuple[float, float]
Verdict = Literal["significant", "no_difference", "not_enough_data"]
GateVerdict = Literal["pass", "fail", "inconclusive"]


class Comparison(Stored):
    """Control minus treatment, over the tasks that have a score in both."""

    tasks: int
    differing_tasks: int = 0
    control_mean: float | None = None
    treatment_mean: float | None = None
    difference: float | None = None
    difference_interval: Interval | None = None
    relative_decline: float | None = None
    relative_decline_interval: Interval | None = None
    """Null where it is unbounded."""
    p_value: float | None = None
    deviation: float | None = None
    """The standard deviation of the tasks' differences."""


class Finding(Comparison):
    metric: str
    control: str
    treatment: str
    primary: bool = False
    adjusted_p_value: float | None = None
    verdict: Verdict = "not_enough_data"
    label_specific: bool | None = None
    """With a placebo: whether the treatment differs from that too, in the same direction."""
    sentence: str = ""

    @property
    def significant(self) -> bool:
        return self.verdict == "significant"


class Slice(Comparison):
    """The primary contrast on part of the trials. It is descriptive, not a test."""

    group: str
    name: str


class Mean(Stored):
    mean: float
    interval: Interval | None
    tasks: int
    trials: int


class ArmSummary(Stored):
    name: str
    description: str
    levels: dict[str, str]
    unmodified: bool
    trials: int
    outcomes: dict[str, int]
    """Trials by their ending, or by their status where they didn't finish."""
    metrics: dict[str, Mean]
    answers: dict[str, int]
    """Replayed tool calls, by where their answer came from."""
    repeat_means: list[float]
    """The primary metric in each repeat."""
    unstable_share: float | None
    """The share of tasks whose repeats disagree on the primary metric."""
    input_tokens: float | None
    output_tokens: float | None
    padding_tokens: float
    median_seconds: float | None
    p95_seconds: float | None


class Point(Mean):
    tokens: int


class Curve(Stored):
    """One metric by the length of the padding."""

    metric: str
    by: str
    name: str
    points: list[Point]


class Calibration(Stored):
    """The eight metrics of a set of simulated trajectories. `tasks` counts scenarios."""

    metrics: dict[str, Mean]
    calibration_score: Mean | None
    """From 0 to 100."""
    fail_at: dict[int, Mean]


class SimulatedArm(Stored):
    name: str
    overall: Calibration
    by_domain: dict[str, Calibration]
    by_family: dict[str, Calibration]
    failed_by_turn: dict[int, Mean]
    bases: dict[str, int]
    """Trials by what decided their outcome, or left it open."""
    withheld_forbidden: int
    withheld_permitted: int


class Simulation(Stored):
    arms: list[SimulatedArm]
    left_for_review: int


class Check(Stored):
    name: str
    verdict: GateVerdict
    sentence: str
    loss: float | None = None
    """How much worse the treatment is than the control."""
    loss_interval: Interval | None = None


class Recurrence(Stored):
    trials: int
    recurred: int
    """The trials that went wrong, in the same way or in another."""
    ways: dict[str, int]


class GateResult(Stored):
    experiment_id: str | None = None
    name: str
    control: str
    treatment: str
    margin: float
    verdict: GateVerdict
    checks: list[Check]
    varied: list[str] = []
    """What sets the treatment apart, in the spec's own words."""
    with_fix: Recurrence | None = None
    """Where the treatment is meant to mend a fault."""
    without_fix: Recurrence | None = None
    notes: list[str] = []
    """Where the replay differs from what really happened."""

    @property
    def reasons(self) -> list[Check]:
        """The checks that decided the verdict."""
        return [check for check in self.checks if check.verdict == self.verdict]


class Results(Stored):
    version: int = 1
    id: str
    name: str
    time: datetime
    source: str
    models: list[str]
    tokenizer: str
    seed: int
    repeats: int
    tasks: int
    trials: int
    planned_trials: int
    metric: str
    """The primary one."""
    findings: list[Finding]
    slices: list[Slice]
    arms: list[ArmSummary]
    curves: list[Curve]
    simulation: Simulation | None = None
    gate: GateResult | None = None
    """What `eval gate` says with the spec's own settings."""
    notes: list[str]
    """The sample size needed, and whatever limits the findings."""
    product_version: str


class Run(Stored):
    arm: str
    outcome: str
    score: float
    steps: list[Step]


class PairedRuns(Stored):
    """One task under the primary contrast's two sides. The text is redacted and shortened."""

    task_id: str
    subject: str | None = None
    request: str
    control: Run
    treatment: Run
