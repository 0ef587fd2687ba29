description: Install from PyPI; no uploads
allow:
  - {host: pypi.org, methods: [GET, HEAD]}
  - {host: files.pythonhosted.org, methods: [GET, HEAD]}
deny:
  - upload.pypi.org
  - {host: pypi.org, paths: [/account/**, /manage/**, /_/oidc/**]}
