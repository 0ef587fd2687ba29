apiVersion: v1
kind: Service
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  clusterIP: {{ include "postern.clusterIP" . | quote }}
  # Only the Postern of a pod's own node knows the pod.
  internalTrafficPolicy: Local
  # A daemon that restarts without the API server is not ready, yet serves the sessions that it had,
  # and there is no other to choose.
  publishNotReadyAddresses: true
  selector: {{- include "postern.selector" . | nindent 4 }}
  ports:
    - {name: proxy, port: {{ .Values.service.port }}, targetPort: proxy}
