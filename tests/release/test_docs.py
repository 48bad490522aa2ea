"""What the manual names exists, and its examples load or run."""

import json
import os
import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import typer
import yaml

from governance.interfaces.cli.app import root_command
from governance.interfaces.settings import SECTIONS
from offline_eval.spec import write_spec
from sidecar import Sidecar
from sidecar.policy import policy_from
from sidecar.settings import TABLES, Section
from tests.support.manual import Page, commands_in, pages
from tests.support.shared import ROOT
from tests.support.upstream import say

every_page = pytest.mark.parametrize("page", pages(), ids=lambda page: page.name)
ROOT_COMMAND = root_command()


def pages_with(language):
    having = [page for page in pages() if page.blocks(language)]
    return pytest.mark.parametrize("page", having, ids=lambda page: page.name)


@cache
def command_named(name):
    return ROOT_COMMAND.resolve_command(typer.Context(ROOT_COMMAND), [name])[1]


def check_sidecar(words, is_whole):
    """In running text a command may leave out its arguments, and a flag its value."""
    command = ROOT_COMMAND
    while words and not words[0].startswith("-") and hasattr(command, "commands"):
        name, *words = words
        if name == "ARGS":
            return
        assert name in command.commands, f"there is no command {name}"
        command = command_named(name) if command is ROOT_COMMAND else command.commands[name]
    parameters = command.get_params(typer.Context(command))
    flags = {flag for each in parameters for flag in (*each.opts, *each.secondary_opts)}
    for flag in (word.partition("=")[0] for word in words if word.startswith("--")):
        assert flag in flags, f"there is no flag {flag}"
    if is_whole:
        with patch.dict(os.environ):  # Some flags set variables.
            command.make_context("sidecar", list(words))


def check_command(words, is_whole):
    for path in (word for word in words if re.match(r"(examples|tests|packaging)/[^*]*$", word)):
        assert (ROOT / path).exists(), f"there is no {path}"
    match words:
        case ["./run", "bench", name, *flags] if not name.isupper():
            folder = ROOT / "benchmarks" / name
            assert (folder / "__main__.py").exists(), f"there is no benchmark {name}"
            source = "".join(path.read_text("utf-8") for path in folder.glob("*.py"))
            for flag in (word for word in flags if word.startswith("--")):
                assert f'"{flag}"' in source, f"there is no flag {flag}"
        case ["./run", "test" | "lint" | "bench" | "kafka", *_]:
            pass
        case ["./run" | "sidecar", *rest]:
            check_sidecar(rest, is_whole)
        case ["docker" | "kubectl", *rest] if "sidecar" in rest:
            check_sidecar(rest[rest.index("sidecar") + 1 :], is_whole)
        case [name, _, *_] if not is_whole and name in ROOT_COMMAND.commands:
            check_sidecar(words, is_whole)


def faults_of(line, is_whole):
    try:
        for words in commands_in(line):
            check_command(words, is_whole)
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        return [f"{line}: {cause}"]
    return []


@every_page
def test_commands_and_their_flags_exist(page):
    faults = [fault for line in page.shell_lines() for fault in faults_of(line, True)]
    for span in page.spans():
        if span.split()[0] in ("sidecar", "./run", *ROOT_COMMAND.commands):
            faults += faults_of(re.sub(r"[][]", "", span), False)
    assert not faults


@pytest.mark.parametrize(
    "line",
    [
        "sidecar task",
        "./run cases decides ID",
        "sidecar rates --per-model",
        "sidecar cases decide ID --as nonsense",
        "sidecar cases decide ID",
        "sidecar status now",
        "export TOKEN=$(sidecar tokens make ana)",
        "./run bench nothing",
        "sidecar analyze examples/nothing",
    ],
)
def test_a_wrong_command_is_noticed(line):
    assert faults_of(line, True)


@cache
def sections():
    for package in ("sidecar", "governance"):
        for path in (ROOT / package).rglob("*.py"):
            if "(Section):" in path.read_text("utf-8"):
                __import__(".".join(path.relative_to(ROOT).with_suffix("").parts))
    ours = ("sidecar.", "governance.")
    found = [each for each in Section.__subclasses__() if each.__module__.startswith(ours)]
    assert {each.table for each in found} == {"", *TABLES}
    return found


def test_doctor_knows_every_table():
    assert {each.table for each in SECTIONS} == set(TABLES)


@cache
def variables():
    """The settings, and the variables that the tests and Grafana's provisioning read."""
    names = {"SIDECAR_CONFIG"}
    for section in sections():
        prefix = f"SIDECAR_{section.table}_".replace("__", "_")
        names |= {f"{prefix}{field}".upper() for field in section.model_fields}
    readers = {"TEST": ROOT.glob("tests/**/*.py"), "GRAFANA": ROOT.glob("grafana/**/*.yaml")}
    for kind, paths in readers.items():
        for path in paths:
            names.update(re.findall(rf"SIDECAR_{kind}_\w+", path.read_text("utf-8")))
    return names


@every_page
def test_variables_are_settings(page):
    named = set(re.findall(r"\bSIDECAR_\w*\*?", page.text))
    families = {name[:-1] for name in named if name.endswith("*")}
    assert not {name for name in named if not name.endswith("*")} - variables()
    assert not [each for each in families if not any(v.startswith(each) for v in variables())]


@every_page
def test_links_and_anchors_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`]+`", "", page.prose)):
        name, _, anchor = link.partition("#")
        target = page.path.parent / name if name else page.path
        if not target.exists() or (anchor and anchor not in Page(target).anchors()):
            broken.append(link)
    assert not broken


@pages_with("toml")
def test_settings_load(page):
    Path("examples").symlink_to(ROOT / "examples")
    for block in page.blocks("toml"):
        Path("sidecar.toml").write_text(block, "utf-8")
        assert all(section.load() for section in sections())


@pages_with("json")
def test_json_parses(page):
    assert all(map(json.loads, page.blocks("json")))


@pages_with("yaml")
def test_policies_and_specs_load(page):
    """Suites and probes are run in tests/experiments. Other programs' files are only parsed."""
    for document in map(yaml.safe_load, page.blocks("yaml")):
        assert isinstance(document, dict)
        if "rules" in document:
            assert policy_from(document).rules
        elif document.keys() & {"model", "vary", "judges", "replay"}:
            assert write_spec(Path("spec.yaml"), {"tasks": {"suite": "starter"}} | document)


@pages_with("python")
def test_python_runs(page, upstream, monkeypatch, caplog):
    """A page's blocks run in order, beside the few things that they leave to the reader."""
    upstream.script(lambda messages: say("Done."))
    monkeypatch.setenv("OPENAI_BASE_URL", f"{upstream.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    Path("my.yaml").write_text("".join(page.blocks("yaml")), "utf-8")
    turns = [{"role": "user", "content": "Hello."}, say("Done.")]
    graph = SimpleNamespace(invoke=lambda state: {"messages": turns})
    names = {"Sidecar": Sidecar, "graph": graph, "request": "Hello."}
    for block in page.blocks("python"):
        exec(block.replace("http://127.0.0.1:4318", upstream.url), names)
    if sidecar := names.get("sidecar"):
        assert sidecar.flush(), sidecar.losses
        sidecar.close()
    assert not [each.message for each in caplog.records if each.name.startswith("sidecar")]
