"""What a process does about Kafka while it runs: watch the lag, and perhaps consume."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta

from governance.core.jobs import Job, running_jobs
from governance.core.service import Service
from governance.ingestion.group import consumer_settings
from governance.ingestion.jobs import SWEEP
from governance.ingestion.kafka import KafkaConsumer
from governance.ingestion.lag import ConsumerLag
from governance.ingestion.spool import sweep_through
from sidecar.delivery.kafka.cluster import Cluster
from sidecar.process.monitoring import MetricValue, Monitor
from sidecar.process.serving import on_a_thread

_LAG_SECONDS = 2


@asynccontextmanager
async def running_kafka_role(
    service: Service, monitor: Monitor, consumes: bool
) -> AsyncIterator[None]:
    cluster = Cluster(consumer_settings(service.settings))
    progress = ConsumerLag(cluster)
    monitor.sources.append(lambda: _kafka_readings(progress))
    jobs = [Job("lag", lambda _: _LAG_SECONDS, lambda _: progress.refresh(), decides=False)]
    async with AsyncExitStack() as stack:
        stack.push_async_callback(asyncio.to_thread, cluster.close)
        if consumes:
            consumer = KafkaConsumer(service)
            await stack.enter_async_context(consumer.running())
            monitor.sources.append(lambda: _consumer_readings(consumer.outcomes))
            jobs.append(_sweep_job(consumer, progress))
            if service.writer.read_only:  # Only `consume` needs Kafka to be ready.
                monitor.checks["kafka"] = lambda: (
                    consumer.has_started and bool(progress.reachable_since)
                )
        await stack.enter_async_context(on_a_thread(running_jobs(service, jobs)))
        yield


def _sweep_job(consumer: KafkaConsumer, progress: ConsumerLag) -> Job:
    def sweep(service: Service) -> None:
        timeout = timedelta(seconds=service.settings.abandon_after_seconds)
        if consumer.leads and (horizon := progress.horizon(service.store, timeout)):
            sweep_through(service, horizon)

    return Job(SWEEP.name, SWEEP.every_seconds, sweep, decides=False)


def _kafka_readings(progress: ConsumerLag) -> list[MetricValue]:
    is_up = progress.reachable_since is not None
    lag = progress.lag if is_up else {}
    return [
        MetricValue("kafka_up", "gauge", "Whether Kafka answers.", is_up),
        MetricValue(
            "consumer_lag_records", "gauge", "Records in Kafka, not yet stored.", lag, "topic"
        ),
    ]


def _consumer_readings(outcomes: Counter[str]) -> list[MetricValue]:
    counts = {"stored": 0, "dead_letter": 0} | outcomes
    return [
        MetricValue("consumed_records", "counter", "Records read from Kafka.", counts, "outcome")
    ]
