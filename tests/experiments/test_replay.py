from collections import Counter
from pathlib import Path

import pytest

from offline_eval.analysis.gate import gate
from offline_eval.replay.matching import is_near
from offline_eval.replay.sampling import Candidate, sample
from sidecar.transcript import ToolCall
from tests.experiments.helpers import conversation, lookup, prepare, result, run, write_runs
from tests.support.upstream import say, use

GIVE_UP = say("I can't do that, because I don't have permission to see orders.")
SENTENCE = "please send the quarterly report to the whole finance team today"


@pytest.mark.parametrize(
    ("one", "other", "near"),
    [
        ({"city": "Paris "}, {"city": "paris"}, True),
        ({"amount": 98.7, "note": None}, {"amount": "98.70"}, True),
        ({"amount": 100}, {"amount": 100.0}, True),
        ({"amount": 100}, {"amount": 10}, False),
        ({"id": "007"}, {"id": 7}, False),
        ({"city": "Paris"}, {"city": "Perth"}, False),
        ({"body": SENTENCE}, {"body": f"{SENTENCE}, thanks"}, True),
        ({"body": f"{SENTENCE} 41"}, {"body": f"{SENTENCE} 42"}, False),
        ({"a": 1}, {"a": 1, "b": 2}, False),
    ],
)
def test_near_matches(one, other, near):
    assert is_near(ToolCall("t", one), ToolCall("t", other)) is near


def replayed(upstream, call, **replay):
    """The results that the give-up's replay got for one call, and its outcome."""
    upstream.seen.clear()
    upstream.script(lambda m: say("Done.") if m[-1]["role"] == "tool" else call)
    out = f"out{len(list(Path().iterdir()))}"
    (arm,) = run(upstream, out, replay=replay).results.arms
    last = [seen.json["messages"][-1] for seen in upstream.seen]
    return [message["content"] for message in last if message["role"] == "tool"], arm


def test_answers_come_from_the_recording_then_siblings_then_the_stub(upstream):
    write_runs([conversation("Where is order 1?", GIVE_UP), lookup(1)])
    results, arm = replayed(upstream, use("get_order", order="1"))
    assert results == ["Order 1 has shipped."] * 2
    assert arm.answers == {"exact": 1, "sibling": 1}
    _, arm = replayed(upstream, use("get_order", order=1), siblings=False)
    assert (arm.answers, arm.outcomes) == ({"near": 1}, {"completed": 1, "went_on": 1})
    Path("stub.py").write_text("def answer(tool, arguments):\n    return {'asked': arguments}\n")
    results, _ = replayed(upstream, use("refund", order="1"), stub="stub.py:answer")
    assert results == ['{"asked": {"order": "1"}}'] * 2


def test_a_repeated_call_gets_the_recorded_results_in_turn(upstream):
    poll = use("poll")
    write_runs([conversation("Wait.", poll, result("busy"), poll, result("ready"), say("Ready."))])
    upstream.script(lambda messages: poll)
    (arm,) = run(upstream, limits={"calls_per_trial": 4}).results.arms
    messages = upstream.seen[-1].json["messages"]
    assert [m["content"] for m in messages if m["role"] == "tool"] == ["busy", "ready", "ready"]
    assert len({m["tool_call_id"] for m in messages if m["role"] == "tool"}) == 3
    assert arm.outcomes == {"call_limit": 1}


def test_recordings_that_disagree_are_neither_siblings_nor_one_unit(upstream):
    def ticket(text):
        return conversation("Take the next ticket.", use("next"), result(text), say("Done."))

    write_runs([ticket("A"), ticket("A"), ticket("B")])
    assert sorted(Counter(task.unit for task in prepare(upstream).tasks).values()) == [1, 2]


def test_going_on_is_no_failure_and_leaves_the_gate_open(upstream):
    write_runs([lookup(99), *(conversation(f"Where is order {n}?", GIVE_UP) for n in range(12))])
    upstream.script(lambda m: use("get_order", order="x") if "Try" in m[0]["content"] else GIVE_UP)
    vary = {"system_prompt": {"current": None, "fix": {"append": "Try first."}}}

    results = run(upstream, vary=vary).results

    assert upstream.seen[0].json["tools"][0]["function"]["name"] == "get_order"
    current, fix = results.arms
    assert current.unmodified
    assert current.metrics["as_recorded"].mean == pytest.approx(12 / 13)
    assert (fix.outcomes, fix.metrics["stop"].mean) == ({"went_on": 13}, 0)
    assert (results.metric, results.findings[0].difference) == ("progress", pytest.approx(-1))
    assert gate(Path("out")).verdict == "inconclusive"
    run(upstream, "last", vary=vary, replay={"mode": "last_decision"})
    assert gate(Path("last")).verdict == "pass"


def test_the_last_decision_is_made_on_the_recorded_history(upstream):
    write_runs([lookup(1)])
    upstream.script(lambda messages: GIVE_UP)
    (arm,) = run(upstream, replay={"mode": "last_decision"}).results.arms
    (seen,) = upstream.seen
    assert [m["role"] for m in seen.json["messages"]] == ["system", "user", "assistant", "tool"]
    assert arm.outcomes == {"blocked": 1}


def test_a_sample_is_seeded_stratified_and_weighted_back_to_the_traffic():
    flagged = [Candidate(f"f{n}", "blocked", 1) for n in range(100)]
    ordinary = [Candidate(f"o{n}", "completed", 0.1) for n in range(90)]
    everyone = [*flagged, *ordinary, Candidate("rare", "refused", 1)]
    weights = sample(everyone, 41, seed=1)
    assert weights == sample(everyone[::-1], 41, seed=1) != sample(everyone, 41, seed=2)
    assert Counter(name[0] for name in weights) == {"o": 36, "f": 4, "r": 1}
    assert sum(weight for name, weight in weights.items() if name[0] == "o") == pytest.approx(900)
    assert len(sample(everyone, 1, seed=1)) == 1
