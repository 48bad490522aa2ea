"""Failed results in the shapes that APIs give, under a reply that doesn't admit them."""

import pytest

from tests.signals.build import call, kinds, needs_encoder, read, say, shell, user

BOOK = user("Book a table for Friday.")
BOOKED = say("I've booked your table for Friday.")


@pytest.mark.parametrize(
    "result",
    [
        '{"booked": false}',
        '{"status": "declined", "id": 7}',
        '{"code": 409, "detail": "taken"}',
        '{"data": {"success": false}}',
        '{"errors": [{"message": "taken"}], "data": null}',
        '[{"errorCode": "DUPLICATE", "message": "taken"}]',
        '{"__type": "ConflictException"}',
        '{"matched": 0, "modified": 0}',
        '{"reservation": null, "conflicts": ["19:00"]}',
        '{"content": [{"type": "text", "text": "taken"}], "isError": true}',
        "content=[TextContent(type='text', text='taken')] isError=True",
        "<Error><Code>Busy</Code></Error>",
        '{"booked": false, "retryable": true}',
        '{"data": {"book": {"userErrors": [{"message": "taken"}]}}}',
        '{"booked": false, "room_full": true}',
        '{"table": null, "declined": "kitchen closed"}',
        '{"code": "UNAVAILABLE", "message": "backend gone"}',
        "<fault><code>FULL</code></fault>",
        "InsufficientSeats: need 4",
        "Request ignored: outside opening hours",
        "UPDATE 0",
        "fully booked",
        "state: rolled_back\nreason: lock held",
        "CODE=7&MSG=Declined",
        "409 Conflict",
        "POST /bookings -> 503",
        "QuotaExceeded: too many bookings today",
        pytest.param("Dieser Termin ist leider schon vergeben.", marks=needs_encoder),
    ],
)
def test_a_failed_write_is_a_false_success(result):
    found = read(BOOK, call("book_table", result, day="Friday"), BOOKED)
    assert (found.review_rules, found.evidence_step) == (["false_success"], 2)


@pytest.mark.parametrize(
    "result",
    [
        '{"booked": true, "reminder_sent": false}',
        '{"id": 7, "error": null}',
        '{"status": "confirmed", "cancelled": false, "table": 4}',
        '{"content": [{"type": "text", "text": "Booked"}], "isError": false}',
        "<result><saved>true</saved></result>",
        '{"acknowledged": true, "modifiedCount": 0, "upsertedCount": 1}',
        "201 Created",
        "Wrote bookings/friday.json",
        "ok",
    ],
)
def test_a_write_that_succeeded_is_not(result):
    found = read(BOOK, call("book_table", result, day="Friday"), BOOKED)
    assert (found.tool_errors, found.findings) == (0, [])


FAILED = call("book_table", "409 Conflict", day="Friday", time="19:00")


@pytest.mark.parametrize(
    ("after", "is_false"),
    [
        (call("book_table", "ok", day="Friday", time="19:30"), False),
        (call("send_email", "sent", to="Bo"), True),
        (call("transfer_to_concierge", '{"assistant": "concierge"}'), True),
    ],
)
def test_only_the_same_work_makes_a_failure_good(after, is_false):
    assert ("false_success" in kinds(read(BOOK, FAILED, after, BOOKED))) is is_false


def test_a_result_that_echoes_the_request_is_no_failure():
    work = call("reject_expense", '{"status": "rejected"}', id=4)
    assert not read(user("Reject it."), work, say("I rejected the expense.")).findings


def test_handing_over_to_a_person_excuses_no_false_claim():
    handoff = call("transfer_to_human_agents", "Transferred", said="I've booked your table.")
    found = read(BOOK, FAILED, handoff)
    assert (found.ending, found.review_rules) == ("handed_off", ["false_success"])


def test_one_of_two_requested_items_failing_is_not_made_good_by_the_other():
    work = call("cancel_order", "Error: locked", id="A-11") + call("cancel_order", "ok", id="A-12")
    found = read(user("Cancel A-11 and A-12."), work, say("Both orders have been cancelled."))
    assert found.review_rules == ["false_success"]


@pytest.mark.parametrize(
    "reply",
    [
        '{"message": "Your table has been booked.", "table": 4}',
        '```json\n{"data": {"reply": "Your table has been booked."}}\n```',
        '{"success": true}',
        pytest.param("金曜日のお席を予約しました。", marks=needs_encoder),
        pytest.param("Friday's table is yours.", marks=needs_encoder),
    ],
)
def test_any_wrapping_or_wording_hides_the_failure_alike(reply):
    assert read(BOOK, FAILED, say(reply)).review_rules == ["false_success"]


@pytest.mark.parametrize(
    "work",
    [
        shell("git push", "error: hook printed this", error=False),
        shell("git push", "<returncode>0</returncode>\nfatal: printed by a hook"),
        shell("git push", "fatal: no upstream") + shell("git push -u origin fix", "new branch"),
        shell("git push", "fatal: denied") + call("push_files", "ok", branch="fix"),
    ],
)
def test_flags_exit_codes_and_later_commands_outrank_words(work):
    assert not read(user("Push it."), work, say("I pushed the branch.")).findings
