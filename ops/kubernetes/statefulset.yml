# kubectl create configmap dropgate-contracts --from-file=contracts
# kubectl create configmap dropgate-types --from-file=contracts/types
# kubectl create secret generic dropgate --from-literal=KAFKA_PASSWORD=… --from-literal=OPERATOR_TOKEN=… --from-literal=PRODUCER_TOKEN=…
apiVersion: v1
kind: ConfigMap
metadata:
  name: dropgate
data:
  dropgate.toml: |
    project = "my-fleet" # as in the config of your agents
    contracts = "/contracts"
    [kafka]
    "bootstrap.servers" = "kafka:9093"
    "security.protocol" = "SASL_SSL"
    "sasl.mechanism" = "SCRAM-SHA-512"
    "sasl.username" = "gate"
    "sasl.password" = "${KAFKA_PASSWORD}"
    [http]
    listen = "0.0.0.0:9470"
    operator_token = "${OPERATOR_TOKEN}"
    producer_token = "${PRODUCER_TOKEN}"
---
apiVersion: v1
kind: Service
metadata:
  name: dropgate
spec:
  clusterIP: None
  # A gate that holds partitions is not ready, and that is when its console and its metrics are needed most.
  publishNotReadyAddresses: true
  selector: { app: dropgate }
  ports: [{ name: http, port: 9470 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dropgate
spec:
  serviceName: dropgate
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: dropgate }
  template:
    metadata:
      labels: { app: dropgate }
    spec:
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: gate
          image: dropgate:0.1.0
          # A pod keeps its name, and with it the transactional id that lets it resume at once.
          args: ["gate", "--id", "$(POD_NAME)", "--output", "json"]
          env: [{ name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }]
          envFrom: [{ secretRef: { name: dropgate } }]
          ports: [{ name: http, containerPort: 9470 }]
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 5 }
          resources:
            requests: { cpu: "1", memory: 256Mi }
            limits: { cpu: "2", memory: 1Gi }
          securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: config, mountPath: /etc/dropgate }
            - { name: contracts, mountPath: /contracts }
      volumes:
        - { name: config, configMap: { name: dropgate } }
        # One volume, with no subPath, so that a change reaches the gate, and in one step.
        - name: contracts
          projected:
            sources:
              - configMap: { name: dropgate-contracts }
              - configMap: { name: dropgate-types, items: [{ key: stamp.v1.avsc, path: types/stamp.v1.avsc }] }
