# Expects Kafka, ClickHouse and the two secrets that docs/deploy.md describes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [consume.yaml, serve.yaml, agent.yaml]
images:
  - {name: agent-sidecar, newTag: 0.2.0}
configMapGenerator:
  - name: sidecar-kafka
    literals: ["SIDECAR_KAFKA_BROKERS=kafka:9092"]
  - name: sidecar-store
    literals: ["SIDECAR_CLICKHOUSE_URL=http://clickhouse:8123", SIDECAR_CLICKHOUSE_USER=sidecar]
