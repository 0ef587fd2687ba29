description: The preset openai-files, and the account's batches
# A batch's requests and results are files.
presets: [openai-files]
api:
  allow:
    - {methods: [GET, POST], paths: [/batches], llm: {}}
    - {methods: [GET], paths: [/batches/*]}
    - {methods: [POST], paths: [/batches/*/cancel]}
