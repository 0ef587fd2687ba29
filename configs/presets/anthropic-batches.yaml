description: The preset anthropic, and the account's batches
presets: [anthropic]
api:
  allow:
    - {methods: [GET, POST], paths: [/v1/messages/batches], llm: {}}
    - {methods: [GET, DELETE], paths: [/v1/messages/batches/*]}
    - {methods: [GET], paths: [/v1/messages/batches/*/results]}
    - {methods: [POST], paths: [/v1/messages/batches/*/cancel]}
