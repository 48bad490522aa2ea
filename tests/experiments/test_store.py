from datetime import UTC, datetime
from pathlib import Path

import pytest

from governance.core.operation import Access, Caller, PagedRequest
from governance.features.experiments.erasure import forget_subject
from governance.features.experiments.operations import (
    ExperimentRequest,
    list_experiments,
    show_experiment,
)
from governance.interfaces.workflows import experiments
from offline_eval.folder import Folder
from sidecar.errors import InputError
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.task import CapturedTask, Origin
from sidecar.transcript import Role, Step, Transcript
from sidecar.vocabulary import Via
from tests.experiments.helpers import LABELS, REFUSAL, folder_text, run
from tests.support.store import local_client
from tests.support.upstream import say

TRAFFIC = {"traffic": {"agent": "support", "since": "7d", "sample": 8}}


def store_tasks(client, names, agent="support"):
    recorder = Recorder.load(Settings.load())
    for name in names:
        steps = [Step(Role.USER, f"Water the {name}."), Step(Role.ASSISTANT, "Done.")]
        origin = Origin(Via.PROXY, agent=agent, subject=name)
        task = CapturedTask(f"task-{name}", name, Transcript(steps), origin, datetime.now(UTC))
        client.service.spool.append(recorder.whole_task(task, keep_all=True).items)
    return recorder


def test_from_stored_traffic_to_the_log_and_erasure(upstream, data_dir):
    upstream.script(
        lambda m: say(REFUSAL if "safety" in m[0]["content"] else f"Did: {m[-1]['content']}")
    )
    with local_client(data_dir) as client:
        recorder = store_tasks(client, [f"fern{n}x" for n in range(12)])
        store_tasks(client, ["cactus"], agent="other")
        fields = {"client": client, "tasks": TRAFFIC, "vary": {"label": LABELS}}
        results = run(upstream, **fields).results
        assert (results.tasks, len(upstream.seen)) == (8, 24)
        assert "cactus" not in folder_text()

        # Newer traffic changes neither the sample nor the log.
        store_tasks(client, [f"moss{n}" for n in range(12)])
        run(upstream, **fields)
        assert len(upstream.seen) == 24
        (row,) = client.call(list_experiments, PagedRequest()).rows
        assert row.sentence == results.findings[0].sentence
        significant = client.service.store.value(
            "SELECT count() FROM events FINAL WHERE type = 'experiment_result'"
            " AND JSONExtractBool(raw, 'body', 'significant')"
        )
        assert significant == row.significant == 2

        request = ExperimentRequest(experiment_id=results.id)
        stored = client.call(show_experiment, request)
        assert stored.results == results
        assert not show_experiment.run(client.service, Caller("v", Access.VIEWER), request).pairs

        name = stored.pairs[0].task_id.removeprefix("task-")
        Folder(Path("out")).copy_report(Path("copy.html"))
        subject = recorder.redactor.subject(name)
        assert name in Path("copy.html").read_text()
        assert forget_subject(client.service, subject) == [str(Path("out").resolve())]
        assert name not in folder_text() + Path("copy.html").read_text()
        assert "7 tasks" in Path("out/report.html").read_text()
        assert forget_subject(client.service, subject) == []
        assert run(upstream, **fields).results.trials == 21
        assert name not in folder_text()

        model = {"endpoint": upstream.url, "name": "m"}
        experiments.write_replay_spec(Path("case.yaml"), ["task-moss3", "task-cac"], model)
        chosen = experiments.prepare(Path("case.yaml"), Path("case"), Settings.load(), client)
        assert [task.id for task in chosen.tasks] == ["task-cactus", "task-moss3"]
        with pytest.raises(InputError, match="gives no task to run"):
            run(upstream, "none", client, tasks={"traffic": {"agent": "nobody"}})
