"""What a process does about Kafka while it runs: watch the lag, and perhaps consume."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta

from governance.consumer.group import consumer_settings
from governance.consumer.jobs import SWEEP
from governance.consumer.kafka import KafkaConsumer
from governance.consumer.progress import Progress
from governance.features import Job
from governance.health.monitor import consumer_readings, kafka_readings
from governance.scheduler import running_jobs
from governance.service import Service
from sidecar.delivery.kafka.cluster import Cluster
from sidecar.process.monitoring import Monitor
from sidecar.process.serving import on_a_thread

_LAG_SECONDS = 2


@asynccontextmanager
async def attending_kafka(
    service: Service, monitor: Monitor, consumes: bool
) -> AsyncIterator[None]:
    cluster = Cluster(consumer_settings(service.settings))
    progress = Progress(cluster)
    monitor.sources.append(lambda: kafka_readings(progress))
    jobs = [Job("lag", lambda _: _LAG_SECONDS, lambda _: progress.refresh(), decides=False)]
    async with AsyncExitStack() as stack:
        stack.push_async_callback(asyncio.to_thread, cluster.close)
        if consumes:
            consumer = KafkaConsumer(service)
            await stack.enter_async_context(consumer.running())
            monitor.sources.append(lambda: consumer_readings(consumer.outcomes))
            jobs.append(_sweep_job(consumer, progress))
            if service.writer.read_only:  # Only `consume` is of no use without Kafka.
                monitor.checks["kafka"] = lambda: (
                    consumer.has_started and bool(progress.reachable_since)
                )
        await stack.enter_async_context(on_a_thread(running_jobs(service, jobs)))
        yield


def _sweep_job(consumer: KafkaConsumer, progress: Progress) -> Job:
    def sweep(service: Service) -> None:
        timeout = timedelta(seconds=service.settings.abandon_after_seconds)
        if consumer.leads and (horizon := progress.horizon(service.store, timeout)):
            service.sweep_through(horizon)

    return Job(SWEEP.name, SWEEP.every_seconds, sweep, decides=False)
