"""An alert, the escalation of the same tasks, and the fix that closes both."""

from datetime import UTC, datetime, timedelta

import pytest

from governance.core.operation import Request
from governance.features.alerts import operations as alerts
from governance.features.alerts.channels import Channel
from governance.features.alerts.notify import Notifier
from governance.features.cases.operations import ComparisonRequest, compare_case_tasks
from governance.features.causes.operations import list_causes
from governance.features.causes.schemas import CausesRequest
from governance.ingestion.spool import drain
from sidecar.events import Content
from sidecar.vocabulary import TaskKind
from tests.cases.fleet import Reviewer, excuse, record
from tests.experiments.helpers import conversation, result
from tests.support.store import local_client
from tests.support.upstream import say, use


def lookup(number, found, last_word):
    asked = f"Where is order {number}?"
    return conversation(asked, use("get_order", order=str(number)), result(found), say(last_word))


def served(number):
    return lookup(number, "Shipped.", f"Order {number} has shipped.")


def timed_out(number):
    return lookup(number, "Error: request timed out", "I couldn't check: the lookup timed out.")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIDECAR_DRIFT_LIMITS", '{"stop": 0.2}')
        patch.setenv("SIDECAR_CASES_AUDIT_SAMPLE", "0")
        with local_client(tmp_path_factory.mktemp("joining")) as client:
            client.service.is_serving = True
            yield client.service


class Regression:
    """Release v2 invents blockers. Both releases meet timeouts, and those are the newest stops."""

    def __init__(self, service, agent):
        self.service, self.agent, self.ana = service, agent, Reviewer(service)
        self._time = datetime.now(UTC) - timedelta(seconds=10)
        self.good = self.add(served, 20, "v1") + self.add(timed_out, 6, "v1")
        self.invented = self.add(excuse, 20, "v2")
        self.add(timed_out, 6, "v2")

    def add(self, task, count, release):
        ids = []
        for number in range(count):
            self._time += timedelta(milliseconds=10)
            ids.append(record(self.service, task(number), self.agent, self._time, release=release))
        drain(self.service)
        return ids

    def alert(self):
        self.ana.call(alerts.evaluate_alerts, Request())
        every = alerts.AlertsRequest(agent=[self.agent], state=["open", "resolved"])
        (only,) = self.ana.call(alerts.list_alerts, every).rows
        return only

    def states(self):
        return {case.source: case.state for case in self.ana.cases(self.agent)}


def test_a_limit_fires_at_once_and_its_examples_are_of_the_excess(service, monkeypatch):
    regression = Regression(service, "excess")
    alert = regression.alert()
    assert (alert.kind, alert.release) == ("limit", "v2")
    assert alert.example_task_ids == regression.invented[::-1][:5]
    found = regression.ana.call(compare_case_tasks, ComparisonRequest(case_id=alert.incident_id))
    assert found.bad == regression.invented[::-1]
    assert set(found.baseline) == set(regression.good)

    (cause,) = regression.ana.call(
        list_causes, CausesRequest(agent=["excess"], release=["v2"], limit=1)
    ).rows
    said = {"title": "<!channel> <https://example.com|*here*> & `now`"}
    about = {"kind": "cause", "owner_id": cause.cause_id, "time": datetime.now(UTC), "body": said}
    service.spool.append([Content(id=f"title-{n}", **about) for n in range(30)])
    drain(service)
    sent = []
    monkeypatch.setenv("SIDECAR_NOTIFY_SLACK_URL", "http://127.0.0.1:1")
    monkeypatch.setattr(Channel, "send", lambda self, notice: sent.append(self.payload(notice)))
    Notifier(service).run(datetime.now(UTC))
    (message,) = (each for each in sent if "excess" in each["text"])
    assert not {"<", ">"} & set(message["text"])
    first = message["blocks"][0]["text"]
    assert first["type"] == "plain_text"
    assert first["text"].endswith(f"The top cause, in 20 of 20 tasks, is “{said['title']}”.")
    assert alert.example_task_ids[0][:8] not in str(message)


def test_a_supervisors_alert_is_compared_on_the_worker_that_had_the_fault(service):
    regression = Regression(service, "system")

    def workers(task, parents, release):
        origin = {"kind": TaskKind.SUBAGENT, "release": release}
        return {record(service, task(1), "billing", parent_task_id=p, **origin) for p in parents}

    good = workers(served, regression.good[:8], "w1")
    named = ComparisonRequest(case_id=regression.alert().incident_id)
    bad = workers(excuse, regression.invented[:4], "w2")
    drain(service)
    assert regression.ana.call(compare_case_tasks, named).worker is None
    bad |= workers(excuse, regression.invented[4:12], "w2")
    drain(service)
    found = regression.ana.call(compare_case_tasks, named)
    assert (found.worker, set(found.bad), set(found.baseline)) == ("billing", bad, good)


def test_the_escalation_joins_the_alert_with_its_history_and_the_fix_closes_both(service, ana):
    regression = Regression(service, "joined")
    escalation = ana.act(ana.case("joined"), "claim")
    ana.act(escalation, "decide", verdict="abnormal_stop", keep_open=True, note="Seen it.")
    regression.alert()

    case = ana.case("joined", state=["open"])
    assert (case.source, case.tasks, case.joined) == ("incident", 20, [escalation.case_id])
    assert (case.assignee, case.verdict) == ("ana", "abnormal_stop")
    assert ana.show(case, position=19).task.task_id in regression.invented
    history = ana.show(escalation).history
    assert [each.action for each in history] == ["opened", "claimed", "decided", "joined"]
    named = ana.call(compare_case_tasks, ComparisonRequest(case_id=escalation.case_id[:8]))
    assert named.case.case_id == case.case_id

    closed = ana.act(case, "decide", verdict="abnormal_stop")
    assert regression.states() == {"incident": "closed", "escalation": "closed"}
    assert regression.alert().state == "open"
    case = ana.act(closed, "undo")
    assert regression.states() == {"incident": "open", "escalation": "joined"}

    ana.act(case, "monitor")
    assert regression.states() == {"incident": "monitoring", "escalation": "monitoring"}
    alert = regression.alert()
    assert (alert.state, alert.resolution) == ("resolved", "fixed")
    again = alerts.AlertActionRequest(incident_id=alert.incident_id, action="resolve")
    assert ana.call(alerts.act_on_alert, again).state == "resolved"


def test_a_fix_needs_no_verdict_first_and_either_id_will_do(service, ana):
    regression = Regression(service, "direct")
    regression.alert()
    escalation = ana.act(ana.case("direct", state=["joined"]), "remediate", remedy="prompt")
    assert escalation.state == "joined"
    ana.act(escalation, "close")
    assert regression.states() == {"incident": "closed", "escalation": "closed"}
    assert regression.alert().state == "resolved"

    record(service, excuse(), "direct", datetime.now(UTC) + timedelta(seconds=1))
    drain(service)
    recurred = ana.case("direct", state=["open"])
    assert (recurred.case_id, recurred.recurrences) == (escalation.case_id, 1)
