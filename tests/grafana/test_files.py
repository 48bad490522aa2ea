"""The files that a team installs, against Grafana's own SDK and Prometheus's own tool."""

import enum
import json
import re
import shutil
import subprocess
import typing
from pathlib import Path

import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.generate.files import FOLDER, generated_files
from sidecar.settings import Settings
from tests.grafana.plugin import BOARDS, RULES


def test_the_files_are_those_that_the_rates_generate():
    for name, text in generated_files(Settings().context_buckets).items():
        assert (FOLDER / name).read_text() == text, "run: python -m grafana.generate"


def lost(ours, theirs, path=""):
    """The paths of our values that didn't come back."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return {p for key in ours for p in lost(ours[key], theirs.get(key), f"{path}.{key}")}
    if isinstance(ours, list) and isinstance(theirs, list):
        return {p for pair in zip(ours, theirs, strict=True) for p in lost(*pair, path)}
    return set() if ours == theirs else {path}


def check_enums(model):
    for name, value in vars(model).items():
        hint = typing.get_type_hints(type(model)).get(name)
        for kind in (hint, *typing.get_args(hint)):
            if isinstance(kind, enum.EnumType) and value is not None:
                kind(value)
        for part in value if isinstance(value, list) else [value]:
            if hasattr(part, "to_json"):
                check_enums(part)


@pytest.mark.parametrize("name", BOARDS)
def test_grafanas_sdk_knows_every_field_of_a_dashboard(name):
    model = Dashboard.from_json(BOARDS[name])
    check_enums(model)
    dropped = lost(BOARDS[name], json.loads(json.dumps(model, cls=JSONEncoder)))
    # The SDK models an annotation's query only for Grafana's built-in data source.
    assert {path.rpartition(".")[0] for path in dropped} <= {".annotations.list.target"}


def test_dashboards_and_rules_use_the_provisioned_data_source():
    provisioned = yaml.safe_load((FOLDER / "provisioning/datasources/sidecar.yaml").read_text())
    (source,) = provisioned["datasources"]
    used = set(re.findall(r"'datasource': ({.*?})", f"{BOARDS} {RULES}"))
    assert used == {str({"type": source["type"], "uid": source["uid"]})}
    assert (
        f"USER IF NOT EXISTS {source['jsonData']['username']} "
        in (FOLDER / "reader.sql").read_text()
    )


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool (prometheus)")
def test_promtool_runs_every_rule():
    cases = Path(__file__).with_name("prometheus_cases.yaml")
    done = subprocess.run(["promtool", "test", "rules", cases], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for name in re.findall(r"alert: (\w+)", (FOLDER / "prometheus/rules.yaml").read_text()):
        assert name in cases.read_text()
