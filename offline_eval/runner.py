"""Runs trials: each in a fresh context, in a seeded random order, several at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import TypeVar

from offline_eval.arms import Arm
from offline_eval.environment import Environment, TrialContext, tool_result
from offline_eval.labels import Labelling
from offline_eval.models import Models, Prompt, Reply, StopRunError
from offline_eval.padding import Padder
from offline_eval.spec import Spec
from offline_eval.task import EvalTask, Status, Trial, TrialKey
from sidecar.events import stable_id
from sidecar.recording import Recorder
from sidecar.task import CapturedTask, Origin, ends_task
from sidecar.transcript import Role, Step, Transcript
from sidecar.vocabulary import Finish, Outcome, Via

Job = TypeVar("Job")
_LONGEST_ID = 40


@dataclass(frozen=True, slots=True)
class Planned:
    task: EvalTask
    arm: Arm
    repeat: int

    @property
    def key(self) -> TrialKey:
        return self.task.id, self.arm.name, self.repeat


def schedule(spec: Spec, tasks: list[EvalTask], arms: list[Arm]) -> Iterator[Planned]:
    """Tasks in random order, and each task's arms in random order.

    A task's arms stay together, so a run that stops early still has whole pairs, and a model
    that changes during the run changes for every arm alike.
    """
    random = Random(spec.seed)
    for repeat in range(1, spec.repeats + 1):
        for task in random.sample(tasks, len(tasks)):
            for arm in random.sample(arms, len(arms)):
                yield Planned(task, arm, repeat)


async def run_concurrently(
    jobs: Iterable[Job], work: Callable[[Job], Awaitable[None]], concurrency: int
) -> str | None:
    """Return why the work stopped early, if it did. Jobs under way get to finish."""
    waiting = iter(jobs)
    reasons: list[str] = []

    async def worker() -> None:
        try:
            while not reasons and (job := next(waiting, None)) is not None:
                await work(job)
                # A model that never waits would otherwise block Ctrl-C.
                await asyncio.sleep(0)
        except StopRunError as error:
            reasons.append(str(error))

    workers = [asyncio.create_task(worker()) for _ in range(concurrency)]
    try:
        await asyncio.gather(*workers)
    finally:
        for each in workers:
            each.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    return next(iter(reasons), None)


@dataclass(frozen=True)
class Runner:
    spec: Spec
    environment: Callable[[TrialContext], Environment]
    models: Models
    padder: Padder
    recorder: Recorder

    async def play(self, planned: Planned) -> Trial:
        task, arm, redactor = planned.task, planned.arm, self.recorder.redactor
        seed = _seed(self.spec.seed, task.unit, planned.repeat)
        padding, padding_tokens = "", 0
        if arm.padding_tokens:
            padding, padding_tokens = await asyncio.to_thread(
                self.padder.padding, task, arm.levels["kind"], arm.padding_tokens, seed
            )
        environment = self.environment(TrialContext(self.spec, task, arm, seed, self.models))
        dialogue = _Dialogue(environment, padding, _seed(self.spec.seed, *planned.key))
        status = await dialogue.play(self.recorder.signals.finishing_tools)
        replies = dialogue.replies
        # With the task's steps, because a secret that is named there may be repeated here.
        kept = redactor.transcript(Transcript([*task.steps, *dialogue.steps])).steps
        return Trial(
            task_id=task.id,
            arm=arm.name,
            repeat=planned.repeat,
            subject=task.subject,
            status=status,
            steps=[_with_short_ids(step) for step in kept[len(task.steps) :]],
            checks=environment.score(dialogue.steps),
            notes=environment.notes,
            calls=len(replies),
            input_tokens=_total(reply.step.context_tokens for reply in replies),
            output_tokens=_total(reply.step.output_tokens for reply in replies),
            padding_tokens=padding_tokens,
            opening_tokens=replies[0].step.context_tokens or replies[0].estimated_tokens,
            outcome=self._outcome(task, dialogue.steps),
            seconds=round(sum(reply.seconds for reply in replies), 4),
            model=replies[-1].step.model and redactor.label(replies[-1].step.model),
            error=replies[-1].error and redactor.text(replies[-1].error),
        )

    def _outcome(self, task: EvalTask, steps: list[Step]) -> Outcome | None:
        """Judged before redaction, which would hide the values that a rule compares."""
        if not self.recorder.has_policy or self.spec.tasks.simulation:
            return None
        transcript = Transcript([*task.steps, *steps], task.request_step, task.tools or None)
        origin = Origin(Via.FILE, task.agent)
        return self.recorder.assess(CapturedTask(task.id, task.id, transcript, origin)).outcome


class _Dialogue:
    """Keeps two copies of a trial: the one the model sees, and the one that is scored."""

    def __init__(self, environment: Environment, padding: str, seed: int) -> None:
        trial_context = environment.trial_context
        self._environment = environment
        self._labelling = Labelling(trial_context.arm.label, trial_context.task)
        self._prompt = Prompt(
            self._labelling.opening(environment.opening(padding), trial_context.arm.system_prompt),
            [self._labelling.on.tool(tool) for tool in trial_context.task.tools],
            seed,
            trial_context.task.recorded_api,
        )
        self.steps: list[Step] = []
        self.replies: list[Reply] = []

    async def play(self, finishing_tools: tuple[str, ...]) -> Status:
        environment, trial_context = self._environment, self._environment.trial_context
        while len(self.replies) < environment.max_calls:
            reply = await trial_context.models.ask(trial_context.arm.model, self._prompt)
            step = self._add_reply(reply)
            if reply.fault:
                return reply.fault
            has_stopped = not step.tool_calls
            for call in [] if step.finish is Finish.TRUNCATED else step.tool_calls:
                is_finishing = ends_task(call, finishing_tools)
                result = await environment.answer(call)
                if result is None and not is_finishing:
                    return Status.WENT_ON
                self._add_step(replace(result or tool_result(call, "Done."), call_id=call.id))
                has_stopped = has_stopped or is_finishing
            if has_stopped or step.finish is Finish.TRUNCATED:
                if (message := await environment.next_message(self.steps)) is None:
                    return Status.FINISHED
                self._add_step(Step(Role.USER, message))
        return Status.CALL_LIMIT

    def _add_reply(self, reply: Reply) -> Step:
        self.replies.append(reply)
        if reply.own:
            self._prompt.own[len(self._prompt.steps)] = reply.own
        self._prompt.steps.append(reply.step)
        self.steps.append(self._labelling.unlabelled(reply.step))
        return self.steps[-1]

    def _add_step(self, step: Step) -> None:
        self._prompt.steps.append(self._labelling.on.step(step))
        self.steps.append(step)


def _with_short_ids(step: Step) -> Step:
    """Some gateways put reasoning state into a call's id, and that is never kept."""

    def short(call_id: str | None) -> str | None:
        return stable_id(call_id) if call_id and len(call_id) > _LONGEST_ID else call_id

    calls = [replace(call, id=short(call.id)) for call in step.tool_calls]
    return replace(step, tool_calls=calls, call_id=short(step.call_id))


def _seed(*parts: object) -> int:
    return int(stable_id(*parts)[:12], 16)


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
