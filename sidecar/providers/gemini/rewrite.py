"""Takes tool calls out of replies of Gemini's generateContent."""

from collections.abc import Sequence
from typing import Any

from sidecar.parsing import as_dict
from sidecar.providers.gemini.read import read_contents
from sidecar.providers.rewriting import (
    Proposed,
    Rewriter,
    UncheckableError,
    objects,
    proposed,
)
from sidecar.providers.sse import Json

_SIGNATURE = "thoughtSignature"


def _candidates(chunk: Json) -> list[Json]:
    inner = as_dict(chunk.get("response"))
    return objects(chunk.get("candidates")) + objects(inner.get("candidates"))


def _parts(candidate: Json) -> list[Json]:
    return objects(as_dict(candidate.get("content")).get("parts"))


def _call(part: Json) -> Any:
    return part.get("functionCall", part.get("function_call"))


class GeminiRewriter(Rewriter):
    def may_pass(self, event: Json) -> bool:
        return all(_call(p) is None for each in _candidates(event) for p in _parts(each))

    def calls_in_body(self, body: Any) -> list[Proposed]:
        return self.calls_in_events(objects(body if isinstance(body, list) else [body]))

    def rewrite_body(self, body: Any, keep: Sequence[bool], notice: str) -> Any:
        chunks = self.rewrite_events(keep, notice)
        return chunks if isinstance(body, list) else chunks[0]

    def notice_body(self, notice: str) -> Json:
        content = {"role": "model", "parts": [{"text": notice}]}
        return {"candidates": [{"content": content, "finishReason": "STOP"}]}

    def calls_in_events(self, held: list[Json]) -> list[Proposed]:
        self._held, self._groups = held, list[list[Json]]()
        if all(map(self.may_pass, held)):
            return []
        for candidates in map(_candidates, self.passed + held):
            if len(candidates) > 1 or any(each.get("index") for each in candidates):
                raise UncheckableError("the reply has several candidates")
            for part in (p for each in candidates for p in _parts(each) if _call(p) is not None):
                # Vertex AI can stream a call's arguments in further parts that have no name.
                if _call(part).get("name") or not self._groups:
                    self._groups.append([])
                self._groups[-1].append(part)
        self._calls = [self._read(group) for group in self._groups]
        return self._calls

    def _read(self, group: list[Json]) -> Proposed:
        first = _call(group[0])
        if _call(group[-1]).get("willContinue") or not proposed(
            first.get("name"), first.get("args")
        ):
            return None
        return read_contents({"role": "model", "parts": group})[-1].tool_calls[0]

    def rewrite_events(self, keep: Sequence[bool], notice: str) -> list[Json]:
        ours: list[Json] = []
        for group, call, stays in zip(self._groups, self._calls, keep, strict=True):
            if stays and call:
                whole = {"name": call.name, "args": call.arguments} | (
                    {"id": call.id} if call.id else {}
                )
                rest = {k: v for k, v in group[0].items() if k != "function_call"}
                ours.append(rest | {"functionCall": whole})
        if ours and _SIGNATURE in self._groups[0][0]:
            # Only a reply's first call is signed, and the API wants the signature back.
            ours[0].setdefault(_SIGNATURE, self._groups[0][0][_SIGNATURE])
        ours = [{"text": self._with_separator(notice, self.passed + self._held)}] * bool(
            notice
        ) + ours
        chunks = []
        for chunk in self._held:
            was_plain = self.may_pass(chunk)
            for candidate in [] if was_plain else _candidates(chunk):
                parts = [part for part in _parts(candidate) if _call(part) is None] + ours
                candidate["content"]["parts"], ours = parts or [{"text": ""}], []
            chunks.append(chunk)
        return chunks

    def notice_events(self, notice: str) -> list[Json]:
        return [self.notice_body(self._with_separator(notice, self.passed))]

    def _with_separator(self, notice: str, chunks: list[Json]) -> str:
        """Clients join a reply's texts with nothing between them."""
        parts = (part for chunk in chunks for each in _candidates(chunk) for part in _parts(each))
        return "\n\n" * any(part.get("text") and not part.get("thought") for part in parts) + notice
