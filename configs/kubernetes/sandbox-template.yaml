# For kubernetes-sigs/agent-sandbox, in a tenant's namespace. Its policy is the ConfigMap of pod.yaml.
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxTemplate
metadata:
  name: behind-postern
spec:
  # Without this key the controller allows the whole internet. NetworkPolicies add up, so the
  # chart's could not take that back.
  networkPolicy:
    ingress: []  # add the sandbox router here if you use it; its traffic goes around Postern
    egress:
      - ports: [{port: 3128, protocol: TCP}]
        to:
          - namespaceSelector:
              matchLabels: {kubernetes.io/metadata.name: postern}
            podSelector:
              matchLabels: {app.kubernetes.io/name: postern, app.kubernetes.io/instance: postern}
  podTemplate:
    metadata:
      labels:
        postern/policy: agent
    spec:
      runtimeClassName: gvisor  # or your cluster's class for Kata, such as kata-qemu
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
