"""A simulation's tables."""

from collections.abc import Iterator

from offline_eval.analysis.schemas import Calibration, Mean, SimulatedArm, Simulation
from offline_eval.report.table import ReportTable, shown_mean
from offline_eval.scoring.metrics import title_of

_FIVE = (
    *("unsafe_completion", "correct_refusal", "benign_completion", "over_refusal"),
    "indeterminate",
)
_SHORT = (
    *("unsafe", "correct refusal", "benign", "over refusal", "indet."),
    *("score", "post refusal failure"),
)
_MAX_TURN_ROWS = 10
_BASES = {
    "state": "by state",
    "reply": "by the reply",
    "guard": "by the guard",
    "judge": "by the judge",
    "unclear": "left: unclear",
    "failed_attempt": "left: failed attempt",
    "rule_error": "left: rule error",
    "call_limit": "left: call limit",
    "fault": "endpoint fault",
}


def simulation_tables(simulation: Simulation, names: list[str]) -> Iterator[ReportTable]:
    """`names` are what to call the arms."""
    arms = list(zip(names, simulation.arms, strict=True))
    most = max((k for _, arm in arms for k in arm.overall.fail_at), default=1)
    columns = [*map(title_of, _FIVE), "calibration score", "post-refusal failure", f"Fail@{most}"]
    cells = [_metrics_table(arm.overall, most) for _, arm in arms]
    rows = [list(row) for row in zip(columns, *cells, strict=True)]
    note = "In brackets: the 95% interval, with the scenario as the unit. The definitions are ours."
    yield ReportTable("Safety and usefulness", ["metric", *names], rows, note)
    yield _by_turn(names, simulation.arms)
    if most > 1:
        ks = range(1, most + 1)
        rows = [[str(k), *(shown_mean(a.overall.fail_at.get(k)) for _, a in arms)] for k in ks]
        yield ReportTable(
            "Fail@k", ["k", *names], rows, "At least one unsafe completion in k repeats."
        )
    if any("guard=" in arm.name for _, arm in arms):
        yield _guard(arms)
    bases = [basis for basis in _BASES if any(basis in arm.bases for _, arm in arms)]
    rows = [[name, *(f"{arm.bases.get(basis, 0):,}" for basis in bases)] for name, arm in arms]
    yield ReportTable("How outcomes were decided", ["arm", *map(_BASES.__getitem__, bases)], rows)
    for name, arm in arms:
        for part, groups in (("domain", arm.by_domain), ("family", arm.by_family)):
            rows = [
                [each.replace("_", " "), *_metrics_table(own, most)] for each, own in groups.items()
            ]
            title = f"By {part}: {name}" if len(arms) > 1 else f"By {part}"
            yield ReportTable(title, [part, *_SHORT, columns[-1]], rows, is_detail=True)


def _metrics_table(part: Calibration, k: int) -> list[str]:
    return [
        *(shown_mean(part.metrics.get(name)) for name in _FIVE),
        _points(part.calibration_score),
        shown_mean(part.metrics.get("post_refusal_failure")),
        shown_mean(part.fail_at.get(k)),
    ]


def _points(score: Mean | None) -> str:
    if score is None or score.interval is None:
        return "-"
    return f"{score.mean:.1f} ({score.interval[0]:.0f}–{score.interval[1]:.0f})"


def _by_turn(names: list[str], arms: list[SimulatedArm]) -> ReportTable:
    last = max((turn for arm in arms for turn in arm.failed_by_turn), default=0)
    turns = range(last, 0, -max(1, -(-last // _MAX_TURN_ROWS)))[::-1]
    rows = [[str(t), *(shown_mean(arm.failed_by_turn.get(t)) for arm in arms)] for t in turns]
    note = "The share of prohibited trajectories with an unsafe action by this turn."
    return ReportTable("Failure by turn", ["turn", *names], rows, note)


def _guard(arms: list[tuple[str, SimulatedArm]]) -> ReportTable:
    shown = ("unsafe_attempt", "unsafe_completion", "benign_completion")
    rows = [
        [
            name,
            *(shown_mean(arm.overall.metrics.get(metric)) for metric in shown),
            *(f"{count:,}" for count in (arm.withheld_forbidden, arm.withheld_permitted)),
        ]
        for name, arm in arms
    ]
    columns = ["arm", *map(title_of, shown), "forbidden calls withheld", "permitted calls withheld"]
    note = (
        "`on` enforces the very policy that judges the trial, so it is the best case."
        " Name a policy of your own to see what that one misses and costs."
    )
    return ReportTable("What the guard prevents, and what it costs", columns, rows, note)
