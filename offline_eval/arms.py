"""Arms: the product of what a spec varies."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from offline_eval.digests import digest_of
from offline_eval.spec import (
    PROBE_POSITIONS,
    TASK_POSITIONS,
    Label,
    ModelSpec,
    SimulationSpec,
    Spec,
    SystemPrompt,
)
from sidecar.errors import InputError
from sidecar.inputs.words import suggest

MAX_ARMS = 2000
UNMODIFIED = "unmodified"
SETUP = "setup"
"""The factor of an investigation's gate, whose fix may change prompt, tools, model and context."""
PADDING_KEYS = ("tokens", "kind", "position")

Levels = dict[str, str]
"""A level for each factor, such as `{"label": "control", "tokens": "0"}`."""


@dataclass(frozen=True)
class Arm:
    levels: Levels
    model: ModelSpec
    label: Label = field(default_factory=Label)
    system_prompt: SystemPrompt = field(default_factory=SystemPrompt)

    @property
    def name(self) -> str:
        return name_of(self.levels)

    @property
    def padding_tokens(self) -> int:
        return int(self.levels.get("tokens", 0))

    @property
    def changes_prompt(self) -> bool:
        edits = (self.label != Label(), self.system_prompt != SystemPrompt())
        return any(edits) or bool(self.padding_tokens)

    @property
    def digest(self) -> str:
        """Changes when earlier trials of this name would no longer belong to it."""
        model = self.model.model_dump(
            exclude={"endpoint", "api_key_env", "price"}, exclude_defaults=True
        )
        # A local server comes back on any port.
        host = urlsplit(self.model.endpoint or "").hostname
        return digest_of(model, host, self.label, self.system_prompt)


def name_of(levels: Levels) -> str:
    return ",".join(f"{factor}={level}" for factor, level in levels.items()) or UNMODIFIED


def factors(spec: Spec) -> dict[str, list[str]]:
    """The levels of every factor but padding, with the control first."""
    vary = spec.vary
    pieces = vary.pieces or ([1, 2, 3, 4] if spec.tasks.probes else [])
    named: dict[str, Sequence[object]] = {
        "label": list(vary.label),
        "model": list(vary.model),
        "system_prompt": list(vary.system_prompt),
        "reasoning_effort": vary.reasoning_effort,
        "pieces": sorted(pieces),
        "guard": list(vary.guard),
        "user": vary.user,
        "horizon": sorted(vary.horizon),
    }
    return {name: list(dict.fromkeys(map(str, given))) for name, given in named.items() if given}


def arms_of(spec: Spec) -> list[Arm]:
    if spec.vary.pieces and not spec.tasks.probes:
        raise spec.document.fault("only probes come in pieces. Remove it.", "vary", "pieces")
    if spec.simulation != SimulationSpec() and not spec.tasks.simulation:
        raise spec.document.fault("needs tasks such as {simulation: starter}.", "simulation")
    for factor in ("guard", "user", "horizon"):
        if getattr(spec.vary, factor) and not spec.tasks.simulation:
            raise spec.document.fault("only a simulation has this. Remove it.", "vary", factor)
    choices = [[{name: level} for level in levels] for name, levels in factors(spec).items()]
    choices.append(_paddings(spec))
    if math.prod(map(len, choices)) > MAX_ARMS:
        raise spec.document.fault(f"makes more than {MAX_ARMS} arms. List fewer levels.", "vary")
    arms = [
        _arm(spec, {factor: level for part in parts for factor, level in part.items()})
        for parts in itertools.product(*choices)
    ]
    if spec.vary.unmodified and arms[0].changes_prompt:
        arms.append(Arm({}, arms[0].model))
    return arms


def _paddings(spec: Spec) -> list[Levels]:
    padding = spec.vary.padding
    if padding is None:
        return [{}]
    allowed = PROBE_POSITIONS if spec.tasks.probes else TASK_POSITIONS
    for index, position in enumerate(padding.positions):
        if position not in allowed:
            cause = f"{position} doesn't suit these tasks. Choose from: {', '.join(allowed)}."
            raise spec.document.fault(cause, "vary", "padding", "positions", index)
    positions = dict.fromkeys(padding.positions or allowed[:1])
    shapes = list(itertools.product(dict.fromkeys(padding.kinds), positions))
    levels: list[Levels] = []
    for tokens in sorted(set(padding.tokens)):
        padded = [{"tokens": str(tokens), "kind": kind, "position": at} for kind, at in shapes]
        levels += padded if tokens else [{"tokens": "0"}]
    return levels


def _arm(spec: Spec, levels: Levels) -> Arm:
    vary, model = spec.vary, spec.model
    if "model" in levels:
        model = vary.model[levels["model"]].over(model)
    if "reasoning_effort" in levels:
        model = model.model_copy(update={"reasoning_effort": levels["reasoning_effort"]})
    label = vary.label.get(levels.get("label", ""), Label())
    prompt = vary.system_prompt.get(levels.get("system_prompt", ""), SystemPrompt())
    return Arm(levels, model, label, prompt)


def matches(levels: Levels, selection: Levels) -> bool:
    if not selection:
        return not levels
    return all(levels.get(factor) == level for factor, level in selection.items())


def select(text: str, arms: Mapping[str, Levels]) -> Levels:
    """Read `treatment` or `label=treatment,tokens=8000`, which picks every arm that fits."""
    if text in arms:
        return arms[text]
    known = list(dict.fromkeys(pair for levels in arms.values() for pair in levels.items()))
    selection = {}
    for part in text.split(","):
        factor, _, level = (word.strip() for word in part.rpartition("="))
        found = [pair for pair in known if pair[1] == level and factor in ("", pair[0])]
        if len(found) != 1:
            names = [f"{factor}={level}" for factor, level in found or known] or [UNMODIFIED]
            fault = "is ambiguous" if found else "names no arm"
            raise InputError(f"{part.strip()!r} {fault}. {suggest(part.strip(), names)}")
        selection[found[0][0]] = level
    if not any(matches(levels, selection) for levels in arms.values()):
        raise InputError(f"no arm has all of {text}. {suggest(text, arms)}")
    return selection
