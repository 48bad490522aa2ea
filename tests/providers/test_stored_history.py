"""Requests that leave their history to the provider, or end in the model's own words."""

import pytest

from sidecar.grouping.history_cache import HistoryCache
from sidecar.transcript import Role, Step
from tests.providers.wire import call, counts, user
from tests.support.apis import anthropic_body, responses_body
from tests.support.upstream import say

BLOCKED = say("I can't save the report: permission was denied.")


class Chain:
    def __init__(self, wire, **fixed):
        self.wire, self.fixed, self.last = wire, {"instructions": "Keep records."} | fixed, None

    def send(self, given, message, **facts):
        request = self.fixed | {"model": "m", "input": given}
        if self.last and "conversation" not in request:
            request["previous_response_id"] = self.last["id"]
        self.last = responses_body(message)
        return self.wire.send("responses", request, self.last, **facts)

    def output(self, text):
        call_id = self.last["output"][-1]["call_id"]
        return [{"type": "function_call_output", "call_id": call_id, "output": text}]

    def begin(self):
        self.send("Save the report.", call("save", path="report"))
        self.send(self.output("Error: permission denied: report"), call("note", text="failed"))


@pytest.mark.parametrize("fixed", [{}, {"conversation": "conv_1"}, {"conversation": {"id": "c"}}])
def test_a_chain_is_one_task_and_its_next_request_another(wire, fixed):
    chain = Chain(wire, **fixed)
    chain.begin()
    transcript = chain.send(chain.output("noted"), BLOCKED).task.transcript
    chain.send("Thanks anyway.", say("You are welcome."))
    first, second = wire.stops
    assert (counts(first), first.evidence_status) == ((3, 2, 1), "verified")
    assert [step.role for step in transcript.steps].count("system") == 1
    assert (counts(second), second.turn) == ((1, 0, 0), 2)
    assert first.conversation_id == second.conversation_id
    assert len(wire.task_ids) == 2


def test_branches_of_a_chain_keep_apart(wire):
    chain = Chain(wire)
    chain.send("Name a colour.", say("Red."))
    root = chain.last
    chain.send("Another.", say("Blue."))
    chain.last = root
    steps = chain.send("A fruit.", say("Fig.")).task.transcript.steps
    assert [step.text for step in steps[1:]] == ["Name a colour.", "Red.", "A fruit.", "Fig."]


def test_a_retry_inside_a_chain_counts_once(wire):
    chain = Chain(wire)
    chain.begin()
    given = chain.output("noted")
    request = chain.fixed | {"model": "m", "input": given, "previous_response_id": chain.last["id"]}
    wire.send("responses", request, {}, 503)
    chain.send(given, BLOCKED)
    assert [(record.ending, counts(record)) for record in wire.stops] == [("blocked", (3, 2, 1))]


@pytest.mark.parametrize("fixed", [{}, {"conversation": "conv_1"}])
def test_after_a_restart_what_was_not_seen_is_not_held_against_the_agent(wire, fixed):
    chain = Chain(wire, **fixed)
    chain.begin()
    wire.restart()
    chain.send(chain.output("noted"), call("note", text="again"))
    chain.send(chain.output("noted"), BLOCKED)
    [record] = wire.stops
    assert (record.ending, record.evidence_status, record.uncertain) == ("blocked", "unknown", True)
    assert (record.findings, record.review_triggered) == ([], False)
    calls = wire.bodies("model_call")
    assert calls[2].continues == calls[1].awaits  # So the first half isn't taken for abandoned.


def test_a_chain_that_outgrows_the_cache_stays_one_task(wire):
    wire.restart(history_bytes=100)
    chain = Chain(wire)
    chain.begin()
    record = chain.send(chain.output("noted"), BLOCKED).record
    assert (record.evidence_status, len(wire.task_ids)) == ("unknown", 1)


def test_another_subjects_history_is_never_borrowed(wire):
    chain = Chain(wire)
    chain.send("My name is Ada.", say("Hello."), labels={"subject": "one"})
    steps = chain.send("And?", say("So."), labels={"subject": "two"}).task.transcript.steps
    assert not any("Ada" in step.text for step in steps)


def test_references_to_stored_items_are_filled_in(wire):
    first = responses_body(call("save", path="report") | {"content": "Saving."})
    wire.send("responses", {"input": "Save the report."}, first)
    text, function = first["output"]
    output = {"type": "function_call_output", "call_id": function["call_id"], "output": "Error: no"}
    given = [
        user("Save the report."),
        {"type": "item_reference", "id": text["id"]},
        function,
        output,
    ]
    tracked = wire.send("responses", {"input": given}, responses_body(BLOCKED))
    assert (counts(tracked.record), len(wire.task_ids)) == ((2, 1, 1), 1)
    assert tracked.task.transcript.steps[1].text == "Saving."


def test_a_background_call_is_unknown_until_a_later_call_shows_more(wire):
    queued = {"id": "resp_later", "status": "queued", "output": []}
    wire.send("responses", {"input": "Save the report.", "background": True}, queued)
    assert [record.ending for record in wire.stops] == ["unknown"]
    output = {"type": "function_call_output", "call_id": "c", "output": "saved"}
    request = {"input": [output], "previous_response_id": "resp_later"}
    wire.send("responses", request, responses_body(say("The report is saved.")))
    assert [(record.ending, counts(record)) for record in wire.stops] == [("completed", (2, 1, 0))]


def test_a_prefill_is_the_beginning_of_the_reply(wire):
    messages = [user("Sort these."), say("Sorted:")]
    tracked = wire.send("anthropic", {"messages": messages}, anthropic_body(say(" a, b")))
    assert (tracked.task.transcript.steps[-1].text, tracked.record.calls) == ("Sorted: a, b", 1)
    messages = [messages[0], say("Sorted: a, b"), user("Reverse them.")]
    wire.send("anthropic", {"messages": messages}, anthropic_body(say("b, a")))
    assert len({record.conversation_id for record in wire.stops}) == 1


@pytest.mark.parametrize("reason", ["pause_turn", "max_tokens"])
def test_a_reply_that_is_taken_up_again_is_one_task(wire, reason):
    paused = anthropic_body(say("Searching.")) | {"stop_reason": reason}
    wire.send("anthropic", {"messages": [user("Find it.")]}, paused)
    messages = [user("Find it."), {"role": "assistant", "content": paused["content"]}]
    wire.send("anthropic", {"messages": messages}, anthropic_body(say("It is on page two.")))
    assert [(record.ending, record.calls) for record in wire.stops] == [("completed", 2)]
    assert len(wire.task_ids) == 1


def test_a_server_tool_that_pauses_the_turn_is_counted_once(wire):
    search = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"q": "it"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [{"title": "It"}]}
    messages = [user("Find it.")]
    wire.send(
        "anthropic", {"messages": messages}, {"content": [search], "stop_reason": "pause_turn"}
    )
    last = {"content": [found, {"type": "text", "text": "It is here."}], "stop_reason": "end_turn"}
    wire.send("anthropic", {"messages": [*messages, say([search])]}, last)
    assert [(record.ending, counts(record)) for record in wire.stops] == [("completed", (2, 1, 0))]
    assert (len(wire.task_ids), len(wire.bodies("tool_result"))) == (1, 1)


def test_a_pause_for_the_providers_compaction_is_one_task(wire):
    summary = [{"type": "compaction", "content": "The user wants the report to be saved."}]
    paused = {"content": summary, "stop_reason": "compaction"}
    wire.send("anthropic", {"messages": [user("Save the report.")]}, paused)
    wire.send("anthropic", {"messages": [say(summary)]}, anthropic_body(say("It is saved.")))
    assert ([record.calls for record in wire.stops], len(wire.task_ids)) == ([2], 1)


def test_the_cache_holds_a_chain_once_and_keeps_to_its_limit():
    histories, steps = HistoryCache(1 << 20), []
    for number in range(100):
        steps = [*steps, Step(Role.USER, "x" * 1000)]
        histories.put([f"chain {number}"], steps, is_likely=True, extends=f"chain {number - 1}")
    assert histories.size < 200_000
    for number in range(2000):
        histories.put([f"chat {number}"], [Step(Role.USER, "x" * 1000)], is_likely=False)
    assert (len(histories.get("chain 9")), histories.get("chat 0")) == (10, None)
    for number in range(2000):
        histories.put([f"task {number}"], [Step(Role.USER, "x" * 1000)], is_likely=True)
    assert histories.get("chain 9") is None
    assert histories.size <= 1 << 20


def test_a_forgotten_task_takes_its_history_with_it(wire):
    wire.restart(capacity=2)
    sizes = []
    for number in range(6):
        wire.chat([user(f"Open drawer {number}.")], call("open_drawer"))
        sizes.append(wire._live._grouper._histories.size)
    assert sizes[0] < sizes[1] == sizes[-1]
