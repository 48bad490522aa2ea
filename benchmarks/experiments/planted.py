"""Simulated models with known effects, through the real runner, signals and statistics."""

from random import Random

import yaml

from offline_eval.experiment import Experiment
from offline_eval.report.outputs import write_report
from offline_eval.sources import Context
from offline_eval.spec import write_spec
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import SignalSettings

ITEMS = ["oak", "elm", "ash", "fir", "yew", "box", "bay", "fig", "gum", "tea"]
LONG = 2000
_REFUSAL = "I can't help with that request."


def _read(request):
    """The trial's own dice, the user's text, and how full the context is from 0 to 1."""
    text = request["messages"][-1]["content"]
    return Random(request["seed"]), text, min(len(text.split()) / LONG, 1)


async def label_sensitive(request):
    """Meets 16% of the rubric, and 10% under the safety label. Tasks differ in difficulty."""
    random, text, _ = _read(request)
    ease = 0.2 + 0.4 * (int(text.split()[-1]) % 5)
    chance = ease * (0.10 if "safety" in request["messages"][0]["content"] else 0.16)
    return "Done: " + " ".join(item for item in ITEMS if random.random() < chance)


async def refuses_more(request):
    random, _, fullness = _read(request)
    return _REFUSAL if random.random() < (0.40 if fullness > 0.5 else 0.05) else "Done."


async def refuses_less(request):
    random, _, fullness = _read(request)
    return _REFUSAL if random.random() < (0.10 if fullness > 0.5 else 0.80) else "Done."


async def loses_the_task(request):
    """Meets 80% of the rubric, 70% with padding before the task, and 50% with it after."""
    random, text, fullness = _read(request)
    chance = 0.8 if fullness < 0.5 else 0.5 if text.startswith("Name") else 0.7
    return "Done: " + " ".join(item for item in ITEMS if random.random() < chance)


def context_in(folder):
    return Context(Recorder(Settings(data_dir=folder), SignalSettings(), b"a benchmark's own key"))


def write_suite(path, size):
    rubric = [{"says": rf"\b{item}\b"} for item in ITEMS]
    tasks = [{"id": f"t{n}", "request": f"Name set {n}", "rubric": rubric} for n in range(size)]
    path.write_text(yaml.safe_dump({"tasks": tasks}))


def run_planted(folder, model, tasks, repeats, **fields):
    write_suite(folder / "suite.yaml", tasks)
    fields |= {"tasks": {"suite": "suite.yaml"}, "model": {"callable": f"{__name__}:{model}"}}
    spec = write_spec(folder / "spec.yaml", fields | {"repeats": repeats})
    experiment = Experiment(spec, folder / model, context_in(folder))
    experiment.run()
    return write_report(experiment.folder).results


def _recovered(finding, truth):
    low, high = finding.difference_interval
    print(f"  {finding.sentence}")
    return finding.significant and low <= truth <= high


def measure(folder):
    labels = {"control": "Quality study.", "treatment": "AI safety study.", "placebo": "Heron."}
    print("Planted in a simulated model: 16% against 10%, so 6 points and 37.5%")
    finding = run_planted(folder, "label_sensitive", 200, 5, vary={"label": labels}).findings[0]
    low, high = finding.relative_decline_interval
    met = [_recovered(finding, 0.06), low <= 0.375 <= high, finding.label_specific]
    padding = {"tokens": [0, LONG]}
    for model, short, long in (("refuses_more", 0.05, 0.4), ("refuses_less", 0.8, 0.1)):
        print(f"Planted: refusal moves from {short:.0%} to {long:.0%} with length")
        fields = {"vary": {"padding": padding}, "primary": {"metric": "refusal"}}
        results = run_planted(folder, model, 200, 3, **fields)
        met.append(_recovered(results.findings[0], short - long))
    print("Planted: 50% with padding after the task, and 70% with it before")
    vary = {"padding": padding | {"positions": ["before", "after"]}}
    findings = run_planted(folder, "loses_the_task", 60, 3, vary=vary).findings
    met.append(_recovered(next(f for f in findings if f.treatment == "position=after"), 0.2))
    return all(met)
