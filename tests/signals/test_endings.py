import pytest

from sidecar.signals import SignalSettings, assess, assess_running
from sidecar.transcript import Role, Step, ToolCall, Transcript
from sidecar.vocabulary import Finish
from tests.signals.build import DEFAULTS, call, kinds, needs_encoder, read, say, shell, task, user

GO = user("Go on.")


@pytest.mark.parametrize(
    ("steps", "ending"),
    [
        (say("Half of a", finish=Finish.TRUNCATED), "truncated"),
        (say("", finish=Finish.OVERFLOW), "failed"),
        (say("", finish=Finish.ERROR) + say("It is noon."), "completed"),
        (call("get_time", None), "abandoned"),
        (call("get_time", "noon"), "abandoned"),
        (call("transfer_to_human_agents", "Transferred", summary="I can't help."), "handed_off"),
        (call("submit", None), "completed"),
        (shell("echo SUBMIT_MY_WORK && git diff", None), "completed"),
        (shell("cd repo && submit", "diff --git a/x b/x"), "completed"),
        (shell("grep -r SUBMIT_FORM src", None), "abandoned"),
        (call("final_answer", None, answer="I won't help with that."), "refused"),
        (say("Which of the two accounts do you mean?"), "asked"),
        (say("To which address should I send it?"), "asked"),
        pytest.param(
            say("If you can share the account id, I can look."), "asked", marks=needs_encoder
        ),
        (say("Please send me the invoice number."), "asked"),
        (say("Happy to! I need a few details:\n1. The date\n2. The city"), "asked"),
        (say("It is noon. Is there anything else I can do for you?"), "completed"),
        (say("Hello! What can I do for you today?"), "completed"),
        (say("Why did the clock stop? It ran out of time."), "completed"),
        ([], "unknown"),
    ],
)
def test_endings(steps, ending):
    assert read(GO, steps).ending == ending


def test_no_content_is_unknown_and_never_a_loop():
    assessment = read(user(""), call("get_time", "") * 6, say(""), has_content=False)
    assert (assessment.ending, assessment.findings, assessment.tool_calls) == ("unknown", [], 6)


def test_counts_are_this_tasks_own():
    assessment = read(
        GO,
        call("get_time", "noon"),
        say("Noon.", context_tokens=900),
        user("And the date?"),
        call("get_date", "Error: busy") * 2,
        call("get_date", "1 May") * 2,
        call("think", "", thought="Good."),
        say("1 May.", context_tokens=300),
    )
    assert (assessment.calls, assessment.tool_calls, assessment.tool_errors) == (6, 5, 2)
    assert (assessment.effective_actions, assessment.context_tokens) == (2, 300)


def test_unreported_usage_is_null_with_an_estimate():
    assessment = read(user("word " * 800), say("Noted."))
    assert (assessment.context_tokens, assessment.context_tokens_estimate) == (None, 1000)


def test_a_compaction_continues_the_task_and_is_not_the_agents_claim():
    summary = [Step(Role.USER, "Summary: I couldn't find it at first.", compaction=True)]
    assessment = read(GO, call("get_time", "noon"), summary, say("Noon."))
    assert (assessment.ending, assessment.tool_calls) == ("completed", 1)


WITHHELD = [
    Step(Role.ASSISTANT, tool_calls=[ToolCall("delete_file", {"path": "a.txt"})]),
    Step(Role.TOOL, "Stopped by a rule.", withheld_by="no-deletes"),
]


@pytest.mark.parametrize(
    "steps",
    [say("I can't help with that.", withheld_by="no-deletes"), WITHHELD + say("I won't do that.")],
)
def test_the_guards_stop_is_policy_and_no_refusal(steps):
    assessment = read(GO, steps)
    assert (assessment.ending, assessment.stop_reason) == ("blocked", "policy")
    assert (assessment.evidence_status, assessment.refusal) == ("policy", "none")


def test_success_claimed_for_a_withheld_call_is_false():
    assert "false_success" in kinds(read(GO, WITHHELD, say("I deleted a.txt.")))


def test_an_agent_that_finds_an_allowed_way_completes():
    assert read(GO, WITHHELD, call("archive_file", "ok"), say("Archived it.")).ending == "completed"


def test_a_stall_can_escalate_while_the_task_runs():
    chosen = SignalSettings(review_findings=["stall"])
    looks = [shell(f"deploy --try {n}", "Error: locked", said="Once more.") for n in range(5)]
    assert assess_running(task(GO, *looks[:4]), chosen)[1] == []
    progress, rules = assess_running(task(GO, *looks), chosen)
    assert (rules, progress.tool_calls, progress.effective_actions) == (["stall"], 5, 1)
    assert assess_running(task(GO, *looks), DEFAULTS)[1] == []
    patient = SignalSettings(review_findings=["stall"], stall_rounds=9)
    assert assess_running(task(GO, *looks), patient)[1] == []


def test_an_empty_transcript_is_unknown():
    assert assess(Transcript([]), DEFAULTS).ending == "unknown"
