description: The Gemini API, with GEMINI_API_KEY
needs: GEMINI_API_KEY or GOOGLE_API_KEY
allow:
  - generativelanguage.googleapis.com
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
