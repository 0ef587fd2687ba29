{{- define "postern.selector" -}}
app.kubernetes.io/name: postern
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "postern.labels" -}}
{{ include "postern.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "postern.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "postern.labels" . | nindent 2 }}
{{- end }}

{{- /* For what releases of all namespaces share. */}}
{{- define "postern.fullName" -}}
{{ .Release.Namespace }}.{{ .Release.Name }}
{{- end }}

{{- define "postern.image" -}}
{{ required "set image.repository to where you pushed Postern's image" .Values.image.repository }}:
{{- .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "postern.clusterIP" -}}
{{ required "set service.clusterIP to a free address in the cluster's Service range" .Values.service.clusterIP }}
{{- end }}

{{- /* HOST:PORT of the Service. */}}
{{- define "postern.address" -}}
{{- $ip := include "postern.clusterIP" . }}
{{- ternary (printf "[%s]" $ip) $ip (contains ":" $ip) }}:{{ .Values.service.port }}
{{- end }}

{{- define "postern.caSecret" -}}
{{ .Values.ca.existingSecret | default (printf "%s-ca" .Release.Name) }}
{{- end }}

{{- define "postern.baseConfig" -}}
{{- $any := ternary "[::]" "0.0.0.0" (contains ":" .Values.service.clusterIP) -}}
version: 1
ca:
  certificate: /etc/postern/ca/tls.crt
  key: /etc/postern/ca/tls.key
daemon:
  session_memory: 128MiB
  metrics: "{{ $any }}:{{ .Values.metrics.port }}"
kubernetes:
  listen: "{{ $any }}:{{ .Values.service.port }}"
  proxy_url: "http://{{ include "postern.address" . }}"
  token_file: /etc/postern/api/token
  ca_file: /etc/postern/api/ca.crt
tenants: {{ toJson .Values.tenants }}
audit:
  # The kubelet does not count a hostPath, and evicts other pods when the node's disk fills.
  max_size: 2GiB
  session_quota: 200MiB
{{- if .Values.otlp.endpoint }}
  otlp: {{ toJson .Values.otlp }}
{{- end }}
{{- end }}

{{- /* Through JSON, which keeps a large whole number from becoming 1.2e+06. */}}
{{- define "postern.config" -}}
{{ mergeOverwrite (include "postern.baseConfig" . | fromYaml) (deepCopy .Values.config) | toPrettyJson }}
{{- end }}
