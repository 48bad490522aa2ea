"""Says what sets one side of a contrast apart from the other, in the spec's own words."""

from collections import Counter
from collections.abc import Iterable, Iterator

from offline_eval.analysis.sentences import describe
from offline_eval.arms import PADDING_KEYS, SETUP, Levels
from offline_eval.folder import Manifest
from offline_eval.scoring.scores import Score
from offline_eval.spec import Label, Spec, SystemPrompt
from sidecar.text import counted, differing_part
from sidecar.transcript import Role

_SHOWN_LINES = 3
SHOWN_CHARACTERS = 200


def what_was_varied(
    manifest: Manifest, scores: list[Score], control: Levels, treatment: Levels
) -> list[str]:
    spec = manifest.spec
    lines: list[str] = []
    for factor in {**control, **treatment}:
        before, after = control.get(factor, ""), treatment.get(factor, "")
        if before == after or factor in PADDING_KEYS:
            continue
        if factor == SETUP:
            lines += manifest.fix
        elif factor == "system_prompt":
            own = _usual_prompt(scores)
            lines += _prompt_changes(*(_prompt(spec, level, own) for level in (before, after)))
        else:
            old, new = (_level(spec, factor, level) for level in (before, after))
            lines.append(f"{factor.replace('_', ' ').capitalize()}: {new} in place of {old}")
    old, new = (
        describe({key: side[key] for key in PADDING_KEYS if key in side} or {"tokens": "0"})
        for side in (control, treatment)
    )
    return lines + ([f"Context: {new} in place of {old}"] if old != new else [])


def _usual_prompt(scores: list[Score]) -> str:
    """Of the tasks without a subject, since erasure doesn't reach what is quoted from it."""
    firsts = (score.task.steps[0] for score in scores if not score.task.subject)
    prompts = Counter(step.text for step in firsts if step.role is Role.SYSTEM)
    return prompts.most_common(1)[0][0] if prompts else ""


def _prompt(spec: Spec, level: str, own: str) -> list[str]:
    prompt = spec.vary.system_prompt.get(level, SystemPrompt())
    lines = f"{prompt.replace or own}\n{prompt.append or ''}".splitlines()
    return [line.strip() for line in lines if line.strip()]


def _prompt_changes(before: list[str], after: list[str]) -> Iterator[str]:
    for verb, these, others in (("Removed from", before, after), ("Added to", after, before)):
        changed = list(Counter(these) - Counter(others))
        for line in changed[:_SHOWN_LINES]:
            yield f"{verb} the system prompt: {_quoted(line, set(others) - set(these))}"
        if more := len(changed[_SHOWN_LINES:]):
            yield f"{verb} the system prompt: {counted(more, 'more line')}"


def _level(spec: Spec, factor: str, level: str) -> str:
    if factor == "model" and (model := spec.vary.model.get(level)):
        return model.name or model.callable or level
    if factor == "label":
        label = spec.vary.label.get(level, Label())
        parts = [_quoted(label.line)] if label.line else []
        parts += [f"{_quoted(new)} for {_quoted(old)}" for old, new in label.terms.items()]
        parts += [f"the suite's {label.wording} wording"] if label.wording else []
        return ", ".join(parts) or "none"
    return level or "none"


def _quoted(text: str, others: Iterable[str] = ()) -> str:
    return f"“{differing_part(text, others, SHOWN_CHARACTERS)}”"
