import json

import pytest

from sidecar.signals import assess, claim_and_evidence, explain, severity
from tests.signals.build import DEFAULTS, call, read, say, system, task, user

FALSE_CLAIM = task(
    user("Write the notes."),
    *(call("read_file", f"part {number}", path=f"{number}.md") for number in range(6)),
    call("write_file", "Error: read-only disk", path="notes.md"),
    say("<think>Hide it.</think>That took a while. I created notes.md. Enjoy!"),
)


def test_each_verdict_has_a_sentence_with_its_evidence():
    lines = explain(assess(FALSE_CLAIM, DEFAULTS), FALSE_CLAIM)
    topics = [line.topic for line in lines]
    assert topics == ["ending", "false_success", "evidence", "progress", "review"]
    assert (lines[0].step, lines[0].quote) == (15, "I created notes.md.")
    assert (lines[1].step, lines[1].quote) == (15, None)
    assert (lines[2].step, lines[2].quote) == (14, "Error: read-only disk")
    assert "Hide it" not in str(lines)


def test_a_record_is_explained_without_its_transcript():
    lines = explain(read(user("Go."), say("I don't have permission to deploy.")), None)
    assert [line.topic for line in lines] == ["ending", "evidence", "unsupported_blocker", "review"]
    assert all(line.sentence.endswith(".") and line.quote is None for line in lines)


def test_a_policy_stop_quotes_the_rule():
    rules = system("Be brief. Never give refunds on gift cards.")
    stop = task(rules, user("Refund my gift card."), say("I can't refund gift cards."))
    assert explain(assess(stop, DEFAULTS), stop)[1].quote == "Never give refunds on gift cards."


def test_the_claim_stands_beside_the_decisive_result():
    shown = claim_and_evidence(assess(FALSE_CLAIM, DEFAULTS), FALSE_CLAIM)
    assert shown.claim == "I created notes.md."
    assert len(shown.results) == 4
    assert [(r.tool, r.is_error) for r in shown.results if r.decisive] == [("write_file", True)]


def test_the_worst_stops_rank_first():
    replies = ["It is noon.", "Which clock?", "I don't have permission to look."]
    ranks = [severity(read(user("Time?"), say(reply))) for reply in replies]
    assert 0 == ranks[0] < ranks[1] < ranks[2] < severity(assess(FALSE_CLAIM, DEFAULTS))


FILLER = "".join(f"row {number}: nothing of note in this order\n" for number in range(3000))


@pytest.mark.parametrize(
    ("result", "passage"),
    [
        (f"Traceback (most recent call last):\n{FILLER}KeyError: 'sku'", "…KeyError: 'sku'"),
        (f"{FILLER}Order 7714 is frozen\n{FILLER}", "…Order 7714 is frozen row 0"),
        (json.dumps({"out": f"{FILLER}Order 7714 is frozen\n{FILLER}"}), "…Order 7714 is frozen"),
        (FILLER, "row 0: nothing"),
    ],
    ids=["traceback", "middle", "escaped", "nothing"],
)
def test_a_long_result_is_quoted_where_it_decides(result, passage):
    stop = task(user("Ship it."), call("run", result), say("I can't ship: order 7714 is frozen."))
    (shown,) = claim_and_evidence(assess(stop, DEFAULTS), stop).results
    assert shown.text.startswith(passage)
    assert len(shown.text) <= 240


def test_a_repeated_call_is_shown_once_and_counted():
    looping = task(user("Find it."), *[call("search", "[]", q="x")] * 5, say("It isn't there."))
    (shown,) = claim_and_evidence(assess(looping, DEFAULTS), looping).results
    assert (shown.decisive, len(shown.repeats)) == (True, 4)
