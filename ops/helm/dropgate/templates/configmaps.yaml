apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "dropgate.labels" . | nindent 4 }}
data:
  dropgate.toml: {{ required "there is no config; pass the output of ops/helm/project-values with -f" .Values.config | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-contracts
  labels: {{- include "dropgate.labels" . | nindent 4 }}
binaryData:
  {{- range $path, $content := .Values.contracts }}
  {{- if not (contains "/" $path) }}
  {{ $path | quote }}: {{ $content | quote }}
  {{- end }}
  {{- end }}
---
# The files in subfolders, such as types/.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-nested
  labels: {{- include "dropgate.labels" . | nindent 4 }}
binaryData:
  {{- range $path, $content := .Values.contracts }}
  {{- if contains "/" $path }}
  {{ include "dropgate.nestedKey" $path }}: {{ $content | quote }}
  {{- end }}
  {{- end }}
