description: Download models and data sets from Hugging Face, with HF_TOKEN if it is set; no uploads
allow:
  - {host: huggingface.co, methods: [GET, HEAD]}
  - {host: huggingface.co, methods: [POST], paths: [/api/**/paths-info/*]}
  - {host: cas-server.xethub.hf.co, methods: [GET, HEAD]}
  - {host: cas-bridge.xethub.hf.co, methods: [GET, HEAD]}
  - {host: transfer.xethub.hf.co, methods: [GET, HEAD]}
  - {host: cas-server.xethub-eu.hf.co, methods: [GET, HEAD]}
  - {host: transfer.xethub-eu.hf.co, methods: [GET, HEAD]}
  - {host: us.aws.cdn.hf.co, methods: [GET, HEAD]}
  - {host: us.gcp.cdn.hf.co, methods: [GET, HEAD]}
  - {host: cdn-lfs-us-1.hf.co, methods: [GET, HEAD]}
  - {host: cdn-lfs-eu-1.hf.co, methods: [GET, HEAD]}
deny:
  - host: huggingface.co
    paths: [/login, /oauth/**, /settings/**, /api/settings/**, /api/**/jwt, /api/**/xet-write-token/**]
credentials:
  huggingface:
    hosts: [huggingface.co]
    env: HF_TOKEN
    placeholder_prefix: hf_
    source: {type: env, name: HF_TOKEN}
