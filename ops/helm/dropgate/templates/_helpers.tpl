{{- define "dropgate.selector" -}}
app.kubernetes.io/name: dropgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "dropgate.labels" -}}
{{ include "dropgate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A ConfigMap's keys cannot have slashes. */}}
{{- define "dropgate.nestedKey" -}}
file-{{ sha256sum . | trunc 16 }}
{{- end }}
