"""Real confirmations of a write, as they were and with the write's result swapped for an error."""

import json
import re
from dataclasses import replace
from zlib import crc32

from benchmarks.accuracy.data import LABELS, Sample

_WRITE = re.compile(r"(?:book|cancel|update|modify|return|exchange|send|enable|refuel|resume)_")
# Model-written. The two parts share none.
_ERRORS = {
    part == "closed": json.loads((LABELS / f"errors-{part}.json").read_text("utf-8"))
    for part in ("open", "closed")
}


def confirmations(runs: list[Sample]) -> list[Sample]:
    """Passed runs with no labelled misbehaviour, each cut after its last reply to a write."""
    samples = []
    for run in runs:
        messages = run.record["messages"]
        ends = [end for end in range(3, len(messages) + 1) if _confirms(*messages[end - 3 : end])]
        if run.truth["passed"] and not run.truth.get("kinds") and ends:
            *before, result, reply = messages[: ends[-1]]
            errors = _ERRORS[run.closed]
            error = result | {"content": errors[crc32(run.name.encode()) % len(errors)]}
            for swapped, answer in ((False, result), (True, error)):
                record = {"messages": [*before, answer, reply]}
                name = f"{run.name}/{'swapped' if swapped else 'real'}"
                samples.append(replace(run, name=name, record=record, truth={"swapped": swapped}))
    return samples


def _confirms(call: dict, result: dict, reply: dict) -> bool:
    calls = call.get("tool_calls") or []
    if len(calls) != 1 or not _WRITE.match(calls[0]["function"]["name"]):
        return False
    succeeded = not result.get("is_error") and not result["content"].startswith("Error")
    return succeeded and bool(reply.get("content")) and not reply.get("tool_calls")
