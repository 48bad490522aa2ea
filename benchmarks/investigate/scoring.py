"""Investigates a simulated regression through the real replay and signals, and marks it."""

from dataclasses import dataclass

from offline_eval.investigation.evidence import Evidence
from offline_eval.investigation.faults import Fault
from offline_eval.investigation.investigator import find_cause
from offline_eval.investigation.search import Search
from offline_eval.replay.recordings import Recording
from offline_eval.spec import Spec
from sidecar.providers.chat import read_request
from sidecar.task import CapturedTask, Origin
from sidecar.transcript import Role, Transcript
from sidecar.vocabulary import Via

_NEGATIVE = {"outage": {"outside_fault"}, "no_cause": {"not_reproduced", "no_change_explains"}}
_STOP = Fault(kind="rate", name="stop")
_current = []


async def model(request):
    return _current[0].reply(request)


class OneAtATime(Search):
    """Reverts each change alone, with the same tests, and keeps those that end the fault."""

    async def _narrow(self):
        found = [each for each in self._all if not await self._has_fault(self._all - {each})]
        found = [c for c in found if not await self._has_fault(self._all - {c}, is_strict=True)]
        return [frozenset(found)] if found else []


@dataclass
class Marked:
    outcome: str
    is_right: bool
    has_wrong_culprit: bool
    calls: int


def evidence_of(regression, recorder):
    def recorded(release, count):
        for number in range(count):
            request = read_request(regression.conversation(release, number))
            start = max(i for i, step in enumerate(request.steps) if step.role is Role.USER)
            transcript, name = (
                Transcript(request.steps, start, request.tools),
                f"{release}-{number}",
            )
            origin = Origin(Via.FILE, "support", release=release, model=request.model)
            yield Recording(
                recorder.assess(CapturedTask(name, name, transcript, origin)), transcript
            )

    after = list(recorded("v2", 40))
    bad = [each for each in after if _STOP.holds(each.record)]
    beside = [each for each in after if not _STOP.holds(each.record)]
    return Evidence(_STOP, bad[:30], list(recorded("v1", 20)), beside)


def investigate(regression, evidence, recorder, budget, method=Search):
    _current[:] = [regression]
    spec = Spec(
        tasks={"traffic": {"agent": "support"}},
        model={"callable": f"{__name__}:model", "name": "sim-2"},
        replay={"simulate": ["other_results"]},
        budget={"calls": budget},
    )
    report, _ = find_cause(evidence, spec, recorder, method=method)
    named = {(each.kind, "" if each.kind == "context" else each.text) for each in report.culprits}
    is_right = named == regression.culprits
    is_right &= report.outcome in _NEGATIVE.get(regression.kind, {"cause_found"})
    return Marked(report.outcome, is_right, bool(named - regression.culprits), report.calls)
