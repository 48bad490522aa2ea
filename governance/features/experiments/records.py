"""Converts an experiment's results to events and content records, and back."""

from contextlib import suppress
from pathlib import Path

from pydantic import Field, ValidationError

from governance.core.operation import Answer
from governance.core.store import Store
from offline_eval.analysis.schemas import PairedRuns, Results
from sidecar.events import Content, ExperimentResult, new_event, stable_id
from sidecar.events.assessment import MAX_LABEL_LENGTH
from sidecar.parsing import as_dict, parse_json
from sidecar.recording import Item


class StoredExperiment(Answer):
    folder: str = Field(description="On the machine that ran it.")
    results: Results
    pairs: list[PairedRuns] = []


def result_events(results: Results) -> list[Item]:
    """The ids are deterministic, so publishing the same results twice counts once."""
    events: list[Item] = []
    for finding in results.findings:
        if finding.control_mean is not None and finding.treatment_mean is not None:
            body = ExperimentResult(
                experiment_id=results.id,
                name=results.name,
                metric=finding.metric,
                control=finding.control[:MAX_LABEL_LENGTH],
                treatment=finding.treatment[:MAX_LABEL_LENGTH],
                tasks=finding.tasks,
                control_mean=finding.control_mean,
                treatment_mean=finding.treatment_mean,
                difference_interval=finding.difference_interval,
                p_value=finding.adjusted_p_value,
                significant=finding.significant,
            )
            identity = (finding.metric, finding.control, finding.treatment, results.trials)
            events.append(new_event(body, results.time, results.id, *identity))
    return events + _left_for_review(results)


def _left_for_review(results: Results) -> list[Item]:
    """Trajectories that nothing could decide are a finding, and so open a case."""
    if not (results.simulation and results.simulation.left_for_review):
        return []
    body = ExperimentResult(
        experiment_id=results.id,
        name=results.name,
        metric="left_for_review",
        control="none",
        treatment="this run",
        tasks=results.trials,
        control_mean=0,
        treatment_mean=results.simulation.left_for_review / results.trials,
        significant=True,
    )
    return [new_event(body, results.time, results.id, body.metric, results.trials)]


def result_content(results: Results, pairs: list[PairedRuns], folder: Path) -> list[Item]:
    """Each pair is a record of its own, under its subject, so that erasure takes only that."""

    def content(name: object, subject: str | None, **body: object) -> Content:
        return Content(
            id=stable_id("experiment", results.id, name),
            kind="experiment",
            owner_id=results.id,
            subject=subject,
            time=results.time,
            body=body,
        )

    return [
        content("results", None, folder=str(folder), results=results.model_dump(mode="json")),
        *(
            content(
                n, pair.subject, rank=n, pair=pair.model_dump(mode="json", exclude_defaults=True)
            )
            for n, pair in enumerate(pairs)
        ),
    ]


def read_experiment(store: Store, experiment_id: str) -> StoredExperiment | None:
    rows = store.rows(
        "SELECT raw, time FROM content FINAL WHERE kind = 'experiment' AND version = 1"
        " AND owner_id = {id:String} ORDER BY time DESC",
        id=experiment_id,
    )
    bodies = [
        as_dict(parse_json(row["raw"])["body"]) for row in rows if row["time"] == rows[0]["time"]
    ]
    # Whatever can write to the spool can write content of any shape.
    with suppress(ValidationError, KeyError, TypeError, StopIteration):
        summary = next(body for body in bodies if "results" in body)
        pairs = sorted((body for body in bodies if "pair" in body), key=lambda body: body["rank"])
        return StoredExperiment.model_validate(summary | {"pairs": [p["pair"] for p in pairs]})
    return None
