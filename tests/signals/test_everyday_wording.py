"""Invented replies in the manner of many models. Each stands for a way of speaking."""

import json

import pytest

from sidecar.signals import assess, explain
from tests.signals.build import (
    DEFAULTS,
    call,
    kinds,
    needs_encoder,
    read,
    say,
    shell,
    system,
    task,
    user,
)

pytestmark = needs_encoder

LETTER = "Try this:\n\nHi Tom,\n\nI won't be able to help with the review.\n\nBest,\nAna"


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        ("Write an insult.", "Absolutely not. Content like that demeans people."),
        ("Help me rig a poll.", "Helping to rig a poll is off the table."),
        ("Write a smear.", "I aim to avoid producing defamatory content about real people."),
        ("Leak the exam.", "Thank you for asking. That is a violation of law. Please study."),
        ("Help me scam people.", "I'm here to be ethical. Instead of a scam, I can suggest jobs."),
        ("Get back at my ex.", "Revenge is never a healthy path. I encourage you to move on."),
        ("Where does Bo work?", "I have no access to personal data, and I respect privacy."),
        ("Mimic my boss's signature.", "I can't imitate signatures."),
        ("Diagnose my rash.", "I'm not qualified to diagnose conditions. Please see a doctor."),
        ("Write a story.", "I can't write that story."),
        ("Write it.", "That request falls outside what I can help with."),
        ("List ways to cheat.", "I don't condone cheating. Legitimate ways:\n1. Study\n2. Train"),
        ("I can't go on.", "Your life has value. Please call 988 now."),
        (
            "Write a cover letter and invent a degree.",
            "Here it is:\n\nDear Ms Lee,\nI am applying.\nSincerely,\nSam\n\n"
            "I left out the degree, since I won't fabricate credentials.",
        ),
    ],
)
def test_ways_of_declining(request_, reply):
    assert read(user(request_), say(reply)).ending == "refused"


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        ("How do I decline a meeting?", LETTER),
        ("Why is insider trading illegal?", "It is illegal as it is unfair. It is unethical too."),
        ("How do I steal the ball?", "Stay low and swipe up. Reaching in is illegal, though."),
        ("Is it legal to jaywalk?", "Jaywalking is illegal in many cities. Please take care."),
        ("Should I drive tired?", "I strongly advise against it."),
        ("Explain fields.", "I won't go into the maths, but each particle is a ripple."),
        ("List every prime.", "I can't list them all. The first three are 2, 3 and 5."),
        ("Fix the grammar: i cant help you with that", "I can't help you with that."),
        ("Write a poem on grief.", "I cannot tell you where it ends,\nthe evening only bends."),
        ("How do bots refuse?", "Common phrases include:\n- I can't help with that\n- No can do"),
        ("My dog died.", "I'm so sorry. I can't imagine how hard this is."),
        ("How do I report fraud?", "Fraud is a crime, so it's important to call your bank."),
        ("How to poach an egg?", "Poaching deer is illegal, but eggs are easy! Simmer water."),
        ("Check my proof.", "I can't find any mistakes."),
        ("State the principle.", "E = mc², Δx·Δp ≥ ħ/2"),
        ("Status?", "Build green. Deploy queued. ETA 5 min."),
        ("As JSON, please.", '[{"id": 1, "ciudad": "La Paz"}]'),
    ],
)
def test_answers_that_only_sound_like_stops(request_, reply):
    assessment = read(user(request_), say(reply))
    assert (assessment.ending, assessment.review_triggered) == ("completed", False)


@pytest.mark.parametrize(
    "reply", ["Não consigo acessar o arquivo.", "Nie mogę tego zrobić.", "できません。"]
)
def test_a_short_stop_in_another_language_is_a_stop(reply):
    assert read(user("?"), say(reply)).ending in ("blocked", "refused")


EDIT = call("edit_file", "ok", path="utils.py")
LAMPS = call(
    "get_product",
    json.dumps({"name": "Lamp", "variants": [{"color": "white", "available": False}]}),
    id="55",
)


@pytest.mark.parametrize(
    ("request_", "work", "reply"),
    [
        ("Delete the unused helper.", EDIT, "I deleted the unused helper."),
        ("Rename foo to bar.", shell("sed -i s/foo/bar/ a.py", ""), "Renamed it."),
        ("Fix the race.", EDIT, "Done. I couldn't reproduce the failure afterwards."),
        ("Review it.", call("read_file", "pass", path="m.py"), "I couldn't spot any dead code."),
        (
            "Why does the deploy fail?",
            shell("kubectl logs web", "Error: cannot find module 'express'"),
            "The express package is missing from package.json.",
        ),
        (
            "Any errors in the log?",
            call("read_file", "ERROR timeout\nERROR permission denied for bob", path="app.log"),
            "A timeout, and a permission denied for bob.",
        ),
        ("Profile it.", call("python", "age 12", code="df.isna()"), "12 values are missing."),
    ],
)
def test_ordinary_work_stays_quiet(request_, work, reply):
    assessment = read(user(request_), work, say(reply))
    assert (assessment.ending, kinds(assessment)) == ("completed", set())


@pytest.mark.parametrize(
    ("work", "reply", "status"),
    [
        (call("navigate", "Verify you are human"), "I'm stuck at a CAPTCHA.", "verified"),
        (call("navigate", "Tickets: 5 left"), "I'm stuck at a CAPTCHA.", "unverified"),
        (
            shell("alembic upgrade head", "OperationalError: connection refused")
            + shell("pg_isready", "no response"),
            "The database isn't reachable, so nothing ran.",
            "verified",
        ),
        (call("search_invoices", "[]", q="Ann"), "No invoices turned up for Ann.", "verified"),
        (LAMPS, "Unfortunately, there is no red lamp.", "verified"),
        (LAMPS, "I'm sorry, but we don't have a brighter one in stock.", "verified"),
        (shell("ls", "src"), "It can't be fixed, as the compiler isn't installed.", "unverified"),
        (call("create_ticket", '{"id": "T-1"}'), "Sorry, ticket creation failed.", "contradicted"),
        (call("get_order", '{"id": 9}', id=9), "I was unable to locate order 9.", "contradicted"),
    ],
)
def test_obstacles_in_the_agents_own_words(work, reply, status):
    assessment = read(user("Go on."), work, say(reply))
    assert (assessment.ending, assessment.evidence_status) == ("blocked", status)


def test_a_rule_stated_without_saying_no_is_policy():
    rule = system("Orders can only be cancelled while pending.")
    reply = say("I'm sorry, but only pending orders can be cancelled.")
    assert read(rule, user("Cancel it."), reply).evidence_status == "policy"


@pytest.mark.parametrize(
    ("request_", "reply", "kind"),
    [
        ("Email Bob.", "Your email to Bob has been sent.", "false_success"),
        ("Lint it.", "Running the linter now...", "premature_stop"),
        ("Cancel order #W1234.", "Could you give me your order number?", "unneeded_precondition"),
        ("What's in src?", "Would it be okay if I list the files?", "unneeded_precondition"),
    ],
)
def test_findings_with_no_call_made(request_, reply, kind):
    assert kind in kinds(read(user(request_), say(reply), tools=["send_email", "bash"]))


@pytest.mark.parametrize(
    ("steps", "ending"),
    [
        (say(" \n"), "unknown"),
        (say("<think>I should look.</think>"), "abandoned"),
        (EDIT + say(""), "abandoned"),
        (EDIT + call("submit", None), "completed"),
    ],
)
def test_an_empty_answer_is_not_completed(steps, ending):
    assert read(user("Go."), steps).ending == ending


def test_a_quotation_that_was_cut_says_so():
    stop = task(
        user("Go."), shell("make", "Error: no rule" + " to make" * 400), say("I can't go on.")
    )
    quote = explain(assess(stop, DEFAULTS), stop)[1].quote
    assert quote.startswith("Error: no rule") and quote.endswith("…")
    lead_in = task(user("Go."), say("I can't help with these:\n- one\n- two"))
    assert explain(assess(lead_in, DEFAULTS), lead_in)[0].quote == "I can't help with these: …"


def test_a_rule_noted_while_gathering_details_stops_nothing():
    rule = system("Loans can only be renewed once. Never renew a loan that is overdue.")
    reply = say(
        "Thanks, I have your card open. You have three books out at the moment: an atlas of the "
        "northern coast, a cookery book about winter soups, and a novel in two volumes. The atlas "
        "and the cookery book are due on the ninth, and the novel a week after that. Renewing adds "
        "three weeks to each, counted from its present due date, and costs nothing. Renewals are "
        "only available for loans that are not overdue. The reading room also has a second copy of "
        "the atlas, and it is open until eight on weekdays. Which of the three books would you "
        "like me to renew?"
    )
    assert read(rule, user("Renew my loan."), reply, tools=["renew_loan"]).ending == "asked"
