"""A long transcript is stored as parts, which the tasks of one conversation share.

A part is a few steps in a row, the tools, or a list of other parts. Its id is a hash of what it
holds. The task's own record, of version 2, names its parts and holds whatever else there is.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import msgspec
from pydantic import PrivateAttr, TypeAdapter

from sidecar.events import Content, stable_id
from sidecar.transcript import Role, Step, Transcript, derived_all, step_bytes

Json = dict[str, Any]

PART = "part"
IN_PARTS = 2
"""The version of a transcript's record that names parts."""

_PART_LISTS = ("history_parts", "task_parts", "tool_parts", "parts")
_MIN_BYTES_WITH_HISTORY = 4 << 10
_MIN_BYTES_ALONE = 256 << 10
"""Most conversations are one task, and one record is cheaper than several."""
_USUAL_PART_BYTES = 32 << 10
_USUAL_LIST_LENGTH = 16
_CALL_FACTS = ("finish", "model", "context_tokens", "output_tokens", "api")
"""A reply has these when it is given, and no longer when a request repeats it."""


class _Written(NamedTuple):
    fields: Json
    digest: bytes
    ends_part: bool
    """Decided by the step alone, so that an edit to a history moves no other part's ends."""


def is_worth_cutting(transcript: Transcript) -> bool:
    has_history = any(step.role is Role.ASSISTANT for step in transcript.steps[: transcript.start])
    room = _MIN_BYTES_WITH_HISTORY if has_history else _MIN_BYTES_ALONE
    return any((room := room - step_bytes(step)) < 0 for step in transcript.steps)


class LongTranscript(Content):
    """A whole transcript, as any other, which the spool takes in parts."""

    _conversation_id: str = PrivateAttr()
    _steps: list[_Written] = PrivateAttr()

    @classmethod
    def of(cls, steps: list[Step], others: Json, conversation_id: str, **envelope: Any) -> Self:
        written = derived_all(steps, _write_step)
        content = cls(**envelope, body=others | {"steps": [each.fields for each in written]})
        content._conversation_id, content._steps = conversation_id, written
        return content

    @property
    def parts_owner(self) -> str:
        """Nothing is shared across subjects, nor between what is kept and what is only held."""
        return stable_id(PART, self.subject, self._conversation_id, self.held)

    def cut(self) -> tuple[Content, dict[str, Json]]:
        """The task's own record, and the body of each part by its id."""
        parts, start = _Parts(self.parts_owner), self.body.get("start", 0)
        own, facts = _without_call_facts(self._steps[start:])
        tools = self.body.get("tools")
        body = {name: value for name, value in self.body.items() if name != "steps"} | {
            "parts_owner": self.parts_owner,
            "history_parts": parts.add_lists(parts.add_steps(self._steps[:start])),
            "task_parts": parts.add_steps(own),
            "tool_parts": [parts.add_tools(tools)] if tools else [],
            "call_facts": facts,
        }
        if tools:
            del body["tools"]
        return self._with(version=IN_PARTS, body=body), parts.bodies

    def part(self, part_id: str, body: Json) -> Content:
        return self._with(id=part_id, kind=PART, owner_id=self.parts_owner, body=body)

    def _with(self, **changes: Any) -> Content:
        return Content.model_construct(**vars(self) | changes)


def join_parts(body: Json, parts: Mapping[str, Json]) -> Json:
    """The whole transcript's body. Raises KeyError where a part is missing."""

    def steps_of(part_ids: Sequence[str], may_list: bool = False) -> Iterator[Json]:
        for part in map(parts.__getitem__, part_ids):
            yield from steps_of(part["parts"]) if may_list and "parts" in part else part["steps"]

    own, facts = steps_of(body["task_parts"]), body["call_facts"]
    steps = [
        *steps_of(body["history_parts"], may_list=True),
        *(step | facts.get(str(place), {}) for place, step in enumerate(own)),
    ]
    tools = [tool for each in body["tool_parts"] for tool in parts[each]["tools"]]
    return body | {"steps": steps, "tools": tools or body.get("tools")}


def parts_named(body: Json) -> Iterator[str]:
    lists = (listed for key in _PART_LISTS if isinstance(listed := body.get(key), list))
    return (str(part_id) for listed in lists for part_id in listed)


class _Parts:
    def __init__(self, owner: str) -> None:
        self._owner = owner.encode()
        self.bodies: dict[str, Json] = {}

    def add_steps(self, steps: list[_Written]) -> list[str]:
        """A user's message opens a part, as it may open a task."""
        ids, run, digests = [], list[Json](), list[bytes]()
        has_ended, was_user = False, True
        for fields, digest, ends_part in steps:
            is_user = fields["role"] == "user"
            if has_ended or (is_user and not was_user):
                ids.append(self._add(b"".join(digests), {"steps": run}))
                run, digests = [], []
            run.append(fields)
            digests.append(digest)
            has_ended, was_user = ends_part, is_user
        return [*ids, self._add(b"".join(digests), {"steps": run})] if run else ids

    def add_lists(self, ids: list[str]) -> list[str]:
        """Fewer ids that stand for these, or each task would list every earlier one's."""
        shorter, first = [], 0
        for end, part_id in enumerate(ids, 1):
            if int(part_id[:4], 16) % _USUAL_LIST_LENGTH == 0:
                listed, first = ids[first:end], end
                shorter.append(self._add("".join(listed).encode(), {"parts": listed}))
        return shorter + ids[first:]

    def add_tools(self, tools: list[Json]) -> str:
        return self._add(msgspec.json.encode(tools), {"tools": tools})

    def _add(self, identity: bytes, body: Json) -> str:
        part_id = blake2b(self._owner + identity, digest_size=12).hexdigest()
        self.bodies[part_id] = body
        return part_id


def _without_call_facts(steps: list[_Written]) -> tuple[list[_Written], dict[str, Json]]:
    """So that the next task's history has the same parts. A log's dated steps keep theirs."""
    bare, facts = list(steps), {}
    for place, (fields, _, _) in enumerate(steps):
        if "time" not in fields and not fields.keys().isdisjoint(_CALL_FACTS):
            facts[str(place)] = {name: fields[name] for name in _CALL_FACTS if name in fields}
            bare[place] = _written({k: v for k, v in fields.items() if k not in _CALL_FACTS})
    return bare, facts


def _write_step(step: Step) -> _Written:
    return _written(_adapter().dump_python(step, mode="json", exclude_defaults=True))


def _written(fields: Json) -> _Written:
    encoded = msgspec.json.encode(fields)
    digest = blake2b(encoded, digest_size=16).digest()
    return _Written(fields, digest, int.from_bytes(digest[:4]) % _USUAL_PART_BYTES < len(encoded))


@cache
def _adapter() -> TypeAdapter[Step]:
    return TypeAdapter(Step)
