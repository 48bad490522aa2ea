"""Finds tasks by their text, tools, model and ids."""

import json
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sidecar.errors import InputError
from sidecar.ids import TaskKeys
from sidecar.transcript import Role, Transcript

if TYPE_CHECKING:
    from sidecar.redaction import Redactor

MAX_SEARCH_LENGTH = 400
FIELDS = ("tool", "model", "agent", "id")

_FIELD = re.compile(rf'(?<!\S)({"|".join(FIELDS)}):("[^"]+"|[^\s"]\S*)', re.IGNORECASE)
_ESCAPED = {'"': r'\\?"', "\\": r"\\{1,2}"}
_MOST_FIELDS = 8
_SHORTEST_ID = 6
_CONTEXT = 40
_CONDITIONS = {
    "model": "positionCaseInsensitiveUTF8(concat_ws(' ', ifNull(model, ''),"
    " ifNull(requested_model, '')), VALUE) > 0",
    "agent": "positionCaseInsensitiveUTF8(agent, VALUE) > 0",
    "id": """(
        arrayExists(id -> startsWith(id, lower(VALUE)),
            [task_id, conversation_id, ifNull(trace_id, ''), ifNull(cause_id, '')])
        OR conversation_id = CONVERSATION_KEY OR task_id IN (
            SELECT task_id FROM call_rows WHERE response_key = RESPONSE_KEY AND response_key != '')
    )""",
    "tool": """(positionCaseInsensitiveUTF8(ifNull(cause_tool, ''), VALUE) > 0 OR task_id IN (
        SELECT task_id FROM events WHERE type = 'tool_result'
        AND positionCaseInsensitiveUTF8(JSONExtractString(raw, 'body', 'tool'), VALUE) > 0
    ))""",
}
# `word` rules out most rows before their JSON is parsed.
_HAS_WORD = "positionCaseInsensitive(raw, {search_word:String}) > 0"
_STEP_MATCHES = """arrayExists(
    step -> JSONExtractString(step, 'role') != 'system' AND (
        match(JSONExtractString(step, 'text'), {search_pattern:String}) OR arrayExists(
            call -> match(
                concat(JSONExtractString(call, 'name'), ' ', JSONExtractRaw(call, 'arguments')),
                {search_pattern:String}),
            JSONExtractArrayRaw(step, 'tool_calls'))),
    arraySlice(JSONExtractArrayRaw(raw, 'body', 'steps'), JSONExtractUInt(raw, 'body', 'start') + 1)
)"""
_TEXT = f"""task_id IN (
    SELECT owner_id FROM all_content
    WHERE kind = 'transcript' AND version = 1 AND SCOPE AND {_HAS_WORD} AND {_STEP_MATCHES}
    UNION ALL SELECT owner_id FROM all_content
    ARRAY JOIN JSONExtract(raw, 'body', 'task_parts', 'Array(String)') AS part
    WHERE kind = 'transcript' AND version = 2 AND SCOPE AND part IN (
        SELECT id FROM all_content WHERE kind = 'part' AND {_HAS_WORD} AND {_STEP_MATCHES})
    UNION ALL SELECT task_id FROM current_reports WHERE comment_id IN (
        SELECT owner_id FROM content WHERE kind = 'comment'
        AND match(JSONExtractString(raw, 'body', 'text'), {{search_pattern:String}}))
)"""


@dataclass(frozen=True)
class Match:
    step: int
    before: str
    text: str
    after: str


@dataclass(frozen=True)
class Search:
    """A phrase, and any terms such as `tool:refund`. A task must match them all."""

    phrase: str
    fields: list[tuple[str, str]]

    @staticmethod
    def parse(text: str) -> "Search":
        if len(text) > 2 and text[0] == text[-1] == '"' and '"' not in text[1:-1]:
            return Search(" ".join(text[1:-1].split()), [])
        fields = [(name.lower(), value.strip('"')) for name, value in _FIELD.findall(text)]
        if len(fields) > _MOST_FIELDS:
            raise InputError(f"a search takes at most {_MOST_FIELDS} terms such as tool:NAME")
        rest = _FIELD.sub(" ", text).strip()
        return Search(Search.parse(rest).phrase if fields else " ".join(rest.split()), fields)

    @property
    def pattern(self) -> str:
        """The phrase for RE2 and Python alike, in any case, also as JSON would escape it."""
        words = (
            "".join(_ESCAPED.get(letter) or re.escape(letter) for letter in word)
            for word in self.phrase.split()
        )
        return "(?i)" + r"(?:[\s\xa0]|\\[nrt])+".join(words)

    def first_match(self, transcript: Transcript) -> Match | None:
        pattern = re.compile(self.pattern)
        for index, step in enumerate(
            transcript.task_steps if self.phrase else [], transcript.start
        ):
            calls = (
                f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}"
                for call in step.tool_calls
            )
            for text in (step.text, *calls) if step.role is not Role.SYSTEM else ():
                if found := pattern.search(text):
                    start, end = found.span()
                    before = "…" * (start > _CONTEXT) + text[max(start - _CONTEXT, 0) : start]
                    return Match(index, before, found[0], text[end : end + 4 * _CONTEXT])
        return None

    def where(
        self, scope: str, redactor: "Redactor | None", *, with_text: bool
    ) -> tuple[str, dict[str, Any]]:
        """A condition on the `tasks` view. Only the text of tasks that meet `scope` is read.

        With `redactor`, an id may be a response's or a conversation's name, stored only as a hash.
        """
        parameters: dict[str, Any] = {}

        def matching(field: str, value: str) -> str:
            keys = TaskKeys.of(value, redactor) if redactor else TaskKeys(value, "", "")
            values = {"VALUE": value}
            if field == "id":
                values["RESPONSE_KEY"] = keys.response_key
                values["CONVERSATION_KEY"] = keys.conversation_key
            condition = _CONDITIONS[field]
            for placeholder, each in values.items():
                parameters[name := f"search_{len(parameters)}"] = each
                condition = condition.replace(placeholder, f"{{{name}:String}}")
            return condition

        clauses = [matching(field, value) for field, value in self.fields]
        if self.phrase:
            # A short number is the start of many ids by chance.
            fields = [each for each in FIELDS if each != "id" or len(self.phrase) >= _SHORTEST_ID]
            either = [matching(field, self.phrase) for field in fields]
            if with_text:
                in_scope = f"owner_id IN (SELECT task_id FROM tasks WHERE {scope})"
                either.append(_TEXT.replace("SCOPE", "1" if scope == "1" else in_scope))
                word = max(re.findall("[A-Za-z0-9_]+", self.phrase), key=len, default='"')
                parameters |= {"search_word": word, "search_pattern": self.pattern}
            clauses.append(f"({' OR '.join(either)})")
        return " AND ".join(clauses) or "1", parameters
