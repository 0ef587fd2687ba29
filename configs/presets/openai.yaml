description: Inference and models of the OpenAI API, with OPENAI_API_KEY
needs: OPENAI_API_KEY
api:
  url: https://api.openai.com/v1
  variable: [OPENAI_BASE_URL, OPENAI_API_BASE]
  # These paths start at the URL, or at the one in the variable.
  allow:
    - {methods: [POST], paths: [/responses], websocket: true, llm: {}}
    - methods: [POST]
      paths:
        - /responses/compact
        - /responses/input_tokens
        - /chat/completions
        - /completions
        - /embeddings
        - /moderations
        - /images/generations
        - /images/edits
        - /images/variations
        - /audio/speech
        - /audio/transcriptions
        - /audio/translations
      llm: {}
    - {methods: [GET], paths: [/models, /models/*]}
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
