{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "postern.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if .Values.tenants }}
    - ports: [{port: {{ .Values.service.port }}, protocol: TCP}]
      from:
        {{- if hasKey .Values.tenants "*" }}
        - namespaceSelector: {}
        {{- else }}
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: {{ keys .Values.tenants | sortAlpha | toJson }}
        {{- end }}
    {{- end }}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports: [{port: {{ $.Values.metrics.port }}, protocol: TCP}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
