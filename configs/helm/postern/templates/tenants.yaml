{{- range $tenant := without (keys .Values.tenants) "*" | sortAlpha }}
{{- if eq $tenant $.Release.Namespace }}
{{- fail "Postern's own namespace can't be a tenant: its pods could mount the CA's key" }}
{{- end }}
---
# For sandbox pods to mount.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}
  namespace: {{ quote $tenant }}
  labels: {{- include "postern.labels" $ | nindent 4 }}
data:
  address: {{ include "postern.address" $ | quote }}
  start.sh: | {{- $.Files.Get "files/start.sh" | trim | nindent 4 }}
{{- if $.Values.networkPolicy.enabled }}
---
# Not even DNS is allowed: a query can carry data out, and Postern looks names up itself.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name }}
  namespace: {{ quote $tenant }}
  labels: {{- include "postern.labels" $ | nindent 4 }}
  annotations:
    # Or removing the tenant, or the release, would give its sandboxes the whole network.
    helm.sh/resource-policy: keep
spec:
  podSelector: {{ toJson $.Values.networkPolicy.podSelector }}
  # Replies are always let through, so whoever can connect to a pod is an exit too.
  policyTypes: [Ingress, Egress]
  ingress: {{ toJson $.Values.networkPolicy.ingress }}
  egress:
    - ports: [{port: {{ $.Values.service.port }}, protocol: TCP}]
      to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "postern.selector" $ | nindent 14 }}
{{- end }}
{{- end }}
