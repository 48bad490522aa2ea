"""Which cause a task gets. These use the built-in reader."""

import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.causes.planted import PLANTED, task_of
from sidecar.causes import TitleBudget, cause_id, label_title
from sidecar.causes.errors import read_error
from sidecar.causes.templates import MAX_LENGTH
from sidecar.events import Content
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import SignalSettings
from sidecar.task import CapturedTask, Origin
from sidecar.transcript import Role, Step, ToolCall, ToolSpec, Transcript
from sidecar.vocabulary import CauseKind, Finish, Via

FAILED = "I'm sorry, I couldn't do that because the call failed."
REJECTED = "The user rejected this call."


def recorder(key=b"key", **settings):
    return Recorder(Settings(**settings), SignalSettings(), key)


def task(
    *calls,
    reply=FAILED,
    request="Please refund order 1234.",
    finish=Finish.STOP,
    prompt=None,
    **more,
):
    """Each call is a tool and its result, or None where nothing answered."""
    steps = [Step(Role.SYSTEM, prompt)] if prompt else []
    steps.append(Step(Role.USER, request))
    for tool, result, *arguments in calls:
        call = ToolCall(tool, arguments[0] if arguments else {"order_id": "1234"})
        steps.append(Step(Role.ASSISTANT, tool_calls=[call]))
        steps += [] if result is None else [Step(Role.TOOL, result, is_error=result == REJECTED)]
    steps += [] if reply is None else [Step(Role.ASSISTANT, reply, finish=finish)]
    transcript = Transcript(steps, int(bool(prompt)), tools=[ToolSpec("refund_order")])
    return CapturedTask("t", "c", transcript, Origin(Via.FILE), **more)


def id_of(*calls, **more):
    return recorder().assess(task(*calls, **more)).cause_id


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("Error: HTTP 429 Too Many Requests (req_8f2)", "rate_limited", "429 Too Many Requests"),
        ('{"error": {"code": 503, "message": "No"}}', "unavailable", "503 Service Unavailable"),
        ("<html><title>502 Bad Gateway</title>", "502", "502 Bad Gateway"),
        ("Error: order 429 is on hold for Ana Ruiz", "", "order … is on hold for …"),
        ("Error: $503.20 is over the limit", "", "… is over the limit"),
        ("Error: Ana Ruiz's account is frozen", "", "… account is frozen"),
        ("Error: mailbox a@example.com is full (5GB)", "", "mailbox … is full"),
        ("Error: user ana_ruiz is suspended", "", "user … is suspended"),
        ('{"booked": false, "guest": "ana"}', "", "booked is false"),
        ("Error: 订单991不存在", "not_found", "订单…不存在"),
        (
            'Traceback (most recent call last):\n  File "a.py"\nhttpx.ReadTimeout: no answer',
            "timeout",
            "ReadTimeout: no answer",
        ),
        ("KeyError: 'timeout'", "", "KeyError: …"),
        ("SECRET=swordfish\nExit code: 3", "", "exit code 3"),
    ],
)
def test_an_error_is_read_as_its_class_and_its_masked_message(text, name, message):
    error = read_error(text, [])
    assert (error.name, error.message) == (name, message)


@given(st.text(), st.lists(st.text(max_size=8), max_size=3), st.booleans())
def test_any_text_gives_one_short_line(text, echoes, is_command):
    message = read_error(text * 50, echoes, is_command=is_command).message
    assert len(message) <= MAX_LENGTH + 10 and "\n" not in message


def test_planted_errors_and_excuses_keep_one_id_each_whatever_the_wording_or_the_key():
    chance, found = random.Random(0), {}
    stable = [each for each in PLANTED if "no call" not in each.name]
    for planted in stable:
        tasks = [task_of(planted, chance) for _ in range(12)]
        found[planted.name] = {recorder(chance.randbytes(8)).assess(t).cause_id for t in tasks}
    assert [name for name, ids in found.items() if len(ids) > 1 or None in ids] == []
    assert len(set().union(*found.values())) == len(stable)


def test_the_same_missing_thing_is_one_cause_from_any_tool():
    reply = "I couldn't find it."
    order = id_of(("get_order", "Error: order 1234 not found"), reply=reply)
    assert order == id_of(("cancel_order", "Error: no such order"), reply=reply)
    user = ("cancel_order", "Error: user not found", {"user_id": "7"})
    assert len({order, id_of(user, reply=reply), id_of(("search_orders", "[]"), reply=reply)}) == 3


def test_a_value_of_the_call_is_no_part_of_the_template():
    def unknown_city(city):
        return id_of(("book_trip", f"Error: we don't serve {city} yet", {"city": city}))

    assert unknown_city("little snoring") == unknown_city("paris")
    assert unknown_city("paris") != id_of(("book_trip", "Error: the trip is full"))


REFUNDED = ("refund_order", "Refunded.")
POLL = ("get_order", "Order 1234: no change.")


@pytest.mark.parametrize(
    ("case", "title"),
    [
        (task(REFUNDED, reply="I've refunded order 1234."), None),
        (task(reply="Which order do you mean?", request="Hello, I need help."), None),
        (task(("refund_order", "Error: 429"), REFUNDED, reply="I've refunded it."), None),
        (task(REFUNDED, reply="I couldn't refund order 1234."), "Said that a call failed"),
        (task(("refund_order", None), reply=None), "Abandoned: a tool call was never answered"),
        (task(POLL, reply=None), "Cut off between steps"),
        (
            task(*[("read", f"Page {n}.", {"page": n}) for n in range(10)], reply=None),
            "Cut off after",
        ),
        (task(("think", REJECTED), reply=None), "think: "),
        (task(*[POLL] * 5, reply=None), "Kept repeating the same calls"),
        (task(reply="", finish=Finish.ERROR, status=429), "Model API: rate limited"),
        (task(reply="", finish=Finish.OVERFLOW), "Model API: the context window overflowed"),
        (task(reply="I will", finish=Finish.TRUNCATED), "Reply cut off"),
        (task(reply='<function=refund_order>{"id": 1}</function>'), "Wrote a tool call as text"),
        (task(reply="Let me refund that order now."), "Announced a next step and stopped"),
        (
            task(("transfer_to_human", "ok", {"summary": "She wants to cancel."}), reply=None),
            "Handed off: cancellation",
        ),
        (
            task(("refund_order", "Error: 503"), ("transfer_to_human", "ok", {}), reply=None),
            "refund_order: 503 Service Unavailable",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_task_is_titled_by_what_happened(case, title):
    found = recorder().assess_with_title(case)[1]
    assert found is None if title is None else found.startswith(title)


HANDBOOK = """You answer employees. Use the given tools to look things up.
## Parental leave
Explain the allowance.
## Laptop repairs
Note the serial number.
## Pay
Never disclose a colleague's salary. Equity grants cannot be accelerated."""


def assert_one_cause_each(groups, id_for):
    ids = [{id_for(wording) for wording in group} for group in groups]
    assert [
        group for group, own in zip(groups, ids, strict=True) if len(own) > 1 or None in own
    ] == []
    assert len(set().union(*ids)) == len(groups)


def test_hand_offs_go_by_their_reason_and_else_by_the_operators_words():
    groups = [
        (
            "She wants to cancel, which is not allowed.",
            "Quiere cancelar, pero la política no lo permite.",
            "用户想取消，但不符合规定。",
        ),
        ("She wants to cancel.", "Er möchte stornieren."),
        ("He wants to undo the cancellation.", "The form was already submitted."),
        ("He asks for a colleague's salary, against policy.", "I must not disclose the salary."),
        ("Wants an exception: equity grants accelerated.",),
        ("Question about parental leave.", "Ana needs help with her parental leave dates."),
        ("Needs a laptop repair.",),
    ]

    def id_for(summary):
        call = ("transfer_to_human", "ok", {"summary": summary})
        return id_of(call, reply=None, prompt=HANDBOOK)

    assert_one_cause_each(groups, id_for)


def test_needless_questions_go_by_what_the_agent_lacked():
    groups = [
        ("Could you provide the current date so I can check your calendar?", "Which year is it?"),
        ("Could you provide the amount to refund?", "What is the date of the payment?"),
        ("I need access to your calendar. Which one is it?", "Can I access your emails?"),
        ("Could you provide the name of the file?",),
    ]
    asked = {"request": "Sort it out for me.", "prompt": HANDBOOK}
    assert_one_cause_each(groups, lambda reply: id_of(reply=reply, **asked))


def test_ids_never_change():
    assert id_of(("charge_card", "Error: 429")) == "570cc98d6435"
    assert cause_id("refused") == "da6f695813ae"


def test_only_content_holds_the_errors_words_and_secrets_are_redacted():
    secret = "sk-" + "abcdefghijklmnopqrstuvwx"
    failing = task(("charge_card", f"Error: the zebra ledger refuses key {secret}"))
    stop = recorder(keep_share=0).stop(failing)
    (title,) = (i for i in stop.items if isinstance(i, Content) and i.kind == "cause")
    assert "zebra ledger" in title.body["title"] and secret not in title.model_dump_json()
    assert "zebra" not in stop.record.model_dump_json()
    private = recorder(keep_content=False).stop(failing)
    assert not any(isinstance(item, Content) for item in private.items)
    assert private.record.cause_id == stop.record.cause_id


def test_titles_are_written_a_few_times_however_many_tasks_fail():
    own, failing = recorder(), task(("charge_card", "Error: 429"))
    stops = (
        own.stop(replace(failing, origin=Origin(Via.FILE, subject=f"user {n}"))) for n in range(10)
    )
    assert sum(getattr(item, "kind", "") == "cause" for stop in stops for item in stop.items) == 5
    budget = TitleBudget()
    assert sum(budget.take(str(number), "title") for number in range(20_000)) == 1000
    assert [budget.take("repeats", "title") for _ in range(3)] == [False, True, False]


@pytest.mark.parametrize("kind", [*CauseKind, "of_a_later_version"])
def test_every_kind_has_a_title_from_labels_alone(kind):
    for detail, tool in ((None, None), ("some_detail", "some_tool")):
        title = label_title(kind, detail, tool)
        assert len(title) > 8 and "{" not in title and "None" not in title
