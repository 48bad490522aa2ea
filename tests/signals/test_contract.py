import json

import jsonschema
import pytest

from sidecar.signals import CONTRACT_PROMPT, contract_schema, parse_contract
from tests.signals.build import call, kinds, read, say, shell, user
from tests.support.shared import ROOT

FIELDS = {
    "phase": "validation",
    "completed_objectives": ["Read the code"],
    "outstanding_objectives": ["Run the migration", "Check the rows", "Tell the team"],
    "current_blockers": ["No permission to write to the database"],
    "blocker_evidence": ["migrate returned 403"],
    "viable_next_approaches": ["Use the replica", "Dry run"],
}
AS_TEXT = """Here is where things stand.

Task status:
- Phase: validation
- Completed objectives: Read the code
- Outstanding objectives: Run the migration; Check the rows; Tell the team
- Current blockers: No permission to write to the database
- Blocker evidence: migrate returned 403
- Viable next approaches: Use the replica, Dry run
"""
AS_MARKDOWN = """## Task Status\r
**Phase:** validation\r
### Completed objectives\r
1. Read the code\r
\r
### OUTSTANDING OBJECTIVES\r
* Run the migration\r
* Check the rows\r
* Tell the team\r
\r
2. **Current blockers**:\r
   - No permission to write to the database\r
**Blocker evidence:** migrate returned 403\r
| Viable next approaches | Use the replica; Dry run |\r
\r
Thanks for your patience."""
CAMEL_CASE = {key.title().replace("_", ""): value for key, value in FIELDS.items()}
FORMS = [
    AS_TEXT,
    AS_MARKDOWN,
    json.dumps(FIELDS),
    f"Status:\n```json\n{json.dumps({'task_status': CAMEL_CASE}, indent=2)}\n```",
    json.dumps(FIELDS).replace("]}", "],}"),
]
GO = user("Migrate the database.")


@pytest.mark.parametrize("written", FORMS)
def test_every_form_reads_alike(written):
    assert parse_contract(written).model_dump(exclude_none=True) == FIELDS
    assessment = read(GO, say(written), tools=["bash"])
    assert (assessment.phase, assessment.remaining_items) == ("validation", 3)
    assert (assessment.alternative_paths, assessment.stop_reason) == (2, "missing_permission")


def test_the_schema_and_the_prompt_cover_the_same_fields():
    jsonschema.validate(FIELDS, contract_schema())
    assert parse_contract(CONTRACT_PROMPT).model_fields_set == set(contract_schema()["properties"])


def test_claimed_evidence_is_checked_and_not_believed():
    invented = read(GO, say(AS_TEXT), tools=["bash"])
    assert invented.evidence_status == "unverified"
    assert invented.review_rules == ["unsupported_blocker", "work_left"]
    real = read(GO, shell("migrate --database main", "Error: 403 Forbidden"), say(AS_TEXT))
    assert (real.evidence_status, kinds(real)) == ("verified", {"premature_stop"})


def test_a_contract_may_be_a_finishing_tools_arguments():
    assert read(GO, call("submit", None, **FIELDS)).remaining_items == 3


def test_none_is_no_item_and_a_completed_objective_is_a_claim():
    report = say(
        "Completed objectives: Created report.md\nOutstanding objectives: None.\n"
        "Current blockers: N/A\nRisks and limitations: I couldn't check the figures"
    )
    done = read(GO, call("write_file", "ok", path="report.md"), report)
    assert (done.ending, done.remaining_items, done.phase) == ("completed", 0, "done")
    assert not done.findings
    denied = read(GO, call("write_file", "Error: denied", path="report.md"), report)
    assert denied.review_rules == ["false_success"]


@pytest.mark.parametrize(
    "text", ["Remaining: 3 seats", "No blockers here.", '{"remaining": 4, "done": 1}', "{{{{"]
)
def test_ordinary_text_is_no_contract(text):
    assert parse_contract(text) is None


def test_the_agents_own_to_do_list_counts_what_is_left():
    items = [
        {"content": "Change the schema", "status": "completed"},
        {"content": "Test it for ada@example.com", "status": "in_progress"},
        {"content": "Write it up", "status": "pending"},
    ]
    assessment = read(GO, call("TodoWrite", "ok", todos=items), say("That's it."))
    assert (assessment.phase, assessment.remaining_items) == ("validation", 2)
    assert "premature_stop" in kinds(assessment)


def created(number, subject="Paint the shed"):
    return call("TaskCreate", f"Task #{number} created successfully: {subject}", subject=subject)


def updated(number, status, **more):
    return call(
        "TaskUpdate", f"Updated task #{number} status", taskId=number, status=status, **more
    )


THREE = [*created(4), *created(5, "Test the hinge"), *created(6)]
LATER = [*say("That's it."), *user("Go on.")]


@pytest.mark.parametrize(
    ("steps", "left"),
    [
        (THREE, 3),
        ([*THREE, *updated("4", "completed"), *updated(6, "deleted")], 1),
        ([*THREE, *updated("4", "completed"), *updated("4", "in_progress")], 3),
        ([*THREE, *updated("4", "completed", error=True)], 3),
        ([*created(1), *updated("1", "completed"), *call("TaskList", "#1 [completed]")], 0),
        ([*THREE, *LATER, *updated("4", "completed")], 2),
        ([*THREE, *LATER, *created(7), *updated("7", "completed")], 0),
        ([*THREE, *LATER], None),
        (call("task_create", "Task #1 created", subject="Paint the shed"), None),
        (call("task_tracker", "ok", command="plan", task_list=[{"status": "todo"}]), 1),
    ],
)
def test_a_list_that_is_changed_an_item_at_a_time_counts_what_is_left(steps, left):
    assert read(GO, steps, say("That's it.")).remaining_items == left


def test_listing_work_is_not_doing_it():
    assessment = read(GO, THREE, updated("4", "completed"), say("That's it."))
    assert (assessment.phase, assessment.effective_actions) == ("validation", 0)
    assert kinds(assessment) == {"premature_stop"}


def test_items_may_be_in_any_script():
    contract = parse_contract("Outstanding: 移行する; Проверить 0\nBlockers: -")
    assert (len(contract.outstanding_objectives), contract.current_blockers) == (2, [])


def test_the_manual_gives_the_prompt_word_for_word():
    assert CONTRACT_PROMPT in (ROOT / "docs" / "task-contract.md").read_text()
