apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "dropgate.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A gate that holds partitions is not ready, and that is when its console and its metrics are needed most.
  publishNotReadyAddresses: true
  selector: {{- include "dropgate.selector" . | nindent 4 }}
  ports: [{ name: http, port: 9470 }]
