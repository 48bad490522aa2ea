# For teams that alert from Prometheus. The statistics stay in `sidecar serve`: these only read them.
groups:
  - name: sidecar-incidents
    rules:
      - alert: AgentStopRateDrift
        expr: max(sidecar_paging_incidents{metric="stop"}) > 0
        labels: {severity: page}
        annotations:
          summary: An agent's stop rate has changed. `sidecar alerts` says where.
      - alert: AgentRefusalDrift
        expr: max(sidecar_paging_incidents{metric="refusal"}) > 0
        labels: {severity: page}
        annotations:
          summary: An agent's refusal rate has changed. `sidecar alerts` says where.
      - alert: AgentIncident
        expr: max by (metric) (sidecar_paging_incidents{metric!~"stop|refusal"}) > 0
        labels: {severity: page}
        annotations:
          summary: An incident is open for {{ $labels.metric }}. `sidecar alerts` has it.

  - name: sidecar-pipeline
    rules:
      - alert: SidecarDetectorStalled
        expr: >-
          time() - max(sidecar_drift_evaluated_until_seconds) > 1200
          or absent(sidecar_drift_evaluated_until_seconds)
        for: 10m
        labels: {severity: page}
        annotations:
          summary: No `sidecar serve` is looking for drift, so no incident can open.
      - alert: SidecarAlertsUndelivered
        expr: sidecar_undelivered_alerts > 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: Alerts aren't reaching {{ $labels.channel }}.
      - alert: SidecarStoreDown
        expr: sidecar_store_up == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} can't reach ClickHouse."
      - alert: SidecarConsumerLagging
        expr: >-
          max by (topic) (min_over_time(sidecar_consumer_lag_records[15m])) > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The consumer stays far behind on {{ $labels.topic }}.
      - alert: SidecarSpoolFilling
        expr: sidecar_spool_bytes / sidecar_spool_limit_bytes > 0.7
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The spool on {{ $labels.instance }} is over 70% full.
      - alert: SidecarLosingData
        expr: >-
          increase(sidecar_dropped_records_total[15m]) > 0
          or increase(sidecar_unassessed_calls_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is losing data: {{ $labels.reason }}."
      - alert: SidecarDeadLetters
        expr: delta(sidecar_dead_letters[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Records are being rejected. `sidecar status` counts them.
