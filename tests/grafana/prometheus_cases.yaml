rule_files: [../../grafana/prometheus/rules.yaml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'sidecar_paging_incidents{metric="stop"}', values: 0x40}
      - {series: sidecar_drift_evaluated_until_seconds, values: 0+60x40}
      - {series: sidecar_store_up, values: 1x40}
      - {series: sidecar_dead_letters, values: 3x40}
      - {series: 'sidecar_consumer_lag_records{topic="events"}', values: 0x30 50000x9}
      - {series: 'sidecar_dropped_records_total{reason="spool_error"}', values: 7x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 40m, exp_samples: []}
  - name: everything is wrong
    interval: 1m
    input_series:
      - {series: 'sidecar_paging_incidents{metric="stop"}', values: 1x40}
      - {series: 'sidecar_paging_incidents{metric="refusal"}', values: 2x40}
      - {series: 'sidecar_paging_incidents{metric="silence"}', values: 1x40}
      - {series: sidecar_drift_evaluated_until_seconds, values: 0x40}
      - {series: 'sidecar_undelivered_alerts{channel="slack"}', values: 1x40}
      - {series: sidecar_store_up, values: 0x40}
      - {series: 'sidecar_consumer_lag_records{topic="events"}', values: 50000x40}
      - {series: sidecar_spool_bytes, values: 90x40}
      - {series: sidecar_spool_limit_bytes, values: 100x40}
      - {series: 'sidecar_unassessed_calls_total{reason="queue_full"}', values: 0+1x40}
      - {series: sidecar_dead_letters, values: 0+1x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AgentStopRateDrift"}', value: 1}
          - {labels: '{alertname="AgentRefusalDrift"}', value: 1}
          - {labels: '{alertname="AgentIncident"}', value: 1}
          - {labels: '{alertname="SidecarDetectorStalled"}', value: 1}
          - {labels: '{alertname="SidecarAlertsUndelivered"}', value: 1}
          - {labels: '{alertname="SidecarStoreDown"}', value: 1}
          - {labels: '{alertname="SidecarConsumerLagging"}', value: 1}
          - {labels: '{alertname="SidecarSpoolFilling"}', value: 1}
          - {labels: '{alertname="SidecarLosingData"}', value: 1}
          - {labels: '{alertname="SidecarDeadLetters"}', value: 1}
  - name: no detector at all
    interval: 1m
    input_series:
      - {series: sidecar_store_up, values: 1x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="SidecarDetectorStalled"}', value: 1}
