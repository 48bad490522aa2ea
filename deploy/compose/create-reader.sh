#!/usr/bin/env bash
# ClickHouse runs this once, on an empty volume: it makes the user that Grafana reads with.
set -eo pipefail
sed "s/CHANGE-ME/$CLICKHOUSE_READER_PASSWORD/" /etc/sidecar/reader.sql |
  clickhouse-client --user "$CLICKHOUSE_USER" --password "$CLICKHOUSE_PASSWORD" --multiquery
