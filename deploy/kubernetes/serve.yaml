# One replica, since one instance writes the decisions.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sidecar-serve
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: sidecar-serve}
  template:
    metadata:
      labels: {app: sidecar-serve}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "4319"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: serve
          image: agent-sidecar
          args: [serve, --api-host, 0.0.0.0, --api-port, "4319"]
          envFrom:
            - configMapRef: {name: sidecar-kafka}
            - configMapRef: {name: sidecar-store}
            - secretRef: {name: sidecar-agents}
            - secretRef: {name: sidecar-store}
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
---
apiVersion: v1
kind: Service
metadata:
  name: sidecar-serve
spec:
  selector: {app: sidecar-serve}
  ports:
    - {name: api, port: 4319, targetPort: api}
