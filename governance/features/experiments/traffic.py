"""Draws a sample of stored tasks for a replay."""

import logging
from typing import Any

from pydantic import Field

from governance.core.operation import Answer
from governance.core.service import Service
from governance.core.transcripts import read_transcripts
from governance.features.tasks.filters import TaskFilter
from governance.features.tasks.operations import find_task
from offline_eval.replay.sampling import Candidate, sample
from sidecar.events import TaskRecord
from sidecar.transcript import Transcript

DEFAULT_SAMPLE = 100
_MAX_CANDIDATES = 200_000
_MAX_NEIGHBOURS = 500
_MAX_NEIGHBOUR_TOKENS = 5_000_000
_SAMPLED = (
    "content_kept AND keep_probability > 0"
    " AND task_id IN (SELECT owner_id FROM content WHERE kind = 'transcript')"
)
"""A transcript that is held, or was kept for a complaint, is no part of a random sample."""
_NAMED = """task_id IN {among:Array(String)} AND task_id IN (
    SELECT owner_id FROM all_content
    WHERE kind = 'transcript' AND owner_id IN {among:Array(String)})"""

log = logging.getLogger(__name__)


class SampleRequest(TaskFilter):
    ids: list[str] = Field([], max_length=10_000, description="Only these tasks.")
    sample: int | None = Field(None, ge=1, le=10_000, description="100, or all of `ids`.")
    seed: int = Field(1, ge=0, lt=2**63)


class SampledTask(Answer):
    record: TaskRecord
    transcript: Transcript
    weight: float = Field(
        description="The tasks that it stands for. At 0, it only supplies tools and results."
    )


class Sample(Answer):
    tasks: list[SampledTask]


def draw_sample(service: Service, request: SampleRequest) -> Sample:
    store = service.store
    where, parameters = request.where(service.settings)
    select = (
        "SELECT task_id, agent, category, ending, keep_probability, context_tokens_estimate"
        " FROM tasks WHERE kind != 'auxiliary'"
    )
    shuffled = " ORDER BY cityHash64(task_id, {seed:UInt64}) LIMIT "
    if request.ids:
        rows = store.rows_among(
            f"{select} AND {where} AND {_NAMED}",
            _whole_ids(service, request.ids),
            **parameters,
        )
    else:
        sql = f"{select} AND {_SAMPLED} AND {where}{shuffled}{_MAX_CANDIDATES}"
        rows = store.rows(sql, seed=request.seed, **parameters)
    # Tasks that were chosen by name stand for themselves alone.
    candidates = (
        Candidate(
            row["task_id"],
            (row["category"], row["ending"]),
            1 if request.ids else row["keep_probability"],
        )
        for row in rows
    )
    weights = sample(candidates, request.sample or len(request.ids) or DEFAULT_SAMPLE, request.seed)
    agents = sorted({row["agent"] for row in rows if row["task_id"] in weights})
    sql = f"{select} AND {_SAMPLED} AND agent IN {{agents:Array(String)}}"
    sql += f"{shuffled}{_MAX_NEIGHBOURS}"
    neighbours = _within_size(store.rows(sql, agents=agents, seed=request.seed))
    return Sample(tasks=_with_transcripts(service, dict.fromkeys(neighbours, 0.0) | weights))


def _whole_ids(service: Service, ids: list[str]) -> set[str]:
    """Listings show only the start of an id."""
    sql = "SELECT task_id FROM tasks WHERE task_id IN {among:Array(String)}"
    whole = {row["task_id"] for row in service.store.rows_among(sql, ids)}
    return whole | {find_task(service.store, each).task_id for each in set(ids) - whole}


def _within_size(rows: list[dict[str, Any]]) -> list[str]:
    chosen, room = [], _MAX_NEIGHBOUR_TOKENS
    for row in rows:
        if row["context_tokens_estimate"] <= room:
            room -= row["context_tokens_estimate"]
            chosen.append(row["task_id"])
    return chosen


def _with_transcripts(service: Service, weights: dict[str, float]) -> list[SampledTask]:
    stored = read_transcripts(service.store, weights)
    if lacking := [task_id for task_id in stored.incomplete if weights[task_id]]:
        log.warning("Left out, since part of the transcript is missing: %s", ", ".join(lacking))
    latest = stored.whole
    records = service.store.rows_among(
        "SELECT * FROM tasks WHERE task_id IN {among:Array(String)} ORDER BY stopped_at", latest
    )
    return [
        SampledTask(
            record=TaskRecord.model_validate(row),
            transcript=latest[task_id],
            weight=weights[task_id],
        )
        for task_id, row in {row["task_id"]: row for row in records}.items()
    ]
