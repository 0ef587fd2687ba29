description: Fetch from crates.io; no publishing
allow:
  - {host: index.crates.io, methods: [GET, HEAD]}
  - {host: static.crates.io, methods: [GET, HEAD]}
  - {host: crates.io, methods: [GET, HEAD], paths: [/api/v1/crates, /api/v1/crates/**]}
deny:
  - host: crates.io
    paths: [/api/v1/me/**, /api/v1/tokens/**, /api/v1/trusted_publishing/**, /api/private/session/**]
