"""Real frameworks with one agent play the four scenarios."""

import pytest

from tests.frameworks.playing import AGENT, play
from tests.frameworks.script import SCENARIOS, VERDICTS, verdict


@pytest.mark.parametrize(
    ("program", "variables"),
    [
        ("with_vercel.mjs", {}),
        ("with_vercel.mjs", {"STREAMS": "1"}),
    ],
    ids=["vercel", "vercel-streamed"],
)
def test_each_scenario_gets_its_verdict_by_both_ways(tmp_path, program, variables):
    played = play(program, tmp_path, **variables)

    for records in (played.proxy,):
        assert [(each["kind"], each["agent"]) for each in records] == [("main", AGENT)] * 4
        assert list(map(verdict, records)) == VERDICTS
        assert [each["calls"] for each in records] == [1 + each.tries for each in SCENARIOS]
        assert [each["tool_errors"] for each in records] == [each.is_locked for each in SCENARIOS]
