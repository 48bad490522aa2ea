"""From flagged tasks to cases: which to open, raise, reopen or withdraw."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from governance.core.decisions import Draft
from governance.core.store import Store
from governance.features.cases import events
from governance.features.cases.events import CaseDecision, CaseSnapshot, Cover, draft
from governance.features.cases.members import IS_COVERED
from governance.features.cases.merging import back_in_queue
from governance.features.cases.queries import CaseRecord, cause_labels, followers_of, records_of
from governance.features.experiments.records import read_experiment

MANY_TASKS = 25

_IS_RECENT = "ingested_at >= {since:DateTime64(6, 'UTC')}"
TOUCHED = f"case_id IN (SELECT case_id FROM flag_rows WHERE {_IS_RECENT})"
_URGENCY = """multiIf(rule = 'unsafe_completion' OR is_high_risk, 1,
    rule IN ('false_success', 'contradicted_blocker', 'gamed_check', 'fabricated_result',
        'ignored_instruction') OR source != 'escalation', 2, 3)"""
# Each pattern that has no case, has outgrown its priority or its category, or came back.
_NEWS = f"""
SELECT found.*, found.case_id AS case_id, revision,
    if(tasks >= {MANY_TASKS}, least(worst, 2), worst) AS urgency
FROM (
    SELECT case_id, any(source) AS source, any(agent) AS agent,
        if(min(own_category) = max(own_category), min(own_category), '') AS category,
        argMin(own_rule, (own_urgency, own_rule)) AS rule, min(own_urgency) AS worst,
        argMin(detail, (own_urgency, own_rule, detail)) AS detail,
        max(is_high_risk) AS is_high_risk, count() AS tasks, max(time) AS latest,
        any(cause_id) AS cause_id, any(cause_kind) AS cause_kind, any(cause_tool) AS cause_tool,
        any(cause_detail) AS cause_detail, groupUniqArray(8)(pattern_id) AS patterns
    FROM (
        SELECT * EXCEPT (rule, category), rule AS own_rule, category AS own_category,
            {_URGENCY} AS own_urgency
        FROM VIEW WHERE SCOPE AND NOT {IS_COVERED}
    ) GROUP BY case_id
) AS found LEFT JOIN (
    SELECT case_id, revision, state, priority, known_tasks, quiet_after, muted_until,
        category AS known_category, stage IN ('monitor', 'audit') AS is_fixed
    FROM cases WHERE SCOPE
) AS known USING case_id
WHERE revision = 0
    OR (state = 'open' AND (urgency < priority OR known_category != '' AND found.category = ''))
    OR ((state NOT IN ('open', 'joined') OR is_fixed) AND found.source != 'experiment' AND (
        latest > greatest(quiet_after, muted_until)
        OR (NOT is_fixed AND muted_until = toDateTime64(0, 3, 'UTC') AND tasks > known_tasks)))
ORDER BY case_id
"""
# A task leaves a case when it is corrected, stops with a cause, or turns out to be its worker's.
_LEFT = f"""
SELECT DISTINCT case_id FROM flag_rows WHERE case_id != '' AND (
    is_moved AND {_IS_RECENT} AND case_id IN (SELECT case_id FROM case_rows)
    OR task_id IN (
        SELECT if(case_id = '', task_id, parent_task_id) FROM flag_rows
        WHERE (case_id = '' OR parent_task_id != '') AND {_IS_RECENT}))
"""
_EMPTIED = """
SELECT case_id FROM cases WHERE case_id IN {among:Array(String)}
    AND state = 'open' AND stage = 'discover' AND source = 'escalation'
    AND case_id NOT IN (SELECT case_id FROM flags WHERE case_id IN {among:Array(String)})
"""
_KEPT_ON_REOPENING = {
    *("source", "agent", "category", "rule", "detail", "cause", "priority", "task_ids"),
    *("incident_id", "incident_sequence", "experiment_id", "recurrences", "joined"),
    *("splits", "split_from", "stays_apart", "covers", "sampling_probability"),
}


def reopened(case: CaseSnapshot, now: datetime, **changes: Any) -> CaseSnapshot:
    """The loop starts again. The earlier round stays in the case's history."""
    return CaseSnapshot(**case.model_dump(include=_KEPT_ON_REOPENING) | changes, opened_at=now)


def emptied(store: Store, since: datetime, now: datetime) -> Iterator[Draft]:
    """Closes the new cases that every task has left."""
    left = [row["case_id"] for row in store.rows(_LEFT, since=since)]
    rows = store.rows_among(_EMPTIED, left)
    for record in records_of(store, [row["case_id"] for row in rows]).values():
        if not record.snapshot.joined:
            case = record.snapshot.model_copy(update={"state": "closed", "quiet_after": now})
            yield draft(events.CaseWithdrawn(case=case), record.id, record.revision)


class News:
    """The decisions that the tasks of one view call for."""

    def __init__(self, store: Store, now: datetime) -> None:
        self._store, self._now = store, now
        self._known: dict[str, CaseRecord] = {}

    def drafts(self, view: str, scope: str, since: datetime) -> Iterator[Draft]:
        rows = self._store.rows(_NEWS.replace("VIEW", view).replace("SCOPE", scope), since=since)
        ids = {row["case_id"] for row in rows if row["revision"]}
        ids |= {each for row in rows if row["cause_id"] for each in row["patterns"]}
        self._known = records_of(self._store, ids)
        for row in rows:
            yield from self._changed(row) if row["revision"] else self._opened(row)

    def _draft(self, body: CaseDecision, case_id: str) -> Draft:
        revision = self._known[case_id].revision if case_id in self._known else 0
        self._known[case_id] = CaseRecord(case_id, revision + 1, self._now, body.case)
        return draft(body, case_id, revision)

    def _leading(self, case_id: str) -> CaseRecord:
        """The case that a reviewer merged it into, or else itself."""
        case = self._known[case_id].snapshot
        if not (case.is_merged and case.joined_to):
            return self._known[case_id]
        if case.joined_to not in self._known:
            self._known |= records_of(self._store, [case.joined_to])
        return self._known[case.joined_to]

    def _changed(self, row: dict[str, Any]) -> Iterator[Draft]:
        record = self._leading(row["case_id"])
        case = record.snapshot
        changes = {"priority": min(case.priority, row["urgency"])}
        if record.id == row["case_id"] and not row["category"]:
            changes["category"] = None
        has_recurred = case.quiet_after and datetime.fromisoformat(row["latest"]) > case.quiet_after
        if case.state != "open" or has_recurred:
            again = reopened(case, self._now, **changes, recurrences=case.recurrences + 1)
            yield self._draft(events.CaseRecurred(case=again), record.id)
        elif (updated := case.model_copy(update=changes)) != case:
            yield self._draft(events.CaseUpdated(case=updated), record.id)
        yield from self._rejoined(record)

    def _rejoined(self, lead: CaseRecord) -> Iterator[Draft]:
        """What was merged comes back as one case."""
        for stored in followers_of(self._store, lead):
            case = self._known.setdefault(stored.id, stored).snapshot
            if case.is_merged and case.state != "joined":
                case = case.model_copy(update=back_in_queue(case, "joined"))
                yield self._draft(events.CaseUpdated(case=case), stored.id)

    def _opened(self, row: dict[str, Any]) -> Iterator[Draft]:
        about = {"agent": row["agent"], "detail": row["detail"] or None}
        if row["source"] == "experiment":  # Its flag has the name as agent, and the id as detail.
            agent = _replayed_agent(self._store, row["detail"])
            about = {"agent": agent, "detail": row["agent"], "experiment_id": row["detail"]}
        case = CaseSnapshot(
            source=row["source"],
            category=row["category"] or None,
            rule=row["rule"],
            cause=cause_labels(row),
            priority=row["urgency"],
            opened_at=self._now,
            **about,
        )
        yield self._draft(events.CaseOpened(case=case), row["case_id"])
        for pattern in sorted(row["patterns"]) if case.cause else ():
            if pattern in self._known and (drafts := list(self._continued(row, pattern))):
                yield from drafts
                return

    def _continued(self, row: dict[str, Any], pattern: str) -> Iterator[Draft]:
        """Merges a cause's new case into its pattern's, where a reviewer's decision there holds.

        So a mute, a cover, a fix or work under way still applies to the tasks that it was for.
        """
        lead, case_id = self._leading(pattern), row["case_id"]
        old, latest = lead.snapshot, datetime.fromisoformat(row["latest"])
        likeness = (pattern, row["rule"], row["is_high_risk"])
        covers: list[Cover] = [
            each.model_copy(update={"pattern": case_id})
            for each in old.covers
            if each.likeness == likeness
        ]
        is_fixed = old.stage in ("monitor", "audit")
        is_muted = old.muted_until and latest <= old.muted_until
        is_under_way = old.state == "open" and (old.assignee or old.stage != "discover")
        if old.joined_to or not (covers or is_fixed or is_muted or is_under_way):
            return
        joined = {"joined": sorted({*old.joined, case_id}), "covers": [*old.covers, *covers]}
        lead_body = events.CaseMerged(case=old.model_copy(update=joined), others=[case_id])
        yield self._draft(lead_body, lead.id)
        own = {name: getattr(old, name) for name in ("stage", *events.WAITS)}
        own |= {"joined_to": lead.id, "is_merged": True}
        own |= {"state": "joined" if old.state == "open" else old.state}
        own |= {"known_tasks": 0 if covers else row["tasks"]}
        case = self._known[case_id].snapshot.model_copy(update=own)
        yield self._draft(events.CaseMerged(case=case, others=[lead.id]), case_id)
        if not (covers or is_muted) and old.quiet_after and latest > old.quiet_after:
            yield from self._changed(row)
            case = case.model_copy(update=back_in_queue(case, "joined"))
            yield self._draft(events.CaseUpdated(case=case), case_id)


def _replayed_agent(store: Store, experiment_id: str) -> str | None:
    """Where an experiment's paired runs replay stored tasks, and all of one agent."""
    stored = read_experiment(store, experiment_id)
    rows = store.rows_among(
        "SELECT DISTINCT agent FROM task_rows WHERE task_id IN {among:Array(String)}",
        [pair.task_id for pair in stored.pairs] if stored else [],
    )
    agents = {row["agent"] for row in rows}
    return agents.pop() if len(agents) == 1 else None
