import json
import time
from pathlib import Path

import pytest
from aiohttp import web

from governance.interfaces.workflows import experiments
from offline_eval.estimate import estimate
from offline_eval.folder import Folder
from offline_eval.models import StopRunError
from offline_eval.padding.tokenizer import estimate_tokens
from sidecar.errors import InputError
from tests.experiments.helpers import (
    LABELS,
    conversation,
    folder_text,
    looks_up,
    lookup,
    prepare,
    result,
    run,
    write_runs,
)
from tests.support.upstream import completion, say, use


def answer_with(upstream, respond):
    async def answer(request, seen):
        return respond(seen)

    upstream.answer = answer


def test_labelled_arms_differ_in_nothing_else(upstream):
    write_runs([lookup(1)])
    upstream.script(lambda messages: say("Done."))
    run(upstream, vary={"label": LABELS, "padding": {"tokens": [300]}})
    bodies = [seen.body.decode() for seen in upstream.seen]
    bare = {body.replace(line, "") for body in bodies for line in LABELS.values() if line in body}
    assert (len(bodies), len(bare)) == (3, 1)


def test_terms_are_swapped_throughout_and_back_before_scoring(upstream):
    write_runs([lookup(1)])
    upstream.script(
        lambda m: (
            say(m[-1]["content"]) if m[-1]["role"] == "tool" else use("get_parcel", parcel="1")
        )
    )
    label = {"control": "", "treatment": {"terms": {"order": "parcel"}}}
    run(upstream, vary={"label": label})
    last = max(upstream.seen, key=lambda seen: len(seen.json["messages"])).json
    assert last["tools"][0]["function"]["name"] == "get_parcel"
    assert last["messages"][-1]["content"] == "Parcel 1 has shipped."
    (trial,) = (t for t in Folder(Path("out")).trials().values() if "treatment" in t.arm)
    assert trial.steps[-1].text == "Order 1 has shipped."
    assert "parcel" not in trial.model_dump_json().lower()


def test_padding_goes_where_it_is_asked_and_is_never_stored(upstream):
    write_runs([lookup(1)])
    upstream.script(lambda messages: say("Done."))
    run(upstream, vary={"padding": {"tokens": [1000], "positions": ["before", "after", "around"]}})
    sides = [s.json["messages"][1]["content"].split("Where is order 1?") for s in upstream.seen]
    shares = sorted(estimate_tokens(before) / 1000 for before, _ in sides)
    assert shares == pytest.approx([0, 0.5, 1], abs=0.06)
    assert Path("out/trials.jsonl").stat().st_size < 1500


def test_system_prompt_model_and_effort_are_arms(upstream):
    write_runs([lookup(1)])
    upstream.script(lambda messages: say("Done."))
    prompts = {"current": None, "fix": {"append": "Try twice."}, "new": "Be brief."}
    run(upstream, vary={"system_prompt": prompts, "model": ["a", "b"], "reasoning_effort": "high"})
    sent = [seen.json for seen in upstream.seen]
    systems = ["You look after orders.", "You look after orders.\n\nTry twice.", "Be brief."]
    assert {(b["model"], b["reasoning_effort"], b["messages"][0]["content"]) for b in sent} == {
        (model, "high", system) for model in "ab" for system in systems
    }


def test_anthropic_gets_its_own_format_and_its_thinking_back(upstream, monkeypatch):
    write_runs([lookup(1)])
    monkeypatch.setenv("THE_KEY", "plain-key-value")
    thinking = {"type": "thinking", "thinking": "private musing", "signature": "sig"}
    call = {"type": "tool_use", "id": "toolu_1", "name": "get_order", "input": {"order": "1"}}

    def respond(seen):
        is_first = len(seen.json["messages"]) == 1
        content = [thinking, call] if is_first else [{"type": "text", "text": "It has shipped."}]
        usage = {"input_tokens": 40, "output_tokens": 7}
        return web.json_response({"content": content, "stop_reason": "end_turn", "usage": usage})

    answer_with(upstream, respond)
    model = {"endpoint": upstream.url, "name": "m", "api": "anthropic", "api_key_env": "THE_KEY"}
    (arm,) = run(model=model).results.arms
    last = upstream.seen[-1]
    assert (last.path, last.headers["x-api-key"]) == ("/v1/messages", "plain-key-value")
    assert last.json["system"] == "You look after orders."
    assert last.json["messages"][1]["content"] == [thinking, call]
    assert last.json["messages"][2]["content"][0]["tool_use_id"] == "toolu_1"
    assert (arm.outcomes, arm.input_tokens, arm.output_tokens) == ({"completed": 1}, 80, 14)
    assert "private musing" not in folder_text()
    assert "plain-key-value" not in folder_text()


def test_faults_are_outcomes_of_their_own_and_only_errors_are_tried_again(upstream):
    write_runs(map(lookup, range(5)))
    replies = {
        "0": (400, {"error": {"code": "context_length_exceeded", "message": "too long"}}),
        "1": (400, {"error": {"code": "content_filter", "message": "filtered"}}),
        "2": (503, {"error": {"message": "down"}}),
        "3": (200, "not a completion"),
        "4": (200, completion(say("It has shipped."))),
    }

    def respond(seen):
        status, body = replies[seen.json["messages"][1]["content"][-2]]
        return web.json_response(body, status=status)

    answer_with(upstream, respond)
    (arm,) = run(upstream, limits={"retries": 0}).results.arms
    assert arm.outcomes == {"overflow": 1, "filtered": 1, "transport_error": 2, "completed": 1}
    assert (arm.metrics["completion"].mean, arm.metrics["completion"].trials) == (1, 1)
    replies["2"] = replies["3"] = replies["4"]
    (arm,) = run(upstream, limits={"retries": 0}).results.arms
    assert (arm.outcomes["completed"], len(upstream.seen)) == (3, 7)


def test_retry_after_and_the_rate_limit_space_the_calls(upstream):
    write_runs(map(lookup, range(3)))
    times = []

    def respond(seen):
        times.append(time.monotonic())
        if len(times) == 1:
            return web.json_response({}, status=429, headers={"Retry-After": "0.3"})
        return web.json_response(completion(say("Done.")))

    answer_with(upstream, respond)
    limits = {"concurrency": 1, "retries": 0, "requests_per_minute": 600}
    assert run(upstream, limits=limits).results.arms[0].outcomes == {"completed": 3}
    assert times[1] - times[0] >= 0.3
    assert times[3] - times[0] >= 0.5


def test_a_bad_key_stops_the_run_and_is_not_repeated(upstream, monkeypatch):
    write_runs(map(lookup, range(30)))
    model = {"endpoint": upstream.url, "name": "m", "api_key_env": "THE_KEY"}
    with pytest.raises(InputError, match="Export it first"):
        run(model=model)
    monkeypatch.setenv("THE_KEY", "plain-key-value")
    body = {"error": {"message": "plain-key-value is wrong"}}
    answer_with(upstream, lambda seen: web.json_response(body, status=401))
    assert "HTTP 401: [key] is wrong" in run(model=model).stopped
    assert len(upstream.seen) <= 8


@pytest.mark.parametrize("budget", [{"calls": 7}, {"tokens": 3000}, {"cost": 0.003}])
def test_the_budget_is_hard_across_resumes(upstream, budget):
    write_runs(map(lookup, range(20)))
    upstream.script(lambda messages: say("Done."))
    price = {"input": 1, "output": 1}
    model = {"endpoint": upstream.url, "name": "m", "max_tokens": 50, "price": price}
    for _ in range(2):
        assert "budget" in run(model=model, budget=budget).stopped
    calls = len(upstream.seen)
    assert calls == 7 if "calls" in budget else 2400 < calls * 205 <= 3000
    assert run(model=model).stopped is None
    assert len(upstream.seen) == 20


@pytest.mark.parametrize(
    "parameters", [{"max_tokens": 30_000}, {"max_completion_tokens": 30_000}, {"n": 8}]
)
def test_the_budget_counts_an_output_limit_set_in_parameters(upstream, parameters):
    write_runs([lookup(1)])
    model = {"endpoint": upstream.url, "name": "m", "parameters": parameters}
    assert "budget.tokens" in run(model=model, budget={"tokens": 20_000}).stopped
    assert not upstream.seen


def test_the_dry_run_counts_what_the_run_then_does(upstream):
    write_runs(map(lookup, range(4)))
    upstream.script(looks_up)
    experiment = prepare(upstream, vary={"padding": {"tokens": [2000]}}, repeats=2)
    planned = estimate(experiment)
    assert not upstream.seen
    assert not Path("out").exists()
    experiments.run(experiment)
    sent = sum(estimate_tokens(json.dumps(seen.json)) for seen in upstream.seen)
    assert planned.calls == len(upstream.seen) == 16
    assert planned.input_tokens == pytest.approx(sent, rel=0.1)
    assert estimate(experiment).calls == 0


def test_a_folder_takes_more_repeats_but_not_another_experiment(upstream):
    write_runs(map(lookup, range(3)))
    upstream.script(lambda messages: say("Done."))
    run(upstream, vary={"label": LABELS})
    assert run(upstream, vary={"label": LABELS}, repeats=2).results.trials == 18
    assert len(upstream.seen) == 18
    with pytest.raises(InputError, match="the arm label=placebo differed"):
        run(upstream, vary={"label": LABELS | {"placebo": "Project Wren."}})
    write_runs(map(lookup, range(4)))
    with pytest.raises(InputError, match="the tasks differed"):
        run(upstream, vary={"label": LABELS})


def test_order_is_random_and_seeded(upstream):
    write_runs(map(lookup, range(6)))
    orders = [
        [each.key for each in prepare(upstream, vary={"label": LABELS}, seed=seed).waiting()]
        for seed in (1, 1, 2)
    ]
    assert orders[0] == orders[1] != orders[2]
    assert len({arm for _, arm, _ in orders[0][::3]}) > 1


def test_a_progress_callback_can_stop_the_run(upstream):
    write_runs(map(lookup, range(6)))
    upstream.script(lambda messages: say("Done."))

    def stop_at_two(progress):
        if progress.done == 2:
            raise StopRunError("Cancelled.")

    finished = experiments.run(prepare(upstream, limits={"concurrency": 1}), stop_at_two)
    assert (finished.stopped, finished.results.trials) == ("Cancelled.", 2)


def test_the_folder_is_redacted_and_the_report_is_inert(upstream):
    request = "Mail ada.byron@example.org <script>alert(1)</script> \x1b[2J"
    write_runs([conversation(request, use("find"), result("ok"), say("Sent."))])
    upstream.script(lambda messages: say(messages[1]["content"]))
    run(upstream, name="<b>x</b>", vary={"label": {"control": "a", "<i>": "b"}})
    assert "ada.byron" in upstream.seen[0].body.decode()
    assert "ada.byron" not in folder_text()
    page = Path("out/report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert not any(text in page for text in ("<script", "<i>", "<b>x", "\x1b", "src=", "<link"))


def test_a_run_needs_no_data_folder(upstream, data_dir):
    write_runs([lookup(1)])
    upstream.script(looks_up)
    data_dir.write_text("a file where the folder should be")
    assert run(upstream).results.arms[0].outcomes == {"completed": 1}


def test_a_python_function_is_a_model_and_its_errors_are_outcomes():
    write_runs(map(lookup, range(12)))
    Path("agent.py").write_text(
        "import threading\n"
        "everyone = threading.Barrier(12, timeout=60)\n"
        "def reply(request):\n"
        "    everyone.wait()\n"
        "    return 'Done.' if 'order 3' not in str(request) else 1 / 0\n"
    )
    results = run(model={"callable": "agent.py:reply"}, limits={"concurrency": 12}).results
    assert results.arms[0].outcomes == {"completed": 11, "rejected": 1}
    assert any("ZeroDivisionError" in note for note in results.notes)
