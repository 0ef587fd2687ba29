description: Download models and data sets from Hugging Face, with HF_TOKEN if it is set; no uploads
api:
  url: https://huggingface.co
  variable: HF_ENDPOINT
  # These paths start at the URL, or at the one in the variable.
  allow:
    - methods: [GET, HEAD]
      paths:
        - /*/resolve/**
        - /*/*/resolve/**
        - /*/*/raw/**
        - /datasets/*/*/resolve/**
        - /datasets/*/*/raw/**
        - /spaces/*/*/resolve/**
        - /api/resolve-cache/**
        - /api/whoami-v2
        - /api/models
        - /api/models/**
        - /api/datasets
        - /api/datasets/**
        - /api/spaces
        - /api/spaces/**
    # A look-up of files. Each segment is counted, since a repository can be named `paths-info`.
    - methods: [POST]
      paths:
        - /api/models/*/paths-info/main
        - /api/models/*/*/paths-info/*
        - /api/models/*/*/paths-info/refs%2f*%2f*
        - /api/datasets/*/paths-info/main
        # A commit's id has one of these digits, and no endpoint's name has.
        - /api/datasets/*/paths-info/*0*
        - /api/datasets/*/paths-info/*5*
        - /api/datasets/*/paths-info/*6*
        - /api/datasets/*/paths-info/*7*
        - /api/datasets/*/paths-info/*8*
        - /api/datasets/*/paths-info/*9*
        - /api/datasets/*/*/paths-info/*
        - /api/datasets/*/*/paths-info/refs%2f*%2f*
        - /api/spaces/*/*/paths-info/*
  deny:
    - paths: [/login, /oauth/**, /settings/**, /api/settings/**, /api/**/jwt, /api/**/xet-write-token/**]
allow:
  - {host: huggingface.co, git: {repos: ["*", "*/*", "datasets/*/*", "spaces/*/*"]}}
  - {host: hf.co, methods: [GET, HEAD]}
  - {host: cas-server.xethub.hf.co, methods: [GET, HEAD]}
  - {host: cas-bridge.xethub.hf.co, methods: [GET, HEAD]}
  - {host: transfer.xethub.hf.co, methods: [GET, HEAD]}
  - {host: cas-server.xethub-eu.hf.co, methods: [GET, HEAD]}
  - {host: transfer.xethub-eu.hf.co, methods: [GET, HEAD]}
  - {host: aws.cdn.hf.co, methods: [GET, HEAD]}
  - {host: "*.aws.cdn.hf.co", methods: [GET, HEAD]}
  - {host: us.gcp.cdn.hf.co, methods: [GET, HEAD]}
  - {host: "*.us.gcp.cdn.hf.co", methods: [GET, HEAD]}
  - {host: cdn-lfs.hf.co, methods: [GET, HEAD]}
  - {host: cdn-lfs-us-1.hf.co, methods: [GET, HEAD]}
  - {host: cdn-lfs-eu-1.hf.co, methods: [GET, HEAD]}
credentials:
  huggingface:
    hosts: [huggingface.co, hf.co]
    env: HF_TOKEN
    placeholder_prefix: hf_
    source: {type: env, name: HF_TOKEN}
