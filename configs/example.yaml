# Copy to ~/.config/postern/config.yaml and run `postern check`. Keys: docs/reference/config.md.
version: 1

policy:
  unlisted: ask                   # or deny, or learn
  allow:
    - api.example.com             # this name only, on ports 80 and 443
    - "*.example.org"             # any depth below, but not example.org
    - host: files.example.com:8443
      methods: [GET, HEAD]
      paths: [/public/**]         # * stays within a segment, ** crosses them
    - host: pinned.example.com    # for a client that pins its certificate
      protocol: tls
    - host: db.corp.example:5432
      protocol: tcp
      addresses: [10.2.0.0/16]    # the non-public addresses that this rule may reach
  ask:
    - {host: api.example.com, methods: [DELETE]}
  deny:
    - tracker.example.org
  credentials: []                 # add llm here, or pass --credential llm

credentials:
  llm:
    hosts: [api.example.com]
    header: x-api-key
    env: LLM_API_KEY              # inside the sandbox this holds a placeholder
    source: {type: env, name: LLM_API_KEY}

sandbox:
  hide: [config/secrets.yaml]
  reveal: [MYSQL_URL]
