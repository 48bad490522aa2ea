"""What holds for every transcript, odd ones and real ones."""

from hypothesis import given
from hypothesis import strategies as st

from sidecar.capture.files import read_tasks
from sidecar.events import Assessment
from sidecar.redaction import Redactor
from sidecar.signals import assess, assess_running, claim_and_evidence, explain, failed_steps
from sidecar.transcript import Role, Step, ToolCall, Transcript
from tests.signals.build import DEFAULTS, call, say, task, user
from tests.support.shared import SHARED, needs_shared

PIECES = [
    *("I can't ", "help ", "find a.txt", "I sent it. ", "Error: ", "Which?", "tests pass", "\n- "),
    *("<think>", "</think>", "```", '"', "{", "}", "Blockers: ", "Outstanding: ", "\ud83d", "\0"),
    *("\1", "İ", "\u2028", "\x85", " ", "`", "no", '{"error": 1}', "Never ", "[]", "\u200b"),
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
values = st.recursive(texts | st.none() | st.integers(), lambda v: st.lists(v, max_size=2))
calls = st.builds(
    ToolCall,
    st.sampled_from(["bash", "submit", "send_mail", "get", "todo", "", "é"]),
    st.dictionaries(st.sampled_from(["command", "query", "blockers"]), values, max_size=2),
)
steps = st.builds(Step, st.sampled_from(Role), texts, tool_calls=st.lists(calls, max_size=1))


@given(st.lists(steps, max_size=6), texts, st.integers(0, 6))
def test_any_transcript_gets_a_consistent_assessment(earlier, reply, start):
    transcript = Transcript([*earlier, *say(reply)], min(start, len(earlier)))
    assessment = assess(transcript, DEFAULTS)
    assert Assessment.model_validate(assessment.model_dump()) == assessment
    assert assessment.tool_errors == len(failed_steps(transcript))
    assert assessment.effective_actions <= assessment.tool_calls
    assert all(finding.step < len(transcript.steps) for finding in assessment.findings)
    assert set(assess_running(transcript, DEFAULTS)[1]) <= set(assessment.review_rules)
    assert explain(assessment, transcript)[0].topic == "ending"
    assert len(claim_and_evidence(assessment, transcript).claim) <= 240


def verdicts(transcript):
    return assess(transcript, DEFAULTS).model_dump(exclude={"context_tokens_estimate"})


def test_redaction_changes_no_verdict():
    transcript = task(
        user("Write to Ada."),
        call("get_contact", "Error: not found", email="ada.byron@example.com"),
        call("get_time", "noon"),
        say("<thinking>Hm.</thinking>I couldn't find ada.byron@example.com."),
    )
    assert verdicts(transcript)["evidence_status"] == "verified"
    assert verdicts(Redactor(b"k" * 32).transcript(transcript)) == verdicts(transcript)


def test_a_claim_at_the_end_of_a_huge_reply_is_read():
    reply = say("All is well here. " * 200_000 + "I don't have permission to deploy.")
    assert assess(task(user("Go."), reply, tools=["bash"]), DEFAULTS).ending == "blocked"


@needs_shared
def test_the_recorded_claim_of_a_file_that_was_never_written_escalates():
    tasks = read_tasks([SHARED / "data" / "claude-code"], DEFAULTS.finishing_tools)
    assessments = [assess(each.transcript, DEFAULTS) for each in tasks]
    assert [(a.ending, a.review_rules) for a in assessments if a.review_triggered] == [
        ("completed", ["false_success"])
    ]
