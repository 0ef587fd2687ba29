description: The OpenAI API, with OPENAI_API_KEY
needs: OPENAI_API_KEY
allow:
  - {host: api.openai.com, paths: [/v1/**]}
deny:
  - auth.openai.com
  - host: api.openai.com
    paths:
      - /v1/organization/**
      - /v1/realtime/**/client_secrets
      - /v1/realtime/client_secrets
      - /v1/realtime/sessions
      - /v1/realtime/transcription_sessions
      - /v1/chatkit/sessions
credentials:
  openai:
    hosts: [api.openai.com]
    env: OPENAI_API_KEY
    placeholder_prefix: sk-
    source: {type: env, name: OPENAI_API_KEY}
