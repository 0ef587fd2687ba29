description: The preset anthropic, and the account's files
presets: [anthropic]
api:
  allow:
    - {methods: [GET, POST], paths: [/v1/files]}
    - {methods: [GET, DELETE], paths: [/v1/files/*]}
    - {methods: [GET], paths: [/v1/files/*/content]}
