"""An investigation from its evidence to its culprits: the cost, the search and the answer."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing
from statistics import mean

from offline_eval.analysis.replay_notes import replay_notes
from offline_eval.experiment import OnProgress, Progress
from offline_eval.investigation.changes import Change, ContextChange, ModelChange, describe
from offline_eval.investigation.evidence import Evidence
from offline_eval.investigation.fix import healthy_sample, with_weights
from offline_eval.investigation.schemas import Confirmation, Cost, Culprit, Investigation
from offline_eval.investigation.search import Found, Search, Tally, drop_interval, likely_trials
from offline_eval.investigation.trials import Trials
from offline_eval.models import Budget, Models, StopRunError, Usage, check_model
from offline_eval.padding import Padder
from offline_eval.padding.tokenizer import load_tokenizer
from offline_eval.replay.environment import ReplayEnvironment
from offline_eval.replay.recordings import replay_tasks
from offline_eval.runner import Runner
from offline_eval.spec import Spec
from sidecar.errors import InputError
from sidecar.rates import Estimate, share
from sidecar.recording import Recorder
from sidecar.text import counted

_REPLY_TOKENS = 150
_NOUNS = {"prompt": "prompt line", "tool": "tool"}


def estimate_cost(evidence: Evidence, spec: Spec, size: int) -> Cost:
    """For the search and the gate. A fixed task is taken to run as long as a good one."""
    healthy, changes = healthy_sample(evidence, size), len(evidence.changes)
    gated = (len(evidence.bad[:size]) + len(healthy)) * 2 * spec.repeats if changes else 0
    lengths = [mean(each.record.calls for each in side) for side in (evidence.bad, healthy) if side]
    limit = spec.budget.calls or 0
    calls = min(round((likely_trials(changes) + gated) * max(mean(lengths), 1)), limit)
    records = (each.record for each in evidence.bad)
    read = round(calls * mean(r.context_tokens or r.context_tokens_estimate for r in records))
    usage = Usage.of(calls, read, calls * _REPLY_TOKENS, spec.model.price)
    return Cost(
        calls=calls,
        max_calls=limit,
        input_tokens=read,
        output_tokens=calls * _REPLY_TOKENS,
        cost=round(usage.cost, 4) if spec.model.price else None,
    )


def find_cause(
    evidence: Evidence,
    spec: Spec,
    recorder: Recorder,
    on_progress: OnProgress = lambda progress: None,
    method: Callable[..., Search] = Search,
) -> tuple[Investigation, list[Change]]:
    """The findings, and the changes that a fix reverts. It blocks, on a loop of its own."""
    check_model(spec, spec.model, "model")
    return asyncio.run(_Run(evidence, spec, on_progress).find(recorder, method))


class _Run:
    def __init__(self, evidence: Evidence, spec: Spec, on_progress: OnProgress) -> None:
        self._evidence, self._spec, self._on_progress = evidence, spec, on_progress
        self._changes = list(evidence.changes)
        self._report = evidence.report()
        self._trials = 0

    async def find(
        self, recorder: Recorder, method: Callable[..., Search]
    ) -> tuple[Investigation, list[Change]]:
        evidence, spec, report = self._evidence, self._spec, self._report
        tasks = replay_tasks(with_weights(evidence, evidence.bad), spec)
        budget = Budget(spec.budget, Usage(), lambda spent: None)
        padder = Padder(spec, tasks, load_tokenizer(spec, spec.model))
        async with aclosing(Models(spec, budget)) as models:
            runner = Runner(spec, ReplayEnvironment, models, padder, recorder)
            trials = Trials(runner, tasks, self._changes, evidence.fault, self._count_trial)
            try:
                await trials.play(frozenset(), 1)
            except StopRunError as error:
                raise InputError(f"the tasks can't be replayed. {error}") from None
            await self._drop_retired_model(trials)
            longer = (i for i, each in enumerate(self._changes) if isinstance(each, ContextChange))
            search = method(len(self._changes), trials.play, frozenset(longer))
            try:
                found = await search.run()
                self._conclude(found, search)
            except StopRunError as error:
                found = Found("inconclusive")
                why = str(error).replace("budget.calls", "--budget")
                why = why.replace("Raise it to go on", "Run it again with more")
                report.outcome, report.sentence = found.outcome, f"Stopped with no answer. {why}"
        report.calls, report.reproduction = budget.spent.calls, _estimate(search.current)
        report.notes += replay_notes(trials.as_recorded)
        return report, [self._changes[index] for index in sorted(found.fix)]

    def _count_trial(self) -> None:
        self._trials += 1
        likely = likely_trials(len(self._changes))
        self._on_progress(Progress("searching", self._trials, max(likely, self._trials + 1)))

    async def _drop_retired_model(self, trials: Trials) -> None:
        for index, change in enumerate(self._changes):
            if isinstance(change, ModelChange):
                try:
                    await trials.play(frozenset({index}), 1)
                except StopRunError as error:
                    note = f"The earlier model, {change.old}, wasn't tested, and may be the cause."
                    self._report.notes.append(f"{note} {error}")
                    del self._changes[index]
                return

    def _conclude(self, found: Found, search: Search) -> None:
        report, now = self._report, _told(search.current)
        report.outcome = found.outcome
        if found.confirmation:
            without, fixed = found.confirmation
            culprits = (describe(self._changes[index]) for index in found.culprits)
            report.culprits = [Culprit(kind=each.kind, text=each.text) for each in culprits]
            low, high = drop_interval(without, fixed)
            report.confirmation = Confirmation(
                without_fix=_estimate(without),
                with_fix=_estimate(fixed),
                drop_interval=(round(low, 6), round(high, 6)),
            )
            report.sentence = (
                f"The cause is {_named(report.culprits)}, out of"
                f" {counted(len(self._changes), 'change')}. On fresh trials the fault came in"
                f" {_told(without)}, and in {_told(fixed)} with the fix: {100 * low:.0f} to"
                f" {100 * high:.0f} points fewer (95% interval)."
            )
        elif found.outcome == "inconclusive":
            report.sentence = (
                f"The fault came in {now} trials, and in {_told(search.all_reverted)} with every"
                " change reverted, but no set of culprits held up on fresh trials."
            )
        elif outside := self._evidence.outside_fault:
            report.outcome, report.sentence = "outside_fault", f"An outside fault. {outside}"
        elif found.outcome == "not_reproduced":
            report.sentence = f"Not reproduced: the fault came in {now} trials."
        else:
            rest = f"in {_told(search.all_reverted)} with every change reverted"
            rest = rest if self._changes else "there is no change to revert"
            report.sentence = f"No change explains it: the fault came in {now} trials, and {rest}."


def _estimate(tally: Tally) -> Estimate:
    return share(tally.faults, tally.trials)


def _told(tally: Tally) -> str:
    return f"{tally.faults:,} of {tally.trials:,}"


def _named(culprits: Sequence[Culprit]) -> str:
    kinds = [each.kind for each in culprits]
    return " and ".join(
        counted(kinds.count(kind), _NOUNS[kind])
        if kind in _NOUNS
        else {"model": "the model", "context": "the context's length"}[kind]
        for kind in dict.fromkeys(kinds)
    )
