"""docs/compatibility.md lists what is public. Nothing on it may go, and nothing new stay off it."""

import dataclasses
import inspect
import json
import pkgutil
import re
from collections import defaultdict

import aiohttp
import pytest
from aiohttp import web

from governance.core.store.migrate import migrations
from governance.features import discovery
from governance.interfaces.api.server import api_app
from governance.interfaces.cli.app import root_command
from offline_eval import folder
from offline_eval.replay import exported
from sidecar.capture.otlp import staging
from sidecar.capture.port import agent_port
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.delivery import spool
from sidecar.delivery.kafka.settings import KafkaSettings
from sidecar.events import Content
from sidecar.events.envelope import stable_id
from sidecar.rates import RATE_NAMES
from sidecar.settings import Settings
from tests.otlp.rig import standing_tasks
from tests.release import surface
from tests.support.shared import ROOT
from tests.support.store import local_client
from tests.support.upstream import say

PAGE = (ROOT / "docs" / "compatibility.md").read_text("utf-8")


def section(title):
    return PAGE.split(f"\n## {title}\n")[1].split("\n## ")[0]


def lines(title):
    block = section(title).split("```text\n")[1].split("\n```")[0]
    return block.replace("\n    ", " ").splitlines()


def by_first_word(title):
    return {first: set(rest) for first, *rest in map(str.split, lines(title))}


def quoted(title, start):
    return set(re.findall(rf"`({start}[^`]*)`", section(title)))


def written_signature(function):
    """As the page writes one."""
    parameters = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else 0)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(parameters)).replace("=0", "?")


@pytest.mark.parametrize("line", lines("Python"), ids=lambda line: re.split(r"[(:]", line)[0])
def test_a_python_name_stays(line):
    name, arguments, attributes = re.fullmatch(r"([\w.]+)(\(.*\))?(?:: (.*))?", line).groups()
    found = pkgutil.resolve_name(name)
    if arguments:
        assert written_signature(found) == arguments
    if attributes:
        fields = dataclasses.fields(found) if dataclasses.is_dataclass(found) else ()
        offered = {*dir(found), *getattr(found, "model_fields", ()), *(f.name for f in fields)}
        assert set(attributes.split()) <= offered


def test_whatever_the_docs_and_examples_import_is_listed():
    # No deeper, since the quick start makes an environment there.
    examples = [*ROOT.glob("examples/*.py"), *ROOT.glob("examples/*/*.py")]
    # The architecture page's recipes are for code inside the package, which may use any name.
    pages = [page for page in ROOT.glob("docs/*.md") if page.name != "architecture.md"]
    files = [*pages, *examples, ROOT / "README.md"]
    imports = r"(?m)^from ((?:sidecar|offline_eval|governance)[\w.]*) import (.+)"
    imported = {
        f"{module}.{name}"
        for file in files
        for module, names in re.findall(imports, file.read_text("utf-8"))
        for name in names.split(", ")
    }
    assert "sidecar.Sidecar" in imported
    assert imported <= {re.split(r"[(:]", line)[0] for line in lines("Python")}


def test_commands_with_their_flags_and_arguments():
    shared = quoted("Commands", "--") - {"--version", "--help", "--json"}
    listed = {}
    for words in map(str.split, lines("Commands")):
        *group, last = [word for word in words if re.fullmatch(r"[a-z][a-z|-]*", word)]
        flags = {word for word in words if word.startswith("--")}
        arguments = len(words) - len(flags) - len(group) - 1
        listed |= {
            " ".join([*group, name]): (flags | shared, arguments) for name in last.split("|")
        }
    assert surface.commands() == listed
    assert {flag for each in root_command().params for flag in each.opts} == shared | {"--version"}


def test_settings():
    assert {f"[{table}]": keys for table, keys in surface.settings().items()} == by_first_word(
        "Settings"
    )


def test_rates():
    assert set(RATE_NAMES) == set(lines("Rates")[0].split())


async def test_the_agents_port(data_dir, upstream, monkeypatch):
    apps, runner = [], web.AppRunner
    monkeypatch.setattr(
        web, "AppRunner", lambda app, **rest: apps.append(app) or runner(app, **rest)
    )
    upstream.script(lambda messages: say("Hello."))
    value = "sixteen-letters-long"
    headers = dict.fromkeys(quoted("The agent's port", "x-sidecar-"), value)
    prefixes = "".join(sorted(quoted("The agent's port", r"/\w+/NAME")))
    proxy = ProxySettings(port=0, upstreams={"NAME": upstream.url}, token=value)
    body = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}
    async with (
        agent_port(Settings(data_dir=data_dir), proxy) as url,
        aiohttp.ClientSession() as http,
        http.post(f"{url}{prefixes}/v1/chat/completions", json=body, headers=headers) as reply,
    ):
        assert (reply.status, json.loads(await reply.read())["model"]) == (200, "served-model")

    assert [seen.path for seen in upstream.seen] == ["/v1/chat/completions"]
    [task] = standing_tasks(data_dir)
    assert [task[label] for label in ("agent", "category", "release")] == [value] * 3
    assert task["subject"]
    assert task["conversation_id"] == stable_id("conversation", task["subject"])
    routes = defaultdict(set)
    for route in apps[0].router.routes():
        # OTLP's routes take every method only to refuse all but POST.
        routes[route.method.replace("*", "POST")].add(route.resource.canonical)
    routes["POST"] -= {"/{path}", "/sidecar/{rest}"}
    del routes["HEAD"]
    assert routes == by_first_word("The agent's port")


def test_the_apis_port(data_dir):
    listed = {
        (method, f"/api/v1{path}"): role
        for role, method, *paths in map(str.split, lines("The API's port"))
        for path in paths
    }
    operations = discovery.operations()
    assert {(each.method, each.path): each.access.name.lower() for each in operations} == listed
    with local_client(data_dir) as client:
        routes = api_app(client.service, threads=None).router.routes()
    served = {(each.method, each.resource.canonical) for each in routes if each.method != "HEAD"}
    unguarded = quoted("The API's port", "/") - {"/api/v1"}
    assert served == listed.keys() | {("GET", path) for path in unguarded}


def test_events_and_their_versions():
    listed = {}
    for version, *names in map(str.split, lines("Events")):
        prefix = names.pop(0) if names[0].endswith(".") else ""
        listed |= {prefix + name: int(version) for name in names}
    assert {name: body.version for name, body in surface.event_bodies().items()} == listed


def test_kafkas_names():
    kafka = KafkaSettings()
    names = {"topics": {kafka.events_topic, kafka.content_topic}, "group": {kafka.group}}
    assert names == by_first_word("Kafka")


def test_tables_and_every_field(data_dir):
    tables, listed = surface.columns(data_dir), by_first_word("Tables and views")
    assert tables.keys() == listed["readable"] | listed["internal"]
    assert set(surface.READABLE) == listed["readable"]

    offered, promised = surface.fields(tables), surface.promised_fields()
    gone = {name: lost for name in promised if (lost := promised[name] - offered.get(name, set()))}
    assert not gone
    assert offered == promised, "Promise the new fields with `python -m tests.release.surface`."


def test_format_versions():
    listed = dict(re.findall(r"(?m)^\| ([\w ]+) \| (\d+) \|", section("Stored formats")))
    assert {name: int(version) for name, version in listed.items()} == {
        "Store": max(migrations()),
        "Spool": spool.FORMAT_VERSION,
        "Staged spans": staging.FORMAT_VERSION,
        "Content": Content.model_fields["version"].default,
        "Experiment": folder.FORMAT_VERSION,
        "Exported tasks": exported.VERSION,
    }
