"""Tokens and roles, remote commands, read-only instances, and the agent port's token."""

import json
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest

from governance.core.errors import ConflictError, ForbiddenError
from governance.core.operation import MAX_REQUEST_BYTES, Access, PagedRequest, Request
from governance.features.discovery import operations
from governance.features.lifecycle.operations import (
    ExportRequest,
    ForgetRequest,
    RestoreRequest,
    export_records,
    forget_subject,
    restore_records,
)
from governance.features.tokens.operations import (
    NewTokenRequest,
    TokenRequest,
    create_token,
    list_tokens,
    revoke_token,
    who_am_i,
)
from governance.interfaces.client import RemoteClient
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.errors import InputError
from sidecar.events import Content
from tests.production.roles import HASH_KEY, Role, fetch, metrics, running
from tests.support.kafka import free_port
from tests.support.processes import json_lines, sidecar, wait_for
from tests.support.store import NOON
from tests.support.upstream import say


@pytest.fixture(scope="module")
def servers(tmp_path_factory, new_database):
    folder, variables = tmp_path_factory.mktemp("servers"), new_database()
    active = Role(folder / "active", "serve", **variables)
    reader = Role(folder / "reader", "serve", "--read-only", **variables)
    with running(active, reader):
        wait_for(lambda: not active.api.call(who_am_i, Request()).read_only)
        yield active.api, reader.api


def issue(api, name, role, **fields):
    return api.call(create_token, NewTokenRequest(name=name, role=role, **fields)).token


def test_the_guard_stands_outside_the_order_of_roles():
    allowed = {role.name: {each.name for each in Access if role.allows(each)} for role in Access}
    assert allowed == {
        "GUARD": {"GUARD"},
        "VIEWER": {"VIEWER"},
        "REVIEWER": {"VIEWER", "REVIEWER"},
        "ADMIN": {"GUARD", "VIEWER", "REVIEWER", "ADMIN"},
    }


@pytest.mark.parametrize("role", [None, "guard", "viewer", "reviewer"])
def test_every_operation_refuses_the_roles_below_it(servers, role):
    admin, _ = servers
    token = issue(admin, role, role) if role else "not-a-token"
    for operation in operations():
        if not (role and Access[role.upper()].allows(operation.access)):
            path = operation.path.format(**dict.fromkeys(operation.path_fields, "x"))
            body = {} if operation.method == "POST" else None
            status, _ = fetch(admin.url + path, body, Authorization=f"Bearer {token}")
            assert status == (403 if role else 401), path


def test_a_token_works_on_every_instance_until_it_is_revoked(servers):
    admin, reader = servers
    token = issue(admin, "ana", "reviewer")
    with pytest.raises(ConflictError):
        issue(admin, "ana", "admin")
    identity = RemoteClient(reader.url, token).call(who_am_i, Request())
    assert (identity.name, identity.role, identity.read_only) == ("ana", "reviewer", True)
    admin.call(revoke_token, TokenRequest(name="ana"))
    bearer = {"Authorization": f"Bearer {token}"}
    assert fetch(f"{admin.url}/api/v1/whoami", **bearer)[0] == 401
    wait_for(lambda: fetch(f"{reader.url}/api/v1/whoami", **bearer)[0] == 401)
    assert "ana" not in [row.name for row in admin.every_row(list_tokens, PagedRequest(limit=1))]


def test_a_token_expires(servers):
    admin, _ = servers
    token = issue(admin, "brief", "viewer", expires_at=datetime.now(UTC) + timedelta(seconds=2))
    wait_for(lambda: fetch(f"{admin.url}/api/v1/whoami", Authorization=f"Bearer {token}")[0] == 401)
    assert issue(admin, "brief", "viewer") != token


def test_a_read_only_instance_refuses_decisions(servers):
    admin, reader = servers
    with pytest.raises(ForbiddenError, match="read-only"):
        issue(reader, "never", "viewer")
    assert [metrics(each.url)["sidecar_active_writer"] for each in (admin, reader)] == [1, 0]


def test_every_instance_exports_the_incidents(servers):
    assert [metrics(each.url)["sidecar_incidents page"] for each in servers] == [0, 0]


def test_commands_use_a_remote_api_and_open_no_store(servers, data_dir):
    admin, _ = servers
    token = issue(admin, "lee", "admin")
    [made] = json_lines("tokens", "create", "bot", "--api-url", admin.url, SIDECAR_API_TOKEN=token)
    assert (made["issued_by"], made["role"]) == ("lee", "viewer")
    refused = sidecar(
        "tokens", expect=2, SIDECAR_API_URL=admin.url, SIDECAR_API_TOKEN=made["token"]
    )
    assert "needs the admin role" in refused.stderr
    assert not data_dir.exists()


def test_only_a_restore_may_exceed_the_request_limit(servers):
    admin, _ = servers
    text = "x" * MAX_REQUEST_BYTES
    record = Content(id="a", kind="note", owner_id="a", time=NOON, body={"text": text})
    records = [record.model_dump_json()]
    assert not admin.call(
        restore_records, RestoreRequest(stream="content", records=records)
    ).rejected
    assert admin.call(export_records, ExportRequest(stream="content")).rows == records
    with pytest.raises(InputError, match="over 16 MiB"):
        admin.call(forget_subject, ForgetRequest(subject=text))
    with pytest.raises(InputError, match="2,000,000 JSON values"):
        admin.call(forget_subject, ForgetRequest(subject="[]," * 2_000_000))


def test_the_openapi_document_describes_every_operation_and_its_answer(servers):
    admin, _ = servers
    document = json.loads(fetch(f"{admin.url}/openapi.json")[1])
    described = [document["paths"][each.path][each.method.lower()] for each in operations()]
    assert all(each["summary"] for each in described)
    assert len({each["operationId"] for each in described}) == len(described)
    bearer = f"Bearer {issue(admin, 'documented', 'admin')}"
    for path in ("/api/v1/status", "/api/v1/tokens", "/api/v1/rates"):
        answer = document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]
        schema = answer["schema"] | {"components": document["components"]}
        jsonschema.validate(json.loads(fetch(admin.url + path, Authorization=bearer)[1]), schema)


def test_the_agent_port_needs_a_token_off_loopback():
    with pytest.raises(InputError, match="SIDECAR_PROXY_TOKEN"):
        ProxySettings.load(host="0.0.0.0")


def test_up_serves_agents_that_have_the_token_while_kafka_and_the_store_are_down(
    tmp_path, upstream
):
    upstream.script(lambda messages: say("Done."))
    token, nowhere = "a-token-for-the-agents", f"127.0.0.1:{free_port()}"
    up = Role(
        tmp_path / "up",
        *("up", "--upstream", upstream.url, "--log-format", "json", "--grpc-port", "0"),
        *("--kafka-brokers", nowhere, "--clickhouse-url", f"http://{nowhere}"),
        SIDECAR_PROXY_TOKEN=token,
        SIDECAR_HASH_KEY=HASH_KEY,
    )
    with running(up):
        url, body = up.url("Agents"), {"messages": [{"role": "user", "content": "Hello."}]}
        chat = f"{url}/v1/chat/completions"
        assert fetch(chat, body)[0] == fetch(chat, body, Authorization=f"Bearer {token}")[0] == 401
        assert fetch(chat, body, x_sidecar_token=token)[0] == 200
        report, feedback = f"{url}/sidecar/v1/tasks/some-task/report", {"feedback": "positive"}
        assert fetch(report, feedback)[0] == 401
        assert fetch(report, feedback, Authorization=f"Bearer {token}")[0] == 200
        assert fetch(f"{url}/v1/traces", {})[0] == 401
        assert fetch(f"{url}/v1/traces", {}, Authorization=f"Bearer {token}")[0] == 200
        assert "gRPC on port" in up.log.read_text()
        [seen] = upstream.seen
        assert token not in str(seen.headers)
        wait_for(lambda: metrics(url)["sidecar_spool_backlog_records"] >= 2)
        assert (fetch(f"{url}/readyz")[0], fetch(f"{up.url('API')}/readyz")[0]) == (200, 503)
    assert "ClickHouse can't be reached: [Errno" in up.log.read_text()
    entries = [json.loads(line) for line in up.log.read_text().splitlines()]
    assert all({"time", "level", "message"} <= entry.keys() for entry in entries)
