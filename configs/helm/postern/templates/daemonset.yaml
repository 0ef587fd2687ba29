apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "postern.selector" . | nindent 6 }}
  # Two Posterns can't share a node's state, so the old one stops first.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
  minReadySeconds: 5
  template:
    metadata:
      labels: {{- include "postern.labels" . | nindent 8 }}
      annotations:
        postern/config-digest: {{ include "postern.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pod's own first process then reaps what a hook or a `command` source leaves behind.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      priorityClassName: {{ .Values.priorityClassName | default (include "postern.fullName" .) | quote }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      affinity: {{ toJson .Values.affinity }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      {{- if .Values.state.hostPath }}
      initContainers:
        # The kubelet makes a hostPath for root, and fsGroup does not apply to it.
        - name: own-state
          image: {{ include "postern.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [chown, "65532:65532", /var/lib/postern]
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/postern}
      {{- end }}
      containers:
        - name: postern
          image: {{ include "postern.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/postern/config/postern.yaml]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # Below the volume's top, which in an emptyDir belongs to root.
            - {name: POSTERN_STATE_DIR, value: /var/lib/postern/state}
          ports:
            - {name: proxy, containerPort: {{ .Values.service.port }}}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          startupProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/postern/config, readOnly: true}
            - {name: ca, mountPath: /etc/postern/ca, readOnly: true}
            - {name: api, mountPath: /etc/postern/api, readOnly: true}
            - {name: state, mountPath: /var/lib/postern}
            - {name: tmp, mountPath: /tmp}
            {{- range $index, $name := .Values.secrets }}
            - {name: secret-{{ $index }}, mountPath: /etc/postern/secrets/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name }}}
        - name: ca
          secret: {secretName: {{ include "postern.caSecret" . | quote }}, defaultMode: 288}  # 0440
        - name: api
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3600}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
        - name: state
          {{- if .Values.state.hostPath }}
          # Not the path itself, which another release or the node's own postern.service may use.
          hostPath:
            path: {{ printf "%s/%s" .Values.state.hostPath (include "postern.fullName" .) | quote }}
            type: DirectoryOrCreate
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
        {{- range $index, $name := .Values.secrets }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ quote $name }}, defaultMode: 288}
        {{- end }}
