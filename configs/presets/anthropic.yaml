description: Messages and models of the Anthropic API, with ANTHROPIC_API_KEY
needs: ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN
api:
  url: https://api.anthropic.com
  variable: ANTHROPIC_BASE_URL
  # These paths start at the URL, or at the one in the variable.
  allow:
    - {methods: [POST], paths: [/v1/messages, /v1/messages/count_tokens], llm: {}}
    - {methods: [GET], paths: [/v1/models, /v1/models/*]}
deny:
  - host: api.anthropic.com
    paths: [/v1/organizations/**, /v1/oauth/token, /api/oauth/claude_cli/create_api_key]
credentials:
  anthropic:
    hosts: [api.anthropic.com]
    header: [x-api-key, Authorization]  # which one depends on the SDK's release
    env: ANTHROPIC_API_KEY
    placeholder_prefix: sk-ant-api03-
    # Claude Code remembers an approved key by its last 20 characters.
    placeholder_suffix: -postern-placeholder
    source: {type: env, name: ANTHROPIC_API_KEY}
  anthropic-token:
    hosts: [api.anthropic.com]
    env: ANTHROPIC_AUTH_TOKEN
    source: {type: env, name: ANTHROPIC_AUTH_TOKEN}
