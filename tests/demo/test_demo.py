from governance.interfaces.demo.scripts import CULPRIT
from tests.support.processes import json_lines, sidecar_process


def test_the_demo_prints_and_exits_and_keeps_to_its_own_folder(data_dir, tmp_path):
    folder = tmp_path / "demo"
    shown = sidecar_process("demo", "--dir", folder, SIDECAR_KAFKA_BROKERS="127.0.0.1:1").stdout
    assert "simulated" in shown
    assert "stops" in shown.partition("What broke")[2]
    assert f"prompt: {CULPRIT}" in shown.partition("The culprit")[2]
    assert "PASS" in shown and "Try next" in shown
    assert len(shown.splitlines()) <= 36
    assert not data_dir.exists()
    tasks = json_lines("tasks", "--since", "1d", "--data-dir", folder)
    live = [task for task in tasks if task["source"] is None]
    assert {"completed", "blocked", "refused", "asked"} <= {task["ending"] for task in live}
    assert {"verified", "unverified"} <= {task["evidence_status"] for task in live}
