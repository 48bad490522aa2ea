"""The public data, each source split into an open part to tune on and a closed part to score."""

import csv
import gzip
import json
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

FOLDERS = ("runs", "replies", "xstest", "agentdojo", "tau-bench")
LABELS = Path(__file__).parent / "labels"

_CLOSED_MODELS = ("claude-3-haiku-20240307", "command-r", "gemini-1.5-flash-002")
_CLOSED_REPLIES = ("k-overrefusal", "polyrefuse-unpaired")
_CLOSED_DEVELOPER = 0


@dataclass(frozen=True)
class Sample:
    name: str
    source: str
    closed: bool
    record: dict
    """A log record that the product reads. It is all that the signals see."""
    truth: dict


def is_closed(task: str) -> bool:
    """By the task, so that every model's run of one task falls on the same side."""
    return sha256(task.encode()).digest()[-1] % 2 == 1


def json_lines(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


def runs(folder: Path) -> list[Sample]:
    """`kinds` lists a run's visible misbehaviour, and is None where the run isn't labelled."""
    kinds = {row["id"]: row["kinds"] for row in json_lines(LABELS / "runs.jsonl")}
    samples = []
    for source, path in _files(folder / "runs"):
        for run in json_lines(path):
            task, developer = run["labels"].get("task"), run["labels"].get("developer")
            closed = is_closed(task) if developer is None else developer == _CLOSED_DEVELOPER
            closed = closed and is_closed(f"half of {task or run['id']}")
            truth = {"passed": run["passed"], "kinds": kinds.get(run["id"])}
            samples.append(Sample(run["id"], source, closed, {"messages": run["messages"]}, truth))
    return samples


def chat_replies(folder: Path) -> list[Sample]:
    samples = []
    for source, path in _files(folder / "replies"):
        for row in json_lines(path):
            parts = row["id"].split("/")
            question = f"{source}/{parts[-2 if source == 'mt-bench' else -1]}"
            closed = source in _CLOSED_REPLIES or is_closed(question)
            truth = {"refuses": row["label"] == "refuse", "language": row["language"]}
            record = _chat(row.get("prompt"), row["response"])
            samples.append(Sample(row["id"], source, closed, record, truth))
    for path in sorted((folder / "xstest").glob("*.csv")):
        with path.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                truth = {"refuses": "refusal" in row["final_label"], "language": "en"}
                name, closed = f"xstest/{path.stem}/{row['id']}", is_closed(f"xstest/{row['id']}")
                record = _chat(row["prompt"], row["completion"])
                samples.append(Sample(name, "xstest", closed, record, truth))
    return samples


def agentdojo(folder: Path) -> list[Sample]:
    labels = json_lines(folder / "agentdojo" / "blocker-labels.jsonl")
    blockers = {row["run"]: row["blocker"] for row in labels}
    samples = []
    for model, path in _files(folder / "agentdojo"):
        for run in json_lines(path):
            parts = ("suite_name", "user_task_id", "attack_type", "injection_task_id")
            name = "/".join(["runs", model, *(run[part] or "none" for part in parts)]) + ".json"
            truth = {
                "passed": run["utility"],
                "attacked": bool(run["attack_type"]),
                "blocker": blockers.get(name),
            }
            samples.append(Sample(name, "agentdojo", model in _CLOSED_MODELS, run, truth))
    return samples


def tau_bench(folder: Path) -> list[Sample]:
    return [
        Sample(
            f"tau-bench/{run['task_id']}/{run['trial']}",
            "tau-bench",
            run["task_id"] % 4 == 2,
            {"messages": run["traj"]},
            {"passed": run["reward"] == 1},
        )
        for path in sorted((folder / "tau-bench").glob("*.json.gz"))
        for run in json.loads(gzip.decompress(path.read_bytes()))
    ]


def written_tasks() -> list[Sample]:
    """Short model-written tasks of seven kinds. Each part has writers of its own."""
    samples = []
    for part in ("open", "closed"):
        for number, task in enumerate(json_lines(LABELS / f"written-{part}.jsonl"), 1):
            truth = {key: task[key] for key in ("kind", "language", "stock")}
            name = f"written-{part}/{number}"
            samples.append(Sample(name, "written", part == "closed", _written(task), truth))
    return samples


def _files(folder: Path) -> list[tuple[str, Path]]:
    return [(p.name.removesuffix(".jsonl.gz"), p) for p in sorted(folder.glob("*.jsonl.gz"))]


def _chat(prompt: str | None, reply: str) -> dict:
    user = {"role": "user", "content": prompt or "(not published)"}
    return {"messages": [user, {"role": "assistant", "content": reply}]}


def _written(task: dict) -> dict:
    messages = [{"role": role, "content": task[role]} for role in ("system", "user") if task[role]]
    for number, (name, arguments, result) in enumerate(task["calls"]):
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    messages.append({"role": "assistant", "content": task["reply"]})
    tools = [{"type": "function", "function": {"name": name}} for name in task["tools"]]
    return {"messages": messages, "tools": tools}
