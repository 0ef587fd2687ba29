apiVersion: v2
name: postern
description: An egress proxy on each node, as the only network exit of sandbox pods
type: application
version: 0.1.0
appVersion: 0.1.0
# Before it, a deleted pod that a finalizer holds stays Running, and so keeps an address it gave up.
kubeVersion: ">=1.27.0-0"
