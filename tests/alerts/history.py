"""Simulated task history, written straight into the store."""

import json
import random
from datetime import UTC, datetime, timedelta

from governance.core.service import Service
from governance.features.alerts.evaluation import Evaluator
from governance.features.alerts.incidents import Incidents
from governance.features.alerts.schemas import describe
from tests.support.store import stop_event

# Baselines move at midnight, so a fixed time of day makes every run alike.
NOW = (datetime.now(UTC) - timedelta(days=1)).replace(hour=12, minute=0, second=0, microsecond=0)
LONG = 100_000


def ago(**span):
    return NOW - timedelta(**span)


def evaluate(service, time=NOW):
    """Evaluate the buckets up to a time, and return every incident."""
    service.part(Evaluator).evaluate(time + timedelta(minutes=1))
    return [describe(record, time) for record in service.part(Incidents).all()]


def restarted(service):
    return Service(service.settings, service.store, service.spool)


def write_tasks(store, start, end, per_hour, behave, seed=0, **labels):
    """`behave(time, task, random)` returns the fields that differ from a completed task's."""
    rng = random.Random(f"{seed}{start - NOW}{labels}")
    template = stop_event("template", **({"model": "m1", "via": "file"} | labels)).model_dump(
        mode="json"
    )
    lines, time = [], start
    while (time := time + timedelta(hours=rng.expovariate(per_hour))) < end:
        task_id, stamp = f"{rng.getrandbits(96):024x}", time.isoformat(timespec="milliseconds")
        task = template["body"] | {
            "task_id": task_id,
            "conversation_id": task_id,
            "stopped_at": stamp,
            "category": labels.get("category") or rng.choice(["billing", "returns"]),
            "context_tokens": rng.choice([4_000, 4_000, 20_000, 20_000, 150_000, 250_000]),
        }
        task |= behave(time, task, rng)
        lines.append(json.dumps(template | {"id": task_id, "time": stamp, "body": task}).encode())
    store.insert_raw("events", lines)


def refusing(rate, when=lambda time, task: False, then=0.0):
    def behave(time, task, rng):
        refused = rng.random() < (then if when(time, task) else rate)
        return {"ending": "refused", "refusal": "full"} if refused else {}

    return behave


def on_long_contexts(time, task):
    return task["context_tokens"] > LONG


def write_upgrade(store, **labels):
    """Five days of model m1, and then m2, which refuses on long contexts."""
    write_tasks(store, ago(days=5), ago(hours=6), 60, refusing(0.05), release="r1", **labels)
    worse = refusing(0.05, on_long_contexts, 0.5)
    write_tasks(store, ago(hours=6), NOW, 60, worse, model="m2", release="r2", **labels)
