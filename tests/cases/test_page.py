"""The page that `cases report` writes."""

from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

from governance.features.cases import operations
from governance.features.cases.report import CaseReportRequest
from governance.interfaces.rendering.case_page import case_page
from sidecar.events import Content, TaskReport, new_event
from tests.cases.fleet import EXCUSE, excuse, record
from tests.support.store import NOON, stop_event

HOSTILE = '</blockquote><script>alert(1)</script><img src=x onerror="x"><a href=x>{{ 7*7 }}</a>'


class Page(HTMLParser):
    def __init__(self, reviewer, case):
        super().__init__()
        self.tags, self.text = set(), ""
        request = CaseReportRequest(case_id=case.case_id[:8])
        self.feed(case_page(reviewer.call(operations.report_case, request)))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data + " "


def test_it_tells_the_whole_case_and_keeps_text_as_text(service, ana):
    agent, now = "<b onclick=x>page", datetime.now(UTC)
    for hours in (1, 2, 3):
        record(service, excuse(hours, HOSTILE), agent, now - timedelta(hours=hours))
    service.spool.append([stop_event("fine", agent=agent, stopped_at=now + timedelta(minutes=1))])
    replays = {"experiment_id": "e", "trials": 9}
    gate = {"verdict": "pass", "metric": "completion", "margin": 0.1}
    gate |= {"with_fix": replays | {"recurred": 0}, "without_fix": replays | {"recurred": 8}}
    case = ana.act(
        ana.case(agent),
        "investigate",
        note=f"One line did it.\nprompt: {HOSTILE}\nFix: /home/ana/fix.diff\n-{HOSTILE}\n+Look.",
        investigation={"outcome": "cause_found", "culprit_kinds": ["prompt"], "calls": 1},
        gate=gate,
        remedy="prompt",
    )
    page = Page(ana, ana.act(case, "monitor"))
    assert not page.tags & {"script", "img", "a", "src", "href", "onclick", "onerror", "link"}
    assert page.text.count(HOSTILE) == 3
    for said in (
        *("3 tasks", EXCUSE, "2 more like it", "One line did it.", "+Look."),
        *("Without the fix 89% 8 of 9", "With the fix 0% 0 of 9", "Since the fix 0% 0 of 1"),
    ):
        assert said in page.text
    assert "/home/ana" not in page.text


def test_a_complaint_shows_its_comment_with_no_transcript(service, ana):
    said = {"text": "It never refunded me."}
    report = TaskReport(task_id="moan", feedback="negative", comment_id="said")
    service.spool.append(
        [
            stop_event("moan", agent="commented"),
            Content(id="said", kind="comment", owner_id="said", time=NOON, body=said),
            new_event(report, NOON, "moan"),
        ]
    )
    case = ana.case("commented")
    assert (ana.show(case).comments, ana.show(case, blind=True).comments) == ([said["text"]], [])
    assert said["text"] in Page(ana, case).text
