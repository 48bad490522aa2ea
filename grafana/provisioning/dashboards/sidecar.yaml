apiVersion: 1
providers:
  - name: agent-sidecar
    type: file
    folder: Agent Sidecar
    options:
      path: /etc/grafana/sidecar-dashboards
