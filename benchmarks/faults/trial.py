"""One trial: start a fleet, kill its parts in a seeded order, let it recover, and count."""

import json
import random
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing

from benchmarks.faults import agents
from benchmarks.faults.fleet import Part
from benchmarks.faults.ledger import Ledger
from governance.core.store.remote import remote_store
from governance.core.store.settings import ClickHouseSettings
from governance.features.lifecycle.rebuild import rebuild
from governance.features.tasks.rates import RatesRequest, rate_rows
from sidecar.delivery.kafka.cluster import Cluster, KafkaUnavailableError
from sidecar.delivery.kafka.settings import KafkaSettings
from sidecar.delivery.spool import Spool
from sidecar.settings import Settings
from tests.support.kafka import free_port
from tests.support.processes import COMMAND
from tests.support.upstream import running_upstream

FAULTS = ("proxy", "worker", "shipper", "writer", "broker", "consumer", "store")
MUST_BE_ZERO = (
    "lost",
    "counted_twice",
    "invented",
    "dead_letters",
    "failed_calls",
    "uncounted_content_drops",
    "rates_changed_by_rebuild",
    "tracebacks",
)

_FILE_SIZE_LIMIT = 1 << 20
_PATIENCE_SECONDS = 150
_NAME = "faults"


class Trial:
    """`broker` and `front` are running. `pause` is the longest wait between two steps."""

    def __init__(self, folder, broker, front, seed, pause, report=lambda line: None):
        self._random, self._pause, self._report = random.Random(seed), pause, report
        self._broker, self._front, self._folder = broker, front, folder
        self._ledger = Ledger(folder / "writer.ledger")
        self._kills = Counter()
        self._url = f"{front.url}/{_NAME}"
        self._variables = {
            "SIDECAR_KAFKA_BROKERS": broker.address,
            "SIDECAR_KAFKA_PREFIX": _NAME,
            "SIDECAR_KAFKA_OPTIONS": json.dumps(
                {"session.timeout.ms": 4000, "heartbeat.interval.ms": 500}
            ),
            "SIDECAR_CLICKHOUSE_URL": self._url,
            "SIDECAR_HASH_KEY": "a-key-for-the-fault-benchmark",
        }

    def run(self, events, rounds, rate=1000):
        """`rate` is the events a second that the host without a proxy appends."""
        with ExitStack() as stack:
            stack.callback(self._ledger.close)
            self._start(stack, rate)
            self._wait(lambda: all(map(self._is_consuming, self._consumers)), "both consumers")
            for agent in self._agents:
                agent.start()
            done = 0
            while done < rounds or self._ledger.events < events:
                for fault in self._random.sample(FAULTS, len(FAULTS)):
                    if done >= rounds and self._ledger.events >= events:
                        break
                    self._idle()
                    self._inflict(fault)
                done += 1
                self._report(f"Round {done}: {self._ledger.events:,} events have reached a spool")
            self._recover()
            return self._results(stack)

    def _start(self, stack, rate):
        self._upstream = stack.enter_context(running_upstream())
        self._upstream.answer = agents.answer

        def part(name, *command, **limit):
            made = Part(self._folder / name, command, self._variables, **limit)
            stack.callback(made.kill)
            return made

        ports, proxy = [free_port(), free_port()], [*COMMAND, "proxy", "--upstream"]
        self._proxies = [
            part("proxy", *proxy, self._upstream.url, "--port", ports[0]),
            part(
                "cramped-proxy",
                *(*proxy, self._upstream.url, "--port", ports[1]),
                file_size_limit=_FILE_SIZE_LIMIT,
            ),
        ]
        self._consumers = [part(f"consumer-{n}", *COMMAND, "consume") for n in (1, 2)]
        self._writer = part(
            "writer",
            *(sys.executable, "-m", "benchmarks.faults.writer", self._folder / "writer" / "spool"),
            *(self._ledger.writer_file, rate),
        )
        self._parts = [*self._proxies, *self._consumers, self._writer]
        _, self._cramped_records = (self._ledger.watch(p.folder / "spool") for p in self._proxies)
        self._spools = [
            stack.enter_context(closing(Spool(each.folder / "spool")))
            for each in (*self._proxies, self._writer)
        ]
        self._agents = [agents.Agent(port, self._ledger.task_names) for port in ports]
        for each in self._agents:
            stack.callback(each.stop.set)
        for each in self._parts:
            each.start()
        self._wait(self._all_ready, "the fleet to start")

    def _inflict(self, fault):
        proxy = self._random.choice(self._proxies)
        children = {"worker": "proxy.worker", "shipper": "kafka.process"}
        self._kills[fault] += 1
        if fault in children:
            self._wait(lambda: proxy.kill_child(children[fault]), f"a {fault} to kill")
            return
        victim = {
            "proxy": proxy,
            "writer": self._writer,
            "broker": self._broker,
            "consumer": self._random.choice(self._consumers),
            "store": self._front,
        }[fault]
        if isinstance(victim, Part):
            self._wait(victim.is_ready, f"the {fault} to start")
        victim.kill()
        self._idle()
        if fault == "broker":
            self._wait(
                lambda: self._spools[1].counters().get("dropped_spool_error"), "a full spool"
            )
        # The others return under fire, so that faults overlap.
        victim.start(wait=victim is self._broker)

    def _recover(self):
        self._wait(self._all_ready, "the fleet to return")
        self._writer.process.send_signal(signal.SIGUSR1)
        for agent in self._agents:
            agent.stop.set()
            agent.join()
        self._wait(lambda: not any(s.backlog() for s in self._spools), "the shippers")
        for each in (*self._proxies, self._writer):
            each.process.terminate()
        for each in (*self._proxies, self._writer):
            each.process.wait(_PATIENCE_SECONDS)
        self._parts = self._consumers
        kafka = KafkaSettings(brokers=self._broker.address, prefix=_NAME)
        with closing(Cluster(kafka)) as cluster:

            def is_consumed():
                try:
                    self._positions = cluster.positions().values()
                except KafkaUnavailableError:
                    return False
                return not any(each.lag for each in self._positions)

            self._wait(is_consumed, "the consumers to catch up")
        self._ledger.collect()

    def _results(self, stack):
        store = stack.enter_context(closing(remote_store(ClickHouseSettings(url=self._url))))
        audit = self._ledger.audit(store, self._cramped_records)
        counters = Counter(self._spools[1].counters())
        failures = [
            proxy.was_down(*failure)
            for proxy, agent in zip(self._proxies, self._agents, strict=True)
            for failure in agent.failures
        ]
        logs = [log for each in self._consumers for log in each.folder.glob("start-*.log")]
        parts = (*self._proxies, *self._consumers, self._writer)
        return audit | {
            "events": self._ledger.events,
            "records": len(self._ledger.accepted),
            "records_in_kafka": sum(each.end for each in self._positions),
            "kills": dict(self._kills),
            "assignments": sum(log.read_text().count("Consuming") for log in logs),
            "calls": sum(agent.calls for agent in self._agents),
            "failed_calls": failures.count(False),
            "failed_in_a_killed_proxy": failures.count(True),
            "refused_by_the_full_spool": counters["dropped_spool_error"],
            "uncounted_content_drops": max(
                0, audit["content_given_up"] - counters["dropped_content_spool_full"]
            ),
            "rates_changed_by_rebuild": self._rates_changed_by_rebuild(store),
            "tracebacks": sum(each.tracebacks() for each in parts),
        }

    def _rates_changed_by_rebuild(self, store):
        request, settings = RatesRequest(), Settings(data_dir=self._folder)
        before = rate_rows(store, settings, request)
        store.command("TRUNCATE TABLE task_rows")
        rebuild(store)
        return int(not before or rate_rows(store, settings, request) != before)

    def _is_consuming(self, consumer):
        return "Consuming" in consumer.log.read_text()

    def _all_ready(self):
        states = [each.is_ready() for each in self._parts if each.process.returncode is None]
        return all(states)

    def _idle(self):
        until = time.monotonic() + self._random.uniform(0, self._pause)
        self._wait(lambda: time.monotonic() > until, "time to pass")

    def _wait(self, condition, what):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"gave up waiting for {what}; the logs are in {self._folder}")
            self._all_ready()
            self._ledger.collect()
            self._upstream.seen.clear()
            time.sleep(0.1)
