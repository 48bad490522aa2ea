"""Asks why the alert fired: replays stored tasks on both simulated models, short and padded."""

from governance.interfaces.client import Client
from governance.interfaces.demo import model
from governance.interfaces.demo.scripts import LONG_CONTEXT, NEW_MODEL, OLD_MODEL, UPGRADED_AGENT
from governance.interfaces.workflows import experiments
from offline_eval.analysis.schemas import Results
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
    experiment = experiments.prepare(spec, settings.data_dir / "experiment", settings, client)
    return experiments.run(experiment).results
