# Grafana fills each $NAME from its own environment.
apiVersion: 1
datasources:
  - name: Agent Sidecar
    uid: sidecar-clickhouse
    type: grafana-clickhouse-datasource
    access: proxy
    jsonData:
      host: $SIDECAR_GRAFANA_CLICKHOUSE_HOST
      port: 9000
      protocol: native
      secure: false
      username: grafana
      defaultDatabase: sidecar
      queryTimeout: "60"
    secureJsonData:
      password: $SIDECAR_GRAFANA_PASSWORD
