"""Ranks causes. Only counting covers them all: the rest is worked out for one page of them."""

import math
from datetime import UTC, datetime
from typing import Any

from governance.core.store import Store
from governance.features.causes.schemas import CauseRow, Causes, CausesRequest, Trend
from governance.features.causes.titles import kept_titles
from sidecar.causes import label_title
from sidecar.settings import Settings

PERIODS = 12

_RECENT = 3
"""The trend compares this many last periods with those before."""
_CLEAR_Z = 3
_CLEAR_RATIO = 1.5
_EXPECTED_BEFORE_NEW = 5
_GROUPING_BYTES = 32 << 20

_TOTALS = """
SELECT count() AS tasks, count(cause_id) AS failing_tasks, uniq(cause_id) AS causes,
    toUnixTimestamp64Milli(minIf(stopped_at, dated)) AS first,
    toUnixTimestamp64Milli(maxIf(stopped_at, dated)) AS last, countIf(dated) AS dated_tasks
FROM tasks WHERE {where}
"""
# Counting spills to disk, so its memory is bounded however many causes there are.
_TOP = """
SELECT cause_id FROM tasks WHERE {where} AND cause_id IS NOT NULL
GROUP BY cause_id ORDER BY count() DESC, cause_id LIMIT {limit} OFFSET {offset}
SETTINGS max_bytes_before_external_group_by = {memory}
"""
_DETAILS = """
SELECT if(cause_id IN {{among:Array(String)}}, cause_id, NULL) AS id, count() AS tasks,
    any(cause_kind) AS its_kind, any(cause_detail) AS detail,
    topKIf(5, 10)(cause_tool, id IS NOT NULL) AS tools,
    countResampleIf(0, {periods}, 1)({period}, dated) AS counts,
    minOrNullIf(stopped_at, dated) AS first_seen, maxOrNullIf(stopped_at, dated) AS last_seen,
    topKIf(5, 10)(agent, id IS NOT NULL) AS agents,
    topKIf(5, 10)(release, id IS NOT NULL) AS releases,
    topKIf(5, 10)(model, id IS NOT NULL) AS models,
    argMaxIf(task_id, (content_kept, stopped_at, task_id), id IS NOT NULL) AS example_task_id
FROM tasks WHERE {where} GROUP BY id
"""
_FIRST_SEEN = """
SELECT cause_id, min(stopped_at) AS first_seen FROM tasks
WHERE {where} AND dated AND cause_id IN {{among:Array(String)}} GROUP BY cause_id
"""


def rank_causes(
    store: Store, settings: Settings, request: CausesRequest, *, with_text: bool = True
) -> Causes:
    # Among its own tasks alone, a cause would always have a share of 100% and a steady rate.
    where, given = request.model_copy(update={"cause": []}).where(settings, is_rated=True)
    chosen, chosen_given = request.where(settings, is_rated=True)
    offset = request.numbered_cursor()
    totals = store.rows(_TOTALS.format(where=where), **given)[0]
    top = _TOP.format(where=chosen, limit=request.limit + 1, offset=offset, memory=_GROUPING_BYTES)
    ranked = [row["cause_id"] for row in store.rows(top, **chosen_given)]
    ids = ranked[: request.limit]
    first, width = totals["first"], (totals["last"] - totals["first"]) // PERIODS + 1
    period = f"toUInt64(greatest(intDiv(toUnixTimestamp64Milli(stopped_at) - {first}, {width}), 0))"
    query = _DETAILS.format(where=where, periods=PERIODS, period=period)
    details = {row["id"]: row for row in store.rows(query, among=ids, **given)} if ids else {}
    period_tasks = [
        sum(each) for each in zip(*(r["counts"] for r in details.values()), strict=True)
    ]
    earlier = _seen_earlier(store, settings, request, ids)
    titles = kept_titles(store, ids) if with_text else {}
    starts = (datetime.fromtimestamp((first + n * width) / 1000, UTC) for n in range(PERIODS))
    return Causes(
        **totals,
        rows=[
            _row(details[each], totals, period_tasks, titles.get(each), earlier.get(each))
            for each in ids
            if each in details
        ],
        next_cursor=str(offset + len(ids)) if len(ranked) > len(ids) else None,
        periods=list(starts) if any(period_tasks) else [],
        period_tasks=period_tasks if any(period_tasks) else [],
    )


def _seen_earlier(
    store: Store, settings: Settings, request: CausesRequest, ids: list[str]
) -> dict[str, str]:
    if request.since is None:
        return {}
    before = request.model_copy(update={"since": None, "until": request.since})
    where, given = before.where(settings, is_rated=True)
    rows = store.rows_among(_FIRST_SEEN.format(where=where), ids, **given)
    return {row["cause_id"]: row["first_seen"] for row in rows}


def _row(
    row: dict[str, Any],
    totals: dict[str, Any],
    period_tasks: list[int],
    title: str | None,
    earlier: str | None,
) -> CauseRow:
    is_dated, tool = any(row["counts"]), next(iter(row["tools"]), None)
    return CauseRow.model_validate(
        row
        | {
            "cause_id": row["id"],
            "kind": row["its_kind"],
            "title": title or label_title(row["its_kind"], row["detail"], tool),
            "tool": tool,
            "share": round(min(row["tasks"] / max(totals["failing_tasks"], 1), 1), 6),
            "rate": round(min(row["tasks"] / max(totals["tasks"], 1), 1), 6),
            "counts": row["counts"] if is_dated else [],
            "first_seen": earlier or row["first_seen"],
            "trend": trend_of(row["counts"], period_tasks, bool(earlier)) if is_dated else None,
        }
    )


def trend_of(counts: list[int], tasks: list[int], was_seen_earlier: bool) -> Trend:
    """By the cause's rate, so that more traffic is no rise. Only a clear change counts."""
    start = next(place for place, count in enumerate(counts) if count)
    missed = sum(tasks[:start]) * sum(counts) / sum(tasks[start:])
    if not was_seen_earlier and sum(counts) > 2 and missed >= _EXPECTED_BEFORE_NEW:
        return "new"
    recent_share = sum(tasks[-_RECENT:]) / sum(tasks)
    recent, expected = sum(counts[-_RECENT:]), sum(counts) * recent_share
    # Half a task is taken off, or a single one in a quiet period would be a rise.
    if abs(recent - expected) - 0.5 <= _CLEAR_Z * math.sqrt(expected * (1 - recent_share)):
        return "steady"
    now, before = recent * (1 - recent_share), (sum(counts) - recent) * recent_share
    if now > before * _CLEAR_RATIO:
        return "rising"
    return "falling" if before > now * _CLEAR_RATIO else "steady"
