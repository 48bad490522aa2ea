"""No container engine is needed: the files are read as Compose and Kubernetes would read them."""

import json
import os
import re
import shutil
import subprocess
from importlib import import_module
from xml.etree import ElementTree

import pytest
import yaml
from typer.testing import CliRunner

from governance.interfaces.cli import roles
from sidecar.settings import Section
from tests.support.shared import ROOT

COMPOSE, KUBERNETES = ROOT / "deploy/compose", ROOT / "deploy/kubernetes"
SECRET = "a-secret-of-enough-length"


def compose_roles():
    text = (COMPOSE / "compose.yaml").read_text()
    text = re.sub(r"\$\{\w+_UPSTREAM:\?.*?}", "http://127.0.0.1:9", text)
    for service in yaml.safe_load(re.sub(r"\$\{.*?}", SECRET, text))["services"].values():
        if service["image"] == "agent-sidecar":
            yield service["command"], service["environment"]


def kubernetes_roles():
    kustomization = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())
    maps = {each["name"]: each["literals"] for each in kustomization["configMapGenerator"]}
    for name in kustomization["resources"]:
        pod = next(yaml.safe_load_all((KUBERNETES / name).read_text()))["spec"]["template"]["spec"]
        [container] = pod.get("initContainers", pod["containers"])
        used = [
            each["configMapRef"]["name"] for each in container["envFrom"] if "configMapRef" in each
        ]
        variables = dict(literal.split("=", 1) for each in used for literal in maps[each])
        variables |= {each["name"]: each.get("value", SECRET) for each in container.get("env", [])}
        yield container["args"], variables | {"SIDECAR_HASH_KEY": SECRET}


@pytest.mark.parametrize(("arguments", "variables"), [*compose_roles(), *kubernetes_roles()])
def test_each_role_accepts_its_flags_and_variables(arguments, variables, monkeypatch):
    import_module("governance.features.alerts.settings")
    known = {
        "_".join(filter(None, ["SIDECAR", section.table, field])).upper()
        for section in Section.__subclasses__()
        for field in section.model_fields
    }
    assert variables.keys() <= known
    # Stopping at the plan keeps the test from dialling the stack's host names.
    plans = []

    def stop_at_the_plan(plan):
        plans.append(plan)
        raise SystemExit

    monkeypatch.setattr(roles, "_check", stop_at_the_plan)
    app = import_module(f"governance.interfaces.cli.commands.{arguments[0]}").app
    result = CliRunner().invoke(app, arguments[1:], env=variables)
    assert result.exit_code == 0, result.exception
    assert plans[0].kafka.brokers == ("kafka:9092",)


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_compose_is_valid_and_has_no_default_password(tmp_path):
    folder = shutil.copytree(COMPOSE, tmp_path / "compose", ignore=shutil.ignore_patterns(".env"))
    command = ["docker-compose", "config", "--format", "json"]
    options = {"cwd": folder, "capture_output": True, "text": True}
    options["env"] = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    assert "run ./make-env" in subprocess.run(command, **options).stderr
    subprocess.run(["./make-env", "http://127.0.0.1:9"], check=True, **options)
    services = json.loads(subprocess.run(command, check=True, **options).stdout)["services"]
    published = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in published} == {"127.0.0.1"}
    assert "SIDECAR_CLICKHOUSE_PASSWORD" not in services["proxy"]["environment"]


def test_one_service_builds_the_image_and_any_volume_is_writable():
    services = yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"]
    assert [name for name, service in services.items() if "build" in service] == ["proxy"]
    assert all("proxy" in services[name]["depends_on"] for name in ("consume", "serve"))
    for name in ("agent", "consume", "serve"):
        deployment = next(yaml.safe_load_all((KUBERNETES / f"{name}.yaml").read_text()))
        assert deployment["spec"]["template"]["spec"]["securityContext"]["fsGroup"] == 10001


def test_what_compose_mounts_exists():
    for source in re.findall(r"- (\.[^:\s]+):/", (COMPOSE / "compose.yaml").read_text()):
        assert (COMPOSE / source).exists()
    assert ElementTree.parse(COMPOSE / "clickhouse-logs.xml").find("query_log/ttl") is not None


@pytest.mark.skipif(not shutil.which("kubectl"), reason="needs kubectl")
def test_the_kubernetes_manifests_build():
    built = subprocess.run(["kubectl", "kustomize", KUBERNETES], capture_output=True, check=True)
    kinds = sorted(document["kind"] for document in yaml.safe_load_all(built.stdout))
    assert kinds == ["ConfigMap"] * 2 + ["Deployment"] * 3 + ["Service"]
