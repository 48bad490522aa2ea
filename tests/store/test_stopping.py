from dataclasses import replace
from threading import Event

from governance.core.jobs import running_jobs
from governance.features.tasks.jobs import VIEWS
from governance.features.tasks.transcript_access import TranscriptViews
from tests.support.store import local_client


def test_views_that_still_wait_are_written_when_the_jobs_stop(data_dir):
    has_run = Event()

    def run(service):
        VIEWS.run(service)
        has_run.set()

    with local_client(data_dir) as client:
        service = client.service
        with running_jobs(service, [replace(VIEWS, every_seconds=lambda _: 3600, run=run)]):
            assert has_run.wait(60)
            service.part(TranscriptViews).add("ana", "task")
        [viewed] = service.decisions.after(0)
    assert (viewed.actor, viewed.body) == ("ana", {"task_id": "task"})
