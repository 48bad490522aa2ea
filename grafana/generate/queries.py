"""The SQL that panels share. Every rate comes from its one definition."""

from collections.abc import Sequence

from sidecar.rates import RATES, bucket_sql

FILTERS = ("agent", "model", "category", "context_bucket")
FIRING = "state IN ('open', 'acknowledged')"
CONTEXT_ORDER = "min(ifNull(context_tokens, context_tokens_estimate))"
CAUSE_TITLE = (
    "concat(ifNull(concat(anyHeavy(cause_tool), ': '), ''), replaceAll(concat(any(cause_kind),"
    " ifNull(concat(', ', any(cause_detail)), '')), '_', ' '))"
)
"""Of labels only, since Grafana reads no content."""


def chosen(*names: str) -> str:
    return " AND ".join(
        f"$__conditionalAll({name} IN (${{{name}:singlequote}}), ${name})" for name in names
    )


def counts(name: str) -> tuple[str, str]:
    return f"countIf({RATES[name].hit.sql})", f"countIf({RATES[name].among.sql})"


def rate(name: str) -> str:
    hits, among = counts(name)
    return f"{hits} / nullIf({among}, 0)"


def rates(*names: str) -> str:
    return ", ".join(f"{rate(name)} AS {name}_rate" for name in names)


def with_interval(name: str) -> str:
    """The counts, the rate and Wilson's 95% interval, as `sidecar rates` gives them."""
    hits, among = counts(name)
    centre, scale = "hits + 1.920729", "(nullIf(out_of, 0) + 3.841459)"
    spread = "1.959964 * sqrt(hits * (out_of - hits) / nullIf(out_of, 0) + 0.960365)"
    return (
        f"{hits} AS hits, {among} AS out_of, hits / nullIf(out_of, 0) AS {name}_rate,"
        f" greatest(({centre} - {spread}) / {scale}, 0) AS low,"
        f" ({centre} + {spread}) / {scale} AS high"
    )


class Tasks:
    """Queries over the main, dated tasks that the time range and the variables choose."""

    def __init__(self, edges: Sequence[int]) -> None:
        self._with = f"WITH {bucket_sql(edges)} AS context_bucket"

    def select(self, columns: str, where: str = "1", then: str = "", join: str = "") -> str:
        return self._query(columns, f"{chosen(*FILTERS)} AND {where}", then, join)

    def grouped(self, by: str, columns: str, order: str, where: str = "1", join: str = "") -> str:
        return self.select(
            f"{by}, {columns}", where, f"GROUP BY {by} ORDER BY {order} LIMIT 200", join
        )

    def over_time(self, series: str, value: str, where: str = "1", join: str = "") -> str:
        columns = f"$__timeInterval(stopped_at) AS time, ifNull({series}, 'none') AS series"
        then = "GROUP BY time, series ORDER BY time"
        return self.select(f"{columns}, {value} AS value", where, then, join)

    def examples(self, where: str, columns: str, join: str = "") -> str:
        return self.select(
            f"stopped_at, agent, model, category, context_bucket, {columns},"
            " content_kept AS has_transcript, concat('sidecar tasks ', task_id) AS command",
            where,
            "ORDER BY stopped_at DESC LIMIT 50",
            join,
        )

    def values(self, name: str) -> str:
        # Grafana quotes a value without escaping backslashes, and agents choose their own names.
        where = f"{name} != '' AND position({name}, char(92)) = 0"
        order = CONTEXT_ORDER if name == "context_bucket" else name
        return self._query(name, where, f"GROUP BY {name} ORDER BY {order} LIMIT 1000", "")

    def _query(self, columns: str, where: str, then: str, join: str) -> str:
        clauses = [
            self._with,
            f"SELECT {columns}",
            f"FROM tasks {join}".strip(),
            f"WHERE kind = 'main' AND dated AND $__timeFilter(stopped_at) AND {where}",
            then,
        ]
        return "\n".join(filter(None, clauses)).replace(" AND 1\n", "\n").removesuffix(" AND 1")


_IN_RANGE = (
    "changed_at <= $__toTime AND ifNull(closed_at >= $__fromTime, 1)"
    f" AND (agent = '' OR {chosen('agent')})"
)


def incidents(where: str = "1") -> str:
    return (
        "SELECT state, severity, kind, agent, model, metric, expected, observed, category,"
        " arrayStringConcat(context_buckets, ', ') AS context, release, changed_at, owner,"
        " arrayStringConcat(example_task_ids, ' ') AS examples,"
        " concat('sidecar alerts show ', substring(incident_id, 1, 8)) AS command\n"
        f"FROM incidents WHERE {_IN_RANGE} AND {where}\n"
        "ORDER BY closed_at IS NOT NULL, severity DESC, opened_at DESC LIMIT 200"
    )


# An annotation's text is shown as HTML.
INCIDENT_MARKS = (
    "SELECT changed_at AS time, ifNull(closed_at, now64(3)) AS timeEnd,"
    " encodeXMLComponent(arrayStringConcat([agent, if(metric = '', kind, metric), direction,"
    " category, arrayStringConcat(context_buckets, ' ')], ' ')) AS text, state AS tags\n"
    f"FROM incidents WHERE {_IN_RANGE} ORDER BY time DESC LIMIT 200"
)

# A name is new when its agent had run before without it. The busiest are marked.
RELEASE_MARKS = f"""\
SELECT first_at AS time, encodeXMLComponent(concat(agent, ': ', name)) AS text
FROM (
  SELECT agent, name, min(stopped_at) AS first_at, count() AS runs,
    min(first_at) OVER (PARTITION BY agent) AS agent_first_at
  FROM tasks ARRAY JOIN [concat('release ', release), concat('model ', model)] AS name
  WHERE kind = 'main' AND dated AND name IS NOT NULL AND {chosen("agent")}
    AND stopped_at >= $__fromTime - INTERVAL 7 DAY AND stopped_at <= $__toTime
  GROUP BY agent, name
)
WHERE first_at >= $__fromTime AND first_at > agent_first_at + INTERVAL 1 HOUR
ORDER BY runs DESC LIMIT 50"""
