"""The titles of causes."""

from collections.abc import Iterable

from governance.core.store import Store
from sidecar.causes import label_title

_LABELS = """
SELECT cause_id, cause_kind, cause_detail, cause_tool FROM task_rows
WHERE cause_id IN {among:Array(String)} GROUP BY ALL
ORDER BY count() DESC, cause_tool LIMIT 1 BY cause_id
"""
# A wording with a status code is the best known. Then the commonest, and then the plainest.
_KEPT = """
SELECT owner_id, JSONExtractString(raw, 'body', 'title') AS title FROM content
WHERE owner_id IN {among:Array(String)} AND kind = 'cause' AND version = 1 AND title != ''
GROUP BY owner_id, title
ORDER BY match(title, ': [45][0-9][0-9] [A-Z]') DESC, uniqExact(id) DESC,
    countSubstrings(title, '…'), length(title), title
LIMIT 1 BY owner_id
"""


def cause_titles(store: Store, ids: Iterable[str], *, with_text: bool = True) -> dict[str, str]:
    """A title for each id that a task has. Without text it is made of labels, and is no content."""
    wanted = set(filter(None, ids))
    titles = kept_titles(store, wanted) if with_text else {}
    for row in store.rows_among(_LABELS, wanted - titles.keys()):
        titles[row["cause_id"]] = label_title(
            row["cause_kind"], row["cause_detail"], row["cause_tool"]
        )
    return titles


def kept_titles(store: Store, ids: Iterable[str]) -> dict[str, str]:
    """The titles that quote an error or a claim, where one is still kept."""
    return {row["owner_id"]: row["title"] for row in store.rows_among(_KEPT, ids)}
