{{- if not .Values.priorityClassName }}
# Or sandboxes could fill a node before Postern is on it, or have it evicted. This is the highest
# value outside the system's classes, which some clusters keep to kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "postern.fullName" . }}
  labels: {{- include "postern.labels" . | nindent 4 }}
value: 1000000000
description: The only network exit of its node's sandboxes
{{- end }}
