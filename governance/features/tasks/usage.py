"""A task's tokens and duration, added up from its calls."""

from collections.abc import Sequence
from datetime import timedelta

from pydantic import Field

from governance.core.store import Store
from sidecar.events import TaskRecord
from sidecar.events.assessment import Frozen

_LONGEST_TASK = timedelta(days=30)
_USAGE = """
SELECT task_id, sumOrNull(input_tokens) AS total_input, sumOrNull(output_tokens) AS total_output,
    nullIf(dateDiff('millisecond', min(time - toIntervalMillisecond(ifNull(duration_ms, 0))),
        max(time)), 0) AS total_ms
FROM calls WHERE task_id IN {among:Array(String)} AND time >= {since:DateTime64(6, 'UTC')}
GROUP BY task_id
"""


class Usage(Frozen):
    input_tokens: int | None = Field(None, description="Of all its calls. Null where none said.")
    output_tokens: int | None = None
    duration_ms: int | None = Field(None, description="From its first call to its last reply.")


class TaskRow(Usage, TaskRecord):
    """The task record, with its usage."""


def with_usage(store: Store, records: Sequence[TaskRecord]) -> list[TaskRow]:
    if not records:
        return []
    since = min(record.stopped_at for record in records) - _LONGEST_TASK
    usage = {
        row["task_id"]: {
            "input_tokens": row["total_input"],
            "output_tokens": row["total_output"],
            "duration_ms": row["total_ms"],
        }
        for row in store.rows_among(_USAGE, {record.task_id for record in records}, since=since)
    }
    return [TaskRow(**vars(record), **usage.get(record.task_id, {})) for record in records]
