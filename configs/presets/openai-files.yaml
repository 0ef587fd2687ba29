description: The preset openai, and the account's files
presets: [openai]
api:
  allow:
    - {methods: [GET, POST], paths: [/files], llm: {}}
    - {methods: [GET, DELETE], paths: [/files/*]}
    - {methods: [GET], paths: [/files/*/content]}
    - {methods: [POST], paths: [/uploads, /uploads/*/parts, /uploads/*/complete, /uploads/*/cancel]}
