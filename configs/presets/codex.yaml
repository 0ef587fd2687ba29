description: Codex, with an API key or a ChatGPT subscription
needs: OPENAI_API_KEY, or a login to Codex
commands: [codex]
presets: [openai]
api:
  allow:
    - {methods: [POST], paths: [/alpha/search], llm: {}}
allow:
  - {host: chatgpt.com, methods: [POST], paths: [/backend-api/codex/responses], websocket: true, llm: {}}
  - host: chatgpt.com
    methods: [POST]
    paths:
      - /backend-api/codex/responses/compact
      - /backend-api/codex/alpha/search
      - /backend-api/codex/images/generations
      - /backend-api/codex/images/edits
    llm: {}
  # The models, and the account with its limits and settings, but not its tasks.
  - host: chatgpt.com
    methods: [GET]
    paths:
      - /backend-api/codex/models
      - /backend-api/wham/accounts/check
      - /backend-api/wham/config/bundle
      - /backend-api/wham/rate-limit-reset-credits
      - /backend-api/wham/settings/user
      - /backend-api/wham/usage
deny:
  - {host: chatgpt.com, paths: [/api/auth/**]}
deny_unreported:
  # It fetches this at each start, and no setting stops that. Allowing it would close the host's
  # other paths to questions.
  - {host: raw.githubusercontent.com, paths: [/openai/codex/main/announcement_tip.toml]}
credentials:
  # Both fill one file, so the first that has a value is used.
  codex-chatgpt:
    hosts: [chatgpt.com, api.openai.com]
    file:
      path: ~/.codex/auth.json
      template: >-
        {"auth_mode": "chatgpt", "last_refresh": "2999-01-01T00:00:00Z", "tokens":
        {"access_token": "{}", "refresh_token": "none", "id_token": "e30.e30.none",
        "account_id": "{/tokens/account_id}"}}
    source: {type: file, path: ~/.codex/auth.json, pointer: /tokens/access_token}
  codex:
    hosts: [api.openai.com, chatgpt.com]
    placeholder_prefix: sk-
    file:
      path: ~/.codex/auth.json
      template: '{"auth_mode": "apikey", "OPENAI_API_KEY": "{}"}'
    source:
      - {type: env, name: CODEX_API_KEY}
      - {type: env, name: OPENAI_API_KEY}
      - {type: file, path: ~/.codex/auth.json, pointer: /OPENAI_API_KEY}
setup:
  folder: .codex
  variable: CODEX_HOME
  copy:
    - .codex/*.md
    - .codex/rules
    - .codex/hooks
    - .codex/prompts
    - .codex/agents
    - .codex/themes
    - .codex/skills
    - .agents/skills
  never:
    - .codex/auth.json
    - .codex/.credentials.json
    - .codex/history.jsonl
    - .codex/sessions
    - .codex/archived_sessions
    - .codex/shell_snapshots
    - .codex/log
    - .codex/skills/.system
  documents:
    .codex/config.toml:
      # Plugins need a feature that is off, and there is no keyring inside.
      drop: [/plugins, /marketplaces, /features/plugins, /features/apps,
             /cli_auth_credentials_store, /mcp_oauth_credentials_store]
      adopt: {OPENAI_BASE_URL: /openai_base_url}
      gateway: openai_base_url
      # Each of these would go to other hosts, or act on other accounts.
      defaults: >-
        {"check_for_update_on_startup": false, "analytics": {"enabled": false},
        "features": {"plugins": false, "apps": false}}
    .codex/*.config.toml: {}
    .codex/hooks.json: {}
