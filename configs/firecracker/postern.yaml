# The daemon of a Firecracker host. docs/start/firecracker.md goes with it.
version: 1

policy:                           # for each session that is given no --policy
  unlisted: deny
  allow:
    - example.com
    - api.example.com
  credentials: [llm]

credentials:
  llm:
    hosts: [api.example.com]
    header: x-api-key
    env: LLM_API_KEY              # in the guest this holds a placeholder
    source: {type: env, name: LLM_API_KEY}
