# Any number of consumers can run, up to the topics' partitions.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sidecar-consume
spec:
  replicas: 2
  selector:
    matchLabels: {app: sidecar-consume}
  template:
    metadata:
      labels: {app: sidecar-consume}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "4319"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: consume
          image: agent-sidecar
          args: [consume, --api-host, 0.0.0.0, --api-port, "4319"]
          envFrom:
            - configMapRef: {name: sidecar-kafka}
            - configMapRef: {name: sidecar-store}
            - secretRef: {name: sidecar-agents}
          # The password alone: a consumer signs nothing, so it gets no audit key.
          env:
            - name: SIDECAR_CLICKHOUSE_PASSWORD
              valueFrom: {secretKeyRef: {name: sidecar-store, key: SIDECAR_CLICKHOUSE_PASSWORD}}
          ports:
            - {name: api, containerPort: 4319}
          startupProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: api}
          readinessProbe:
            httpGet: {path: /readyz, port: api}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sidecar-data, mountPath: /data}
            - {name: sidecar-tmp, mountPath: /tmp}
      volumes:
        - {name: sidecar-data, emptyDir: {}}
        - {name: sidecar-tmp, emptyDir: {}}
