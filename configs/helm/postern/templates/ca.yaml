{{- if not .Values.ca.existingSecret }}
{{- $name := include "postern.caSecret" . }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace $name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
type: kubernetes.io/tls
{{- if $kept }}
data: {{ toJson $kept.data }}
{{- else }}
{{- $ca := genCAWithKey "Postern cluster CA" 3650 (genPrivateKey "ecdsa") }}
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
{{- end }}
{{- end }}
