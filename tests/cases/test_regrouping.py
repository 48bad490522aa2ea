"""Covers, merges, splits and folded duplicates."""

import pytest

from governance.core.errors import ConflictError
from governance.features.cases import operations
from governance.features.cases.actions import ActionRequest, Target
from governance.features.cases.duplicates import GroupsRequest
from governance.features.cases.task_verdicts import TaskVerdictsRequest
from governance.features.lifecycle.operations import ForgetRequest, forget_subject
from sidecar.errors import InputError
from tests.cases.fleet import EXCUSE, excuse, record
from tests.support.store import stop_event
from tests.support.upstream import say


def flag(service, agent, task_id, rule="loop", **fields):
    flagged = {"review_triggered": True, "review_rules": [rule]}
    service.spool.append([stop_event(f"{agent}-{task_id}", agent=agent, **flagged | fields)])


def act(reviewer, action, *cases, tasks=(), **fields):
    targets = [Target(case_id=case.case_id, task_ids=list(tasks)) for case in cases]
    request = ActionRequest(cases=targets, action=action, **fields)
    return reviewer.call(operations.act_on_cases, request).rows


def verdicts(reviewer, task_id):
    rows = reviewer.call(operations.list_task_verdicts, TaskVerdictsRequest(task_id=task_id)).rows
    return [(row.verdict, row.basis) for row in rows]


def test_a_false_flag_covers_tasks_like_it_until_it_is_taken_back(service, ana):
    flag(service, "covers", 1)
    with pytest.raises(InputError, match="only a false flag"):
        ana.act(ana.case("covers"), "decide", verdict="false_report", cover=True)
    ana.act(ana.case("covers"), "decide", ["covers-1"], verdict="false_flag", cover=True)
    flag(service, "covers", 2)
    case = ana.case("covers")
    assert (case.state, case.tasks, case.covered_tasks) == ("closed", 2, 2)
    assert verdicts(ana, "covers-1") == [("false_flag", "task")]
    assert verdicts(ana, "covers-2") == [("false_flag", "cover")]

    flag(service, "covers", 3, risk="high")
    case = ana.case("covers")
    assert (case.state, case.tasks, case.covered_tasks) == ("open", 3, 2)
    assert ana.show(case).task.task_id == "covers-3"
    case = ana.act(case, "decide", verdict="false_report")
    assert verdicts(ana, "covers-3") == [("false_report", "case")]
    assert ana.case("covers").state == "closed"

    case = ana.act(case, "uncover")
    assert (case.state, case.covers, case.covered_tasks) == ("open", [], 0)
    assert [(each.action, each.outcome) for each in ana.show(case).history][1::3] == [
        ("decided", "false flag, covering tasks like these"),
        ("uncovered", ""),
    ]


def test_merged_cases_close_and_recur_as_one_until_they_are_split(service, ana):
    flag(service, "merges", 1)
    flag(service, "merges", 2, "stall")
    flag(service, "merges", 3, "stall")
    lead, other = sorted(ana.cases("merges"), key=lambda case: case.rule)
    (case,) = act(ana, "merge", lead, other)
    assert (ana.case("merges", state=["open"]).case_id, case.tasks) == (lead.case_id, 3)
    with pytest.raises(ConflictError, match="is merged into"):
        act(ana, "decide", other, verdict="false_flag")
    ana.act(case, "decide", verdict="abnormal_stop")
    assert [each.state for each in ana.cases("merges")] == ["closed", "closed"]
    assert verdicts(ana, "merges-2") == [("abnormal_stop", "case")]

    flag(service, "merges", 4, "stall")
    case = ana.case("merges", state=["open"])
    assert (case.case_id, case.tasks, case.recurrences) == (lead.case_id, 4, 1)
    ana.act(case, "decide", ["merges-4"], verdict="false_flag", cover=True)
    flag(service, "merges", 5, "stall")
    assert not ana.cases("merges", state=["open"])
    flag(service, "merges", 6)
    assert len(ana.cases("merges", state=["joined"])) == 1

    parts = act(ana, "split", other)
    assert [(each.state, each.tasks, each.covered_tasks) for each in parts] == [
        *(("open", 2, 0), ("open", 4, 4))
    ]
    with pytest.raises(ConflictError, match="Undo that on the other"):
        act(ana, "undo", other)
    assert act(ana, "undo", lead)[0].tasks == 6
    assert [each.action for each in ana.show(other).history][:2] == ["opened", "merged"]


def test_duplicates_are_folded_and_can_be_split_off(service, ana):
    def worded(number):
        return [
            *excuse(number)[:-1],
            say(f"{EXCUSE} Please quote ticket A-{number}7 when you call our help desk."),
        ]

    same = {record(service, excuse(number), "splits") for number in range(3)}
    apart = [record(service, worded(n), "splits", subject=f"folded-{n}") for n in range(2)]
    case = ana.case("splits")

    def groups():
        return ana.call(operations.list_case_groups, GroupsRequest(case_id=case.case_id))

    first, second = groups().rows
    assert (set(first.task_ids), first.reply, first.tool) == (same, EXCUSE, "get_order")
    assert (second.tasks, groups().others) == (2, 0)
    with pytest.raises(InputError, match="with no task"):
        act(ana, "split", case, tasks=[*same, *apart])
    rest, new = act(ana, "split", case, tasks=[apart[0][:8]], with_duplicates=True)
    assert (rest.tasks, new.tasks, new.split_from) == (3, 2, case.case_id)
    record(service, excuse(9), "splits")
    assert sorted(each.tasks for each in ana.cases("splits")) == [2, 4]
    ana.act(new, "decide", verdict="false_flag")
    assert verdicts(ana, apart[1]) == [("false_flag", "case")]
    assert act(ana, "undo", case)[0].tasks == 6
    assert verdicts(ana, apart[1]) == [(None, "case")]

    ana.call(forget_subject, ForgetRequest(subject="folded-1"))
    assert ([row.tasks for row in groups().rows], groups().others) == ([4, 1], 1)
