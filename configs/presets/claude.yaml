description: Claude Code, with an API key or a subscription
needs: ANTHROPIC_API_KEY, CLAUDE_CODE_OAUTH_TOKEN (from `claude setup-token`), or a login to Claude Code
presets: [anthropic]
allow:
  # Settings, limits, the account, and WebFetch's check of a host.
  - host: api.anthropic.com
    methods: [GET, HEAD]
    paths:
      - /api/hello
      - /api/claude_cli/bootstrap
      - /api/claude_code/settings
      - /api/claude_code/policy_limits
      - /api/claude_code/organizations/metrics_enabled
      - /api/claude_code_penguin_mode
      - /api/oauth/claude_cli/roles
      - /api/oauth/profile
      - /api/oauth/usage
      - /api/web/domain_info
  - {host: api.anthropic.com, methods: [POST], paths: [/api/oauth/validate]}
  - {host: platform.claude.com, methods: [GET, HEAD], paths: [/v1/oauth/hello]}
deny:
  - {host: platform.claude.com, paths: [/v1/oauth/token, /oauth/**]}
  - {host: console.anthropic.com, paths: [/v1/oauth/token, /oauth/**]}
credentials:
  claude:
    hosts: [api.anthropic.com]
    env: CLAUDE_CODE_OAUTH_TOKEN
    placeholder_prefix: sk-ant-oat01-
    source:
      - {type: env, name: CLAUDE_CODE_OAUTH_TOKEN}
      - {type: file, path: ~/.claude/.credentials.json, pointer: /claudeAiOauth/accessToken}
env:
  # No telemetry, and no updates, which could not be installed.
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
first_files:
  # Without this, a new home starts with the login screen, and asks whether to use the key.
  .claude.json: >-
    {"hasCompletedOnboarding": true,
    "customApiKeyResponses": {"approved": ["-postern-placeholder"], "rejected": []}}
