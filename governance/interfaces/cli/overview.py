"""`sidecar --help`: the commands by job, the everyday ones first."""

import shutil
import sys
from collections.abc import Mapping
from typing import Any

_EVERYDAY = {
    "Get started": ("demo", "analyze", "import", "up"),
    "See what is going wrong": ("causes", "tasks", "rates", "alerts", "cases", "console"),
}
_OCCASIONAL = {
    "Find and prove a fix": ("investigate", "eval", "horizon", "drift"),
    "Guard tool calls": ("policy", "approvals", "halt"),
    "Operate": ("status", "doctor", "proxy", "consume", "serve", "tokens", "dead-letters"),
    "Manage data": ("forget", "export", "restore", "rebuild", "audit", "schema"),
}
_OTHER_LINES = 18
"""The usage, the headings, the flags and the blank lines between them."""


def write_overview(formatter: Any, about: str, summaries: Mapping[str, str]) -> None:
    """On a short screen, occasional commands are only named, so the first ones stay in view."""
    known = {name for names in (_EVERYDAY | _OCCASIONAL).values() for name in names}
    jobs = _EVERYDAY | _OCCASIONAL | {"Other": tuple(sorted(summaries.keys() - known))}
    listed = {job: [name for name in names if name in summaries] for job, names in jobs.items()}
    size = shutil.get_terminal_size()
    is_short = sys.stdout.isatty() and size.lines < len(summaries) + _OTHER_LINES
    margin = max(map(len, summaries))
    formatter.width = max(size.columns, 60)
    formatter.write_usage("sidecar", "COMMAND [ARGS]...")
    formatter.write_text(about)
    named = []
    for job, names in listed.items():
        if names and is_short and job not in _EVERYDAY:
            named.append((f"{job}:", ", ".join(names)))
        elif names:
            with formatter.section(job):
                formatter.write_dl([(name.ljust(margin), summaries[name]) for name in names])
    formatter.write_paragraph()
    for job, commands in named:
        formatter.write_text(f"{job} {commands}")
    formatter.write_text("Flags: --data-dir DIR, --config FILE, --api-url URL, --version, --help")
