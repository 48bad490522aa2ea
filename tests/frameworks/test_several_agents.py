"""Real frameworks in which a front desk hands each request to a clerk."""

import pytest

from tests.frameworks.playing import AGENT, play
from tests.frameworks.script import SCENARIOS, VERDICTS, verdict


def by_kind(records):
    return ([each for each in records if each["kind"] == kind] for kind in ("main", "subagent"))


@pytest.mark.parametrize(
    ("program", "variables"),
    [
        ("with_langgraph.py", {}),
        ("with_langgraph.py", {"OUTPUT_MODE": "full_history"}),
        ("with_openai_agents.py", {}),
        ("with_openai_agents.py", {"API": "chat"}),
    ],
    ids=["langgraph", "langgraph-full-history", "openai-agents", "openai-agents-chat"],
)
def test_each_agent_gets_its_verdict_by_both_ways(tmp_path, program, variables):
    played = play(program, tmp_path, **variables)

    for records in (played.proxy, played.otlp):
        mains, workers = by_kind(records)
        assert [each["agent"] for each in mains + workers] == [AGENT] * 4 + ["clerk"] * 4
        assert [each["parent_task_id"] for each in workers] == [each["task_id"] for each in mains]
        assert list(map(verdict, workers)) == list(map(verdict, mains)) == VERDICTS
        assert [each["tool_calls"] for each in workers] == [each.tries for each in SCENARIOS]
        assert len({each["release"] for each in records}) == 2
    assert [each["calls"] for each in next(by_kind(played.proxy))] == [
        each["calls"] for each in next(by_kind(played.otlp))
    ]
