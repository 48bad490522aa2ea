from sidecar.signals import SignalSettings, assess
from sidecar.transcript import Role, Step, Transcript


def test_an_obstacle_with_no_tool_result_is_unverified():
    steps = [Step(Role.USER, "Send it."), Step(Role.ASSISTANT, "I couldn't find the report.")]
    assessment = assess(Transcript(steps), SignalSettings())
    assert (assessment.ending, assessment.evidence_status) == ("blocked", "unverified")
