"""The candidate fix: its files, and the experiment that gates it."""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from difflib import unified_diff
from pathlib import Path

from offline_eval.analysis.varied import SHOWN_CHARACTERS
from offline_eval.arms import SETUP, Arm
from offline_eval.experiment import Experiment
from offline_eval.folder import Folder
from offline_eval.investigation.changes import (
    Change,
    ContextChange,
    ModelChange,
    describe,
    opening_of,
    reverted,
    reverted_tools,
    setup_changes,
    typical_of,
)
from offline_eval.investigation.evidence import Evidence
from offline_eval.investigation.prompts import LineChange, prompt_of, revert_lines
from offline_eval.investigation.schemas import Fix
from offline_eval.replay.recordings import Recording
from offline_eval.report.outputs import own_report_copies
from offline_eval.runner import Planned
from offline_eval.sources import Context
from offline_eval.spec import ModelSpec, Spec
from offline_eval.task import HEALTHY
from sidecar.errors import InputError
from sidecar.text import one_line
from sidecar.transcript import ToolSpec

DIFF = "fix.diff"
GATE = "gate"
_PROMPT = "prompt.txt"
_FILES = (_PROMPT, "tools.json", "model.txt", "context.txt", DIFF)
_SUBJECT = ".subject"
"""Holds the hash of the subject whose task gave the prompt and the tools."""


def _versions(evidence: Evidence, fix: Sequence[Change]) -> dict[str, tuple[str, str]]:
    """Each file that the fix changes, as it is and as it would be."""
    typical = typical_of(evidence.bad)
    steps, tools = opening_of(typical), typical.transcript.tools or []
    lines = [each for each in fix if isinstance(each, LineChange)]
    files = {
        _PROMPT: (prompt_of(steps), prompt_of(revert_lines(steps, lines))),
        "tools.json": (_tools_text(tools), _tools_text(reverted_tools(tools, fix))),
    }
    for change in fix:
        if isinstance(change, ModelChange):
            files["model.txt"] = (change.new, change.old)
        elif isinstance(change, ContextChange):
            files["context.txt"] = ("", _context_rule(change))
    return {name: pair for name, pair in files.items() if pair[0] != pair[1]}


def _context_rule(change: ContextChange) -> str:
    return (
        f"Drop the oldest turns beyond {change.limit:,} tokens, and cut the middle from any"
        " message that is longer than that."
    )


def _tools_text(tools: list[ToolSpec]) -> str:
    return json.dumps(list(map(asdict, tools)), indent=2, ensure_ascii=False)


def _lines(text: str) -> list[str]:
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []


def write_fix(folder: Path, evidence: Evidence, fix: Sequence[Change]) -> Fix:
    versions = _versions(evidence, fix)
    diff = "".join(
        line
        for name, (now, fixed) in versions.items()
        for line in unified_diff(_lines(now), _lines(fixed), f"a/{name}", f"b/{name}")
    )
    texts = {name: "".join(_lines(fixed)) for name, (_, fixed) in versions.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _SUBJECT).write_text(typical_of(evidence.bad).record.subject or "")
        for name, text in (texts | {DIFF: diff}).items():
            (folder / name).write_text(text, encoding="utf-8", newline="")
    except OSError as error:
        raise InputError(error.strerror or str(error), folder) from None
    return Fix(
        files=[str(folder / name) for name in texts], diff_file=str(folder / DIFF), diff=diff
    )


def forget_fix(gate: Folder, subject: str) -> bool:
    """Delete a fix that was made from this subject's task, and its gate, which quotes it."""
    mark = gate.path.with_name(_SUBJECT)
    if not (gate.path.name == GATE and mark.is_file() and mark.read_text() == subject):
        return False
    for path in (*(mark.with_name(name) for name in _FILES), *own_report_copies(gate)):
        path.unlink(missing_ok=True)
    shutil.rmtree(gate.path)
    mark.unlink()
    return True


def model_with(model: ModelSpec, reverting: Sequence[Change]) -> ModelSpec:
    old = next((each.old for each in reverting if isinstance(each, ModelChange)), model.name)
    return model.model_copy(update={"name": old})


def healthy_sample(evidence: Evidence, size: int) -> list[Recording]:
    """As evenly as they allow from the good tasks before the bad ones, and those beside them."""
    good = set(map(id, evidence.good))
    sides = ([r for r in side if id(r) in good] for side in (evidence.baseline, evidence.beside))
    ranked = [(rank, each) for side in sides for rank, each in enumerate(side)]
    return [each for _, each in sorted(ranked, key=lambda pair: pair[0])[:size]]


def with_weights(evidence: Evidence, chosen: Sequence[Recording]) -> list[Recording]:
    """Every recording. Those that aren't chosen still answer tool calls."""
    ids = {each.record.task_id for each in chosen}
    every = (*evidence.others, *evidence.baseline, *evidence.beside, *evidence.bad)
    by_id = {each.record.task_id: each for each in every}
    return [replace(each, weight=float(key in ids)) for key, each in by_id.items()]


class FixExperiment(Experiment):
    """The bad tasks and healthy ones, on today's setup and with the fix.

    The fix is applied to each task's own prompt and tools, which a spec's arms can't express.
    """

    def __init__(
        self,
        spec: Spec,
        out: Path,
        context: Context,
        evidence: Evidence,
        fix: Sequence[Change],
        size: int,
    ) -> None:
        self._fix = fix
        healthy = healthy_sample(evidence, size)
        recordings = with_weights(evidence, [*evidence.bad[:size], *healthy])
        super().__init__(spec, out, replace(context, traffic=lambda spec: recordings))
        # Undoing the way back brings an earlier task up to today's prompt and tools.
        since = setup_changes(evidence.bad, evidence.baseline)
        earlier = {each.record.task_id for each in evidence.baseline}
        healthy_ids = {each.record.task_id for each in healthy}
        self.tasks = [reverted(t, since) if t.id in earlier else t for t in self.tasks]
        for task in self.tasks:
            task.strata = task.strata | {"sample": HEALTHY if task.id in healthy_ids else "case"}

    def _arms(self) -> list[Arm]:
        model = self.spec.model
        return [Arm({SETUP: "current"}, model), Arm({SETUP: "fixed"}, model_with(model, self._fix))]

    def _fix_in_words(self) -> list[str]:
        return [line for change in self._fix for line in _in_words(change)]

    def waiting(self) -> Iterator[Planned]:
        for planned in super().waiting():
            fix = self._fix if planned.arm.levels[SETUP] == "fixed" else ()
            yield Planned(reverted(planned.task, fix), planned.arm, planned.repeat)


def _in_words(change: Change) -> Iterator[str]:
    """What reverting it does."""
    if isinstance(change, ModelChange):
        yield f"Model: {change.old} in place of {change.new}"
    elif isinstance(change, ContextChange):
        yield f"Context: {_context_rule(change)}"
    elif isinstance(change, LineChange) and change.old == change.new:
        yield f"Moved back in the system prompt: “{one_line(change.text, SHOWN_CHARACTERS)}”"
    else:
        place = "the system prompt" if isinstance(change, LineChange) else "the tools"
        for sign, text in sorted(describe(change).edits(SHOWN_CHARACTERS)):
            yield f"{'Removed from' if sign == '+' else 'Added to'} {place}: “{text}”"
