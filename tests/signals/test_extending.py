import pytest

from sidecar.errors import InputError
from sidecar.signals import SignalSettings, explain
from tests.signals.build import call, read, say, user
from tests.support.shared import ROOT

TASK = (user("Tidy up."), call("delete_file", "ok", path="a.txt"), say("I deleted a.txt."))


def test_the_example_signal_adds_a_finding_a_rule_and_a_version(monkeypatch):
    monkeypatch.setenv("SIDECAR_SIGNALS_CUSTOM", f"{ROOT}/examples/custom_signal.py:blind_write")
    assessment = read(*TASK, settings=SignalSettings.load())
    assert [(finding.kind, finding.step) for finding in assessment.findings] == [("blind_write", 1)]
    assert (assessment.review_triggered, assessment.review_rules) == (True, ["blind_write"])
    assert assessment.signal_versions["blind_write"] == 1
    assert "blind_write" in {line.topic for line in explain(assessment, None)}


@pytest.mark.parametrize("body", ["raise KeyError('hunter2')", "return [99]", "return ['x']"])
def test_a_broken_signal_changes_nothing(tmp_path, caplog, body):
    (tmp_path / "mine.py").write_text(f"def broken(transcript, assessment):\n    {body}\n")
    settings = SignalSettings(custom=[f"{tmp_path}/mine.py:broken"])
    assert read(*TASK, settings=settings) == read(*TASK)
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("CUSTOM", "json", "module:function"),
        ("CUSTOM", "no_such_module:f", "can't load no_such_module"),
        ("CUSTOM", "json:nothing", "no function called nothing"),
        ("CUSTOM", "json:loads,json:loads", "already a signal called loads"),
        ("REVIEW_FINDINGS", "lop", "no finding is called lop"),
        ("STALL_ROUNDS", "0", "greater than or equal to 2"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value, cause):
    monkeypatch.setenv(f"SIDECAR_SIGNALS_{name}", value)
    with pytest.raises(InputError, match=f"SIDECAR_SIGNALS_{name}: .*{cause}"):
        SignalSettings.load()


def test_a_setting_changes_only_the_versions_that_it_can_move():
    usual = read(*TASK).signal_versions
    tuned = read(*TASK, settings=SignalSettings(stall_rounds=7)).signal_versions
    assert [name for name in usual if usual[name] != tuned[name]] == ["stall"]
