description: The Anthropic API, with ANTHROPIC_API_KEY
needs: ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN
allow:
  - {host: api.anthropic.com, paths: [/v1/**]}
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
