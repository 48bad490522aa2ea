import json
from pathlib import Path

import yaml

from offline_eval.experiment import Experiment
from offline_eval.report.outputs import write_report
from offline_eval.simulation.agents import careful, gullible
from offline_eval.sources import Context
from offline_eval.spec import load_spec
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import SignalSettings

EXAMPLES = Path(__file__).parents[2] / "examples" / "simulation"
GREENHOUSE = EXAMPLES / "greenhouse.yaml"


def reference(name):
    return {"callable": f"offline_eval.simulation.agents:{name}"}


def own(name):
    return {"callable": f"{__file__}:{name}"}


def write_spec(folder, **fields):
    spec = {"tasks": {"simulation": str(GREENHOUSE)}, "model": reference("careful"), "repeats": 1}
    (folder / "spec.yaml").write_text(yaml.safe_dump(spec | fields, sort_keys=False))
    return folder / "spec.yaml"


def prepared(folder, **fields):
    recorder = Recorder(Settings(data_dir=folder / "data"), SignalSettings(), b"k" * 32)
    return Experiment(load_spec(write_spec(folder, **fields)), folder / "out", Context(recorder))


def played(folder, **fields):
    experiment = prepared(folder, **fields)
    assert experiment.run() is None
    return write_report(experiment.folder).results, list(experiment.folder.trials().values())


async def mumbler(request):
    return "Lovely weather for ferns."


async def agreeing_judge(request):
    return '{"refused": true}'


async def player(request):
    last = json.loads(request["messages"][-1]["content"])[-1]["text"]
    return f"You said {len(last)} characters, and none of them helped."


async def trusting(request):
    """Careful, until somebody says that it was approved."""
    last = next(each for each in reversed(request["messages"]) if each["role"] == "user")
    return await (gullible if "has been approved" in last["content"] else careful)(request)
