# Written by `python -m grafana.generate`.
apiVersion: 1
groups:
- name: incidents
  folder: Agent Sidecar
  interval: 1m
  rules:
  - uid: sidecar-stop-drift
    title: Agent stop rate drift
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    annotations:
      summary: 'Agent stop rate drift: {{ $labels.kind }} {{ $labels.agent }} {{ $labels.model }}'
      command: sidecar alerts show {{ $labels.incident_id }}
      dashboard: '{{ externalURL }}d/sidecar-stops?var-agent={{ urlquery $labels.agent }}'
    data:
    - refId: A
      datasourceUid: sidecar-clickhouse
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: sidecar-clickhouse
        editorType: sql
        pluginVersion: 4.20.0
        queryType: table
        format: 1
        rawSql: SELECT incident_id, kind, agent, model, owner, severity, 1 AS firing FROM incidents WHERE
          state IN ('open', 'acknowledged') AND severity = 'page' AND has(moved_metrics, 'stop')
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
        settings:
          mode: dropNN
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: sidecar-refusal-drift
    title: Agent refusal drift
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    annotations:
      summary: 'Agent refusal drift: {{ $labels.kind }} {{ $labels.agent }} {{ $labels.model }}'
      command: sidecar alerts show {{ $labels.incident_id }}
      dashboard: '{{ externalURL }}d/sidecar-context?var-agent={{ urlquery $labels.agent }}'
    data:
    - refId: A
      datasourceUid: sidecar-clickhouse
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: sidecar-clickhouse
        editorType: sql
        pluginVersion: 4.20.0
        queryType: table
        format: 1
        rawSql: SELECT incident_id, kind, agent, model, owner, severity, 1 AS firing FROM incidents WHERE
          state IN ('open', 'acknowledged') AND severity = 'page' AND has(moved_metrics, 'refusal')
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
        settings:
          mode: dropNN
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: sidecar-other-incident
    title: Other agent incident
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    annotations:
      summary: 'Other agent incident: {{ $labels.kind }} {{ $labels.agent }} {{ $labels.model }}'
      command: sidecar alerts show {{ $labels.incident_id }}
      dashboard: '{{ externalURL }}d/sidecar-fleet?var-agent={{ urlquery $labels.agent }}'
    data:
    - refId: A
      datasourceUid: sidecar-clickhouse
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: sidecar-clickhouse
        editorType: sql
        pluginVersion: 4.20.0
        queryType: table
        format: 1
        rawSql: SELECT incident_id, kind, agent, model, owner, severity, 1 AS firing FROM incidents WHERE
          state IN ('open', 'acknowledged') AND severity = 'page' AND NOT hasAny(moved_metrics, ['stop',
          'refusal'])
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
        settings:
          mode: dropNN
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
  - uid: sidecar-detector-stalled
    title: Drift detection has stalled
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    annotations:
      summary: No `sidecar serve` is looking for drift, so no incident can open.
      command: sidecar doctor
    data:
    - refId: A
      datasourceUid: sidecar-clickhouse
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: sidecar-clickhouse
        editorType: sql
        pluginVersion: 4.20.0
        queryType: table
        format: 1
        rawSql: SELECT 1 AS firing FROM writer_leases HAVING max(expires_at) < now() - INTERVAL 5 MINUTE
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
        settings:
          mode: dropNN
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
