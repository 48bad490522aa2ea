"""Reading cases from the store."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from governance.core.errors import only_match
from governance.core.store import Store
from governance.features.alerts.incidents import IncidentRecord
from governance.features.cases.events import CaseSnapshot, CauseLabels
from sidecar.events import stable_id

SHORT_ID = 8

_SELECT = "SELECT case_id, revision, updated_at, standing FROM cases WHERE "


@dataclass(frozen=True)
class CaseRecord:
    id: str
    revision: int
    updated_at: datetime
    snapshot: CaseSnapshot


def _record(row: dict[str, Any]) -> CaseRecord:
    snapshot = CaseSnapshot.model_validate_json(row["standing"])
    updated_at = datetime.fromisoformat(row["updated_at"])
    return CaseRecord(row["case_id"], row["revision"], updated_at, snapshot)


def cause_labels(row: dict[str, Any]) -> CauseLabels | None:
    names = CauseLabels.model_fields
    labels = {name: row[f"cause_{name}"] or None for name in names}
    return CauseLabels(**labels) if row["cause_id"] else None


def incident_case_id(incident: IncidentRecord) -> str:
    """Derived from the incident's first facts, so that a recurrence finds the same case."""
    first = incident.decisions[0].body
    lead = first["shifts"][0] if first["shifts"] else {}
    slice_ = (lead.get(name) for name in ("metric", "direction", "category"))
    return stable_id("incident", first["kind"], first["agent"], *slice_)


def records_of(store: Store, case_ids: Iterable[str]) -> dict[str, CaseRecord]:
    rows = store.rows_among(_SELECT + "case_id IN {among:Array(String)}", case_ids)
    return {row["case_id"]: _record(row) for row in rows}


def find_case(store: Store, id_prefix: str) -> CaseRecord:
    rows = store.rows(_SELECT + "startsWith(case_id, {id:String}) LIMIT 2", id=id_prefix)
    return _record(only_match(rows, "case", id_prefix))


def followers_of(store: Store, lead: CaseRecord) -> list[CaseRecord]:
    """The cases that it holds. One that joined an alert and has recurred is on its own again."""
    joined = records_of(store, lead.snapshot.joined).values()
    return [each for each in joined if each.snapshot.joined_to == lead.id]
