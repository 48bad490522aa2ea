"""What a store answers, less whatever changes with the date. A fixture keeps these beside it."""

from governance.core.transcripts import read_transcripts
from governance.features.alerts.operations import list_alerts
from governance.features.cases.operations import list_cases, list_labels
from governance.features.tasks.operations import list_rates, list_tasks
from sidecar.recording import dump_transcript

_OF_CASES = {"source", "rule", "state", "stage", "verdict", "tasks", "joined_to", "split_from"}
_TEXTS = "SELECT id, raw FROM content FINAL WHERE kind IN ('note', 'cause', 'comment')"
_REPORTS = "SELECT * FROM task_reports"


def lasting_answers(ask, store):
    def by(key, rows, **chosen):
        return {key(row): row.model_dump(mode="json", **chosen) for row in rows}

    tasks = by(lambda row: row.task_id, ask(list_tasks).rows, exclude={"ingested_at"})
    transcripts = read_transcripts(store, list(tasks))
    assert not transcripts.incomplete
    whole = {name: dump_transcript(each) for name, each in transcripts.whole.items()}
    held = {name: whole.pop(name) for name in list(whole) if tasks[name]["agent"] == "editor-held"}
    cases = ask(list_cases, state=["open", "joined", "closed"]).rows
    incidents = ask(list_alerts, state=["accepted", "resolved"]).rows
    return {
        "tasks": tasks,
        "transcripts": whole,
        "held": held,
        "texts": {row["id"]: row["raw"] for row in store.rows(_TEXTS)},
        "reports": {row["task_id"]: row for row in store.rows(_REPORTS)},
        "rates": ask(list_rates).rows[0].model_dump(mode="json", include={"rates"}),
        "cases": by(lambda case: case.case_id, cases, include=_OF_CASES | {"cause_id", "title"}),
        "labels": sorted([each.reviewer, each.verdict] for each in ask(list_labels).rows),
        "incidents": {each.incident_id: each.state for each in incidents},
    }
