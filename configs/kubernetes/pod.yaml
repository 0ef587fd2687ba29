# A policy, and a pod that lives under it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: agent
data:
  policy.yaml: |
    unlisted: deny
    allow: [api.example.com]
    credentials: [llm]
---
apiVersion: v1
kind: Pod
metadata:
  name: agent-1
  labels:
    postern/policy: agent
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: agent
      image: registry.example.com/agent  # any that has sh and curl
      command: [sh, /postern/start.sh, sleep, infinity]
      env:
        - name: POD_UID
          valueFrom: {fieldRef: {fieldPath: metadata.uid}}
      volumeMounts:
        - {name: postern, mountPath: /postern, readOnly: true}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
  volumes:
    - name: postern
      configMap: {name: postern}
