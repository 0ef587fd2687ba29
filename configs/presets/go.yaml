description: Fetch Go modules through the module proxy
allow:
  - {host: proxy.golang.org, methods: [GET, HEAD]}
  - {host: sum.golang.org, methods: [GET, HEAD]}
  # Large modules redirect here. Anyone can have a bucket on this host, hence the path.
  - {host: storage.googleapis.com, methods: [GET, HEAD], paths: [/proxy-golang-org-prod/**]}
