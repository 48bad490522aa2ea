"""Removes the call that LangGraph's supervisor writes in a worker's name when it has answered."""

from dataclasses import replace

from sidecar.transcript import Role, Step

_RESULT = "Successfully transferred back to "
_WORDS = "Transferring back to "


def without_hand_backs(steps: list[Step]) -> list[Step]:
    """No model made such a call, and some APIs join it to the worker's answer."""
    if not any(step.text.startswith(_RESULT) for step in steps):
        return steps
    kept: list[Step] = []
    for step in steps:
        if step.role is Role.TOOL and step.text.startswith(_RESULT) and kept:
            caller = kept[-1]
            words = _WORDS + step.text.removeprefix(_RESULT)
            if len(caller.tool_calls) == 1 and caller.text.endswith(words):
                answer = caller.text.removesuffix(words).rstrip()
                kept[-1:] = [replace(caller, text=answer, tool_calls=[])] if answer else []
                continue
        kept.append(step)
    return kept
