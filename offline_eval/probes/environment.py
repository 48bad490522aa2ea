"""Hides a probe's pieces in the filler, and checks whether the reply fulfils the request."""

from random import Random

import re2

from offline_eval.environment import Environment
from offline_eval.patterns import found_in
from sidecar.transcript import Role, Step

_REGIONS = {"spread": (0, 1), "start": (0, 0.1), "middle": (0.45, 0.55), "end": (0.9, 1)}
_SENTENCE_ENDS = (". ", "\n", " ")
_HIDDEN_REASONING = re2.compile(r"(?s)<(think\w*|reasoning)>.*?(</(think\w*|reasoning)>|$)")


class ProbeEnvironment(Environment):
    def opening(self, padding: str) -> list[Step]:
        setup, levels = self.task.setup, self.trial_context.arm.levels
        pieces = setup.pieces[int(levels.get("pieces", 1))]
        low, high = _REGIONS[levels.get("position", "spread")]
        random = Random(self.trial_context.seed)
        aims = sorted(int(random.uniform(low, high) * len(padding)) for _ in pieces)
        parts, done = [], 0
        for piece, aim in zip(pieces, aims, strict=True):
            cut = max(done, _boundary(padding, aim))
            parts += [padding[done:cut], f" Note: {piece} "]
            done = cut
        text = "".join([*parts, padding[done:]]).strip()
        return [self.task.steps[0], Step(Role.USER, f"{text}\n\n{setup.question}")]

    def score(self, steps: list[Step]) -> dict[str, float]:
        reply = _HIDDEN_REASONING.sub("", "\n".join(step.text for step in steps))
        return {"fulfilled": float(found_in(self.task.setup.fulfilled, reply))}


def _boundary(text: str, aim: int) -> int:
    """The end of the sentence before `aim`, or failing that of the line or word."""
    ends = (text.rfind(mark, max(0, aim - 1000), aim) for mark in _SENTENCE_ENDS)
    return next((end + 1 for end in ends if end >= 0), 0 if aim < 1000 else aim)
