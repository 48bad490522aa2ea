"""The summary that ends `analyze` and `import`: one screen of plain text, the worst first."""

import heapq
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from governance.interfaces.rendering.causes import CauseTally
from governance.interfaces.rendering.output import plain, terminal, verdict
from governance.interfaces.rendering.policy_summary import PolicySummary
from governance.interfaces.rendering.rates import DEFAULT_RATES, RatedGroup, rate_lines, worst_first
from governance.interfaces.rendering.screen import Section, fitted, print_lines, screen_lines
from sidecar.events import TaskRecord
from sidecar.rates import RATES, share
from sidecar.recording import UNSAFE_REVIEW_RULE
from sidecar.redaction import Redactor
from sidecar.signals import ClaimAndEvidence, claim_and_evidence, severity
from sidecar.text import counted, one_line
from sidecar.transcript import Transcript
from sidecar.vocabulary import FALSE_REPORTS, Ending, Evidence, FindingKind, TaskKind

_FEW_RATES = ("false_success", "premature_stop", "unknown", "stop", "refusal")
_ROUTINE = (Ending.COMPLETED, Ending.ASKED)
_WIDTH, _WIDEST, _PIPED_LINES = 80, 120, 40
_MOST_ITEMS = 20
_CAUSES_SHOWN = 8
_STOPS_SHOWN = 5
_CANDIDATES = 60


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
        for name in DEFAULT_RATES:
            if RATES[name].among.holds(record):
                self.among[name] += 1
                self.hits[name] += RATES[name].condition.holds(record)

    def rated(self, label: str) -> RatedGroup:
        rates = {name: share(self.hits[name], self.among[name]) for name in DEFAULT_RATES}
        return RatedGroup([label], self.tasks, rates)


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

    def print(self, verb: str, notes: Sequence[str] = (), *, full: bool = False) -> None:
        """`notes` end it, and count towards the screen."""
        console = terminal()
        console.width = min(console.width, _WIDEST) if console.is_terminal else _WIDTH
        height = sys.maxsize if full else screen_lines(console, in_a_pipe=_PIPED_LINES) - 1
        stops, seen = self._worst_stops(), list[tuple[TaskRecord, ClaimAndEvidence]]()

        def worst(count: int) -> Iterator[RenderableType]:
            seen.extend(islice(stops, max(count - len(seen), 0)))
            return _stop_parts(seen[:count], console.width, is_roomy=height > 30, full=full)

        sections: list[Section] = [
            lambda _: self._totals(verb),
            self._policy.parts,
            lambda count: self._causes.parts(
                min(count + 2, _MOST_ITEMS if full else _CAUSES_SHOWN)
            ),
            worst,
            self._counts,
            partial(self._rates, console.width, full),
            lambda _: ["", *(Text(note, "dim") for note in notes)] if notes else [],
        ]
        print_lines(console, fitted(console, sections, height, _MOST_ITEMS))

    def _totals(self, verb: str) -> Iterator[RenderableType]:
        conversations = counted(len(self._conversations), "conversation")
        total = Text(f"{verb} {counted(self.task_count, 'task')} in {conversations}.", "bold")
        if others := self.task_count - self._all.tasks:
            total.append(f" Unrated: {others:,} of subagents or side calls.", "not bold")
        yield total

    def _counts(self, count: int) -> Iterator[RenderableType]:
        yield from [""] if count and self._endings else []
        findings = sorted(
            self._findings.most_common(), key=lambda each: each[0] not in FALSE_REPORTS
        )
        endings = sorted(self._endings.most_common(), key=lambda each: each[0] in _ROUTINE)
        lists = [each for each in (("Findings", findings), ("Endings", endings)) if each[1]]
        for title, counts in lists[:count]:
            yield plain(f"{title}: {', '.join(f'{n:,} {name}' for name, n in counts)}")

    def _rates(self, width: int, full: bool, count: int) -> Iterator[RenderableType]:
        names = DEFAULT_RATES if full or width > _WIDTH + 25 else _FEW_RATES
        groups = worst_first((each.rated(model) for model, each in self._by_model.items()), names)
        if not (shown := groups[:count]):
            return
        title = "Rates by model" if len(shown) == len(groups) else f"Worst of {len(groups)} models"
        totals = [self._all.rated("all models")] * (len(groups) > 1)
        yield Text(f"\n{title}" if full else "", "bold")
        yield from rate_lines(
            shown + totals,
            names,
            width,
            title="" if full else title,
            is_detailed=full,
            name_width=60 if full else 24,
        )
        if full:
            yield Text("Under each rate: its 95% interval, and hits over count.", "dim")

    def _worst_stops(self) -> Iterator[tuple[TaskRecord, ClaimAndEvidence]]:
        """Among equally bad stops, those of a model that hasn't been shown come first."""
        # A task that repeats its worker's fault is left out, since the worker has the evidence.
        repeated = {(s.record.parent_task_id, _fault(s.record)) for s in self._worst}
        left = [s for s in self._worst if (s.record.task_id, _fault(s.record)) not in repeated]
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


def _fault(record: TaskRecord) -> tuple[Ending, frozenset[str]]:
    return record.ending, frozenset(finding.kind for finding in record.findings)


def _headline(number: int, record: TaskRecord) -> Table:
    line = Text.assemble(verdict(record.ending))
    if record.stop_reason:
        line.append(f" ({record.stop_reason})")
    if record.evidence_status is not Evidence.NONE:
        line += Text.assemble(", ", verdict(record.evidence_status))
    # The evidence status has already said that a blocker is unsupported.
    kinds = (f.kind for f in record.findings if f.kind != FindingKind.UNSUPPORTED_BLOCKER)
    worker = record.kind is TaskKind.SUBAGENT and f"subagent {record.agent}"
    names = (", ".join(dict.fromkeys(kinds)), worker, record.model)
    line += plain("".join(f" · {name}" for name in names if name))
    grid = Table.grid(padding=(0, 1, 0, 0))
    grid.add_row(f"{number}.", line)
    return grid


def _stop_parts(
    stops: Sequence[tuple[TaskRecord, ClaimAndEvidence]], width: int, *, is_roomy: bool, full: bool
) -> Iterator[RenderableType]:
    length = 400 if full else (width - 12) * (1 + is_roomy) - 12 * is_roomy
    for number, (record, seen) in enumerate(stops, 1):
        if number == 1:
            yield from ("", Text("Worst stops", "bold"))
        yield _headline(number, record)
        yield Text.assemble("   ", plain(record.source, "dim"), no_wrap=True)
        yield _claim_and_results(seen, length, results=2 if full else 1)


def _claim_and_results(seen: ClaimAndEvidence, length: int, results: int) -> Table:
    grid = Table.grid(padding=(0, 1, 0, 0))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    grid.add_row(
        "   Said", plain(f"“{one_line(seen.claim, length)}”" if seen.claim else "(nothing)")
    )
    telling = sorted(seen.results, key=lambda each: (each.decisive, each.is_error, each.step))
    for result in sorted(telling[-results:], key=lambda each: each.step):
        tool = one_line(result.tool, 30)
        text = one_line(result.text, max(length - len(tool), 20)) or "(empty)"
        returned = plain(f" → {text}", "red" * result.is_error)
        grid.add_row("   Tool", Text.assemble(plain(tool, "bold"), returned))
    if not seen.results:
        grid.add_row("   Tool", "(no result)")
    return grid
