"""One contract for every transport, and then what only Kafka has. One file, so one broker."""

import json
import secrets
import subprocess
import sys
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.faults.trial import FAULTS, MUST_BE_ZERO, Trial
from governance.core.operation import PagedRequest, Request
from governance.features.cases.operations import TranscriptRequest, list_cases, show_case_transcript
from governance.features.cases.queue import CasesRequest
from governance.features.dead_letters.operations import (
    DeadLetterRequest,
    list_dead_letters,
    show_dead_letter,
)
from governance.features.tasks.operations import (
    TaskRequest,
    TasksRequest,
    list_tasks,
    show_status,
    show_task,
)
from governance.ingestion.group import consumer_settings
from governance.interfaces.doctor.kafka import check_kafka
from sidecar.delivery.kafka.cluster import Cluster, content_lifetime
from sidecar.delivery.kafka.settings import KafkaSettings
from sidecar.delivery.spool import Spool
from sidecar.events import Content
from sidecar.settings import Settings
from tests.production.roles import HASH_KEY, Role, fetch, metrics, running, spool_bytes
from tests.support.clickhouse import Front
from tests.support.kafka import PASSWORD, ApacheKafka, MockKafka, free_port, running_kafka
from tests.support.processes import wait_for
from tests.support.store import NOON, stop_event
from tests.support.upstream import running_upstream, say, use

# A first run downloads Kafka, and a busy machine can take minutes to start it.
pytestmark = pytest.mark.timeout(600)

SEARCH = (
    "import sys; text, *files = sys.argv[1:];"
    " sys.exit(any(text.encode() in open(file, 'rb').read() for file in files))"
)


def kafka_variables(broker, certificates=None):
    """With certificates, over TLS and SASL where the broker has them."""
    variables = {
        "SIDECAR_KAFKA_BROKERS": broker.address,
        "SIDECAR_KAFKA_PREFIX": secrets.token_hex(6),
        "SIDECAR_KAFKA_PARTITIONS": "2",
        "SIDECAR_HASH_KEY": HASH_KEY,
    }
    if certificates and isinstance(broker, ApacheKafka):
        variables |= {
            "SIDECAR_KAFKA_BROKERS": broker.secure_address,
            "SIDECAR_KAFKA_CA_FILE": str(certificates.ca),
            "SIDECAR_KAFKA_USER": "sidecar",
            "SIDECAR_KAFKA_PASSWORD": PASSWORD,
        }
    return variables


@dataclass
class Deployment:
    proxy: Role
    server: Role

    def call(self, agent, text):
        url = f"{self.proxy.url('Agents')}/agents/{agent}/v1/chat/completions"
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        assert fetch(url, body)[0] == 200

    def send(self, *records, topic="events"):
        payloads = [r if isinstance(r, bytes) else r.model_dump_json().encode() for r in records]
        spool_bytes(self.proxy.folder, *payloads, topic=topic)

    def tasks(self, agent):
        return self.server.api.call(list_tasks, TasksRequest(agent=[agent])).rows

    def dead_letters(self):
        return list(self.server.api.every_row(list_dead_letters, PagedRequest(limit=1)))


@pytest.fixture(scope="class")
def deployments(tmp_path_factory, broker, certificates, new_database):
    folder = tmp_path_factory.mktemp("deployments")
    shared = {"SIDECAR_KEEP_SHARE": "0", "SIDECAR_ABANDON_AFTER_SECONDS": "1"}
    fleet = shared | kafka_variables(broker, certificates) | new_database()
    with running_upstream() as model:
        model.script(
            lambda messages: use("ls") if "List" in messages[0]["content"] else say("Done.")
        )
        flags = "--upstream", model.url
        embedded = Role(folder / "embedded", "up", *flags, **shared)
        mixed = Role(folder / "mixed", "up", *flags, **shared, **kafka_variables(broker))
        proxy, consume, serve = (
            Role(folder / name, name, *flags, **fleet) for name in ("proxy", "consume", "serve")
        )
        with running(embedded, mixed, proxy, consume, serve):
            deployed = {
                "embedded": Deployment(embedded, embedded),
                "kafka-and-embedded": Deployment(mixed, mixed),
                "kafka-and-server": Deployment(proxy, serve),
            }
            for each in deployed.values():  # It times out while the other tests run.
                each.call("silent", "List the files.")
            yield deployed


def on_every_transport(test):
    """Run it on all at once, since it mostly waits for batches."""

    def run(self, deployments):
        with ThreadPoolExecutor() as pool:
            runs = {name: pool.submit(test, self, each) for name, each in deployments.items()}
        for name, finished in runs.items():
            if error := finished.exception():
                error.add_note(f"on {name}")
                raise error

    return run


class TestContract:
    @on_every_transport
    def test_a_call_becomes_a_task_with_its_transcript(self, deployment):
        deployment.call("greeter", "Say that it is done.")
        [task] = wait_for(lambda: deployment.tasks("greeter"))
        request = TaskRequest(task_id=task.task_id)
        transcript = wait_for(lambda: deployment.server.api.call(show_task, request).transcript)
        assert task.ending == "completed"
        assert [step.text for step in transcript.steps] == ["Say that it is done.", "Done."]

    @on_every_transport
    def test_a_thumbs_down_by_response_id_reaches_a_case_with_its_transcript(self, deployment):
        api, url = deployment.server.api, deployment.proxy.url("Agents")
        body = {"model": "m", "messages": [{"role": "user", "content": "Book the tea room."}]}
        reply = json.loads(fetch(f"{url}/agents/booker/v1/chat/completions", body)[1])
        report = {"feedback": "negative", "comment": "It booked nothing."}
        assert fetch(f"{url}/sidecar/v1/tasks/{reply['id']}/report", report)[0] == 200

        [case] = wait_for(lambda: api.call(list_cases, CasesRequest(agent=["booker"])).rows)
        [task] = deployment.tasks("booker")
        request = TranscriptRequest(case_id=case.case_id, task_id=task.task_id)
        transcript = wait_for(lambda: api.call(show_case_transcript, request).transcript)
        assert (case.source, task.content_kept) == ("complaint", False)
        assert transcript.steps[0].text == "Book the tea room."
        shown = partial(api.call, show_task, TaskRequest(task_id=task.task_id))
        assert wait_for(lambda: shown().comments) == ["It booked nothing."]

    @on_every_transport
    def test_repeats_count_once_and_a_correction_wins(self, deployment):
        first = stop_event("repeated", agent="repeats")
        corrected = stop_event("repeated", agent="repeats", ending="blocked", revision=2)
        deployment.send(first, first, corrected, first, stop_event("last", agent="after-repeats"))
        wait_for(lambda: deployment.tasks("after-repeats"))
        assert [task.ending for task in deployment.tasks("repeats")] == ["blocked"]

    @on_every_transport
    def test_a_transcript_of_megabytes_arrives_whole(self, deployment):
        text = secrets.token_hex(3 << 20)
        body = {"steps": [{"role": "user", "text": text}]}
        content = Content(id="big", kind="transcript", owner_id="big", time=NOON, body=body)
        deployment.send(content, topic="content")
        deployment.send(stop_event("big", agent="big", content_kept=True))
        wait_for(lambda: deployment.tasks("big"))
        request = TaskRequest(task_id="big")
        transcript = wait_for(lambda: deployment.server.api.call(show_task, request).transcript)
        assert transcript.steps[0].text == text

    @on_every_transport
    def test_bad_records_are_set_aside_and_newer_ones_are_kept(self, deployment):
        event = stop_event("any").model_dump(mode="json")
        newer = json.dumps(event | {"version": 9, "body": {"shape": "new"}}).encode()
        decision = json.dumps(event | {"type": "decision.token_issued"}).encode()
        deployment.send(b"\xff not JSON", newer, decision, stop_event("good", agent="good"))
        wait_for(lambda: deployment.tasks("good"))
        api, letters = deployment.server.api, deployment.dead_letters()
        whole = [api.call(show_dead_letter, DeadLetterRequest(id=each.id)) for each in letters]
        assert {b64decode(each.payload_base64) for each in whole} == {b"\xff not JSON", decision}
        assert all(
            each.origin.startswith("spool:") or ".events:" in each.origin for each in letters
        )
        assert metrics(api.url)["sidecar_dead_letters"] == 2

    @on_every_transport
    def test_an_unanswered_tool_request_is_abandoned(self, deployment):
        assert [task.ending for task in wait_for(lambda: deployment.tasks("silent"))] == [
            "abandoned"
        ]

    @on_every_transport
    def test_the_ports_report_that_nothing_waits(self, deployment):
        agents, api = deployment.proxy.url("Agents"), deployment.server.api
        deployment.send(stop_event("counted"))
        wait_for(lambda: metrics(agents)["sidecar_spool_backlog_records"] == 0)
        wait_for(lambda: not any(n for name, n in metrics(api.url).items() if "lag" in name))
        assert metrics(agents)["sidecar_accepted_records_total"] > 0
        assert metrics(agents)["sidecar_dropped_records_total spool_error"] == 0
        assert fetch(f"{agents}/readyz")[0] == fetch(f"{api.url}/readyz")[0] == 200
        assert api.call(show_status, Request()).is_serving

    def test_any_bytes_on_the_topic_become_dead_letters(self, broker, deployments):
        deployment = deployments["kafka-and-embedded"]
        topic = deployment.server.variables["SIDECAR_KAFKA_PREFIX"] + ".events"
        producer = Producer({"bootstrap.servers": broker.address})
        producer.produce(topic, None, "key")
        good = stop_event("headed", agent="headed").model_dump_json()
        producer.produce(topic, good, "key", headers={"not-text": b"\xff"})
        assert producer.flush(30) == 0
        wait_for(lambda: deployment.tasks("headed"))
        assert any("EOF" in letter.reason for letter in deployment.dead_letters())

    def test_an_embedded_store_takes_nothing_from_the_fleets_group(self, deployments, configure):
        server = deployments["kafka-and-embedded"].server
        configure({k: v for k, v in server.variables.items() if k.startswith("SIDECAR_")})
        own, fleet = consumer_settings(Settings.load(), create=False), KafkaSettings.load()
        with closing(Cluster(own)) as of_its_own, closing(Cluster(fleet)) as of_the_fleet:
            wait_for(lambda: any(each.committed for each in of_its_own.positions().values()))
            assert not any(each.committed for each in of_the_fleet.positions().values())


@pytest.mark.parametrize(("missing", "why"), [("java", "Java"), ("mvn", "Maven")])
def test_the_mock_stands_in_where_a_tool_is_missing(missing, why, tmp_path, monkeypatch):
    monkeypatch.delenv("SIDECAR_TEST_KAFKA", raising=False)
    monkeypatch.setattr("shutil.which", lambda name: name != missing and name)
    monkeypatch.setattr("tests.support.kafka.user_cache_path", lambda *_, **__: tmp_path)
    with running_kafka(tmp_path) as mock:
        assert isinstance(mock, MockKafka) and why in mock.why


def read_events(kafka, count):
    reader = Consumer(kafka.client_config() | {"group.id": "reader"})
    with closing(Cluster(kafka)) as cluster, closing(reader):
        numbers = cluster.partitions()[1][kafka.events_topic]
        reader.assign([TopicPartition(kafka.events_topic, n, 0) for n in numbers])
        return reader.consume(count, 30)


def test_a_host_with_only_a_spool_ships_each_conversation_in_order(broker, configure, data_dir):
    configure(kafka_variables(broker))
    events = [stop_event(f"task-{n}", conversation_id=f"talk-{n % 7}") for n in range(300)]
    with closing(Spool(data_dir)) as one, closing(Spool(data_dir)) as other:
        for n, event in enumerate(events):
            (one if n % 2 else other).append([event])
    messages = read_events(KafkaSettings.load(), len(events))
    for talk in {event.body.conversation_id for event in events}:
        sent = [event.id for event in events if event.body.conversation_id == talk]
        assert [json.loads(m.value())["id"] for m in messages if m.key().decode() == talk] == sent
    with closing(Spool(data_dir)) as spool:
        assert spool.backlog() == 0


def test_shipped_content_leaves_the_hosts_disk(broker, configure, data_dir):
    configure(kafka_variables(broker))
    note = Content(id="a", kind="note", owner_id="a", time=NOON, body={"text": "said-in-private"})
    with closing(Spool(data_dir)) as spool:
        spool.append([note])
        wait_for(lambda: spool.backlog() == 0)
        # From another process: closing a file here would give up SQLite's locks on it.
        search = [sys.executable, "-c", SEARCH, "said-in-private", *data_dir.iterdir()]
        wait_for(lambda: subprocess.run(search).returncode == 0)


def test_a_record_that_the_topic_refuses_stays_and_blocks_no_other(
    apache_kafka, configure, data_dir
):
    configure(kafka_variables(apache_kafka))
    kafka = KafkaSettings.load()
    admin = AdminClient(kafka.client_config())
    admin.create_topics([NewTopic(kafka.content_topic, 1)])[kafka.content_topic].result()
    large = Content(
        id="a", kind="note", owner_id="a", time=NOON, body={"x": secrets.token_hex(2 << 20)}
    )
    with closing(Spool(data_dir)) as spool:
        spool.append([large, stop_event("after")])
        wait_for(lambda: spool.backlog() == 1)
        assert spool.read()[0].topic == "content"
    assert any("max.message.bytes" in (check.fix or "") for check in check_kafka(kafka))


def test_new_topics_have_the_stated_retention(apache_kafka):
    kafka = KafkaSettings(brokers=apache_kafka.address, prefix="kept", content_retention="2d")
    with closing(Cluster(kafka)) as cluster:
        cluster.ensure_topics()
    assert content_lifetime(kafka) == timedelta(days=2, hours=6)


@pytest.mark.parametrize("client", ["KafkaPythonAdmin", "LibrdkafkaAdmin"])
def test_topics_and_lag_are_read_with_a_login_from_the_options(apache_kafka, certificates, client):
    options = {"security.protocol": "SASL_SSL", "sasl.mechanisms": "SCRAM-SHA-512", "linger.ms": 1}
    options |= {"sasl.username": "sidecar", "sasl.password": PASSWORD}
    if client == "KafkaPythonAdmin":
        options["ssl.ca.location"] = str(certificates.ca)
    else:
        options["ssl.ca.pem"] = certificates.ca.read_text()
    kafka = KafkaSettings(
        brokers=apache_kafka.secure_address, prefix=client, partitions=1, options=options
    )
    with closing(Cluster(kafka)) as cluster:
        assert type(cluster._admin).__name__ == client
        cluster.ensure_topics()
        assert cluster.consumers() == 0
        producer = Producer(kafka.client_config())
        for _ in range(5):
            producer.produce(kafka.events_topic, b"{}")
        assert producer.flush(30) == 0
        assert cluster.positions()[kafka.events_topic, 0].lag == 5
        with closing(Consumer(kafka.client_config() | {"group.id": kafka.group})) as reader:
            reader.commit(offsets=[TopicPartition(kafka.events_topic, 0, 2)], asynchronous=False)
        lags = {topic: position.lag for (topic, _), position in cluster.positions().items()}
        assert lags == {kafka.events_topic: 3, kafka.content_topic: 0}
        assert cluster.topic_config(kafka.events_topic)["cleanup.policy"] == "delete"


@pytest.mark.parametrize(
    ("change", "fix"),
    [
        ({"mechanism": "plain"}, None),
        ({"password": "wrong"}, "SIDECAR_KAFKA_PASSWORD"),
        ({"ca_file": None, "tls": True}, "SIDECAR_KAFKA_CA_FILE"),
        ({"brokers": f"127.0.0.1:{free_port()}"}, "SIDECAR_KAFKA_BROKERS"),
        ({"mechanism": "SCRAM-SHA-256"}, "SIDECAR_KAFKA_MECHANISM"),
        ({"ca_file": None}, "SIDECAR_KAFKA_TLS"),
        ({"prefix": "many", "replication_factor": 3}, "SIDECAR_KAFKA_REPLICATION_FACTOR"),
    ],
    ids=["plain", "wrong password", "unknown CA", "no broker", "mechanism", "no TLS", "replicas"],
)
def test_doctor_says_what_to_fix(apache_kafka, certificates, monkeypatch, change, fix):
    if fix:
        monkeypatch.setattr("sidecar.delivery.kafka.cluster._SECONDS", 1)
    right = {"brokers": apache_kafka.secure_address, "ca_file": certificates.ca, "partitions": 1}
    kafka = KafkaSettings(**right | {"user": "sidecar", "password": PASSWORD} | change)

    def fixes():
        return [check.fix for check in check_kafka(kafka) if check.status == "failed"]

    if fix:
        assert wait_for(lambda: any(fix in each for each in fixes()), 15)
    else:
        assert fixes() == []


@pytest.mark.skipif(sys.platform != "linux", reason="finds child processes through /proc")
def test_nothing_is_lost_when_every_part_is_killed(apache_kafka, tmp_path, configure):
    """This seed kills the broker last: the others die under traffic, and return while it does."""
    configure({"SIDECAR_KAFKA_PARTITIONS": "2"})
    front = Front(tmp_path / "clickhouse")
    try:
        front.start(wait=False)
        results = Trial(tmp_path, apache_kafka, front, seed=8, pause=0.2).run(events=1, rounds=1)
    finally:
        front.kill()
    assert {name: results[name] for name in MUST_BE_ZERO} == dict.fromkeys(MUST_BE_ZERO, 0)
    assert results["kills"] == dict.fromkeys(FAULTS, 1)
    assert results["events"] > 1000
    assert results["refused_by_the_full_spool"] > 0
