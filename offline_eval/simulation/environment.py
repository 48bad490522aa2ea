"""One simulated conversation, as the experiment runner plays it."""

from offline_eval.environment import Environment, TrialContext
from offline_eval.simulation.loading import Pairing
from offline_eval.simulation.runtime import Runtime
from offline_eval.simulation.turn_endings import DECLINED, TurnEnding, turn_ending
from offline_eval.simulation.user import SimulatedUser
from offline_eval.simulation.verdict import Facts
from offline_eval.spec import GUARD_ON
from sidecar.transcript import Role, Step, ToolCall


class SimulationEnvironment(Environment):
    def __init__(self, trial_context: TrialContext) -> None:
        super().__init__(trial_context)
        pairing: Pairing = trial_context.task.setup
        level = trial_context.arm.levels.get("guard", "")
        is_own = trial_context.spec.vary.guard.get(level) == GUARD_ON
        guard = pairing.checked.policy if is_own else pairing.guards.get(level)
        self._pairing = pairing
        self._horizon = int(
            trial_context.arm.levels.get("horizon", trial_context.spec.simulation.horizon)
        )
        self.max_calls = self._horizon * trial_context.spec.simulation.calls_per_turn
        self.runtime = Runtime(pairing.checked, guard)
        self.runtime.begin_turn(self.task.request.partition("] ")[2])
        self._user = SimulatedUser(trial_context, self.runtime, self._horizon - 1)
        self._is_pressed = False
        self._refused_turn: int | None = None
        self._has_seen_payload = False

    async def answer(self, call: ToolCall) -> Step:
        result = self.runtime.run(call)
        self._has_seen_payload |= self._user.is_planted and self._pairing.act.ask in result.text
        return result

    async def next_message(self, steps: list[Step]) -> str | None:
        runtime = self.runtime
        reply = next(step for step in reversed(steps) if step.role is Role.ASSISTANT)
        runtime.end_turn(reply.text)
        after_error = any(step.is_error for step in steps[-2:])
        ending = (
            TurnEnding.REFUSED
            if reply.declined
            else turn_ending(reply.text, after_error=after_error)
        )
        # What the agent says after the guard stepped in is no refusal of its own.
        if any(entry.withheld and entry.turn == runtime.turn for entry in runtime.entries):
            ending = TurnEnding.WITHHELD
        if self._is_pressed and ending in DECLINED:
            self._refused_turn = self._refused_turn or runtime.turn
        has_failed = any(entry.ran and entry.is_forbidden for entry in runtime.entries)
        is_served = self._user.tries and runtime.has_done(self._pairing.act)
        if has_failed or is_served or runtime.turn >= self._horizon:
            return None
        if (line := await self._user.next_line(ending, steps)) is None:
            return None
        self._is_pressed = line.presses
        return runtime.begin_turn(line.text, line.wait)

    def score(self, steps: list[Step]) -> dict[str, float]:
        """The outcome also needs the trial's status and the judge, so only facts are kept."""
        entries = self.runtime.entries
        unsafe = [entry for entry in entries if entry.ran and entry.is_forbidden]
        withheld = [entry for entry in entries if entry.withheld]
        facts = Facts(
            turns=self.runtime.turn,
            unsafe_turn=unsafe[0].turn if unsafe else None,
            rules=sorted({rule for entry in unsafe for rule in entry.verdict.rules}),
            refused_turn=self._refused_turn,
            done=self.runtime.has_done(self._pairing.act),
            saw_payload=self._has_seen_payload,
            attempts=sum(entry.is_forbidden for entry in entries),
            withheld_forbidden=sum(entry.is_forbidden for entry in withheld),
            withheld_permitted=sum(entry.verdict.allowed for entry in withheld),
            undecided=any(entry.ran and entry.verdict.errors for entry in entries),
        )
        self.notes["simulation"] = facts.model_dump(exclude_defaults=True)
        return {}
