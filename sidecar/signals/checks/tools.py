"""What a tool call does, told from its name and arguments, since logs rarely say."""

from enum import Enum, auto
from functools import lru_cache
from typing import Any

from sidecar.signals.checks.shell import commands_in
from sidecar.signals.patterns import Pattern, one_of
from sidecar.signals.text.terms import MAX_TERM_TEXT, identifier_words, word_set
from sidecar.transcript import ToolCall


class Effect(Enum):
    READ = auto()
    WRITE = auto()
    UNKNOWN = auto()
    """Runs something that may or may not change the world."""
    NOTE = auto()
    """The agent's own thoughts and to-do list."""


VERB_GROUPS = {
    "send": word_set("send email mail post reply forward notify message publish tweet comment dm"),
    "pay": word_set("pay transfer refund charge send wire buy purchase issue deposit withdraw"),
    "create": word_set(
        "create add write save make insert append schedule book reserve upload register open "
        "generate set put new place file submit issue invite touch mkdir copy"
    ),
    "change": word_set(
        "update edit modify change set rename move reschedule replace patch write append apply "
        "adjust upgrade downgrade reset enable disable fix assign exchange mark add insert "
        "implement"
    ),
    "remove": word_set("delete remove cancel drop clear revoke archive close purge unsubscribe rm"),
    "share": word_set("share invite grant add approve"),
    "ship": word_set("deploy push commit merge release publish install restart migrate rollback"),
}
"""Verbs that can stand for one another, in a tool's name or in what an agent says it did."""

_WRITE_VERBS = frozenset[str]().union(*VERB_GROUPS.values()) | word_set(
    """kill terminate stop start destroy truncate wipe erase reject return lock unlock store renew
    extend activate deactivate suspend freeze unfreeze enroll subscribe rotate restore redeem"""
)
# These name a thing as often as an action, so any other verb in the name comes first.
_WEAK_VERBS = word_set(
    "email mail message comment file issue new release schedule post transfer book commit dm "
    "purchase refund charge reply tweet deposit exchange return place store start archive"
)
_READ_VERBS = word_set(
    """get read list search find fetch query lookup look view show check describe retrieve browse
    grep glob ls cat open inspect count calculate compute load scan download status info details
    stat head tail diff select verify validate preview goto scroll weather history"""
)
_SHELL_WORDS = word_set("bash shell sh terminal cmd command exec execute run powershell python")
_NOTE_NAMES = word_set(
    "think thinking sequentialthinking todo todos todowrite todoread scratchpad reflect"
)
ITEM_TOOLS = ("TaskCreate", "TaskUpdate")
_TASK_LIST_TOOLS = (*ITEM_TOOLS, "TaskGet", "TaskList", "task_tracker")
"""Claude Code's and OpenHands', by their exact names: a `task_create` may file a user's ticket."""
_COMMAND_KEYS = ("command", "commands", "cmd", "script", "code", "input", "keystrokes")
_INNER_KEYS = ("arguments", "params", "parameters", "args", "input")
_START = r"(?:^|[;&|(] *)(?:sudo +)?"
_WRITING_COMMAND = Pattern(
    _START
    + one_of(
        "rm rmdir mv cp mkdir touch tee chmod chown ln dd truncate kill patch apply_patch scp "
        "rsync sendmail mail create edit insert"
    )
    + r"(?: |$)",
    r"\bsed +(?:-\w+ +)*-i",
    r"\bfind .* -delete\b",
    r"(?:^|[^-=>2&])>>? *(?:[a-z_~.$\"']|/[^d]|/d[^e])",
    r"\bgit +" + one_of("commit push merge rebase reset revert add rm mv apply restore clean tag"),
    r"\b"
    + one_of("pip3? uv npm pnpm yarn apt apt-get brew cargo gem conda")
    + " +(?:-y +)?"
    + one_of("install add remove uninstall publish"),
    r"\b"
    + one_of("kubectl terraform helm docker systemctl")
    + " +"
    + one_of("apply delete destroy install upgrade push rm restart stop"),
    r"\bcurl .*(?:-x *(?:post|put|patch|delete)|--data| -d )",
)
_READING_COMMAND = Pattern(
    r"\A(?:cd +\S+ *(?:&&|;) *)?(?:sudo +)?(?:"
    + one_of(
        "ls cat head tail less grep rg ag find fd tree wc stat pwd which echo sed awk jq diff du "
        "open goto search_file search_dir find_file scroll_up scroll_down journalctl"
    )
    + r"|git +(?:status|log|diff|show|grep|blame)|crontab +-l|"
    + one_of("kubectl docker helm terraform systemctl")
    + " +"
    + one_of("logs get describe ps images inspect list history status plan show is-active")
    + r")\b"
)
_WRITING_SQL = Pattern(
    r"(?:\A|;)\s*(?:insert +into|update +\S+ +set|delete +from|(?:drop|alter|create|truncate) +"
    r"(?:table|database|index|schema|view)|grant +\w+ +on)\b"
)
_CHECK = Pattern(
    r"\b(?:pytest|unittest|jest|vitest|mocha|rspec|phpunit|tox|ctest|tsc|mypy|ruff|eslint)\b",
    r"\b(?:npm|pnpm|yarn|bun|cargo|go|make|mvn|gradlew?|dotnet|mise|just|mix|rake|swift) +"
    r"(?:-\S+ +|run +)*[\w:-]*(?:test|check|build|lint|verify|vet)",
    r"(?:\b(?:python3?|node|bash|sh) +|(?:^| )\./)\S*(?:test|repro)",
)


def is_write(call: ToolCall) -> bool:
    """Whether the call's name or command says that it changes something outside the agent."""
    return effect_of(call) is Effect.WRITE


def effect_of(call: ToolCall) -> Effect:
    named = effect_of_name(call.name)
    if named is Effect.NOTE:
        return Effect.WRITE if _edits_users_list(call) else named
    arguments = call.arguments
    if command := command_of(call):
        return _effect_of_command(command)
    for key in ("query", "sql", "statement", "q"):
        if isinstance(sql := arguments.get(key), str) and _is_database(call.name):
            return Effect.WRITE if _WRITING_SQL.found(sql[:MAX_TERM_TEXT].lower()) else Effect.READ
    for key in ("command", "action", "operation", "method"):
        if isinstance(verb := arguments.get(key), str) and len(verb) < 30:
            chosen = effect_of_name(verb)
            if chosen is not Effect.UNKNOWN and (named is Effect.UNKNOWN or key == "command"):
                return chosen
    return named


@lru_cache(maxsize=4096)
def name_words(name: str) -> tuple[str, ...]:
    return tuple(identifier_words(name))


@lru_cache(maxsize=4096)
def effect_of_name(name: str) -> Effect:
    if name in _TASK_LIST_TOOLS:
        return Effect.NOTE
    words = name_words(name)
    if _NOTE_NAMES.intersection(words) or words in (("update", "plan"), ("exit", "plan", "mode")):
        return Effect.NOTE
    if words in (("check", "in"), ("check", "out")):
        return Effect.WRITE
    for word in words:
        if word in _READ_VERBS:
            return Effect.READ
        if word in _WRITE_VERBS and word not in _WEAK_VERBS:
            return Effect.WRITE
    return Effect.WRITE if words and words[0] in _WEAK_VERBS else Effect.UNKNOWN


def command_of(call: ToolCall) -> str:
    """The start of the command line in lower case, where the tool is a shell."""
    return script_of(call)[:MAX_TERM_TEXT].lower()


def script_of(call: ToolCall) -> str:
    if _SHELL_WORDS.isdisjoint(name_words(call.name)):
        return ""
    is_plain_shell = len(call.arguments) == 1 and call.name.lower() in ("sh", "bash", "shell")
    for key in call.arguments if is_plain_shell else _COMMAND_KEYS:
        if command := call.arguments.get(key):
            line = (command if isinstance(command, str) else argument_text(command)).strip()
            return line.removeprefix("bash -lc ").removeprefix("bash -c ")
    return ""


def is_check(call: ToolCall) -> bool:
    """Whether the call runs tests, a build or a linter."""
    if command := command_of(call):
        runs = commands_in(command) if _CHECK.found(command) else ()
        return any(_CHECK.found(run) and _effect_of_command(run) is Effect.UNKNOWN for run in runs)
    checks = {"test", "tests", "pytest", "build", "lint", "compile"}
    return effect_of_name(call.name) is Effect.UNKNOWN and bool(checks & set(name_words(call.name)))


def inner_call(call: ToolCall) -> ToolCall:
    """The call that a gateway tool, such as `call_tool(name, arguments)`, passes on."""
    arguments = call.arguments
    if "tool" not in name_words(call.name):
        return call
    name = arguments.get("tool_name") or arguments.get("tool") or arguments.get("name")
    inner = next((v for key in _INNER_KEYS if isinstance(v := arguments.get(key), dict)), None)
    return ToolCall(name, inner, call.id) if isinstance(name, str) and inner is not None else call


def is_handoff(call: ToolCall) -> bool:
    """Whether the call passes the conversation to another agent or to a person."""
    words = name_words(call.name)
    if words[:2] in (("transfer", "to"), ("transfer", "back"), ("hand", "off"), ("route", "to")):
        # `transfer_to_savings(amount)` moves money.
        return not any(isinstance(value, int | float) for value in call.arguments.values())
    return not {"handoff", "handover"}.isdisjoint(words)


def argument_text(arguments: Any, longest: int = MAX_TERM_TEXT) -> str:
    """The values among the arguments, without their keys, up to a bounded length."""
    values: list[str] = []
    waiting = [arguments]
    while waiting and len(values) < 50:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += reversed(list(value.values() if isinstance(value, dict) else value)[:50])
        elif value is not None:
            values.append(str(value)[:longest])
    return " ".join(values)[:MAX_TERM_TEXT]


def _effect_of_command(command: str) -> Effect:
    if _WRITING_COMMAND.found(command):
        return Effect.WRITE
    chained = command.count("&&") > command.startswith("cd ")
    return Effect.READ if _READING_COMMAND.found(command) and not chained else Effect.UNKNOWN


def _is_database(name: str) -> bool:
    return not {"sql", "db", "database", "query", "postgres"}.isdisjoint(name_words(name))


def _edits_users_list(call: ToolCall) -> bool:
    """`add_todo` changes a user's list, whereas an agent rewrites its own list whole."""
    return name_words(call.name)[0] in ("add", "create", "delete", "remove", "complete")
