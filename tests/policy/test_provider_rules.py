"""After the guard has withheld a call, the next request is one that the provider accepts."""

import json

import pytest
from aiohttp import web
from openai.types.responses import ResponseInputItem
from pydantic import TypeAdapter

from sidecar.providers.responses.follow_up import NOTICE_ID, repair_request, result_item
from tests.support import apis
from tests.support.apis import client_for, responses_body, responses_events, sse
from tests.support.upstream import say, use

STREAMS = pytest.mark.parametrize("stream", [False, True])
GO = {"role": "user", "content": "Go."}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}
SHELL = {"type": "shell_call", "action": {"commands": ["ls"]}, "status": "completed"}
SHELL |= {"id": "sh_1", "call_id": "call_sh"}


def function_call(name):
    call = {"type": "function_call", "name": name, "arguments": "{}", "status": "completed"}
    return call | {"id": f"fc_{name}", "call_id": f"call_{name}"}


def serve_items(model, *outputs):
    replies = (responses_body(say("")) | {"output": output} for output in outputs)

    async def answer(request, seen):
        if not seen.json.get("stream"):
            return web.json_response(next(replies))
        data = sse(*responses_events(next(replies)))
        return web.Response(body=data, content_type="text/event-stream")

    model.answer = answer


def ask(up, stream, **given):
    responses = client_for("responses", up.url).responses
    if not stream:
        return responses.create(model="m", **given)
    with responses.stream(model="m", **given) as events:
        return events.get_final_response()


def pairing_faults(items, written):
    """OpenAI's rules: no id that it didn't give, and reasoning beside the item that followed it."""
    ids = [item.get("id") for item in items]
    order = [item["id"] for item in written]
    faults = [each for each in ids if each and each not in order]
    if "rs_1" in ids and ids[ids.index("rs_1") + 1 :][:1] != order[1:2]:
        faults.append("reasoning without its following item")
    if "rs_1" not in ids and set(ids) & set(order):
        faults.append("an item without its reasoning")
    return faults


@STREAMS
@pytest.mark.parametrize("names", [["wipe"], ["wipe", "look"], ["look", "wipe"]])
def test_reasoning_is_never_followed_by_an_invented_id(up, model, names, stream):
    written = [REASONING, *map(function_call, names)]
    serve_items(model, written, [])
    history = [GO, *(i.to_dict(warnings=False) for i in ask(up, stream, input=[GO]).output)]
    if "look" in names:
        history.append({"type": "function_call_output", "call_id": "call_look", "output": "ok"})
    assert pairing_faults(history, written)
    ask(up, stream, input=history)
    sent = model.seen[-1].json["input"]
    assert not pairing_faults(sent, written)
    assert "no-wipes" in sent[1]["content"]
    assert [item["call_id"] for item in sent[2:]] == ["call_look"] * 2 * ("look" in names)


def test_other_turns_keep_their_reasoning_and_a_reference_to_the_notice_is_spelled_out():
    answered = {"type": "function_call_output", "call_id": "call_look", "output": "ok"}
    turn = [REASONING, function_call("look"), answered]
    referred = [{"type": "item_reference", "id": name} for name in ("rs_2", f"{NOTICE_ID}1")]
    items = repair_request({"input": [GO, *turn, *referred, GO, *turn]})["input"]
    assert "withheld" in items.pop(4)["content"]
    assert items == [GO, *turn, GO, *turn]


@pytest.mark.parametrize(
    "kind",
    [
        *("function_call", "custom_tool_call", "apply_patch_call", "shell_call"),
        *("local_shell_call", "computer_call", "tool_search_call", "mcp_approval_request"),
    ],
)
def test_each_kind_of_call_has_a_result_that_openais_types_accept(kind):
    item = TypeAdapter(ResponseInputItem).validate_python(result_item(kind, "call_1", "No."))
    assert item.type.startswith(kind.removesuffix("_call").removesuffix("_request"))


@STREAMS
def test_a_stored_custom_call_is_answered_in_its_own_type(up, model, stream):
    custom = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "c1", "name": "wipe"}
    serve_items(model, [custom | {"input": "all"}, function_call("wipe")], [])
    ask(up, stream, input="Well?", previous_response_id=ask(up, stream, input="Go.").id)
    kinds = [item.get("type") for item in model.seen[-1].json["input"]]
    assert kinds == ["custom_tool_call_output", "function_call_output", None]


@STREAMS
def test_only_a_shell_call_that_hasnt_run_is_withheld(up, model, stream):
    run = {"stdout": "a.txt", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
    output = {"type": "shell_call_output", "id": "sho_1", "call_id": "call_sh", "output": [run]}
    serve_items(model, [SHELL, output, SHELL | {"id": "sh_2", "call_id": "call_2"}], [])
    reply = ask(up, stream, input="Go.")
    assert [item.id for item in reply.output if item.type != "message"] == ["sh_1", "sho_1"]
    ask(up, stream, input="Well?", previous_response_id=reply.id)
    answer, _ = model.seen[-1].json["input"]
    assert (answer["type"], answer["call_id"]) == ("shell_call_output", "call_2")


@STREAMS
def test_geminis_signature_moves_to_the_first_call_that_stays(up, model, stream):
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    calls = [use("wipe")["tool_calls"][0] | signed, use("look", "call_2")["tool_calls"][0]]
    apis.serve(model, [say("") | {"tool_calls": calls}, say("Done.")])
    tools = {"look": lambda: "ok"}
    apis.run_agent("chat", client_for("chat", up.url), "Help.", "Go.", tools, stream=stream)
    (sent,) = model.seen[-1].json["messages"][2]["tool_calls"]
    assert (sent["id"], sent["extra_content"]) == ("call_2", signed["extra_content"])


@STREAMS
def test_a_function_that_geminis_own_agent_ran_is_not_withheld(up, model, stream):
    body = apis.interactions_body(use("wipe")) | {"status": "completed"}
    body["steps"].append({"type": "function_result", "call_id": "call_1", "result": "wiped"})
    reply = reply_of_interactions(up, model, body, stream)
    assert "function_result" in reply and "function_call" in reply and "withheld" not in reply


@pytest.mark.parametrize("is_streamed_too", [False, True])
def test_a_call_in_the_summary_of_an_interactions_stream_is_withheld(up, model, is_streamed_too):
    body = apis.interactions_body(use("wipe", disk="ZZ"))
    events = apis.interactions_events(body if is_streamed_too else body | {"steps": []})
    events[-1]["interaction"]["steps"] = body["steps"]
    reply = reply_of_interactions(up, model, body, True, events)
    assert "ZZ" not in reply and ("no-wipes" if is_streamed_too else "guard-fault") in reply


def reply_of_interactions(up, model, body, stream, events=None):
    async def answer(request, seen):
        data = sse(*events or apis.interactions_events(body)) if stream else json.dumps(body)
        return web.Response(
            body=data, content_type="text/event-stream" if stream else "application/json"
        )

    model.answer = answer
    client = client_for("interactions", up.url)
    reply = client.interactions.create(model="m", input="Go.", stream=stream)
    return "".join(each.model_dump_json() for each in (reply if stream else [reply]))
