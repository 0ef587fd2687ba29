description: The preset gemini, and the project's files
presets: [gemini]
api:
  allow:
    - {methods: [POST, PUT], paths: [/upload/v1*/files]}
    - {methods: [GET], paths: [/v1*/files, /download/v1*/files/*]}
    - {methods: [GET, DELETE], paths: [/v1*/files/*]}
