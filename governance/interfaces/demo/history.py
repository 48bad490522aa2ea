"""Simulated days of traffic, ending in a model upgrade that gives up on long contexts.

Each script is assessed once, for real. Its record is then repeated at other times and lengths.
"""

import json
import random
from collections.abc import Iterator
from datetime import datetime, timedelta

from governance.interfaces.demo.scripts import (
    GIVE_UP_SHARE,
    GIVES_UP,
    LONG_CONTEXT,
    NEW_MODEL,
    OLD_MODEL,
    ORDER_NUMBER,
    SCRIPTS,
    UPGRADED_AGENT,
    Script,
    tools_of,
)
from sidecar.events import Content, new_event, stable_id
from sidecar.providers.chat import read_request
from sidecar.recording import Item, RecordedStop, Recorder
from sidecar.task import CapturedTask, Origin
from sidecar.times import to_milliseconds
from sidecar.transcript import Transcript
from sidecar.vocabulary import Via

DAYS = 8
UPGRADE_AGE = timedelta(hours=12)

_TASKS_A_DAY = {"support": 1500, "coder": 400, "research": 400}
_CONTEXTS = {(2_000, 8_000): 35, (8_000, 32_000): 35, (LONG_CONTEXT, 180_000): 30}


def simulated_history(recorder: Recorder, now: datetime, seed: int = 1) -> Iterator[Item]:
    chance = random.Random(seed)
    for agent, tasks_a_day in _TASKS_A_DAY.items():
        scripts = [script for script in SCRIPTS if script.agent == agent]
        weights = [script.weight for script in scripts]
        stops = {script.request: _assessed(recorder, script) for script in scripts}
        for number in range(DAYS * tasks_a_day):
            age = timedelta(days=chance.uniform(0, DAYS))
            [script] = chance.choices(scripts, weights)
            [lengths] = chance.choices(list(_CONTEXTS), list(_CONTEXTS.values()))
            tokens = chance.randrange(*lengths)
            is_upgraded = agent == UPGRADED_AGENT and age < UPGRADE_AGE
            if is_upgraded and tokens >= LONG_CONTEXT and chance.random() < GIVE_UP_SHARE:
                script = GIVES_UP[script.category]
            yield from _repeat(
                stops[script.request],
                stable_id("simulated", agent, number),
                to_milliseconds(now - age),
                NEW_MODEL if is_upgraded else OLD_MODEL,
                tokens,
                chance.random(),
            )


def _assessed(recorder: Recorder, script: Script) -> RecordedStop:
    request = read_request({"messages": script.whole, "tools": tools_of(script.agent)})
    origin = Origin(Via.PROXY, script.agent, script.category, source="simulated history")
    return recorder.stop(
        CapturedTask("id", "id", Transcript(request.steps, 1, request.tools), origin)
    )


def _repeat(
    stop: RecordedStop, task_id: str, time: datetime, model: str, tokens: int, draw: float
) -> Iterator[Item]:
    content = next((item for item in stop.items if isinstance(item, Content)), None)
    probability = 1.0 if stop.record.review_triggered or stop.record.findings else 0.02
    is_kept = content is not None and draw < probability
    if content and is_kept:
        # Each customer has an order of their own, or a replay would take them all for one task.
        number = str(1000 + int(task_id[:8], 16) % 9000)
        body = json.loads(ORDER_NUMBER.sub(number, json.dumps(content.body)))
        own = {"id": task_id, "owner_id": task_id, "time": time, "body": body}
        yield content.model_copy(update=own)
    record = stop.record.model_copy(
        update={
            "task_id": task_id,
            "conversation_id": task_id,
            "stopped_at": time,
            "dated": True,
            "model": model,
            "requested_model": model,
            "context_tokens": tokens,
            "content_kept": is_kept,
            "keep_probability": probability,
        }
    )
    yield new_event(record, time, task_id, record.revision)
