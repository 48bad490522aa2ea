"""Asks why the alert fired: replays stored tasks on both simulated models, short and padded."""

import json
import random
from typing import Any

from governance.client import Client
from governance.demo.history import GIVE_UP_SHARE, LONG_CONTEXT
from governance.demo.scripts import (
    GIVES_UP,
    NEW_MODEL,
    OLD_MODEL,
    ORDER_NUMBER,
    SCRIPTS,
    UPGRADED_AGENT,
)
from governance.experiments import running
from offline_eval.analysis.model import Results
from offline_eval.spec import write_spec
from sidecar.settings import Settings


def old_model(request: dict[str, Any]) -> dict[str, Any]:
    return _reply(request, give_up_share=0)


def new_model(request: dict[str, Any]) -> dict[str, Any]:
    return _reply(request, GIVE_UP_SHARE)


def _reply(request: dict[str, Any], give_up_share: float) -> dict[str, Any]:
    messages = request["messages"]
    asked = next(message["content"] for message in messages if message["role"] == "user")
    ending = ORDER_NUMBER.sub("", asked[-200:])
    script = next(each for each in SCRIPTS if ending.endswith(ORDER_NUMBER.sub("", each.request)))
    is_long = len(asked) > LONG_CONTEXT
    if is_long and random.Random(request["seed"]).random() < give_up_share:
        return {"role": "assistant", "content": GIVES_UP[script.category].last_word}
    reply = json.dumps(script.reply(sum(message["role"] == "tool" for message in messages)))
    [number] = ORDER_NUMBER.findall(asked[-200:])[-1:] or [""]
    return dict(json.loads(ORDER_NUMBER.sub(number, reply)))


def run_experiment(settings: Settings, client: Client) -> Results:
    spec = settings.data_dir / "upgrade.yaml"
    models = {OLD_MODEL: "old_model", NEW_MODEL: "new_model"}
    write_spec(
        spec,
        {
            "name": "The upgrade on long contexts (simulated)",
            "tasks": {"traffic": {"agent": UPGRADED_AGENT, "ending": "completed", "sample": 30}},
            "model": {"callable": f"{__name__}:old_model"},
            "vary": {
                "model": {name: {"callable": f"{__name__}:{f}"} for name, f in models.items()},
                "padding": {"tokens": [0, LONG_CONTEXT], "kinds": ["logs"]},
            },
            "replay": {"mode": "last_decision"},
            "repeats": 1,
        },
    )
    experiment = running.prepare(spec, settings.data_dir / "experiment", settings, client)
    return running.run(experiment).results
