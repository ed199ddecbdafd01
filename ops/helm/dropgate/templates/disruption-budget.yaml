apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "dropgate.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # Gates are not ready while Kafka is away, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "dropgate.selector" . | nindent 6 }}
