# An example of the sidecar in an agent's pod. Put your own image and upstream here.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: support-agent
spec:
  selector:
    matchLabels: {app: support-agent}
  template:
    metadata:
      labels: {app: support-agent}
    spec:
      # Time for the agent to finish, and for the sidecar to ship what is left.
      terminationGracePeriodSeconds: 120
      # A volume claim belongs to root without this, and the sidecar couldn't start.
      securityContext: {fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: agent
          image: your-agent
          env:
            - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:4318/agents/support/v1"}
      # A native sidecar (Kubernetes 1.29 or later) starts before the agent and stops after it.
      initContainers:
        - name: sidecar
          image: agent-sidecar
          restartPolicy: Always
          args: [proxy, --upstream, "https://api.openai.com"]
          # No ClickHouse password and no audit key ever enter an agent's pod.
          envFrom:
            - configMapRef: {name: sidecar-kafka}
            - secretRef: {name: sidecar-agents}
          env:
            - {name: SIDECAR_KAFKA_FLUSH_SECONDS, value: "60"}
          # It listens on loopback, where the kubelet's own probes can't reach.
          startupProbe:
            exec:
              command:
                - python
                - -c
                - import socket; socket.create_connection(("127.0.0.1", 4318), 2)
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 1Gi}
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
        # The spool outlives the container but not the pod. Give it a claim to outlive that too.
        - {name: sidecar-data, emptyDir: {sizeLimit: 2Gi}}
        - {name: sidecar-tmp, emptyDir: {}}
