# Values for the chart in configs/helm/postern. docs/guides/kubernetes.md uses them.
image:
  repository: registry.example.com/postern
service:
  clusterIP: 10.96.0.50
tenants:
  sandboxes: {credentials: [llm]}
secrets: [llm]
config:
  credentials:
    llm:
      hosts: [api.example.com]
      header: x-api-key
      env: LLM_API_KEY
      source: {type: file, path: /etc/postern/secrets/llm/key}
