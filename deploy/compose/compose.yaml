# The whole stack on one machine. Run ./make-env first: nothing here has a default password.
name: agent-sidecar

x-sidecar: &sidecar
  image: agent-sidecar
  pull_policy: never
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-kafka: &kafka
  SIDECAR_KAFKA_BROKERS: kafka:9092
  SIDECAR_HASH_KEY: ${SIDECAR_HASH_KEY:?run ./make-env}

x-store: &store
  SIDECAR_CLICKHOUSE_URL: http://clickhouse:8123
  SIDECAR_CLICKHOUSE_USER: sidecar
  SIDECAR_CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?run ./make-env}

x-after-the-store: &after-the-store
  clickhouse: {condition: service_healthy}
  kafka: {condition: service_started}
  proxy: {condition: service_started}  # For its image.

services:
  proxy:
    <<: *sidecar
    # Only here: builds of one tag in parallel race. The other roles use this one's image.
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    pull_policy: build
    command: [proxy, --host, 0.0.0.0]
    environment:
      <<: *kafka
      SIDECAR_PROXY_UPSTREAM: ${SIDECAR_PROXY_UPSTREAM:?run ./make-env}
      SIDECAR_PROXY_TOKEN: ${SIDECAR_PROXY_TOKEN:?run ./make-env}
    ports: ["127.0.0.1:4318:4318"]
    volumes: ["proxy:/data"]
    stop_grace_period: 11m

  consume:
    <<: *sidecar
    command: [consume, --api-host, 0.0.0.0, --api-port, "4319"]
    environment:
      <<: [*kafka, *store]
    depends_on: *after-the-store

  serve:
    <<: *sidecar
    command: [serve, --api-host, 0.0.0.0, --api-port, "4319"]
    environment:
      <<: [*kafka, *store]
      SIDECAR_API_AUDIT_KEY: ${SIDECAR_API_AUDIT_KEY:?run ./make-env}
      SIDECAR_NOTIFY_GRAFANA_URL: http://localhost:3000
    ports: ["127.0.0.1:4319:4319"]
    volumes: ["serve:/data"]
    depends_on: *after-the-store

  # No port is published: only the services of this stack reach it, so it has no authentication.
  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]

  clickhouse:
    image: clickhouse/clickhouse-server:26.8
    restart: unless-stopped
    environment:
      CLICKHOUSE_DB: sidecar
      CLICKHOUSE_USER: sidecar
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?run ./make-env}
      CLICKHOUSE_READER_PASSWORD: ${CLICKHOUSE_READER_PASSWORD:?run ./make-env}
      CLICKHOUSE_DEFAULT_ACCESS_MANAGEMENT: "1"
    ulimits: {nofile: 262144}
    healthcheck:
      # By its name: while it initialises, a temporary server answers on loopback.
      test: [CMD, wget, --quiet, --spider, "http://clickhouse:8123/ping"]
      interval: 5s
      retries: 30
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./clickhouse-logs.xml:/etc/clickhouse-server/config.d/logs.xml:ro
      - ./create-reader.sh:/docker-entrypoint-initdb.d/create-reader.sh:ro
      - ../../grafana/reader.sql:/etc/sidecar/reader.sql:ro

  grafana:
    image: grafana/grafana:13.2.2
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?run ./make-env}
      GF_PLUGINS_PREINSTALL_SYNC: grafana-clickhouse-datasource@4.20.0
      SIDECAR_GRAFANA_CLICKHOUSE_HOST: clickhouse
      SIDECAR_GRAFANA_PASSWORD: ${CLICKHOUSE_READER_PASSWORD:?run ./make-env}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ../../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../../grafana/dashboards:/etc/grafana/sidecar-dashboards:ro
    depends_on: [serve]

volumes:
  proxy:
  serve:
  kafka:
  clickhouse:
  grafana:
