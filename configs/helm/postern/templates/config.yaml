apiVersion: v1
kind: ConfigMap
metadata: {{- include "postern.metadata" . | nindent 2 }}
data:
  postern.yaml: | {{- include "postern.config" . | nindent 4 }}
