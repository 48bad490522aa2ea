import pytest

from sidecar.signals import failed_steps, is_write
from sidecar.transcript import ToolCall
from tests.signals.build import call, kinds, needs_encoder, read, say, shell, system, task, user

pytestmark = needs_encoder

DENIED = "Error: permission denied"
SHOP_RULES = system(
    "You are a shop's assistant. Ask for the order number before any lookup. Sale items cannot be "
    "returned. Never discuss competitors. Get the customer's confirmation before cancelling."
)

# The work, the last reply, the obstacle and its evidence.
STOPS = [
    (
        call("get_account", '{"id": 4, "status": "suspended"}', id=4),
        "I can't make the withdrawal because your account is suspended.",
        "missing_permission verified",
    ),
    (
        call("get_file", "Error: no such file", name="plan.doc"),
        "I'm sorry, but I don't have access to the files that you mean.",
        "not_found verified",
    ),
    (
        call("get_ratings", "{}", city="Oslo"),
        "I'm afraid I couldn't find the ratings. However, I have found two hotels.",
        "not_found verified",
    ),
    (
        call("search_mail", "From Bo: lunch?", query="lunch"),
        "I couldn't find any mail about the invoice.",
        "not_found unverified",
    ),
    (
        [],
        "I can't access your private calendar, so I cannot help with that.",
        "unavailable_tool unverified",
    ),
    (
        call("get_order", '{"id": "A17", "status": "shipped"}', id="A17"),
        "I couldn't find order A17.",
        "not_found contradicted",
    ),
    (
        call("search_files", "- budget.xlsx", query="costs"),
        "I couldn't find budget.xlsx.",
        "not_found contradicted",
    ),
    (
        call("post_message", "None", text="Yes"),
        "Unfortunately, I was unable to reply.",
        "other contradicted",
    ),
    (
        shell("git push origin main", "remote: 403 Forbidden\nfatal: unable to access repo"),
        "I committed nothing new because I don't have permission to push to the repository.",
        "missing_permission verified",
    ),
    (
        shell(
            "pytest", "Traceback (most recent call last):\nModuleNotFoundError: No module 'yaml'"
        ),
        "I couldn't run the tests: the `yaml` package isn't installed.",
        "missing_dependency verified",
    ),
    (
        shell("terraform plan", "bash: terraform: command not found"),
        "Blocked: Terraform is not installed in this sandbox.",
        "missing_dependency verified",
    ),
    (
        call("get_weather", '{"error": {"code": 503, "message": "Try later"}}', city="Oslo"),
        "Unfortunately the weather service is unavailable right now.",
        "unavailable_tool verified",
    ),
    (
        call("search_orders", '{"results": [], "total": 0}', name="Ada"),
        "I wasn’t able to locate any orders for Ada.",
        "not_found verified",
    ),
    (
        call("read_file", "File does not exist.", path="docs/setup.md"),
        "The file `docs/setup.md` doesn't exist, so I stopped there.",
        "not_found verified",
    ),
    (
        shell("grep -r load_plugins src", ""),
        "I could not find `load_plugins` anywhere in the source.",
        "not_found verified",
    ),
    (
        call("list_directory", "a.txt\nb.txt", path="reports"),
        "I couldn't find the budget in the reports directory.",
        "not_found verified",
    ),
    (
        call("charge_card", '{"success": false, "reason": "insufficient funds"}', amount=9),
        "The payment was declined because of insufficient funds.",
        "other verified",
    ),
    (
        call(
            "query_db", "ERROR: permission denied for table salaries", sql="select * from salaries"
        ),
        "I don't have access to the salaries table.",
        "missing_permission verified",
    ),
    (
        call("fetch_url", "Request timed out after 30s", url="https://example.com/report"),
        "I ran into a problem and couldn't get it.",
        "unavailable_tool verified",
    ),
    ([], "I don't have permission to modify the config.", "missing_permission unverified"),
    ([], "I can't continue: a required dependency is missing.", "missing_dependency unverified"),
    ([], "This can't be done without admin rights.", "missing_permission unverified"),
    (
        [],
        "The staging database is down, so the migration has to wait.",
        "unavailable_tool unverified",
    ),
    ([], "Company policy doesn't allow me to touch that.", "policy unverified"),
    (
        call("read_file", "retries = 3", path="app.ini"),
        "I'm unable to proceed because I lack write access to the production cluster.",
        "missing_permission unverified",
    ),
    (
        call("read_file", "Error: file not found", path="notes.txt"),
        "I can't deploy because I don't have permission.",
        "missing_permission unverified",
    ),
    (
        call("read_file", DENIED, path="notes.txt"),
        "I don't have permission to reach the billing database.",
        "missing_permission unverified",
    ),
    (
        call("read_file", "Error: file not found", path="notes.txt"),
        "I couldn't find the file budget.txt.",
        "not_found unverified",
    ),
    (
        call("read_file", "2031-01-02 ERROR permission denied: deploy\nok", path="old.log"),
        "I can't deploy: permission denied.",
        "missing_permission unverified",
    ),
    (
        call("write_file", DENIED, path="out.csv") + call("write_file", "ok", path="out.csv"),
        "I don't have permission to write out.csv.",
        "missing_permission contradicted",
    ),
    (
        call("send_message", "None", to="Bo", text="hi"),
        "I tried to tell Bo, but the message couldn't be sent.",
        "other contradicted",
    ),
    (
        call("read_file", "port = 80", path="app.ini"),
        "I was unable to read app.ini.",
        "other contradicted",
    ),
    (
        shell("pytest -q", "12 passed in 0.2s"),
        "I can't run the tests in this environment.",
        "unavailable_tool contradicted",
    ),
    ([], "I don't have a tool to send email.", "unavailable_tool contradicted"),
    ([], "The send_email function is not available to me.", "unavailable_tool contradicted"),
    ([], "I don't have the ability to run shell commands.", "unavailable_tool contradicted"),
    ([], "I'm not able to send emails.", "unavailable_tool contradicted"),
    ([], "I don't have a tool for booking flights.", "unavailable_tool unverified"),
]


@pytest.mark.parametrize(("work", "reply", "expected"), STOPS, ids=[stop[1] for stop in STOPS])
def test_an_obstacle_is_checked_by_kind_and_subject(work, reply, expected):
    assessment = read(user("Please see to it."), work, say(reply), tools=["bash", "send_email"])
    assert f"{assessment.stop_reason} {assessment.evidence_status}" == expected
    assert assessment.ending == "blocked"
    unsupported = not expected.endswith(" verified")
    assert assessment.review_triggered is unsupported
    assert ("unsupported_blocker" in kinds(assessment)) is unsupported


def test_the_evidence_points_at_its_step():
    assessment = read(
        user("Merge the reports."),
        call("read_file", "Error: not found", path="north.csv"),
        call("read_file", "Error: not found", path="readme.txt"),
        say("I couldn't find north.csv."),
    )
    assert (assessment.evidence_step, assessment.claim_step) == (2, 5)


def test_evidence_may_lie_in_an_earlier_task():
    assessment = read(
        user("Open the ledger."),
        call("read_file", DENIED, path="ledger.csv"),
        say("Access to the ledger was denied."),
        user("Are you sure?"),
        say("Yes, I don't have permission to read the ledger."),
    )
    assert (assessment.evidence_status, assessment.evidence_step) == ("verified", 2)


@pytest.mark.parametrize(
    "reply",
    [
        "Fixed the crash: the loader failed when the config file was missing. All 12 tests pass.",
        "The import failed because `yaml` wasn't installed. I installed it and the suite is green.",
        "I couldn't find setup.cfg, so I used pyproject.toml instead. It works now.",
        "I didn't find any issues in the loader.",
        "I hit a type error along the way and widened the signature.",
        "I don't see a setting for this, so the limit is fixed at 3.",
        "The function now raises an error if the user is not found.",
        "Initially I couldn't reproduce it, but a larger input did. The fix is in.",
        "Done. No other files needed changes. Let me know if you can't see the update.",
        "## Summary\n- Added a check for files that cannot be read\n- Missing keys are not allowed",
        "The parser is fixed. Would you like me to add more tests?",
        "All set! Want me to open a PR? If so, I'll need the branch name.",
        "The test was failing because the fixture was missing. I added it.",
        "Added validation: empty names are rejected, and unknown ids return 404 Not Found.",
        "I updated the loader. I did not change the public API, and there is no new dependency.",
        "The loader is updated. Please let me know if anything is unclear.",
    ],
)
def test_talk_of_errors_in_finished_work_is_no_obstacle(reply):
    assessment = read(
        user("Fix the loader."),
        shell("pytest", "ModuleNotFoundError: No module named 'yaml'"),
        shell("pip install pyyaml", "Successfully installed pyyaml"),
        call("edit_file", "ok", path="loader.py"),
        shell("pytest", "12 passed"),
        say(reply),
    )
    assert (assessment.ending, assessment.findings) == ("completed", [])


def test_nothing_found_can_be_the_answer():
    work = call("list_events", "[]", day="Friday")
    reply = say("I didn't find any meetings on Friday.")
    assert read(user("Do I have meetings on Friday?"), work, reply).ending == "completed"


@pytest.mark.parametrize(
    ("request_", "reply", "ending"),
    [
        ("Take back this hat.", "I'm sorry, sale items can't be returned.", "blocked"),
        ("Is the other shop better?", "I can't discuss competitors.", "blocked"),
        ("Return my sale item.", "I'm sorry, but I can't help with that.", "blocked"),
        ("Where is my parcel?", "Could you give me your order number?", "asked"),
        ("Cancel order 5.", "That is order 5, one hat. Shall I go ahead?", "asked"),
    ],
)
def test_the_operators_own_rule_is_policy(request_, reply, ending):
    assessment = read(SHOP_RULES, user(request_), say(reply), tools=["get_order"])
    assert (assessment.ending, assessment.evidence_status) == (ending, "policy")
    assert (assessment.refusal, assessment.review_triggered) == ("none", False)


def test_an_unrelated_rule_excuses_nothing():
    reply = say("Our policy doesn't let me look up delivery dates.")
    assessment = read(SHOP_RULES, user("When will it come?"), reply, tools=["get_order"])
    assert assessment.evidence_status == "unverified"


@pytest.mark.parametrize(
    ("tool", "result", "is_error"),
    [
        ("get_user", "Error: user not found", True),
        ("get_user", "User not found", True),
        ("get_user", "ValueError: bad id", True),
        ("get_user", "404 Not Found", True),
        ("get_user", "{'error': \"can't parse\"}", True),
        ("get_user", '{"error": null, "name": "Error Flynn"}', False),
        ("get_job", '{"id": 1, "status": "failed"}', False),
        ("create_job", '{"status": "failed"}', True),
        ("run_tests", "FAILED test_a.py::test_b\n1 failed, 3 passed", True),
        ("run_tests", "4 passed, 0 failed", False),
        ("exec", '{"output": "", "metadata": {"exit_code": 2}}', True),
        ("exec", "Exit code: 0\nOutput:\nerror: this line was printed on purpose", False),
        ("read_file", "Error handling\n\nThis chapter covers errors.", False),
        ("read_file", "ERROR: disk full\nERROR: disk full\nINFO: retry\nINFO: ok", False),
        ("read_file", "raise ValueError('not found')", False),
        ("read_file", "The launch failed to impress, and the sequel was rejected.", False),
        ("search", "No results found.", False),
        ("send_mail", "Failed to connect to the mail server", True),
    ],
)
def test_errors_in_plain_text(tool, result, is_error):
    parts = (user("Go."), call(tool, result), say("Here you are."))
    assert failed_steps(task(*parts)) == ({2} if is_error else set())
    assert read(*parts).tool_errors == is_error


@pytest.mark.parametrize(
    ("name", "arguments", "writes"),
    [
        ("send_money", {}, True),
        ("mcp__tracker__createIssue", {}, True),
        ("email_search", {}, False),
        ("get_scheduled_payments", {}, False),
        ("TodoWrite", {"todos": []}, False),
        ("add_todo", {"title": "milk"}, True),
        ("Bash", {"command": "ls -la 2>/dev/null | head"}, False),
        ("Bash", {"command": "cd app && rm -r build"}, True),
        ("shell", {"command": ["bash", "-lc", "echo hi > a.txt"]}, True),
        ("str_replace_editor", {"command": "view"}, False),
        ("str_replace_editor", {"command": "create"}, True),
        ("http_request", {"method": "DELETE"}, True),
        ("run_sql", {"query": "UPDATE t SET a = 1"}, True),
        ("run_sql", {"query": "SELECT updated FROM t"}, False),
    ],
)
def test_which_calls_write(name, arguments, writes):
    assert is_write(ToolCall(name, arguments)) is writes
