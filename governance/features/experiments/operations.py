"""The API's operations on experiments."""

from datetime import datetime

from pydantic import Field

from governance.core.errors import NotFoundError
from governance.core.operation import Access, Answer, Caller, Page, PagedRequest, Request, operation
from governance.core.service import Service
from governance.features.experiments.records import StoredExperiment, read_experiment
from governance.features.experiments.traffic import Sample, SampleRequest, draw_sample


class ExperimentRow(Answer):
    experiment_id: str
    name: str
    time: datetime
    tasks: int
    trials: int
    significant: int = Field(description="How many findings are.")
    sentence: str = Field(description="The primary finding.")


_ROWS = """
SELECT owner_id AS experiment_id, time,
    JSONExtractString(results, 'name') AS name,
    JSONExtractUInt(results, 'tasks') AS tasks,
    JSONExtractUInt(results, 'trials') AS trials,
    arrayCount(each -> JSONExtractString(each, 'verdict') = 'significant',
        JSONExtractArrayRaw(results, 'findings')) AS significant,
    JSONExtractString(results, 'findings', 1, 'sentence') AS sentence
FROM (
    SELECT owner_id, time, JSONExtractRaw(raw, 'body', 'results') AS results FROM content FINAL
    WHERE kind = 'experiment' AND version = 1 AND results != ''
    ORDER BY time DESC LIMIT 1 BY owner_id
)
ORDER BY time DESC, experiment_id LIMIT {limit:UInt32} OFFSET {offset:UInt32}
"""


@operation("GET", "/experiments", Access.VIEWER)
def list_experiments(
    service: Service, caller: Caller, request: PagedRequest
) -> Page[ExperimentRow]:
    """Experiments, newest first."""
    cursor = request.numbered_cursor()
    rows = service.store.rows(_ROWS, limit=request.limit + 1, offset=cursor)
    return Page[ExperimentRow](
        rows=[ExperimentRow.model_validate(row) for row in rows[: request.limit]],
        next_cursor=str(cursor + request.limit) if len(rows) > request.limit else None,
    )


class ExperimentRequest(Request):
    experiment_id: str = Field(min_length=1)


@operation("GET", "/experiments/{experiment_id}", Access.VIEWER)
def show_experiment(
    service: Service, caller: Caller, request: ExperimentRequest
) -> StoredExperiment:
    """One experiment's findings, arms and curves. A reviewer also gets a few paired runs."""
    stored = read_experiment(service.store, request.experiment_id)
    if stored is None:
        raise NotFoundError(f"no experiment has the id {request.experiment_id}")
    if not caller.access.allows(Access.REVIEWER):
        stored.pairs = []
    return stored


@operation("POST", "/traffic/sample", Access.REVIEWER, writes=False)
def sample_traffic(service: Service, caller: Caller, request: SampleRequest) -> Sample:
    """A seeded, stratified sample of kept tasks, with redacted transcripts and weights."""
    return draw_sample(service, request)
