"""What Grafana and its ClickHouse plugin do to a query before the server sees it."""

import json
import re

import yaml

from grafana.generate.files import FOLDER

BOARDS = {
    path.stem.removeprefix("sidecar-"): json.loads(path.read_text())
    for path in sorted(FOLDER.glob("dashboards/*.json"))
}
RULES = yaml.safe_load((FOLDER / "provisioning/alerting/sidecar.yaml").read_text())["groups"][0][
    "rules"
]


def in_the_browser(sql, chosen):
    """A variable that isn't in `chosen` is set to All."""
    sql = re.sub(
        r"\$__conditionalAll\((\w+ IN \([^()]*\)), \$(\w+)\)",
        lambda found: found[1] if found[2] in chosen else "1=1",
        sql,
    )
    return re.sub(
        r"\$\{(\w+):singlequote\}",
        lambda found: ",".join("'" + v.replace("'", "\\'") + "'" for v in chosen[found[1]]),
        sql,
    )


def in_the_backend(sql, start, end):
    since, until = (f"toDateTime({int(time.timestamp())})" for time in (start, end))
    sql = re.sub(r"\$__timeFilter\(([\w.]+)\)", rf"\1 >= {since} AND \1 <= {until}", sql)
    hourly = r"toStartOfInterval(toDateTime(\1), INTERVAL 3600 second)"
    sql = re.sub(r"\$__timeInterval\(([\w.]+)\)", hourly, sql)
    sql = sql.replace("$__fromTime", since).replace("$__toTime", until)
    assert "$" not in sql
    return sql
