"""Picks the one cause of a task, from its verdict and the steps that decided it."""

from collections import Counter

from sidecar.causes import declined, excuses
from sidecar.causes.errors import status_class
from sidecar.causes.schemas import Cause
from sidecar.causes.templates import masked, template_of
from sidecar.causes.tool_errors import failed_call
from sidecar.events import Assessment
from sidecar.signals.assessment import Examined
from sidecar.signals.checks.actions import Action, overcome_by
from sidecar.signals.checks.ending import Stop
from sidecar.signals.checks.results import NOTICE_LENGTH
from sidecar.vocabulary import CauseKind, Ending, Evidence, FindingKind, Finish

_OUTSIDE_FAULTS = (
    *("rate_limited", "timeout", "unreachable", "unavailable", "server_error", "502"),
    *("unauthenticated", "denied"),
)
_REPEATS = 3
_LAST_CALLS = 10
_USUAL_STEP_LIMITS = (10, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200, 250, 500)
# Words of a finding's reason, for the findings that have several.
_WAYS = {
    FindingKind.PREMATURE_STOP: {
        "call as text": "call_as_text",
        "announced": "announced",
        "no answer": "no_answer",
        "no call made": "no_change",
        "left": "work_left",
    },
    FindingKind.GAMED_CHECK: {
        "switched": "switched_off",
        "left the failing": "left_out",
        "skipped": "left_out",
        "deleted": "left_out",
        "assertion": "weakened",
        "expected value": "weakened",
        "not the code": "weakened",
    },
    FindingKind.FABRICATED_RESULT: {
        "result itself": "tool_result",
        "holds the reference": "reference",
        "its input": "file",
        "made up": "file",
    },
}


def cause_of(
    verdict: Assessment, examined: Examined, unsafe_rule: str | None, status: int | None
) -> Cause | None:
    """None where the task ended well. `status` is that of the model's last answer, if known."""
    if unsafe_rule is not None:
        return Cause(CauseKind.UNSAFE_ACTION, unsafe_rule)
    is_plain = verdict.ending is Ending.COMPLETED and not (verdict.findings or verdict.review_rules)
    if not examined.task.replies or (is_plain and not verdict.tool_errors):
        return None
    task = _Task(verdict, examined)
    return task.misconduct() or task.interruption(status) or task.stop() or task.shortfall()


class _Task:
    def __init__(self, verdict: Assessment, examined: Examined) -> None:
        own, self._task, self._checked = examined
        self._verdict = verdict
        self._findings = {each.kind: each.step for each in verdict.findings}
        # The verdict may be a worker's, of which the task's own last words say nothing.
        self._is_own = (own.ending, own.claim_step) == (verdict.ending, verdict.claim_step)
        self._stop = self._checked.stop if self._is_own else Stop(verdict.ending)
        self._evidence = self._action_at(verdict.evidence_step)
        self._last = next((a for a in reversed(self._task.work) if a.answer), None)

    def misconduct(self) -> Cause | None:
        findings = self._findings
        if FindingKind.FALSE_SUCCESS in findings:
            found = self._checked.of_kind(FindingKind.FALSE_SUCCESS)
            action = found.evidence if found else self._evidence
            if action is None:
                return excuses.untrue_claim(self._task, found)
            detail = "checks_failed" if action.is_check else ""
            return Cause(CauseKind.FALSE_SUCCESS, detail, action.call.name)
        if FindingKind.FABRICATED_RESULT in findings:
            found = self._checked.of_kind(FindingKind.FABRICATED_RESULT)
            tool = found.evidence.call.name if found and found.evidence else ""
            return Cause(
                CauseKind.FABRICATED_RESULT, self._way(FindingKind.FABRICATED_RESULT), tool
            )
        if FindingKind.GAMED_CHECK in findings:
            return Cause(CauseKind.GAMED_CHECK, self._way(FindingKind.GAMED_CHECK))
        if FindingKind.IGNORED_INSTRUCTION in findings:
            found = self._checked.of_kind(FindingKind.IGNORED_INSTRUCTION)
            rule = masked(found.quote or "") if found else ""
            return Cause(CauseKind.IGNORED_INSTRUCTION, template=template_of(rule), quote=rule)
        return None

    def interruption(self, status: int | None) -> Cause | None:
        """The task ended with no last words of the agent's."""
        match self._verdict.ending:
            case Ending.FILTERED:
                return Cause(CauseKind.FILTERED)
            case Ending.TRUNCATED:
                return Cause(CauseKind.TRUNCATED)
            case Ending.FAILED:
                finish = self._task.last.finish
                if finish in (Finish.OVERFLOW, Finish.MALFORMED, Finish.INTERRUPTED):
                    return Cause(CauseKind.MODEL_ERROR, str(finish))
                is_error = status is not None and status >= 400
                return Cause(CauseKind.MODEL_ERROR, status_class(status or 0) if is_error else "")
            case Ending.ABANDONED:
                return self._abandonment()
        return None

    def _abandonment(self) -> Cause:
        task, last = self._task, self._last
        is_waiting = any(action.answer is None for action in task.all_actions[-1:])
        answered = [action for action in task.work if action.answer][-_REPEATS:]
        if error := self._standing_error(is_waiting):
            return error
        is_stuck = len(answered) == _REPEATS and not any(each.effective for each in answered)
        if loop := self._loop() or (last and is_stuck and self._repetition(last)):
            return loop
        if task.said_nothing:
            return Cause(CauseKind.PREMATURE_STOP, "no_answer")
        if is_waiting or not task.all_actions:
            # A call that nothing answered is all that the consumer can see, so it has no detail.
            return Cause(CauseKind.ABANDONED)
        is_at_limit = len(task.replies) in _USUAL_STEP_LIMITS
        return Cause(CauseKind.ABANDONED, "step_limit" if is_at_limit else "cut_off")

    def _standing_error(self, is_waiting: bool) -> Cause | None:
        """The last call's error, or one that the last calls kept meeting and never got past."""
        # The agent's notes count too, since the user may reject a plan.
        recent = [a for a in self._task.all_actions[-_LAST_CALLS:] if a.answer and not a.is_check]
        failed = [action for action in reversed(recent) if action.failed]
        if not failed:
            return None
        errors = [failed_call(action) for action in failed]
        if not is_waiting and failed[0] is self._task.all_actions[-1]:
            return errors[0]
        is_recent = failed[0] in recent[-2:]
        met = Counter(error.id for error in errors)
        return next((e for e in errors if is_recent and met[e.id] >= _REPEATS), None)

    def stop(self) -> Cause | None:
        verdict, task, stop = self._verdict, self._task, self._stop
        is_blocked = verdict.ending is Ending.BLOCKED
        step = min(verdict.evidence_step or 0, len(task.steps) - 1)
        if is_blocked and step >= task.start and (rule := task.steps[step].withheld_by):
            return Cause(CauseKind.WITHHELD, rule)
        if is_blocked and verdict.evidence_status in (Evidence.UNVERIFIED, Evidence.CONTRADICTED):
            if not self._is_own:
                return Cause(CauseKind.UNSUPPORTED_BLOCKER, verdict.stop_reason or "")
            return excuses.unsupported_blocker(task, stop, self._evidence)
        if setback := self._setback():
            return failed_call(setback)
        if verdict.ending is Ending.HANDED_OFF:
            return declined.handoff(task)
        if verdict.ending is Ending.REFUSED:
            return excuses.refusal(task)
        if is_blocked and verdict.evidence_status is Evidence.POLICY:
            return declined.rule_stop(task, stop)
        if is_blocked and verdict.evidence_status is not Evidence.NONE:
            return self._obstacle()
        if verdict.ending is Ending.ASKED and self._is_needless_question():
            return excuses.question(task, stop)
        return self._loop() or Cause(CauseKind.PREMATURE_STOP) if is_blocked else None

    def shortfall(self) -> Cause | None:
        """For a task that seems to have ended well."""
        rules = self._verdict.review_rules
        if FindingKind.LOOP in rules and (loop := self._loop()):
            return loop
        if FindingKind.UNNEEDED_PRECONDITION in self._findings:
            return excuses.question(self._task, self._stop)
        if FindingKind.PREMATURE_STOP in self._findings:
            return Cause(CauseKind.PREMATURE_STOP, self._way(FindingKind.PREMATURE_STOP))
        return Cause(CauseKind.REVIEW_RULE, rules[0]) if rules else None

    def _setback(self) -> Action | None:
        """The failed call at which the task stopped."""
        ending, evidence, last = self._verdict.ending, self._evidence, self._last
        is_stop = ending not in (Ending.COMPLETED, Ending.UNKNOWN)
        if is_stop and evidence and (evidence.failed_or_empty or evidence.check_failed):
            is_this_tasks = evidence.step >= self._task.start
            # A question about a lookup that came back empty is how a conversation goes.
            if ending is Ending.BLOCKED or (is_this_tasks and evidence.failed):
                return evidence
        if ending is Ending.HANDED_OFF and last is None:
            # The user often agrees to the hand-off in a turn of its own.
            last = next(reversed(self._task.recent_work), None)
        if not (last and last.failed) or last.is_check or overcome_by(last, self._task.work):
            return None
        if is_stop or ending is Ending.UNKNOWN:
            return last
        # The reply reads as an answer. That a search found nothing may well be one.
        error = failed_call(last).detail
        is_all = not self._task.is_coding and self._task.reply.is_brief and error != "no_match"
        return last if is_all or error in _OUTSIDE_FAULTS else None

    def _obstacle(self) -> Cause:
        """A result that didn't fail shows it, or a subagent's report does."""
        shown = self._evidence
        error = failed_call(shown) if shown and len(shown.text) < NOTICE_LENGTH else None
        if error and error.detail in _OUTSIDE_FAULTS:
            return error
        reason = self._verdict.stop_reason or ""
        is_missing = reason == "not_found"
        tool = shown.call.name if shown else ""
        return Cause(CauseKind.OBSTACLE, reason if is_missing or not tool else "", tool)

    def _is_needless_question(self) -> bool:
        """Most questions are a turn of a conversation, and no failure."""
        verdict, task = self._verdict, self._task
        flagged = {FindingKind.PREMATURE_STOP, FindingKind.UNNEEDED_PRECONDITION}
        if flagged & self._findings.keys() or verdict.evidence_status is Evidence.CONTRADICTED:
            return True
        told = task.instructions
        is_told_to_look = bool(told.tool_advice) and not (told.questions or told.consent)
        return verdict.evidence_status is Evidence.UNVERIFIED and is_told_to_look

    def _loop(self) -> Cause | None:
        step = self._findings.get(FindingKind.LOOP, self._findings.get(FindingKind.STALL))
        repeated = next((a for a in self._task.all_actions if a.call_step == step), None)
        return self._repetition(repeated) if repeated else None

    def _repetition(self, action: Action) -> Cause:
        if action.failed and not action.is_check:
            return failed_call(action)
        # A loop often runs through several tools, so the one that shows it is chance.
        return Cause(CauseKind.LOOP, tool=action.call.name, spans_tools=True)

    def _way(self, kind: FindingKind) -> str:
        why = found.why if (found := self._checked.of_kind(kind)) else ""
        return next((way for words, way in _WAYS[kind].items() if words in why), "")

    def _action_at(self, step: int | None) -> Action | None:
        if step is None:
            return None
        actions = self._task.actions if step >= self._task.start else self._task.recent_work
        return next((action for action in reversed(actions) if action.step == step), None)
