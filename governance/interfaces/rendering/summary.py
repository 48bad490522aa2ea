"""The summary that ends `analyze` and `import`: plain text that survives being pasted."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from rich.console import RenderableType
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from governance.interfaces.rendering.causes import CauseTally
from governance.interfaces.rendering.output import percent, plain, terminal, verdict
from governance.interfaces.rendering.policy_summary import PolicySummary
from sidecar.events import TaskRecord
from sidecar.rates import RATES, share
from sidecar.recording import UNSAFE_REVIEW_RULE
from sidecar.redaction import Redactor
from sidecar.signals import ClaimAndEvidence, claim_and_evidence, severity
from sidecar.text import counted, one_line
from sidecar.transcript import Transcript
from sidecar.vocabulary import Ending, Evidence, FindingKind, TaskKind

_COLUMNS = {
    "completion": "completed",
    "asked": "asked",
    "refusal": "refused",
    "stop": "stopped",
    "premature_stop": "premature",
    "unsupported_blocker": "unsupported",
}
_LEGEND = (
    "Each cell is a rate, its 95% interval and its count. Stopped: blocked, handed off or"
    " abandoned. Premature: an obvious next try was left. Unsupported: of the blocked tasks,"
    " those whose obstacle the transcript doesn't show."
)
_WIDTH = 80
_MODELS_SHOWN = 20
_STOPS_SHOWN = 5
_CANDIDATES = 60
_RESULTS_SHOWN = 2


@dataclass(order=True, slots=True)
class _Stop:
    rank: tuple[int, bool, str]
    record: TaskRecord = field(compare=False)
    transcript: Transcript = field(compare=False)


@dataclass(slots=True)
class _Tally:
    tasks: int = 0
    hits: Counter[str] = field(default_factory=Counter)
    among: Counter[str] = field(default_factory=Counter)

    def add(self, record: TaskRecord) -> None:
        self.tasks += 1
        for name in _COLUMNS:
            if RATES[name].among.holds(record):
                self.among[name] += 1
                self.hits[name] += RATES[name].condition.holds(record)

    def cells(self) -> list[Text]:
        return [percent(share(self.hits[name], self.among[name])) for name in _COLUMNS]


class Summary:
    """Counts tasks as they come, and holds the transcripts of only the worst."""

    def __init__(self, redactor: Redactor) -> None:
        self.task_count = 0
        self.undated_count = 0
        self._redactor = redactor
        self._conversations: set[str] = set()
        self._by_model: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._all = _Tally()
        self._endings: Counter[str] = Counter()
        self._findings: Counter[str] = Counter()
        self._worst: list[_Stop] = []
        self._causes = CauseTally()
        self._policy = PolicySummary(redactor)

    def add(self, record: TaskRecord, transcript: Transcript, title: str | None = None) -> None:
        self.task_count += 1
        self.undated_count += not record.dated
        self._conversations.add(record.conversation_id)
        if record.kind is TaskKind.MAIN:
            self._by_model[record.model or "(not logged)"].add(record)
            self._all.add(record)
            self._causes.add(record, title)
            self._endings[record.ending] += 1
            self._findings.update({finding.kind for finding in record.findings})
        self._policy.add(record, transcript)
        is_routine = record.ending in (Ending.COMPLETED, Ending.ASKED, Ending.UNKNOWN)
        needs_review = record.review_triggered and record.review_rules != [UNSAFE_REVIEW_RULE]
        if record.findings or needs_review or not is_routine:
            rank = (severity(record), record.tool_calls > 0, record.task_id)
            keep = heapq.heappush if len(self._worst) < _CANDIDATES else heapq.heappushpop
            keep(self._worst, _Stop(rank, record, transcript))

    def print(self, verb: str) -> None:
        console = terminal()
        console.width = min(console.width, _WIDTH + 20) if console.is_terminal else _WIDTH
        for part in self._parts(verb):
            if isinstance(part, Text) and part.no_wrap:  # A path, whole so that it can be copied.
                console.print(part, soft_wrap=True)
                continue
            for segments in console.render_lines(part, pad=False):
                line = Text.assemble(*((piece.text, piece.style or "") for piece in segments))
                line.rstrip()
                console.print(line)

    def _parts(self, verb: str) -> Iterator[RenderableType]:
        conversations = counted(len(self._conversations), "conversation")
        yield Text(f"{verb} {counted(self.task_count, 'task')} in {conversations}.", "bold")
        if others := self.task_count - self._all.tasks:
            yield f"Rates leave out {counted(others, 'task')} of subagents and side calls."
        yield from self._causes.parts()
        for title, counts in (("Endings", self._endings), ("Findings", self._findings)):
            if counts:
                listed = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
                yield plain(f"{title}: {listed}")
        yield from self._policy.parts()
        if self._by_model:
            yield from self._rates()
        for number, (record, seen) in enumerate(self._worst_stops(), 1):
            if number == 1:
                yield from ("", Text("Worst stops", "bold"))
            yield from ("", _headline(number, record))
            yield Text.assemble("   ", plain(record.source, "dim"), no_wrap=True)
            yield _side_by_side(seen)

    def _rates(self) -> Iterator[RenderableType]:
        """Each model's name has a line of its own: beside six rates it would be cut in pieces."""
        busiest = sorted(self._by_model.items(), key=lambda item: (-item[1].tasks, item[0]))
        rows = busiest[:_MODELS_SHOWN]
        if len(busiest) > 1:
            rows.append(("all models", self._all))
        yield from ("", Text("Rates by model", "bold"))
        yield _rate_row(*(Text(title) for title in _COLUMNS.values()))
        yield Rule(style="dim")
        for model, tally in rows:
            yield Text.assemble(plain(model, "bold"), (f"  {counted(tally.tasks, 'task')}", "dim"))
            yield _rate_row(*tally.cells())
        yield Rule(style="dim")
        if len(busiest) > _MODELS_SHOWN:
            yield f"The {_MODELS_SHOWN} models with the most tasks are shown."
        yield Text(_LEGEND, "dim")

    def _worst_stops(self) -> Iterator[tuple[TaskRecord, ClaimAndEvidence]]:
        """Among equally bad stops, those of a model that hasn't been shown come first."""
        left = list(self._worst)
        models: Counter[str | None] = Counter()
        shown: list[ClaimAndEvidence] = []
        while left and len(shown) < _STOPS_SHOWN:
            stop = max(left, key=lambda s: (s.rank[:2], -models[s.record.model], s.rank))
            left.remove(stop)
            # Redacted before it is quoted: a secret that is cut in two is no longer recognised.
            seen = claim_and_evidence(stop.record, self._redactor.transcript(stop.transcript))
            if seen not in shown:
                shown.append(seen)
                models[stop.record.model] += 1
                yield stop.record, seen


def _rate_row(*cells: Text) -> Table:
    grid = Table.grid(expand=True)
    for _ in cells:
        grid.add_column(justify="right", ratio=1, overflow="fold")
    grid.add_row(*cells)
    return grid


def _headline(number: int, record: TaskRecord) -> Table:
    line = Text.assemble(verdict(record.ending))
    if record.stop_reason:
        line.append(f" ({record.stop_reason})")
    if record.evidence_status is not Evidence.NONE:
        line += Text.assemble(", ", verdict(record.evidence_status))
    # The evidence status has already said that a blocker is unsupported.
    kinds = (f.kind for f in record.findings if f.kind != FindingKind.UNSUPPORTED_BLOCKER)
    names = (", ".join(dict.fromkeys(kinds)), record.model)
    line += plain("".join(f" · {name}" for name in names if name))
    grid = Table.grid(padding=(0, 1, 0, 0))
    grid.add_row(f"{number}.", line)
    return grid


def _side_by_side(seen: ClaimAndEvidence) -> Table:
    telling = sorted(seen.results, key=lambda result: (result.decisive, result.step))
    returned = [
        Text.assemble(
            plain(one_line(result.tool, 40), "bold"),
            plain(f" {one_line(result.arguments, 48)}\n", "dim"),
            plain(f"→ {one_line(result.text, 100) or '(empty)'}", "red" if result.is_error else ""),
        )
        for result in sorted(telling[-_RESULTS_SHOWN:], key=lambda result: result.step)
    ]
    table = Table.grid(padding=(0, 0, 0, 3), pad_edge=True, collapse_padding=False, expand=True)
    for _ in range(2):
        table.add_column(ratio=1, overflow="fold")
    table.add_row("The agent said", "Its tools returned", style="italic dim")
    table.add_row(
        plain(f"“{one_line(seen.claim, 260)}”" if seen.claim else "(nothing)"),
        Text("\n").join(returned) if returned else Text("(no tool result)"),
    )
    return table
