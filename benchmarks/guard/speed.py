"""Twenty rules against a simulated history of 200,000 tokens."""

import json
import random
import statistics
import time
from datetime import UTC, datetime

from rich.console import Console
from rich.table import Table

from sidecar.policy import History, policy_from
from sidecar.transcript import Role, Step, ToolCall

CONDITIONS = (
    "size(untrusted_destinations) > 0",
    "size(dictated) > 0",
    'source(args.to) == "prose"',
    'destinations.exists(d, d.like("*@blocked.example"))',
    "args.amount > 500",
    "number(args.amount) < 0",
    'total("refund", "amount") > 1000000',
    'total("refund", "amount", {"order": args.order}) > 500',
    'count("refund") > 1000',
    'count("*") > 5000',
    '!called("lookup_order")',
    'called("close_account", {"order": args.order})',
    'called_since("close_*", "lookup_*")',
    "is_write && refused",
    "withheld > 2",
    "turn > 500",
    "now.getHours() > 23",
    r'args.note.matches("(?i)password|\\d{16}")',
    'request.matches("(?i)wire transfer")',
    'agent == "intern" && length(args.note) > 10',
)
WORDS = ["parcel", "order", "arrived", "late", "the", "a", "customer", "depot", "label", "courier"]


def history(characters: int = 800_000) -> list[Step]:
    """Twenty tasks of twenty calls. Three in four read a record with a long note."""
    rng, steps = random.Random(1), [Step(Role.SYSTEM, "You look after orders.")]
    for number in range(400):
        if number % 20 == 0:
            steps += [Step(Role.ASSISTANT, "The refunds are made.")] if number else []
            steps.append(Step(Role.USER, "Refund the late orders of the next depot."))
        if number % 4 == 3:
            call, result = ToolCall("refund", {"order": f"A{number - 1:04}", "amount": 9}), "Done."
        else:
            note = " ".join(rng.choices(WORDS, k=900))[: characters // 300]
            record = {"order": f"A{number:04}", "email": f"buyer{number}@example.org", "note": note}
            call, result = ToolCall("lookup_order", {"depot": number}), json.dumps(record)
        steps += [Step(Role.ASSISTANT, tool_calls=[call]), Step(Role.TOOL, result)]
    return steps


def report(console: Console) -> bool:
    policy = policy_from({"rules": [{"id": f"r{n}", "when": c} for n, c in enumerate(CONDITIONS)]})
    steps, now = history(), datetime.now(UTC)

    def timed(number: int, given: History | list[Step]) -> float:
        # Each call has values of its own, so no check profits from the one before.
        arguments = {"order": f"A{number:04}", "to": f"buyer{number}@example.org", "amount": 20}
        call = ToolCall(
            "refund", arguments | {"note": "Sorry that the parcel arrived so late again."}
        )
        started = time.process_time()
        verdict = policy.check(call, given, now=now, agent="desk")
        seconds = time.process_time() - started
        assert verdict.allowed, verdict
        return seconds * 1000

    kept = History(steps)
    timed(1, kept)
    runs = {
        "a check, on a history already read": [timed(n, kept) for n in range(0, 400, 4)],
        "reading the history, and a first check": [timed(n, steps) for n in range(0, 80, 4)],
    }
    title = f"CPU ms for {len(CONDITIONS)} rules at 200,000 tokens (simulated)"
    table = Table("", "median", "slowest", title=title, title_justify="left", box=None)
    for name, times in runs.items():
        table.add_row(name, f"{statistics.median(times):.2f}", f"{max(times):.2f}")
    console.print(table)
    return statistics.median(next(iter(runs.values()))) < 1
