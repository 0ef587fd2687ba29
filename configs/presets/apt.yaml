description: Download from the repositories in apt's sources
registries:
  client: apt
  # This rule applies to each repository, and its paths start at its URL.
  allow:
    - {methods: [GET, HEAD], paths: [/**]}
