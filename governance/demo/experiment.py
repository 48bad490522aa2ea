"""Asks why the alert fired: replays stored tasks on both simulated models, short and padded."""

from governance.client import Client
from governance.demo import model
from governance.demo.scripts import (
    LONG_CONTEXT,
    NEW_MODEL,
    OLD_MODEL,
    UPGRADED_AGENT,
)
from governance.experiments import running
from offline_eval.analysis.model import Results
from offline_eval.spec import write_spec
from sidecar.settings import Settings


def run_experiment(settings: Settings, client: Client) -> Results:
    spec = settings.data_dir / "upgrade.yaml"
    models = {OLD_MODEL: "old_model", NEW_MODEL: "new_model"}
    write_spec(
        spec,
        {
            "name": "The upgrade on long contexts (simulated)",
            "tasks": {"traffic": {"agent": UPGRADED_AGENT, "ending": "completed", "sample": 30}},
            "model": {"callable": f"{model.__name__}:old_model"},
            "vary": {
                "model": {
                    name: {"callable": f"{model.__name__}:{f}"} for name, f in models.items()
                },
                "padding": {"tokens": [0, LONG_CONTEXT], "kinds": ["logs"]},
            },
            "replay": {"mode": "last_decision"},
            "repeats": 1,
        },
    )
    experiment = running.prepare(spec, settings.data_dir / "experiment", settings, client)
    return running.run(experiment).results
