"""An experiment from its spec to its folder: check it, estimate it, run or resume it."""

import asyncio
import json
import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from importlib.metadata import version
from pathlib import Path

from offline_eval.analysis.contrasts import primary_contrast
from offline_eval.arms import Arm, arms_of
from offline_eval.digests import digest_of
from offline_eval.folder import (
    JUDGMENTS,
    MANIFEST,
    REPORT,
    RESULTS,
    SAMPLE,
    SCORES,
    TASKS,
    TRIALS,
    Folder,
    Manifest,
)
from offline_eval.labels import check_labels
from offline_eval.models import Budget, Models, StopRunError, check_model
from offline_eval.padding import Padder
from offline_eval.padding.tokenizer import load_tokenizer
from offline_eval.runner import Planned, Runner, run_concurrently, schedule
from offline_eval.scoring.judges import Judgment, judge, judge_digest, questions_for
from offline_eval.scoring.metrics import ALIASES, METRICS
from offline_eval.simulation.loading import fixed_settings
from offline_eval.simulation.verdict import needs_no_judge
from offline_eval.sources import SOURCES, Context
from offline_eval.spec import Spec
from offline_eval.task import FAULTS, UNFINISHED, EvalTask, Trial
from offline_eval.user_code import find_function
from sidecar.errors import InputError
from sidecar.events import stable_id
from sidecar.inputs.words import suggest
from sidecar.times import to_milliseconds

MAX_TRIALS = 1_000_000
MAX_FAILURES_IN_A_ROW = 20


@dataclass(frozen=True, slots=True)
class Progress:
    stage: str
    """`trials`, and then `judging`."""
    done: int
    total: int
    faults: int = 0


OnProgress = Callable[[Progress], None]
"""May raise StopRunError to end the run. It resumes later."""


class Experiment:
    """Making one checks everything that can be checked without a model, and writes nothing."""

    def __init__(self, spec: Spec, out: Path, context: Context) -> None:
        self.spec, self.context, self.folder = spec, context, Folder(out)
        self.arms = self._arms()
        self._check_spec()
        self._source = SOURCES[spec.tasks.source]
        tasks = self._source.load(spec, context, self.folder)
        if not tasks:
            cause = "gives no task to run. A replay needs a kept transcript with a user's request."
            raise spec.document.fault(cause, "tasks", spec.tasks.source)
        self._digests = self._digests_of(tasks) | fixed_settings(spec)
        self._earlier_manifest()
        forgotten = self.folder.forgotten()
        self.tasks = [task for task in tasks if task.subject not in forgotten]
        self.total = len(self.tasks) * len(self.arms) * spec.repeats
        if self.total > MAX_TRIALS:
            cause = f"make {self.total:,} trials, and the limit is {MAX_TRIALS:,}. Take a sample."
            raise spec.document.fault(cause, "tasks")
        check_labels(spec, self.tasks)
        self._padder = Padder(spec, self.tasks, load_tokenizer(spec, self.arms[0].model))
        if not spec.judges and any(task.questions for task in tasks):
            context.warn("The spec names no judge, so the rubric's judged items are left out.")

    def _arms(self) -> list[Arm]:
        return arms_of(self.spec)

    def _fix_in_words(self) -> list[str]:
        return []

    def waiting(self) -> Iterator[Planned]:
        """The trials that haven't finished."""
        done = {
            key for key, trial in self.folder.trials().items() if trial.status not in UNFINISHED
        }
        return (each for each in schedule(self.spec, self.tasks, self.arms) if each.key not in done)

    def run(self, on_progress: OnProgress = lambda progress: None) -> str | None:
        """Run what is left, and return why it stopped early, if it did."""
        self._check_models(needs_key=True)
        with self.folder.running():
            manifest = self._begin()
            sizes = self._sizes()
            try:
                return asyncio.run(self._run(on_progress))
            finally:
                if self._sizes() != sizes:
                    self._save(manifest.model_copy(update={"updated_at": _now()}))

    async def _run(self, on_progress: OnProgress) -> str | None:
        # The default pool would cap a plain function's concurrency at a few more than the cores.
        threads = ThreadPoolExecutor(self.spec.limits.concurrency)
        asyncio.get_running_loop().set_default_executor(threads)
        with self.folder.recording_usage() as keep:
            budget = Budget(self.spec.budget, self.folder.spent(), keep)
            async with aclosing(Models(self.spec, budget)) as models:
                stopped = await self._play(models, on_progress)
                return stopped or await self._judge(models, on_progress)

    async def _play(self, models: Models, on_progress: OnProgress) -> str | None:
        environment, recorder = self._source.environment, self.context.recorder
        runner = Runner(self.spec, environment, models, self._padder, recorder)
        waiting = list(self.waiting())
        counts = Counter(done=self.total - len(waiting))

        async def play(planned: Planned) -> None:
            trial = await runner.play(planned)
            self.folder.append(TRIALS, trial)
            has_failed = trial.status in UNFINISHED
            counts.update(done=1, faults=has_failed)
            counts["in a row"] = counts["in a row"] + 1 if has_failed else 0
            on_progress(Progress("trials", counts["done"], self.total, counts["faults"]))
            if counts["in a row"] >= min(MAX_FAILURES_IN_A_ROW, self.total):
                raise StopRunError(f"{counts['in a row']} trials in a row failed: {trial.error}")

        on_progress(Progress("trials", counts["done"], self.total))
        return await run_concurrently(waiting, play, self.spec.limits.concurrency)

    async def _judge(self, models: Models, on_progress: OnProgress) -> str | None:
        if not self.spec.judges:
            return None
        digest, tasks = judge_digest(self.spec), self.folder.tasks()
        done = {each.key for each in self.folder.read(JUDGMENTS, Judgment) if each.judge == digest}
        waiting = [
            trial
            for key, trial in self.folder.trials().items()
            if key not in done
            and trial.task_id in tasks
            and trial.status not in FAULTS
            and questions_for(self.spec, tasks[trial.task_id])
            and not needs_no_judge(tasks[trial.task_id], trial)
        ]
        counts: Counter[str] = Counter()

        async def ask(trial: Trial) -> None:
            judgment = await judge(self.spec, models, tasks[trial.task_id], trial)
            self.folder.append(JUDGMENTS, judgment)
            counts["done"] += 1
            on_progress(Progress("judging", counts["done"], len(waiting)))

        return await run_concurrently(waiting, ask, self.spec.limits.concurrency)

    def _check_spec(self) -> None:
        spec = self.spec
        self._check_models(needs_key=False)
        if spec.replay.stub:
            find_function(spec.replay.stub, spec.document, "replay", "stub")
        if (metric := spec.primary.metric) and ALIASES.get(metric, metric) not in METRICS:
            cause = f"{metric} isn't known. {suggest(metric, METRICS)}"
            raise spec.document.fault(cause, "primary", "metric")
        for index, fault in enumerate(spec.primary.fixes):
            # A user's own signal can have any name, so only a near miss is a mistake.
            if fault not in METRICS | ALIASES and get_close_matches(fault, METRICS, cutoff=0.9):
                cause = f"{fault} isn't known. {suggest(fault, METRICS)}"
                raise spec.document.fault(cause, "primary", "fixes", index)
        try:
            primary_contrast(spec.primary, {arm.name: arm.levels for arm in self.arms})
        except InputError as error:
            raise spec.document.fault(error.cause, "primary") from None

    def _check_models(self, *, needs_key: bool) -> None:
        for arm in self.arms:
            place = ("vary", "model", arm.levels["model"]) if "model" in arm.levels else ("model",)
            check_model(self.spec, arm.model, *place, needs_key=needs_key)
        if user_model := self.spec.simulation.user_model:
            check_model(self.spec, user_model, "simulation", "user_model", needs_key=needs_key)
        if simulator := self.spec.replay.simulator:
            model = simulator.over(self.spec.model)
            check_model(self.spec, model, "replay", "simulator", needs_key=needs_key)
        if self.spec.judges:
            check_model(self.spec, self.spec.judges.model, "judges", "model", needs_key=needs_key)

    def _digests_of(self, tasks: list[EvalTask]) -> dict[str, str]:
        """What must stay the same for earlier trials to count."""
        spec, padding = self.spec, self.spec.vary.padding
        chosen = spec.tasks.traffic or sorted(f"{task.id} {task.revision}" for task in tasks)
        return {
            "the tasks": digest_of(chosen, spec.tasks.sample),
            "the seed": str(spec.seed),
            "the replay settings": digest_of(spec.replay, spec.limits.calls_per_trial),
            "the padding's source": stable_id(spec.tokenizer, padding.folders if padding else {}),
            "the set of factors": json.dumps(
                sorted(self.arms[0].levels.keys() - {"kind", "position"})
            ),
        } | {f"the arm {arm.name}": arm.digest for arm in self.arms}

    def _earlier_manifest(self) -> Manifest | None:
        if not self.folder.has(MANIFEST):
            for name in filter(self.folder.has, (SAMPLE, TASKS, TRIALS, RESULTS, SCORES, REPORT)):
                cause = f"would lose its own {name}. Choose another --out."
                raise InputError(cause, self.folder.path)
            return None
        earlier = self.folder.manifest()
        changed = [
            n for n, digest in self._digests.items() if earlier.digests.get(n, digest) != digest
        ]
        # With no finished trial there is nothing to protect, as after a misspelt model's name.
        is_in_use = changed and any(
            t.status not in UNFINISHED for t in self.folder.trials().values()
        )
        if is_in_use or ("the tasks" in changed and self.folder.has(SAMPLE)):
            cause = f"holds a run in which {changed[0]} differed. Choose another --out."
            raise InputError(cause, self.folder.path)
        return earlier

    def _begin(self) -> Manifest:
        earlier = self._earlier_manifest()
        is_same = earlier and earlier.spec.model_dump() == self.spec.model_dump()
        manifest = Manifest(
            id=earlier.id if earlier else secrets.token_hex(12),
            spec=self.spec,
            arms={arm.name: arm.levels for arm in self.arms},
            unmodified_arm=_unmodified(self.arms),
            fix=self._fix_in_words(),
            digests=(earlier.digests if earlier else {}) | self._digests,
            product_version=version("agent-sidecar"),
            started_at=earlier.started_at if earlier else _now(),
            updated_at=earlier.updated_at if earlier and is_same else _now(),
        )
        self._save(manifest)
        self.context.announce(manifest.id, self.folder.path)
        for derived in (RESULTS, SCORES, REPORT):
            (self.folder.path / derived).unlink(missing_ok=True)
        if self.spec.tasks.traffic:
            self.folder.write_records(SAMPLE, self.tasks)
        redactor = self.context.recorder.redactor
        self.folder.write_records(TASKS, [task.for_keeping(redactor) for task in self.tasks])
        return manifest

    def _save(self, manifest: Manifest) -> None:
        self.folder.write(
            MANIFEST, [manifest.model_dump_json(indent=2, exclude_none=True).encode()]
        )

    def _sizes(self) -> list[int]:
        names = filter(self.folder.has, (TRIALS, JUDGMENTS))
        return [(self.folder.path / name).stat().st_size for name in names]


def _unmodified(arms: list[Arm]) -> str | None:
    plain = (arm for arm in arms if not arm.changes_prompt and arm.model == arms[0].model)
    return next((arm.name for arm in plain), None)


def _now() -> datetime:
    return to_milliseconds(datetime.now(UTC))
