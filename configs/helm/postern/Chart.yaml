apiVersion: v2
name: postern
description: An egress proxy on each node, as the only network exit of sandbox pods
type: application
version: 0.1.0
appVersion: 0.1.0
# The first release in which a Service's internalTrafficPolicy is stable.
kubeVersion: ">=1.26.0-0"
