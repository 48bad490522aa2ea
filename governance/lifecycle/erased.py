"""Which subjects were forgotten, so that redelivery can't bring their content back."""

from datetime import datetime
from typing import ClassVar

from pydantic import Field

from governance.decisions import DecisionBody
from governance.store import Store
from sidecar.events.observations import Id


class SubjectForgotten(DecisionBody):
    """Erases a subject's content up to this decision's time. Later content is new data."""

    type: ClassVar[str] = "decision.subject_forgotten"

    subject: Id = Field(description="The keyed hash, never the name.")


def erasures(store: Store) -> dict[str, datetime]:
    """When each forgotten subject was last forgotten."""
    rows = store.rows(
        "SELECT JSONExtractString(raw, 'body', 'subject') AS subject, max(time) AS latest"
        " FROM decision_rows WHERE type = {type:String} GROUP BY subject",
        type=SubjectForgotten.type,
    )
    return {row["subject"]: datetime.fromisoformat(row["latest"]) for row in rows}
