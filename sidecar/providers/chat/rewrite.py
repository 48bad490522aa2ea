"""Takes tool calls out of replies of OpenAI Chat Completions."""

from collections.abc import Sequence
from typing import Any

from sidecar.parsing import as_dict
from sidecar.providers.base import content_text
from sidecar.providers.chat.read import StreamedCalls
from sidecar.providers.rewriting import (
    Proposed,
    Rewriter,
    UncheckableError,
    objects,
    proposed,
)
from sidecar.providers.sse import DONE, Json
from sidecar.transcript import ToolCall

_CALL_KEYS = ("tool_calls", "function_call")
_SIGNATURE_KEYS = ("extra_content", "provider_specific_fields")
"""Where Google, and LiteLLM in front of it, put a thought signature."""
_HEAD = {"id": "chatcmpl-guard", "created": 0, "model": ""}
_SEVERAL = "the reply has several choices"


def _calls(message: object) -> list[Json]:
    fields = as_dict(message)
    legacy = [{"function": fields["function_call"]}] if fields.get("function_call") else []
    return objects(fields.get("tool_calls")) + legacy


def _has_calls(choice: Json) -> bool:
    return bool(_calls(choice.get("delta")) or _calls(choice.get("message")))


def _read(call: Json) -> Proposed:
    function, custom = as_dict(call.get("function")), as_dict(call.get("custom"))
    if custom and not function and isinstance(name := custom.get("name"), str):
        return ToolCall(name, {"input": custom.get("input")}, call.get("id"))
    return (
        None
        if custom
        else proposed(function.get("name"), function.get("arguments"), call.get("id"))
    )


def _without_calls(message: object) -> Json:
    return {key: value for key, value in as_dict(message).items() if key not in _CALL_KEYS}


def _kept(calls: list[Json], keep: Sequence[bool]) -> list[Json]:
    kept = [call for call, stays in zip(calls, keep, strict=False) if stays]
    if kept:
        # Gemini signs only a reply's first call, and wants the signature back on the first.
        signed = {key: calls[0][key] for key in _SIGNATURE_KEYS if calls[0].get(key)}
        kept[0] = kept[0] | {key: kept[0].get(key) or value for key, value in signed.items()}
    return kept


def _finish(reason: object, keep: Sequence[bool]) -> object:
    return "stop" if reason in _CALL_KEYS and not any(keep) else reason


class ChatRewriter(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._held: list[Json] = []

    def may_pass(self, event: Json) -> bool:
        return not any(map(_has_calls, objects(event.get("choices"))))

    def calls_in_body(self, body: Any) -> list[Proposed]:
        choices = objects(body["choices"])
        if not any(map(_has_calls, choices)):
            return []
        if len(choices) > 1 or _calls(choices[0].get("delta")):
            raise UncheckableError(_SEVERAL)
        return [_read(call) for call in _calls(choices[0]["message"])]

    def rewrite_body(self, body: Any, keep: Sequence[bool], notice: str) -> Any:
        choice = body["choices"][0]
        old, message = choice["message"], _without_calls(choice["message"])
        calls = objects(old.get("tool_calls"))
        if kept := _kept(calls, keep):
            message["tool_calls"] = kept
        if len(keep) > len(calls) and keep[-1]:
            message["function_call"] = old["function_call"]
        message["content"] = f"{content_text(old.get('content'))}\n\n{notice}".lstrip()
        finish = _finish(choice.get("finish_reason"), keep)
        changed = {"message": message, "finish_reason": finish, "logprobs": None}
        return body | {"choices": [choice | changed]}

    def notice_body(self, notice: str) -> Json:
        message = {"role": "assistant", "content": notice}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return _HEAD | {"object": "chat.completion", "choices": [choice]}

    def calls_in_events(self, held: list[Json]) -> list[Proposed]:
        self._held, streamed = held, StreamedCalls()
        self._is_legacy = False
        for event in self.passed + held:
            for choice in objects(event.get("choices")):
                if choice.get("index") or _calls(choice.get("message")):
                    raise UncheckableError(_SEVERAL)
                self._is_legacy |= bool(as_dict(choice.get("delta")).get("function_call"))
                for fragment in _calls(choice.get("delta")):
                    streamed.add(fragment)
        self._whole = streamed.whole()
        return [_read(call) for call in self._whole]

    def rewrite_events(self, keep: Sequence[bool], notice: str) -> list[Json]:
        kept = _kept(self._whole, keep)
        ours = [self._notice_chunk(notice)] if notice else []
        for index, call in enumerate(kept):
            listed = {"tool_calls": [{"index": index, **call}]}
            ours.append(
                self._chunk({"function_call": call["function"]} if self._is_legacy else listed)
            )
        before = self._opening()
        after: list[Json] = []
        for event in self._held:
            if not (choices := objects(event.get("choices"))):
                after.append(event)
                continue
            delta, reason = _without_calls(choices[0].get("delta")), choices[0].get("finish_reason")
            delta.pop("role", None)
            if any(delta.values()):
                before.append(self._chunk(delta))
            if reason or event.get("usage"):
                ending = {"index": 0, "delta": {}, "finish_reason": _finish(reason, keep)}
                after.append(event | {"choices": [ending]})
        return before + ours + after

    def notice_events(self, notice: str) -> list[Json]:
        seen = {c.get("index") or 0 for event in self.passed for c in objects(event.get("choices"))}
        choices: list[Json] = [
            {"index": index, "delta": {}, "finish_reason": "stop"} for index in seen | {0}
        ]
        return [
            *self._opening(),
            self._notice_chunk(notice),
            self._chunk({}) | {"choices": choices},
            DONE,
        ]

    def _notice_chunk(self, notice: str) -> Json:
        return self._chunk({"content": "\n\n" * self._has_passed("content") + notice})

    def _opening(self) -> list[Json]:
        """Clients concatenate each text field that deltas repeat, even the role."""
        return [] if self._has_passed("role") else [self._chunk({"role": "assistant"})]

    def _has_passed(self, key: str) -> bool:
        choices = (choice for event in self.passed for choice in objects(event.get("choices")))
        return any(as_dict(choice.get("delta")).get(key) for choice in choices)

    def _chunk(self, delta: Json) -> Json:
        first = next((e for e in self.passed + self._held if e.get("id")), {})
        head = {key: first.get(key, default) for key, default in _HEAD.items()}
        choice = {"index": 0, "delta": delta, "finish_reason": None}
        return head | {"object": "chat.completion.chunk", "choices": [choice]}
