{{- $scheme := ternary "HTTPS" "HTTP" (not (empty .Values.tlsSecret)) }}
{{- if ne (empty .Values.tlsSecret) (not (contains "/tls/tls.crt" .Values.config)) }}
{{- fail "tlsSecret goes with cert_file = \"/tls/tls.crt\" and key_file = \"/tls/tls.key\" under [http] in the config" }}
{{- end }}
{{- $nested := list }}
{{- range $path, $_ := .Values.contracts }}
{{- if contains "/" $path }}
{{- $nested = append $nested (dict "key" (include "dropgate.nestedKey" $path) "path" $path) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "dropgate.labels" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name | quote }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "dropgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "dropgate.labels" . | nindent 8 }}
      # A gate reads its config only at its start. Contracts it reloads.
      annotations: {{ merge (dict "checksum/config" (sha256sum .Values.config)) .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: gate
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          # A pod keeps its name, and with it the transactional id that lets it resume at once.
          args: {{ concat (list "gate" "--id" "$(POD_NAME)" "--contracts" "/contracts" "--listen" "0.0.0.0:9470" "--output" "json") .Values.extraArgs | toJson }}
          env: [{ name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }]
          {{- with .Values.environmentSecret }}
          envFrom: [{ secretRef: { name: {{ quote . }} } }]
          {{- end }}
          ports: [{ name: http, containerPort: 9470 }]
          livenessProbe: { httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }, periodSeconds: 5 }
          resources: {{ toJson .Values.resources }}
          securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: config, mountPath: /etc/dropgate }
            - { name: contracts, mountPath: /contracts }
            {{- if .Values.tlsSecret }}
            - { name: tls, mountPath: /tls }
            {{- end }}
            {{- range $index, $name := .Values.mountedSecrets }}
            - { name: secret-{{ $index }}, mountPath: /secrets/{{ $name }} }
            {{- end }}
      volumes:
        - { name: config, configMap: { name: {{ .Release.Name }}-config } }
        # One volume, with no subPath, so that a change reaches the gate, and in one step.
        - name: contracts
          projected:
            sources:
              - configMap: { name: {{ .Release.Name }}-contracts }
              - configMap: { name: {{ .Release.Name }}-nested, items: {{ toJson $nested }} }
        {{- with .Values.tlsSecret }}
        - { name: tls, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- range $index, $name := .Values.mountedSecrets }}
        - { name: secret-{{ $index }}, secret: { secretName: {{ quote $name }} } }
        {{- end }}
