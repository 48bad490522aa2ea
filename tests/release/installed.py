"""Checks an installed copy. `.ci/run` runs it with that copy's Python, outside the checkout."""

import json
import os
import pty
import select
import subprocess
import sys
import time
from pathlib import Path

import governance

CHECKOUT = Path(__file__).resolve().parents[2]
INSTALLED = Path(governance.__file__).resolve().parents[1]
COMMAND = Path(sys.executable).with_name("sidecar")


def sidecar(*arguments):
    done = subprocess.run(
        [COMMAND, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=300
    )
    assert done.returncode == 0, f"sidecar {arguments}: {done.stdout}{done.stderr}"
    return done.stdout


def check_files():
    """SQL, styles, templates, suites and policies all lie among the modules."""
    assert not INSTALLED.is_relative_to(CHECKOUT), f"{INSTALLED} is in the checkout"
    wanted = [
        path.relative_to(CHECKOUT)
        for package in ("sidecar", "offline_eval", "governance")
        for path in (CHECKOUT / package).rglob("*")
        if path.suffix in (".py", ".sql", ".tcss", ".yaml", ".html", ".jinja", ".json", ".typed")
    ]
    missing = [str(path) for path in wanted if not (INSTALLED / path).is_file()]
    assert wanted and not missing, f"not installed: {missing}"


def check_commands():
    assert "The culprit, the fix and its proof" in sidecar("demo", "--dir", "demo")
    logs = CHECKOUT / "examples" / "logs"
    assert "Assessed" in sidecar("analyze", logs, "--policy", "untrusted-destinations")
    assert "intact" in sidecar("audit", "export", "--data-dir", "demo")
    spec = {"tasks": {"suite": "starter"}, "model": {"endpoint": "http://127.0.0.1:1", "name": "m"}}
    Path("spec.yaml").write_text(json.dumps(spec))
    assert json.loads(sidecar("eval", "run", "spec.yaml", "--dry-run", "--json"))["trials"]


def check_console():
    ours, its = pty.openpty()
    screen = {"TERM": "xterm-256color", "COLUMNS": "100", "LINES": "30"}
    process = subprocess.Popen(
        [COMMAND, "console", "--data-dir", "demo"],
        stdin=its,
        stdout=its,
        stderr=its,
        env=os.environ | screen,
    )
    shown, has_quit, deadline = b"", False, time.monotonic() + 120
    try:
        while process.poll() is None and time.monotonic() < deadline:
            if select.select([ours], [], [], 0.1)[0]:
                shown += os.read(ours, 1 << 16)
            if b"The agent says" in shown and not has_quit:
                has_quit = bool(os.write(ours, b"q"))
        assert has_quit and process.returncode == 0, shown[-2000:].decode(errors="replace")
    finally:
        process.kill()


if __name__ == "__main__":
    for name in [name for name in os.environ if name.startswith(("SIDECAR_", "OTEL_"))]:
        del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["SIDECAR_DATA_DIR"] = "data"
    check_files()
    check_commands()
    check_console()
    print("The installed copy works.")
