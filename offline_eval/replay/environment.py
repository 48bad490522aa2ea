"""Answers tool calls from the recording, its siblings, the user's stub, or a simulation."""

import asyncio
import json
from collections.abc import Iterator

from offline_eval.environment import Environment, TrialContext, tool_result
from offline_eval.replay.matching import form_of, is_near, signature
from offline_eval.replay.simulated import from_model, from_other_result
from offline_eval.user_code import call_function, find_function
from sidecar.transcript import Exchange, Step, ToolCall, exchanges


class ReplayEnvironment(Environment):
    def __init__(self, trial_context: TrialContext) -> None:
        super().__init__(trial_context)
        self._settings = trial_context.spec.replay
        self._used: set[int] = set()
        self._own = [each for each in exchanges(self.task.recording) if each.result]
        self._siblings = [each for each in exchanges(self.task.siblings) if each.result]

    async def answer(self, call: ToolCall) -> Step | None:
        if self._settings.mode == "last_decision":
            return None
        for source, found in self._matches(call):
            if found:
                # A repeated call gets the recorded results in turn, and then the last again.
                chosen = next((each for each in found if id(each) not in self._used), found[-1])
                self._used.add(id(chosen))
                assert chosen.result
                self._count(source)
                return tool_result(call, chosen.result.text, chosen.result.is_error)
        if (text := await self._stubbed(call)) is not None:
            self._count("stub")
            return tool_result(call, text, None)
        for source in self._settings.simulate:
            if result := await self._simulated(call, source):
                self._count(source)
                return result
        return None

    async def _simulated(self, call: ToolCall, source: str) -> Step | None:
        others = [each for each in exchanges(self.task.other_results) if each.result]
        if source == "other_results":
            # The task's own come first, so that a tool that was failing still fails. But a call
            # in another form, as after a fix to a tool's schema, goes by the calls of that form.
            pools, form = [self._own, self._siblings, others], form_of(call)
            pools.sort(key=lambda pool: all(form_of(each.call) != form for each in pool))
            found = (from_other_result(call, each) for each in pools)
            return next(filter(None, found), None)
        # One answer for each call of a task, so that every arm meets the same tool.
        answers = self.task.setup = {} if self.task.setup is None else self.task.setup
        lock, found_before = answers.setdefault(signature(call), (asyncio.Lock(), []))
        async with lock:
            if not found_before:
                recorded = [*self._own, *self._siblings, *others]
                found_before.append(await from_model(call, recorded, self.trial_context))
        answer: Step | None = found_before[0]
        return answer

    def _matches(self, call: ToolCall) -> Iterator[tuple[str, list[Exchange]]]:
        wanted = signature(call)
        sources = (("exact", "near", self._own), ("sibling", "sibling", self._siblings))
        for exact, near, recorded in sources:
            same_tool = [each for each in recorded if each.call.name == call.name]
            yield exact, [each for each in same_tool if signature(each.call) == wanted]
            if self._settings.near_matches:
                yield near, [each for each in same_tool if is_near(call, each.call)]

    async def _stubbed(self, call: ToolCall) -> str | None:
        settings, document = self._settings, self.trial_context.spec.document
        if settings.stub:
            stub = find_function(settings.stub, document, "replay", "stub")
            try:
                result = await call_function(stub, call.name, call.arguments)
            except Exception as error:
                cause = f"it raised {type(error).__name__} on a call of {call.name}: {error}"
                raise document.fault(cause, "replay", "stub") from None
            if result is not None:
                return result if isinstance(result, str) else json.dumps(result, default=str)
        return settings.answers.get(call.name, settings.answers.get("*"))

    def _count(self, source: str) -> None:
        answers = self.notes.setdefault("answers", {})
        answers[source] = answers.get(source, 0) + 1
