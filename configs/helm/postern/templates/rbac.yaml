{{- $role := printf "%s:%s" .Release.Namespace .Release.Name -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "postern.metadata" . | nindent 2 }}
automountServiceAccountToken: false
---
# A pod of any namespace may take an address. RBAC has no way to say "of this node".
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}:pods
  labels: {{- include "postern.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}:pods
  labels: {{- include "postern.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $role }}:pods"}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace | quote }}}
---
# It holds only where it is bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}:tenant
  labels: {{- include "postern.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
{{- range $tenant := keys .Values.tenants | sortAlpha }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ eq $tenant "*" | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: {{ $role }}:tenant
  {{- if ne $tenant "*" }}
  namespace: {{ quote $tenant }}
  {{- end }}
  labels: {{- include "postern.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $role }}:tenant"}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
