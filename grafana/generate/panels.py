"""The parts of a dashboard, in Grafana's JSON model."""

from typing import Any

Json = dict[str, Any]

DATASOURCE = {"type": "grafana-clickhouse-datasource", "uid": "sidecar-clickhouse"}
_FORMATS = {"timeseries": 0, "table": 1}
_COLUMNS, _HEIGHT = 24, 9
_SHARES = "/(rate|low|high|share|expected|observed)$/"


def target(sql: str, query_type: str, name: str = "A") -> Json:
    return {
        "refId": name,
        "datasource": dict(DATASOURCE),
        "editorType": "sql",
        "pluginVersion": "4.20.0",
        "queryType": query_type,
        "format": _FORMATS[query_type],
        "rawSql": sql,
    }


def _panel(kind: str, title: str, description: str, sql: str, width: int, **defaults: Any) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": dict(DATASOURCE),
        "gridPos": {"w": width, "h": 4 if kind == "stat" else _HEIGHT},
        "targets": [target(sql, "timeseries" if kind == "timeseries" else "table")],
        "fieldConfig": {"defaults": defaults, "overrides": []},
    }


def trend(title: str, description: str, sql: str, unit: str = "percentunit") -> Json:
    """Its query gives `time`, then `series`, then one number."""
    panel = _panel(
        "timeseries",
        title,
        description,
        sql,
        12,
        unit=unit,
        min=0,
        displayName="${__field.labels.series}",
    )
    # The chart's points set the interval: fewer of them keep a rate from being mere noise.
    return panel | {"interval": "5m", "maxDataPoints": 100}


def stat(title: str, description: str, sql: str, unit: str = "short") -> Json:
    plain = {"mode": "fixed", "fixedColor": "text"}
    return _panel("stat", title, description, sql, 6, unit=unit, color=plain)


def table(title: str, description: str, sql: str, width: int = _COLUMNS) -> Json:
    panel = _panel("table", title, description, sql, width)
    as_percent = [{"id": "unit", "value": "percentunit"}, {"id": "decimals", "value": 1}]
    shares = {"matcher": {"id": "byRegexp", "options": _SHARES}, "properties": as_percent}
    panel["fieldConfig"]["overrides"].append(shares)
    return panel


def variable(name: str, sql: str) -> Json:
    return {
        "type": "query",
        "name": name,
        "label": name.replace("_", " ").capitalize(),
        "datasource": dict(DATASOURCE),
        "query": sql,
        "multi": True,
        "includeAll": True,
        "current": {"text": "All", "value": "$__all"},
        "refresh": 2,
    }


def marks(name: str, colour: str, sql: str) -> Json:
    return {
        "name": name,
        "datasource": dict(DATASOURCE),
        "enable": True,
        "iconColor": colour,
        "target": target(sql, "table", "Anno"),
    }


def dashboard(
    name: str, title: str, panels: list[Json], variables: list[Json], annotations: list[Json]
) -> Json:
    x = y = row_height = 0
    for number, panel in enumerate(panels, 1):
        place = panel["gridPos"]
        if x + place["w"] > _COLUMNS:
            x, y, row_height = 0, y + row_height, 0
        panel |= {"id": number, "gridPos": place | {"x": x, "y": y}}
        x, row_height = x + place["w"], max(row_height, place["h"])
    others = {"title": "Agent Sidecar", "type": "dashboards", "tags": ["agent-sidecar"]}
    return {
        "uid": f"sidecar-{name}",
        "title": title,
        "tags": ["agent-sidecar"],
        "schemaVersion": 41,
        "timezone": "utc",
        "graphTooltip": 1,
        "refresh": "5m",
        "time": {"from": "now-7d", "to": "now"},
        "links": [others | {"asDropdown": True, "includeVars": True, "keepTime": True}],
        "templating": {"list": variables},
        "annotations": {"list": annotations},
        "panels": panels,
    }
