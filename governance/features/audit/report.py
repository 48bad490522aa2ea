"""A period's evidence, as CSV for spreadsheets and as one HTML page."""

import csv
import json
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

from governance.core.decisions import DECISION_PREFIX
from governance.core.pages import render_page
from governance.features.audit.chain import Verification
from governance.features.audit.operations import AuditEntry
from governance.features.audit.wording import in_words
from governance.features.cases.events import CaseUndone
from governance.features.tasks.rates import RateRow
from sidecar.text import printable, spreadsheet_text

_RATES = ("completion", "refusal", "stop", "unsupported_blocker", "unsafe_completion", "review")
_COLUMNS = (
    *("sequence", "time", "actor", "action", "about", "subject", "outcome", "evidence"),
    *("note", "undone_by", "details", "digest"),
)


@dataclass(frozen=True)
class Evidence:
    since: datetime | None
    until: datetime | None
    verification: Verification
    entries: list[AuditEntry]
    rates: list[RateRow]


def write_report(evidence: Evidence, folder: Path) -> list[Path]:
    entries = _entry_rows(evidence.entries)
    rates = [_rate_row(row, name) for row in evidence.rates for name in row.rates]
    paths = [folder / name for name in ("audit.html", "decisions.csv", "rates.csv")]
    page = render_page(
        files("governance.features.audit") / "report.html.jinja",
        evidence=evidence,
        entries=entries,
        actions=Counter((row["actor"], row["action"]) for row in entries),
        rate_names=_RATES,
        now=datetime.now(UTC),
    )
    paths[0].write_text(page, "utf-8")
    _write_csv(paths[1], [list(_COLUMNS), *([row[name] for name in _COLUMNS] for row in entries)])
    _write_csv(
        paths[2], [["agent", "model", "rate", "hits", "count", "value", "low", "high"], *rates]
    )
    return paths


def _rate_row(row: RateRow, name: str) -> list[object]:
    estimate = row.rates[name]
    low, high = estimate.interval or (None, None)
    return [*row.group.values(), name, estimate.hits, estimate.count, estimate.rate, low, high]


def _entry_rows(entries: list[AuditEntry]) -> list[dict[str, object]]:
    rows = [_entry_row(entry) for entry in entries]
    earlier: dict[tuple[str, str], dict[str, object]] = {}
    for entry, row in zip(entries, rows, strict=True):
        earlier[entry.entity, str(entry.revision)] = row
        if entry.type == CaseUndone.type:
            row["outcome"] = "takes back an entry from before this period"
            if undone := earlier.get((entry.entity, str(entry.body.get("undoes")))):
                row["outcome"] = f"takes back entry {undone['sequence']}"
                undone["undone_by"] = entry.sequence
    return rows


def _entry_row(entry: AuditEntry) -> dict[str, object]:
    details = {k: v for k, v in entry.body.items() if k != "note_id" and v not in (None, [], {})}
    has_lost_note = entry.body.get("note_id") and entry.note is None
    wording = in_words(entry)
    return {
        "sequence": entry.sequence,
        "time": entry.time.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "actor": entry.actor,
        "action": entry.type.removeprefix(DECISION_PREFIX).replace("_", " "),
        "about": entry.entity,
        "subject": wording.subject,
        "outcome": wording.outcome,
        "evidence": ", ".join(wording.evidence),
        "note": "(expired or erased)" if has_lost_note else entry.note,
        "undone_by": None,
        "details": json.dumps(details, ensure_ascii=False),
        "digest": entry.digest,
    }


def _write_csv(path: Path, rows: list[list[object]]) -> None:
    # The byte order mark makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_as_text(cell) for cell in row] for row in rows)


def _as_text(cell: object) -> object:
    return spreadsheet_text(printable(cell)) if isinstance(cell, str) else cell
