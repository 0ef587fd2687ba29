description: Read, push and use the API on GitHub, with GH_TOKEN if it is set
presets: [github-read]
allow:
  - {host: github.com, methods: [POST], paths: [/*/*/git-receive-pack, /*/*/info/lfs/**]}
  - api.github.com
  - uploads.github.com
  # Git LFS stores objects here, and then has them verified.
  - {host: github-cloud.s3.amazonaws.com, methods: [GET, HEAD, PUT]}
  - {host: lfs.github.com, methods: [POST]}
