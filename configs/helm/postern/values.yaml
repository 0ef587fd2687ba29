# docs/guides/kubernetes.md goes with these.

image:
  # Required: where you pushed the image that the Containerfile builds.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

service:
  # Required: a free address low in the cluster's Service range. Sandboxes have no DNS, so they
  # need an address that is known beforehand.
  clusterIP: ""
  port: 3128

# The namespaces whose pods get a session, each with the credentials that its policies may name
# and its ceiling:
#   team-a: {credentials: [llm], ceiling: [api.example.com]}
# They must exist. The name "*" lets Postern read ConfigMaps and serve pods in every namespace.
tenants: {}

# Sections of Postern's config: credentials, policy, ceiling, network, audit, hooks, daemon and
# kubernetes. They are laid over what the chart sets.
config: {}

# Secrets of this namespace for `file` sources. Each is mounted at /etc/postern/secrets/NAME.
secrets: []

ca:
  # A Secret with tls.crt and tls.key. Without one, the chart makes a CA and keeps it.
  existingSecret: ""

otlp:
  # An OTLP/HTTP collector for the audit log.
  endpoint: ""
  headers: {}

networkPolicy:
  # In each tenant's namespace, makes Postern the only exit of the pods that podSelector picks.
  enabled: true
  # Empty picks all, so that a pod without the label has no exit instead of every exit.
  podSelector: {}
  # NetworkPolicy rules for who may connect to those pods, and so carry data out of them.
  ingress: []
  # NetworkPolicy peers that may read the metrics.
  metricsFrom: []

metrics:
  port: 9464

state:
  # Sessions and the audit log, kept on the node so that they outlast an upgrade. If it is empty,
  # they last as long as Postern's pod.
  hostPath: /var/lib/postern

resources:
  requests: {cpu: 250m, memory: 128Mi}
  # All pods' connections together may hold half of this, unless `config.daemon.memory` says.
  limits: {memory: 2Gi}

terminationGracePeriodSeconds: 60
# Without one, the chart makes a class that ranks just below the system's.
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
affinity: {}
# Sandbox nodes are often tainted, and a node without Postern gives its sandboxes no network.
tolerations:
  - operator: Exists
podAnnotations: {}
