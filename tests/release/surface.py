"""What the product offers today, read from the code.

`python -m tests.release.surface` adds new fields to fields.txt. It never takes one away.
"""

import os
import tempfile
from contextlib import chdir, contextmanager
from importlib import import_module
from pathlib import Path

from pydantic import TypeAdapter

from governance.core.decisions import DecisionBody
from governance.features import discovery
from governance.interfaces.api.openapi import openapi_document
from governance.interfaces.cli.app import root_command
from sidecar.capture.sdk.observations import Observation
from sidecar.events import OBSERVATIONS, Content
from sidecar.settings import Section
from sidecar.transcript import Transcript
from tests.support.shared import ROOT
from tests.support.store import local_client

FIELDS = Path(__file__).with_name("fields.txt")
READABLE = (
    *("tasks", "calls", "task_reports", "incidents", "cases", "task_labels", "decisions"),
    *("events", "content", "dead_letters"),
)


def commands():
    """Each command's flags, and how many arguments it takes."""
    root = root_command()
    found = {}

    def add(name, command):
        options = [each for each in command.params if each.param_type_name == "option"]
        flags = {flag for each in options for flag in (*each.opts, *each.secondary_opts)}
        found[name] = flags, len(command.params) - len(options)
        for word, subcommand in getattr(command, "commands", {}).items():
            add(f"{name} {word}", subcommand)

    for name in list(root.commands):
        add(name, root.resolve_command(root.context_class(root), [name])[1])
    return found


def settings():
    return {
        section.table: set(section.model_fields) for section in _subclasses(Section, "(Section)")
    }


def event_bodies():
    discovery.operations()
    decisions = [body for body in _subclasses(DecisionBody, "DecisionBody") if "type" in vars(body)]
    return {body.type: body for body in (*OBSERVATIONS, *decisions)}


def _subclasses(base, mark):
    for package in ("sidecar", "offline_eval", "governance"):
        for path in (ROOT / package).rglob("*.py"):
            if mark in path.read_text("utf-8"):
                import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    found = [base]
    for each in found:
        found += each.__subclasses__()
    return [each for each in found[1:] if not each.__module__.startswith("tests.")]


def columns(data_dir):
    with local_client(data_dir) as client:
        rows = client.service.store.rows(
            "SELECT table, groupArray(name) AS names FROM system.columns"
            " WHERE database = currentDatabase() GROUP BY table"
        )
    return {row["table"]: set(row["names"]) for row in rows}


def fields(tables):
    """The names of the fields, at any depth, and the words that they can hold."""
    found = {f"table {name}": tables.get(name, set()) for name in READABLE}
    records = {"content": Content, "transcript": Transcript, "from the SDK": Observation}
    for name, model in (event_bodies() | records).items():
        schema = TypeAdapter(model).json_schema()
        found[f"record {name}"] = _names(schema, schema.get("$defs", {}))
    document = openapi_document(discovery.operations())
    models = document["components"]["schemas"]
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            request = [route["parameters"], route.get("requestBody")]
            given = {each["name"] for each in route["parameters"]} | _names(request, models)
            found[f"{method.upper()} {path} takes"] = given
            found[f"{method.upper()} {path} gives"] = _names(route["responses"]["200"], models)
    return {name: words for name, words in found.items() if words}


def _names(schema, models):
    names, waiting, unseen = set(), [schema], dict(models)
    while waiting:
        part = waiting.pop()
        if isinstance(part, list):
            waiting += part
        elif isinstance(part, dict):
            properties = part.get("properties", {})
            names |= {*properties, *(f"={word}" for word in part.get("enum", ()))}
            waiting += properties.values()
            waiting += [value for key, value in part.items() if key not in ("properties", "$defs")]
            waiting.append(unseen.pop(part.get("$ref", "").rpartition("/")[2], None))
    return names


def promised_fields():
    lines = FIELDS.read_text("utf-8").splitlines() if FIELDS.exists() else []
    return {name: set(words.split()) for name, _, words in (line.partition(": ") for line in lines)}


@contextmanager
def scratch_folder():
    """For a script, which must not reach the store that its user's settings name."""
    for name in [name for name in os.environ if name.startswith("SIDECAR_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield Path.cwd()


if __name__ == "__main__":
    promised = promised_fields()
    with scratch_folder() as folder:
        for name, words in fields(columns(folder)).items():
            promised[name] = promised.get(name, set()) | words
    lines = [f"{name}: {' '.join(sorted(words))}\n" for name, words in sorted(promised.items())]
    FIELDS.write_text("".join(lines), "utf-8")
