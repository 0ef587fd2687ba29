description: Install from the registries in your npm settings; no publishing
registries:
  client: npm
  # These rules apply to each registry, and their paths start at its URL.
  allow:
    - {methods: [GET, HEAD], paths: [/**]}
    - methods: [POST]
      paths:
        - /-/npm/v1/security/advisories/bulk
        - /-/npm/v1/security/audits
        - /-/npm/v1/security/audits/quick
  deny:
    - paths: [/-/user/**, /-/v1/login, /-/v1/done/**, /-/npm/v1/tokens/**, /-/npm/v1/oidc/**]
