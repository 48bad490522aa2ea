from sidecar.release import fingerprint
from sidecar.task import FINISHING_TOOLS, split_tasks
from sidecar.transcript import Role, Step, ToolCall, ToolSpec, Transcript, exchanges

USER, REPLY, RESULT = Step(Role.USER, "go"), Step(Role.ASSISTANT, "done"), Step(Role.TOOL, "ok")


def calling(*calls):
    return Step(Role.ASSISTANT, tool_calls=[ToolCall(name, id=call_id) for name, call_id in calls])


def spans(*steps):
    return [(t.start, len(t.steps)) for t in split_tasks(Transcript([*steps]), FINISHING_TOOLS)]


def test_a_task_runs_from_a_users_message_to_the_agents_stop():
    work = calling(("look", None))
    assert spans(Step(Role.SYSTEM), USER, work, RESULT, REPLY, USER, REPLY) == [(1, 5), (5, 7)]
    assert spans(USER, REPLY, USER) == [(0, 2)]
    assert spans(USER, work, RESULT, USER, REPLY) == [(0, 5)]
    assert spans(USER, calling(("submit", None)), RESULT, USER, REPLY) == [(0, 3), (3, 5)]


def test_a_compaction_between_two_tasks_belongs_to_neither():
    summary, own = (Step(role, "So far.", compaction=True) for role in (Role.USER, Role.ASSISTANT))
    filler = Step(Role.ASSISTANT, "Got it. Thanks for the additional context!")
    assert spans(USER, REPLY, summary, USER, REPLY) == [(0, 2), (3, 5)]
    assert spans(USER, REPLY, own, USER, REPLY) == [(0, 2), (3, 5)]
    assert spans(USER, REPLY, summary, filler, USER, REPLY) == [(0, 2), (4, 6)]
    assert spans(summary, filler, USER, REPLY) == [(2, 4)]
    assert spans(summary, REPLY, USER, REPLY) == [(0, 2), (2, 4)]


def test_results_pair_with_calls_when_ids_repeat_or_are_missing():
    steps = [
        calling(("a", "1"), ("b", "2")),
        Step(Role.TOOL, call_id="2"),
        calling(("c", "1"), ("d", None), ("e", None)),
        Step(Role.TOOL, tool_name="e"),
        Step(Role.TOOL, call_id="1"),
        Step(Role.TOOL),
    ]
    paired = {each.call.name: each.result_step for each in exchanges(steps)}
    assert paired == {"a": None, "b": 1, "c": 4, "d": 5, "e": 3}


def test_a_release_follows_the_template_and_tools_and_not_what_is_filled_in():
    def release(prompt, *tools):
        return fingerprint(Transcript([Step(Role.SYSTEM, prompt)], tools=[*map(ToolSpec, tools)]))

    monday = release("Today is Monday, March 2 2026, 9:05 am. Refund up to 50.", "a", "b")
    assert monday == release("Today is Friday, April 17 2026, 14:30. Refund up to 50.", "b", "a")
    assert monday != release("Today is Monday, March 2 2026, 9:05 am. Refund up to 90.", "a", "b")
    assert monday != release("Today is Monday, March 2 2026, 9:05 am. Refund up to 50.", "a")
