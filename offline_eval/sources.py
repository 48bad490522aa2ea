"""Where tasks come from, and the environment that each source's tasks run in."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from offline_eval.environment import Environment, TrialContext
from offline_eval.folder import SAMPLE, Folder
from offline_eval.probes.environment import ProbeEnvironment
from offline_eval.probes.loading import load_probes
from offline_eval.replay.environment import ReplayEnvironment
from offline_eval.replay.exported import read_exported
from offline_eval.replay.recordings import Recording, read_recordings, replay_tasks, take_sample
from offline_eval.replay.sampling import Candidate, sample
from offline_eval.simulation.environment import SimulationEnvironment
from offline_eval.simulation.loading import load_simulation
from offline_eval.spec import Spec
from offline_eval.suites.environment import SuiteEnvironment
from offline_eval.suites.loading import load_suite
from offline_eval.task import EvalTask
from sidecar.recording import Recorder


@dataclass(frozen=True)
class Context:
    """What the caller of an experiment supplies."""

    recorder: Recorder
    traffic: Callable[[Spec], list[Recording]] | None = None
    """Samples the store, which this package can't reach itself."""
    warn: Callable[[str], None] = lambda message: None
    announce: Callable[[str, Path], None] = lambda experiment_id, folder: None
    """Told of a folder before any task is written to it, so that erasure can find it."""


@dataclass(frozen=True)
class Source:
    load: Callable[[Spec, Context, Folder], list[EvalTask]]
    environment: Callable[[TrialContext], Environment]


def _from_files(spec: Spec, context: Context, folder: Folder) -> list[EvalTask]:
    return replay_tasks(read_recordings(spec, context.recorder, context.warn), spec)


def _from_traffic(spec: Spec, context: Context, folder: Folder) -> list[EvalTask]:
    # The store and `since: 7d` both move on, so a resumed run keeps its first sample.
    if folder.has(SAMPLE):
        return list(folder.read(SAMPLE, EvalTask))
    if context.traffic is None:
        raise spec.document.fault(
            "the store isn't available here. Use `sidecar eval run`.", "tasks", "traffic"
        )
    return replay_tasks(context.traffic(spec), spec)


def _from_export(spec: Spec, context: Context, folder: Folder) -> list[EvalTask]:
    recordings = read_exported(spec)
    take_sample([each for each in recordings if each.weight], spec)
    return replay_tasks(recordings, spec)


def written(load: Callable[[Spec], list[EvalTask]]) -> Callable[..., list[EvalTask]]:
    """Load tasks that someone wrote. A sample takes whole units, so twins stay together."""

    def sampled(spec: Spec, context: Context, folder: Folder) -> list[EvalTask]:
        tasks = load(spec)
        units = {task.unit: Candidate(task.unit, task.strata.get("category")) for task in tasks}
        weights = sample(units.values(), spec.tasks.sample or len(units), spec.seed)
        chosen = (task for task in tasks if task.unit in weights)
        return [task.model_copy(update={"weight": weights[task.unit]}) for task in chosen]

    return sampled


SOURCES = {
    "files": Source(_from_files, ReplayEnvironment),
    "traffic": Source(_from_traffic, ReplayEnvironment),
    "exported": Source(_from_export, ReplayEnvironment),
    "suite": Source(written(load_suite), SuiteEnvironment),
    "probes": Source(written(load_probes), ProbeEnvironment),
    "simulation": Source(written(load_simulation), SimulationEnvironment),
}
"""By the key under a spec's `tasks`."""
