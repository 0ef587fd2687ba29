description: Claude Code, with an API key or a subscription
needs: ANTHROPIC_API_KEY, CLAUDE_CODE_OAUTH_TOKEN (from `claude setup-token`), or a login to Claude Code
commands: [claude]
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
  # Each would go to another host at the start.
  CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
  ENABLE_CLAUDEAI_MCP_SERVERS: "false"
setup:
  folder: .claude
  variable: CLAUDE_CONFIG_DIR
  moved: [.claude.json]
  copy:
    - .claude/*.md
    - .claude/rules
    - .claude/hooks
    - .claude/commands
    - .claude/agents
    - .claude/output-styles
    - .claude/keybindings.json
    - .claude/themes
    - .claude/workflows
    - .claude/skills
    - .claude/plugins/installed_plugins.json
    - .claude/plugins/known_marketplaces.json
    - .claude/plugins/cache
    - .claude/plugins/marketplaces
  never:
    - .claude/.credentials.json
    - .claude/history.jsonl
    - .claude/projects
    - .claude/sessions
    - .claude/session-env
    - .claude/shell-snapshots
    - .claude/file-history
    - .claude/backups
    - .claude/debug
  documents:
    .claude/settings.json:
      drop:
        # Its own sandbox would leave empty files in the project.
        - /sandbox
        # These fetch keys from what the sandbox lacks.
        - /apiKeyHelper
        - /awsAuthRefresh
        - /awsCredentialExport
        - /otelHeadersHelper
        # These would lead past Postern's proxy and CA.
        - /env/HTTPS_PROXY
        - /env/HTTP_PROXY
        - /env/https_proxy
        - /env/http_proxy
        - /env/NODE_EXTRA_CA_CERTS
        - /env/SSL_CERT_FILE
      adopt:
        ANTHROPIC_BASE_URL: /env/ANTHROPIC_BASE_URL
        ANTHROPIC_API_KEY: /env/ANTHROPIC_API_KEY
        ANTHROPIC_AUTH_TOKEN: /env/ANTHROPIC_AUTH_TOKEN
        CLAUDE_CODE_OAUTH_TOKEN: /env/CLAUDE_CODE_OAUTH_TOKEN
    .claude.json:
      shared: true
      only: [mcpServers, projects, theme, editorMode, verbose, autoCompactEnabled, preferredNotifChannel,
             respectGitignore, bypassPermissionsModeAccepted, lastOnboardingVersion, lastReleaseNotesSeen,
             hasSeenAutoDefaultNotice, hasSeenAutoDefaultNudge, autoModeOptInDismissed]
      only_of_project: [mcpServers, allowedTools, enabledMcpjsonServers, disabledMcpjsonServers,
                        disabledMcpServers, hasTrustDialogAccepted, hasCompletedProjectOnboarding,
                        hasClaudeMdExternalIncludesApproved, hasClaudeMdExternalIncludesWarningShown]
      # Without these, a new home starts with the login screen, and asks whether to use the key.
      defaults: >-
        {"hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": ["-postern-placeholder"], "rejected": []}}
