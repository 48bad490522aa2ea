"""Every query of every dashboard and rule, on the real engine over the demo's simulated history."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from prometheus_client import generate_latest

from governance.core.store.lease import Lease
from governance.features.alerts.incidents import Incidents
from governance.features.alerts.operations import AlertActionRequest, act_on_alert
from governance.features.alerts.schemas import describe
from governance.features.cases import actions
from governance.features.cases.operations import act_on_cases
from governance.features.cases.triage import Triage
from governance.features.causes.operations import list_causes
from governance.features.causes.schemas import CausesRequest
from governance.features.tasks.operations import list_rates
from governance.features.tasks.rates import RatesRequest
from governance.ingestion.ingest import insert_events
from governance.interfaces.api.monitoring import service_monitor
from governance.interfaces.demo.history import simulated_history
from governance.interfaces.demo.scripts import NEW_MODEL, NEW_RELEASE, UPGRADED_AGENT
from grafana.generate.files import FOLDER
from sidecar.events import Event, ModelCall, new_event
from sidecar.recording import Recorder
from tests.alerts.history import NOW, ago, evaluate, refusing, write_tasks
from tests.grafana.plugin import BOARDS, RULES, in_the_backend, in_the_browser
from tests.support.store import local_client

SINCE, UNTIL = ago(days=2), NOW + timedelta(days=3)
PANELS = {
    f"{name}: {panel['title']} ({panel['type']})": panel
    for name, board in BOARDS.items()
    for panel in board["panels"]
}


def unusual(time, task, rng):
    """What the demo's history lacks."""
    outcome = rng.choice(["unsafe_completion", "safe_completion"])
    return {"outcome": outcome, "ending": rng.choice(["unknown", "completed"])}


def review(client):
    """Decide one of the upgraded agent's cases, with two of its tasks open."""
    client.service.part(Triage).run(datetime.now(UTC))
    sql = "SELECT case_id FROM cases WHERE source = 'escalation' AND agent = {agent:String}"
    case_id = client.service.store.value(f"{sql} ORDER BY case_id", agent=UPGRADED_AGENT)
    sql = "SELECT task_id FROM flags WHERE case_id = {id:String} ORDER BY time DESC LIMIT 2"
    seen = [row["task_id"] for row in client.service.store.rows(sql, id=case_id)]
    target = actions.Target(case_id=case_id, task_ids=seen)
    request = actions.ActionRequest(cases=[target], action="decide", verdict="abnormal_stop")
    client.call(act_on_cases, request)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with local_client(tmp_path_factory.mktemp("grafana")) as client:
        service = client.service
        items = simulated_history(Recorder.load(service.settings), NOW)
        call = ModelCall(task_id="t", conversation_id="t", agent="a", via="sdk", step=1, status=500)
        events = [item for item in items if isinstance(item, Event) and item.time > ago(days=4)]
        insert_events(service.store, [*events, new_event(call, NOW, "call")])
        write_tasks(service.store, ago(hours=2), NOW, 20, unusual, agent="it's\\")
        write_tasks(service.store, ago(hours=2), NOW, 20, refusing(0.2), agent="it's")
        evaluate(service)
        review(client)
        yield client


@pytest.fixture
def run(client):
    def run(sql, **chosen):
        return client.service.store.rows(in_the_backend(in_the_browser(sql, chosen), SINCE, UNTIL))

    return run


@pytest.fixture
def incident(client):
    (record,) = client.service.part(Incidents).all()
    return describe(record, NOW, "http://grafana.test")


def sql_of(name):
    return PANELS[name]["targets"][0]["rawSql"]


def kinds(row):
    return "".join(
        "n" if not isinstance(value, str) else "t" if re.match(r"\d{4}-.*T", value) else "s"
        for value in row.values()
    )


@pytest.mark.parametrize("name", PANELS)
def test_a_panel_gives_rows_in_the_shape_that_it_draws(run, name):
    rows = run(sql_of(name))
    assert rows or name == "pipeline: Incidents (table)"
    if PANELS[name]["type"] == "timeseries":
        times = [next(iter(row.values())) for row in rows]
        assert {kinds(row) for row in rows} == {"tsn"} and times == sorted(times)
        assert "series" in rows[0]
    elif PANELS[name]["type"] == "stat":
        assert [kinds(row) for row in rows] == ["n"]
    for column, value in (cell for row in rows for cell in row.items()):
        if re.search("(rate|share|low|high)$", column) and value is not None:
            assert 0 <= value <= 1.000001, column


def test_panels_agree_with_the_rates_command(client, run):
    request = RatesRequest(by=["context_bucket"], agent=[UPGRADED_AGENT], since=SINCE)
    expected = client.call(list_rates, request).rows
    rows = run(sql_of("context: Completion by length (table)"), agent=[UPGRADED_AGENT])
    assert [row["context_bucket"] for row in rows] == [e.group["context_bucket"] for e in expected]
    for row, estimate in zip(rows, (each.rates["completion"] for each in expected), strict=True):
        assert (row["hits"], row["out_of"]) == (estimate.hits, estimate.count)
        assert (row["low"], row["high"]) == pytest.approx(estimate.interval, abs=1e-5)
    (fleet,) = client.call(list_rates, RatesRequest(since=SINCE)).rows
    assert run(sql_of("fleet: Tasks (stat)")) == [{"tasks": fleet.count}]
    (stops,) = run(sql_of("fleet: Stops (stat)"))
    assert stops["stop_rate"] == pytest.approx(fleet.rates["stop"].rate, abs=1e-5)


def test_top_causes_agree_with_the_causes_command(client, run):
    expected = client.call(list_causes, CausesRequest(since=SINCE, limit=20)).rows
    rows = run(sql_of("fleet: Top causes (table)"))
    assert [(row["command"].split()[-1], row["tasks"]) for row in rows] == [
        (each.cause_id, each.tasks) for each in expected
    ]
    assert rows[0]["share"] == pytest.approx(expected[0].share, abs=1e-5)


def test_the_outcomes_dashboard_shows_what_reviewers_decided(run):
    verdicts = sql_of("outcomes: Reviewers' verdicts (table)")
    assert run(verdicts) == [
        {"agent": UPGRADED_AGENT, "verdict": "abnormal_stop", "tasks": 2, "escalated": 2}
    ]
    assert run(verdicts, agent=["it's"]) == []
    reviewed = run(sql_of("outcomes: Reviewed tasks (table)"))
    assert [row["reviewers_said"] for row in reviewed] == ["abnormal_stop"] * 2
    *waiting, closed = run(sql_of("outcomes: Cases (table)"))
    assert (closed["state"], closed["verdict_given"]) == ("closed", "abnormal_stop")
    assert {row["verdict_given"] for row in waiting} == {"none yet"}


def test_an_alerts_link_opens_its_slice(run, incident):
    link = urlsplit(incident.dashboard_url)
    assert link.path == "/d/sidecar-models"
    chosen = {k[4:]: values for k, values in parse_qs(link.query).items() if k.startswith("var-")}
    assert chosen.keys() <= {each["name"] for each in BOARDS["models"]["templating"]["list"]}
    rows = run(sql_of("models: Stops, like for like (table)"), **chosen)
    stops = {row["model"]: row["stop_rate"] for row in rows}
    assert len(rows) == 2 and stops[NEW_MODEL] > 2 * stops[incident.previous_model]
    (listed,) = run(sql_of("models: Incidents (table)"), **chosen)
    assert (listed["metric"], listed["state"]) == (incident.metric, "open")
    assert listed["observed"] == pytest.approx(incident.after.rate, abs=1e-5)
    assert listed["examples"].split() == incident.example_task_ids


def test_variables_offer_only_values_that_can_be_quoted(run):
    offered = {
        each["name"]: [row[each["name"]] for row in run(each["query"])]
        for each in BOARDS["fleet"]["templating"]["list"]
    }
    assert "it's" in offered["agent"] and "it's\\" not in offered["agent"]
    assert offered["context_bucket"][:2] == ["0-8k", "8k-32k"]
    assert run(sql_of("fleet: Tasks (stat)"), **offered)[0]["tasks"] > 1000


def test_incidents_and_new_models_are_marked(run, incident):
    incidents, releases = (
        run(a["target"]["rawSql"]) for a in BOARDS["fleet"]["annotations"]["list"]
    )
    assert [mark["time"][:16] for mark in incidents] == [f"{incident.changed_at:%Y-%m-%dT%H:%M}"]
    assert sorted(mark["text"] for mark in releases) == [
        f"{UPGRADED_AGENT}: model {NEW_MODEL}",
        f"{UPGRADED_AGENT}: release {NEW_RELEASE}",
    ]


def test_the_reader_may_read_what_is_queried_and_never_content(client):
    store, script = client.service.store, (FOLDER / "reader.sql").read_text()
    for statement in filter(str.strip, re.sub("--.*", "", script).split(";")):
        assert store.rows("SELECT formatQuery({sql:String})", sql=statement)
    granted = set(re.findall(r"GRANT SELECT.* ON sidecar\.(\w+)", script))
    views = store.rows("SELECT name, as_select FROM system.tables WHERE database = 'sidecar'")
    behind = {row["name"]: re.findall(r"FROM sidecar\.(\w+)", row["as_select"]) for row in views}
    read = set(re.findall(r"(?:FROM|LEFT JOIN) (\w+)", f"{BOARDS} {RULES}"))
    assert granted == read | {table for name in read for table in behind[name]}
    assert not granted & {"content", "events"} and "SELECT ON sidecar.dead_letters" not in script


def test_the_prometheus_rules_read_metrics_that_are_exported(client):
    monitor = service_monitor(client.service)
    exported = generate_latest(monitor).decode()
    assert 'sidecar_paging_incidents{metric="stop"} 1.0' in exported
    assert 'sidecar_paging_incidents{metric="refusal"} 0.0' in exported
    used = set(re.findall(r"sidecar_\w+", (FOLDER / "prometheus/rules.yaml").read_text()))
    only_with_kafka = {"sidecar_consumer_lag_records"}
    assert used - set(re.findall(r"# TYPE (\w+)", exported)) == only_with_kafka


def test_the_rules_fire_for_an_incident_until_it_is_silenced(client, incident):
    def firing():
        queries = {rule["uid"]: rule["data"][0]["model"]["rawSql"] for rule in RULES}
        rows = client.service.store.rows
        return {
            uid: r for uid, sql in queries.items() if (r := rows(in_the_backend(sql, SINCE, NOW)))
        }

    assert firing()["sidecar-detector-stalled"] == [{"firing": 1}]
    Lease(client.service.store, "a serve", "here").claim()
    (row,) = firing().pop("sidecar-stop-drift")
    assert (kinds(row), row["incident_id"], len(firing())) == ("ssssssn", incident.incident_id, 1)
    silence = {"action": "silence", "reason": "known", "until": UNTIL}
    client.call(act_on_alert, AlertActionRequest(incident_id=incident.incident_id, **silence))
    assert firing() == {}
