"""Says why a listing of tasks, causes or rates is empty."""

from difflib import get_close_matches

from rich.text import Text

from governance.features.tasks.filters import TaskFilter
from governance.features.tasks.operations import TasksRequest, list_rates, list_tasks
from governance.features.tasks.rates import Dimension, RatesRequest
from governance.interfaces.client import Client
from governance.interfaces.rendering.output import plain
from sidecar.text import one_line
from sidecar.vocabulary import FindingKind, TaskKind

_NAMES: tuple[Dimension, ...] = ("agent", "model", "release", "category", "finding")
_SUGGESTED = 5


def why_empty(client: Client, request: TaskFilter) -> Text:
    """A mistyped name would otherwise read as "nothing went wrong"."""
    if not client.call(list_tasks, TasksRequest(limit=1)).rows:
        return Text(
            "No tasks yet. Send calls through `sidecar up`, or bring logs with `sidecar import`."
        )
    lines = ["No task matches."]
    for field in _NAMES:
        if given := getattr(request, field):
            groups = client.call(list_rates, RatesRequest(by=[field], kind=list(TaskKind))).rows
            known = {name for row in groups if (name := row.group[field])}
            known |= set(map(str, FindingKind)) if field == "finding" else set()
            lines += [_unknown(field, name, known) for name in given if name not in known]
    for cause in request.cause:
        if not client.call(
            list_tasks, TasksRequest(cause=[cause], kind=list(TaskKind), limit=1)
        ).rows:
            lines.append(f"No cause's id starts with {cause!r}. `sidecar causes` lists them.")
    return plain("\n".join(lines))


def _unknown(field: str, name: str, known: set[str]) -> str:
    closest = get_close_matches(name.lower(), known, _SUGGESTED, cutoff=0)
    listed = ", ".join(one_line(each, 60) for each in closest)
    return f"None has the {field} {name!r}." + (f" The closest: {listed}." if closest else "")
