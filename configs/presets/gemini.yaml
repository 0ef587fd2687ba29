description: Inference and models of the Gemini API, with GEMINI_API_KEY
needs: GEMINI_API_KEY or GOOGLE_API_KEY
api:
  url: https://generativelanguage.googleapis.com
  variable: GOOGLE_GEMINI_BASE_URL
  # These paths start at the URL, or at the one in the variable.
  allow:
    - methods: [POST]
      paths:
        - /v1*/models/*:generateContent
        - /v1*/models/*:streamGenerateContent
        - /v1*/models/*:countTokens
        - /v1*/models/*:embedContent
        - /v1*/models/*:batchEmbedContents
      llm: {}
    - {methods: [GET], paths: [/v1*/models, /v1*/models/*]}
deny:
  - {host: generativelanguage.googleapis.com, paths: [/*/auth_tokens/**, /*/authTokens*]}
credentials:
  gemini:
    hosts: [generativelanguage.googleapis.com]
    header: x-goog-api-key
    env: [GEMINI_API_KEY, GOOGLE_API_KEY]
    source:
      - {type: env, name: GEMINI_API_KEY}
      - {type: env, name: GOOGLE_API_KEY}
