"""Simulated days of traffic, ending in a release with a new model and a new prompt.

Each script is assessed once, for real. Its record is then repeated at other times and lengths.
"""

import json
import random
from collections.abc import Iterator
from datetime import datetime, timedelta

from governance.interfaces.demo.scripts import (
    GIVE_UP_SHARE,
    GIVES_UP,
    NEW_MODEL,
    NEW_RELEASE,
    OLD_MODEL,
    OLD_PROMPT,
    OLD_RELEASE,
    ORDER_NUMBER,
    SCRIPTS,
    UPGRADED_AGENT,
    Script,
    tools_of,
    usual_script,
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
_CONTEXTS = {(2_000, 8_000): 35, (8_000, 32_000): 35, (100_000, 180_000): 30}
_SHORT_CONTEXTS = {(150, 400): 100}


def simulated_history(recorder: Recorder, now: datetime, seed: int = 1) -> Iterator[Item]:
    chance = random.Random(seed)
    for agent, tasks_a_day in _TASKS_A_DAY.items():
        scripts = [script for script in SCRIPTS if script.agent == agent]
        weights = [script.weight for script in scripts]
        stops = {
            (script.request, is_upgraded): _assessed(recorder, script, is_upgraded)
            for script in scripts
            for is_upgraded in (False, True)
        }
        contexts = _SHORT_CONTEXTS if agent == UPGRADED_AGENT else _CONTEXTS
        for number in range(DAYS * tasks_a_day):
            age = timedelta(days=chance.uniform(0, DAYS))
            [script] = chance.choices(scripts, weights)
            [lengths] = chance.choices(list(contexts), list(contexts.values()))
            tokens = chance.randrange(*lengths)
            is_upgraded = agent == UPGRADED_AGENT and age < UPGRADE_AGE
            is_usual = script is usual_script(script.category)
            if is_upgraded and is_usual and chance.random() < GIVE_UP_SHARE:
                script = GIVES_UP[script.category]
            yield from _repeat(
                stops[script.request, is_upgraded],
                stable_id("simulated", agent, number),
                to_milliseconds(now - age),
                NEW_MODEL if is_upgraded else OLD_MODEL,
                tokens,
                chance.random(),
            )


def _assessed(recorder: Recorder, script: Script, is_upgraded: bool) -> RecordedStop:
    request = read_request({"messages": script.whole, "tools": tools_of(script.agent)})
    origin = Origin(Via.PROXY, script.agent, script.category, source="simulated history")
    if script.agent == UPGRADED_AGENT:
        origin.release = NEW_RELEASE if is_upgraded else OLD_RELEASE
        if not is_upgraded:
            request.steps[0].text = OLD_PROMPT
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
