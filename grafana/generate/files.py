"""The generated files, and the alert rules among them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from grafana.generate.dashboards import dashboards
from grafana.generate.panels import DATASOURCE, target

FOLDER = Path(__file__).parents[1]

_RULES = {
    "stop-drift": ("Agent stop rate drift", "has(moved_metrics, 'stop')", "stops"),
    "refusal-drift": ("Agent refusal drift", "has(moved_metrics, 'refusal')", "context"),
    "other-incident": (
        "Other agent incident",
        "NOT hasAny(moved_metrics, ['stop', 'refusal'])",
        "fleet",
    ),
}


def generated_files(edges: Sequence[int]) -> dict[str, str]:
    group = {"name": "incidents", "folder": "Agent Sidecar", "interval": "1m"}
    rules = [*(_incident_rule(name, *parts) for name, parts in _RULES.items()), _stalled_rule()]
    alerting = {"apiVersion": 1, "groups": [group | {"rules": rules}]}
    return {
        f"dashboards/{board['uid']}.json": json.dumps(board, indent=2) + "\n"
        for board in dashboards(edges)
    } | {
        "provisioning/alerting/sidecar.yaml": "# Written by `python -m grafana.generate`.\n"
        + yaml.safe_dump(alerting, sort_keys=False, width=100)
    }


def _incident_rule(name: str, title: str, condition: str, board: str) -> dict[str, Any]:
    """One alert for each incident. Its text columns are its labels, so they must stay the same."""
    sql = (
        "SELECT incident_id, kind, agent, model, owner, severity, 1 AS firing FROM incidents"
        f" WHERE state IN ('open', 'acknowledged') AND severity = 'page' AND {condition}"
    )
    annotations = {
        "summary": title + ": {{ $labels.kind }} {{ $labels.agent }} {{ $labels.model }}",
        "command": "sidecar alerts show {{ $labels.incident_id }}",
        "dashboard": "{{ externalURL }}d/sidecar-"
        + board
        + "?var-agent={{ urlquery $labels.agent }}",
    }
    return _rule(name, title, sql, annotations)


def _stalled_rule() -> dict[str, Any]:
    """Without it, the others would stay silent for as long as `serve` is down."""
    sql = "SELECT 1 AS firing FROM writer_leases HAVING max(expires_at) < now() - INTERVAL 5 MINUTE"
    summary = "No `sidecar serve` is looking for drift, so no incident can open."
    annotations = {"summary": summary, "command": "sidecar doctor"}
    return _rule("detector-stalled", "Drift detection has stalled", sql, annotations)


def _rule(name: str, title: str, sql: str, annotations: dict[str, str]) -> dict[str, Any]:
    last = {"type": "reduce", "expression": "A", "reducer": "last", "settings": {"mode": "dropNN"}}
    above_zero = {"evaluator": {"type": "gt", "params": [0]}}
    fires = {"type": "threshold", "expression": "B", "conditions": [above_zero]}
    return {
        "uid": f"sidecar-{name}",
        "title": title,
        "condition": "C",
        # The detector has already waited for its evidence.
        "for": "0s",
        "noDataState": "OK",
        "execErrState": "Error",
        "annotations": annotations,
        "data": [
            {
                "refId": "A",
                "datasourceUid": DATASOURCE["uid"],
                "relativeTimeRange": {"from": 600, "to": 0},
                "model": target(sql, "table"),
            },
            {"refId": "B", "datasourceUid": "__expr__", "model": {"refId": "B"} | last},
            {"refId": "C", "datasourceUid": "__expr__", "model": {"refId": "C"} | fires},
        ],
    }
