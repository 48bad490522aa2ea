import json
from contextlib import closing

from sidecar.delivery.publisher import Publisher
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.task import CapturedTask, Origin
from sidecar.transcript import Role, Step, Transcript
from tests.support.upstream import say


def test_an_uncertain_task_reaches_the_judge_redacted_and_its_verdict_the_spool(
    upstream, monkeypatch
):
    verdict = {"ending": "completed", "evidence_status": "none", "step": 1, "explanation": "Fine."}
    upstream.script(lambda messages: say(json.dumps(verdict)))
    monkeypatch.setenv("SIDECAR_JUDGE_ENDPOINT", upstream.url)
    monkeypatch.setenv("SIDECAR_JUDGE_MODEL", "second-reader")
    settings = Settings.load(keep_share=0)
    steps = [
        Step(Role.USER, "Write to ada@example.org"),
        Step(Role.ASSISTANT, "ደብዳቤውን ልኬዋለሁ እና ክፍያውም ተፈጽሟል"),
    ]
    stop = Recorder.load(settings).stop(CapturedTask("t", "c", Transcript(steps), Origin("proxy")))
    assert stop.record.uncertain
    with closing(Publisher(settings, is_live=False)) as publisher:
        publisher.emit(stop.items)
    with closing(Publisher(settings)) as publisher:
        types = [json.loads(record.payload).get("type") for record in publisher.spool.read()]
        assert publisher.spool.counters() == {"judge_judged": 1}
    assert [each for each in types if each] == ["task_stop", "judge_verdict"]
    assert b"ada@example.org" not in upstream.seen[0].body
