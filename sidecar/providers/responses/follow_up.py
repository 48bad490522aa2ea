"""Keeps the request valid that follows a reply with a withheld call."""

from sidecar.parsing import as_dicts
from sidecar.providers.rewriting import NOTICE_MARK
from sidecar.providers.sse import Json

NOTICE_ID = f"msg_{NOTICE_MARK}"
"""How the id of the guard's message begins. The provider doesn't know that id."""

_REFERRED_NOTICE = "[The policy guard withheld a tool call, which did not run.]"
_NEEDS_NO_ID = ("message", "function_call", "custom_tool_call", "shell_call", "apply_patch_call")
_BLANK_IMAGE = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+k"
    "cQAAAABJRU5ErkJggg=="
)


def result_item(kind: str, call_id: str | None, notice: str) -> Json:
    """The item that answers a call of this type."""
    head = {"type": f"{kind}_output", "call_id": call_id}
    match kind:
        case "shell_call":
            failure = {"stdout": "", "stderr": notice, "outcome": {"type": "exit", "exit_code": 1}}
            return head | {"output": [failure]}
        case "apply_patch_call":
            return head | {"status": "failed", "output": notice}
        case "local_shell_call":
            return head | {"id": call_id, "output": notice}
        case "computer_call":
            return head | {"output": {"type": "computer_screenshot", "image_url": _BLANK_IMAGE}}
        case "tool_search_call":
            return head | {"type": "tool_search_output", "execution": "client", "tools": []}
        case "mcp_approval_request":
            answer = {"type": "mcp_approval_response", "approval_request_id": call_id}
            return answer | {"approve": False, "reason": notice}
    return head | {"output": notice}


def add_tool_results(request: Json, results: list[Json]) -> Json:
    given = request.get("input") or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    return request | {"input": results + items}


def repair_request(request: Json) -> Json:
    """Makes the notice, and the rest of its reply, items that the client could have written.

    The API refuses an id that it never gave, a reasoning item without the item that followed it,
    and that item's id without the reasoning. So the reasoning goes, and the ids with it.
    """
    if not isinstance(request.get("input"), list):
        return request
    items: list[Json] = []
    follows_notice = False
    for item in as_dicts(request["input"]):
        if str(item.get("id")).startswith(NOTICE_ID):
            while items and _is_reasoning(items[-1]):
                items.pop()
            parts = as_dicts(item.get("content"))
            text = "".join(str(part.get("text")) for part in parts) or item.get("content")
            items.append({"role": "assistant", "content": text or _REFERRED_NOTICE})
            follows_notice = True
        elif not (follows_notice := follows_notice and _is_from_model(item)):
            items.append(item)
        elif item.get("type") in _NEEDS_NO_ID:
            items.append({key: value for key, value in item.items() if key != "id"})
        elif not _is_reasoning(item):
            items.append(item)
    return request | {"input": items}


def _is_reasoning(item: Json) -> bool:
    return item.get("type") == "reasoning" or str(item.get("id")).startswith("rs_")


def _is_from_model(item: Json) -> bool:
    is_call = str(item.get("type")).endswith("_call")
    return is_call or item.get("role") == "assistant" or _is_reasoning(item)
