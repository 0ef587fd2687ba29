description: The preset gemini-files, and the project's batches
# A large batch's requests and results are files.
presets: [gemini-files]
api:
  allow:
    - methods: [POST]
      paths: [/v1*/models/*:batchGenerateContent, /v1*/models/*:asyncBatchEmbedContent]
      llm: {}
    - {methods: [POST], paths: [/v1*/batches/*:cancel]}
    - {methods: [GET], paths: [/v1*/batches]}
    - {methods: [GET, DELETE], paths: [/v1*/batches/*]}
