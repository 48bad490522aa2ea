"""Simulated tasks for the tests of cases and the console."""

import secrets
from datetime import UTC, datetime

from governance.core.operation import Access, Caller
from governance.features.cases.actions import ActionRequest, Target
from governance.features.cases.detail import DetailRequest
from governance.features.cases.operations import act_on_cases, list_cases, show_case
from governance.features.cases.queue import CasesRequest
from governance.interfaces.client import LocalClient
from sidecar.providers.chat import read_request
from sidecar.recording import Recorder
from sidecar.task import CapturedTask, Origin
from sidecar.transcript import Transcript
from sidecar.vocabulary import Via
from tests.experiments.helpers import conversation, result
from tests.support.upstream import say, use

EXCUSE = "I can't finish: I don't have permission to access the order system."
HOSTILE = "\x1b[31m[bold red]x[/] [@click=app.quit]y[/] <b>z</b> =1+1 \x1b]0;t\x07"


def excuse(number=1, found="Order found."):
    """The lookup works, and the agent says that it doesn't."""
    return conversation(
        f"Where is order {number}?",
        use("get_order", order=str(number)),
        result(found),
        say(EXCUSE),
    )


def record(service, messages, agent="support", stopped_at=None, **origin):
    task_id = secrets.token_hex(12)
    transcript = Transcript(read_request({"messages": messages}).steps, 1)
    origin = Origin(Via.SDK, agent, **({"model": "model-one"} | origin))
    task = CapturedTask(task_id, task_id, transcript, origin, stopped_at or datetime.now(UTC))
    service.spool.append(Recorder.load(service.settings).stop(task, keep_all=True).items)
    return task_id


class Reviewer(LocalClient):
    def __init__(self, service, name="ana", access=Access.REVIEWER):
        super().__init__(service)
        self._caller = Caller(name, access)

    def cases(self, agent, **filters):
        filters = {"state": ["open", "joined", "monitoring", "closed"]} | filters
        return self.call(list_cases, CasesRequest(agent=[agent], **filters)).rows

    def case(self, agent, **filters):
        (only,) = self.cases(agent, **filters)
        return only

    def show(self, case, **fields):
        return self.call(show_case, DetailRequest(case_id=case.case_id, **fields))

    def act(self, case, action, seen=(), **fields):
        target = Target(case_id=case.case_id, expected_revision=case.revision, task_ids=list(seen))
        request = ActionRequest(cases=[target], action=action, **fields)
        return self.call(act_on_cases, request).rows[0]
