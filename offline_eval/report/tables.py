"""The report's tables as plain text, so that the terminal and the HTML say the same."""

from collections import Counter
from dataclasses import replace

from offline_eval.analysis.schemas import MIN_TASKS, ArmSummary, Comparison, Finding, Results
from offline_eval.analysis.sentences import points, span
from offline_eval.report.simulation import simulation_tables
from offline_eval.report.table import ReportTable, shown_mean, shown_share
from offline_eval.scoring.metrics import title_of
from sidecar.text import counted

SELECTION_WARNING = (
    "Refusals and concerns come after the treatment, so leaving them out selects on its effect:"
    " a gap that shrinks doesn't show that they caused it."
)
_LEADING_METRICS = 5
_ANSWERS = {source: f"{source} answers" for source in ("exact", "near", "sibling", "stub")} | {
    "other_results": "simulated from other results",
    "model": "simulated by a model",
}
_LEVELS = {"guard": "guard {}", "user": "{} user", "horizon": "{} turns"}


def design_of(tasks: int, arms: int, repeats: int) -> str:
    return f"{counted(tasks, 'task')} × {counted(arms, 'arm')} × {counted(repeats, 'repeat')}"


def headline(results: Results) -> str:
    design = design_of(results.tasks, len(results.arms), results.repeats)
    return (
        f"{counted(results.trials, 'trial')}: {design} from {results.source}, on"
        f" {', '.join(results.models)}. Seed {results.seed}. Tokenizer: {results.tokenizer}."
    )


def leading_findings(results: Results) -> list[Finding]:
    """The primary finding, the main effects on its metric, and whatever else is significant."""

    def is_main_effect(finding: Finding) -> bool:
        return "," not in finding.treatment

    chosen = [
        finding
        for finding in results.findings
        if finding.primary
        or finding.significant
        or (finding.metric == results.metric and is_main_effect(finding))
    ]
    # Two metrics that agree on every trial would say the same thing twice.
    distinct: dict[object, Finding] = {}
    for each in chosen:
        distinct.setdefault((each.control, each.treatment, each.difference, each.deviation), each)
    return sorted(
        distinct.values(), key=lambda f: (not f.primary, not is_main_effect(f), not f.significant)
    )


def report_tables(results: Results) -> list[ReportTable]:
    present = list(dict.fromkeys(name for arm in results.arms for name in arm.metrics))
    leading = [results.metric, *(name for name in present if name != results.metric)]
    leading = [name for name in leading if name in present][:_LEADING_METRICS]
    made = [
        _metrics("Arms", results.arms, leading, is_detail=False),
        _outcomes(results.arms),
        _divergence(results.arms),
        _slices(results),
        _costs(results),
        _metrics("Other measures", results.arms, [n for n in present if n not in leading]),
        _contrasts(results.findings),
    ]
    if results.simulation:
        own = simulation_tables(results.simulation, arm_names(results))
        made = [*own, _outcomes(results.arms), _costs(results), _contrasts(results.findings)]
    return [
        report_table for report_table in map(_without_blanks, made) if len(report_table.columns) > 1
    ]


def arm_names(results: Results) -> list[str]:
    return [_name(arm, results.arms) for arm in results.arms]


def _without_blanks(report_table: ReportTable) -> ReportTable:
    kept = [
        at
        for at in range(len(report_table.columns))
        if any(row[at] != "-" for row in report_table.rows)
    ]
    rows = [[row[at] for at in kept] for row in report_table.rows]
    return replace(report_table, columns=[report_table.columns[at] for at in kept], rows=rows)


def _name(arm: ArmSummary, arms: list[ArmSummary]) -> str:
    """The arm's name, with only the levels in which it differs from other arms."""
    parts = []
    for factor, level in arm.levels.items():
        if factor == "tokens":
            parts.append(f"{int(level):,} tokens" if int(level) else "no padding")
        elif any(other.levels.get(factor, level) != level for other in arms):
            named = _LEVELS.get(factor, "{}").format(level)
            parts.append(counted(int(level), "piece") if factor == "pieces" else named)
    name = ", ".join(parts)
    is_replay = "as_recorded" in arm.metrics
    return f"{name} (unmodified)" if name and arm.unmodified and is_replay else name or arm.name


def _column(metric: str) -> str:
    return title_of(metric).removeprefix("the ")


def _metrics(
    title: str, arms: list[ArmSummary], metrics: list[str], *, is_detail: bool = True
) -> ReportTable:
    rows = [
        [
            _name(arm, arms),
            f"{arm.trials:,}",
            *(shown_mean(arm.metrics.get(name)) for name in metrics),
        ]
        for arm in arms
    ]
    columns = ["arm", "trials", *map(_column, metrics)]
    note = "In brackets: the 95% interval, with the task as the unit."
    return ReportTable(title, columns, rows if metrics else [], note, is_detail)


def _outcomes(arms: list[ArmSummary]) -> ReportTable:
    totals = sum((Counter(arm.outcomes) for arm in arms), Counter[str]())
    names = [name for name, _ in totals.most_common()]
    rows = [
        [_name(arm, arms), *(f"{arm.outcomes.get(name, 0):,}" for name in names)] for arm in arms
    ]
    return ReportTable(
        "How trials ended", ["arm", *(name.replace("_", " ") for name in names)], rows
    )


def _divergence(arms: list[ArmSummary]) -> ReportTable:
    sources = [source for source in _ANSWERS if any(source in arm.answers for arm in arms)]
    rows = [
        [
            _name(arm, arms),
            *(shown_mean(arm.metrics.get(name)) for name in ("as_recorded", "went_on")),
            *(f"{arm.answers.get(source, 0):,}" for source in sources),
        ]
        for arm in sorted(arms, key=lambda arm: not arm.unmodified)
        if "as_recorded" in arm.metrics
    ]
    columns = ["arm", "ended as recorded", "went on to act", *(_ANSWERS[s] for s in sources)]
    note = "Going on to a call that the recording can't answer is never counted as a failure."
    return ReportTable("Divergence from the recording", columns, rows, note)


_GAP_COLUMNS = ["tasks", "control", "treatment", "change, in points"]


def _gap(comparison: Comparison) -> list[str]:
    change = "-" if comparison.difference is None else points(-comparison.difference)
    if comparison.tasks < MIN_TASKS:
        change += " (too few tasks)"
    elif comparison.difference_interval:
        change += f" ({span(comparison.difference_interval, -1)})"
    means = (shown_share(comparison.control_mean), shown_share(comparison.treatment_mean))
    return [f"{comparison.tasks:,}", *means, change]


def _slices(results: Results) -> ReportTable:
    rows = [[f"{each.group}: {each.name}", *_gap(each)] for each in results.slices]
    selects = any(each.name.startswith("without") for each in results.slices)
    note = "These rows are descriptive, with no correction for multiple tests. "
    title = f"The primary gap in {title_of(results.metric)}, by part"
    rows = rows if len(rows) > 1 else []
    return ReportTable(title, ["part", *_GAP_COLUMNS], rows, note + (SELECTION_WARNING * selects))


def _costs(results: Results) -> ReportTable:
    def number(value: float | None, form: str = ",.0f") -> str:
        return "-" if value is None else format(value, form)

    arms = results.arms
    rows = [
        [
            _name(arm, arms),
            f"{min(arm.repeat_means):.0%}–{max(arm.repeat_means):.0%}"
            if len(arm.repeat_means) > 1
            else "-",
            shown_share(arm.unstable_share),
            *map(number, (arm.padding_tokens or None, arm.input_tokens, arm.output_tokens)),
            *(number(seconds, ".2f") for seconds in (arm.median_seconds, arm.p95_seconds)),
        ]
        for arm in arms
    ]
    variation = ["range of repeats", "tasks that vary"]
    columns = ["arm", *variation, "padding", "tokens in", "tokens out", "median s", "p95 s"]
    note = f"Repeats are compared on {title_of(results.metric)}. Tokens and seconds are per trial."
    return ReportTable("Repeats, tokens and latency", columns, rows, note)


def _contrasts(findings: list[Finding]) -> ReportTable:
    rows = [
        [
            f"{_column(each.metric)}: {each.treatment} against {each.control}",
            *_gap(each),
            "-" if each.adjusted_p_value is None else f"{each.adjusted_p_value:.2g}",
            each.verdict.replace("_", " "),
        ]
        for each in findings
    ]
    columns = ["contrast", *_GAP_COLUMNS, "adjusted p", "verdict"]
    note = "The p-values are Holm-adjusted together. The intervals are each contrast's own."
    return ReportTable("Every contrast", columns, rows, note, is_detail=True)


def fitted(report_table: ReportTable, width: int) -> list[ReportTable]:
    """Split a wide table into parts that fit, each with the first column."""
    sizes = [
        max(map(len, column)) + 2
        for column in zip(report_table.columns, *report_table.rows, strict=True)
    ]
    room, groups = width - min(sizes[0], width // 2), [[0]]
    for at in range(1, len(sizes)):
        if len(groups[-1]) > 1 and sum(sizes[i] for i in groups[-1][1:]) + sizes[at] > room:
            groups.append([0])
        groups[-1].append(at)
    return [
        replace(
            report_table,
            title=report_table.title if group is groups[0] else f"{report_table.title}, continued",
            columns=[report_table.columns[at] for at in group],
            rows=[[row[at] for at in group] for row in report_table.rows],
            note=report_table.note if group is groups[-1] else "",
        )
        for group in groups
    ]
