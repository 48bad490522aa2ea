"""Real frameworks with one agent play the four scenarios."""

import pytest

from tests.frameworks.playing import AGENT, play
from tests.frameworks.script import SCENARIOS, verdict


@pytest.mark.parametrize(
    ("program", "variables"),
    [
        ("with_mini_swe_agent.py", {}),
        ("with_vercel.mjs", {}),
        ("with_vercel.mjs", {"STREAMS": "1"}),
    ],
    ids=["mini-swe-agent", "vercel", "vercel-streamed"],
)
def test_each_scenario_gets_its_verdict_by_both_ways(tmp_path, program, variables):
    played = play(program, tmp_path, **variables)

    for records in (played.proxy, played.otlp):
        assert [(each["kind"], each["agent"]) for each in records] == [("main", AGENT)] * 4
        # In any order: a stream's end may be seen after the next request's.
        assert sorted((verdict(r), r["calls"], r["tool_errors"]) for r in records) == sorted(
            (each.verdict, 1 + each.tries, each.is_locked) for each in SCENARIOS
        )
